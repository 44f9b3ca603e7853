"""Kafka and Redis behind the Log and Store protocols, and in-memory twins of both."""
