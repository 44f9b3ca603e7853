"""A virtual loop on which one simulated process can be frozen, as by SIGSTOP, while the rest go on."""

from collections import deque
from contextvars import ContextVar

from tests.harness.virtual_time import VirtualLoop

HELD_BACK = ContextVar("held_back", default=None)
"""Tasks inherit it, so it marks all that a process does. Its value is that process's Freezer."""


class Freezer:
    def __init__(self, loop):
        self._loop = loop
        self.callbacks = None

    def freeze(self):
        self.callbacks = self.callbacks or []

    def thaw(self):
        callbacks, self.callbacks = self.callbacks, None
        self._loop.ready.extend(callbacks or ())


class _ReadyQueue(deque):
    def append(self, handle):
        freezer = handle._context.get(HELD_BACK)
        if freezer and freezer.callbacks is not None:
            freezer.callbacks.append(handle)
        else:
            deque.append(self, handle)


class FreezingLoop(VirtualLoop):
    def __init__(self):
        super().__init__()
        self.ready = self._ready = _ReadyQueue()
