"""Two replicas of each service on a real Kafka and Redis, under seeded faults: `python -m tests.chaos`."""
