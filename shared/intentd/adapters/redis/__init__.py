"""The store, on Redis: one server, a Cluster, or a master found through Sentinel."""

from intentd.adapters.redis.store import RedisStore

__all__ = ["RedisStore"]
