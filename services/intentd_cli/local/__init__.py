"""A real Kafka and Redis on loopback, with no root and no Docker."""
