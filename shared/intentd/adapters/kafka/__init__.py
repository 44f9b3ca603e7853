"""The log, on Kafka."""

from intentd.adapters.kafka.log import KafkaLog

__all__ = ["KafkaLog"]
