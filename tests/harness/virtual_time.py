"""An event loop whose time jumps to the next timer, so that no test sleeps through a timeout."""

import asyncio


class VirtualLoop(asyncio.BaseEventLoop):
    """It has no sockets and no threads, so what runs on it is deterministic."""

    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self

    def time(self):
        return self._now

    def select(self, timeout):
        if timeout is None:
            raise RuntimeError("every task waits for something that can't happen")
        self._now += timeout
        return []

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
