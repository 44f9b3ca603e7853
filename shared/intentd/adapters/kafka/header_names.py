"""Lets aiokafka read past a header whose name is not UTF-8.

The broker takes such a record, and aiokafka's parser raises on it, which would block the partition for good.
There is no hook for this, so the fetcher is given a parser that falls back to a lenient one.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record import MemoryRecords
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import _MemoryRecordsPy


def tolerate_any_header_name() -> None:
    fetcher.MemoryRecords = _Records


class _Records:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._batches_read = 0
        records = MemoryRecords(data)
        self._next_batch = records.next_batch
        self.has_next = records.has_next
        self.size_in_bytes = records.size_in_bytes

    def next_batch(self) -> "_Batch":
        self._batches_read += 1
        return _Batch(self._next_batch(), self._data, self._batches_read)


class _Batch:
    def __init__(self, batch: Any, data: bytes, ordinal: int) -> None:
        self._batch = batch
        self._data = data
        self._ordinal = ordinal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        return next(self._batch)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self._batch
        except UnicodeDecodeError:
            # From the batch's start: the fetcher skips the offsets that it has had.
            yield from self._leniently()

    def _leniently(self) -> Iterator[Any]:
        records = _MemoryRecordsPy(self._data)
        for _ in range(self._ordinal - 1):
            records.next_batch()
        batch = _DefaultRecordBatchPy(records._next_slice)
        batch._maybe_uncompress()
        batch._buffer = _LenientBytes(batch._buffer)
        yield from batch


class _LenientBytes(bytes):
    def __getitem__(self, where: Any) -> Any:
        part = super().__getitem__(where)
        return _LenientBytes(part) if isinstance(where, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
