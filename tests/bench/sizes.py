"""How much of everything a run does."""

from dataclasses import dataclass

from tests.bench.workload import POOLS_PER_CLUSTER


@dataclass(frozen=True)
class Sizes:
    """At a scale of 1, the sizes that the targets are set for."""

    scale: float = 1

    def count(self, full):
        """In whole clusters."""
        return max(round(full * self.scale / POOLS_PER_CLUSTER), 1) * POOLS_PER_CLUSTER

    def seconds(self, full):
        return max(full * self.scale, 0.3)

    @property
    def pools(self):
        return range(self.count(10_000))
