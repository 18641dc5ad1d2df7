"""Records that wait on disk, and are found again by the range of their keys."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..names import Array
from .files import writing

_BLOCK = 4096


class Spill:
    """Only each block's range of keys stays in memory. Mapped pages would count as memory too."""

    def __init__(self, path: Path, dtype: DTypeLike, dimensions: int) -> None:
        self.path, self.dtype = path, np.dtype(dtype)
        self._edges = np.zeros(1, np.int64)
        self._lows, self._highs = np.empty((2, 0, dimensions))

    def append(self, records: Array, keys: Array) -> None:
        """The nearer consecutive `[N, K]` keys are to each other, the less is read in vain."""
        if not len(records):
            return
        with writing(self.path), self.path.open("ab") as file:
            file.write(records.data)
        starts = np.arange(0, len(records), _BLOCK)
        self._lows = np.concatenate([self._lows, np.minimum.reduceat(keys, starts)])
        self._highs = np.concatenate([self._highs, np.maximum.reduceat(keys, starts)])
        self._edges = np.append(self._edges, self._edges[-1] + np.append(starts[1:], len(records)))

    def blocks(self, low: Array | int, high: Array | int) -> Iterator[Array]:
        """Those that may hold a key from `low` up to `high`."""
        wanted = np.flatnonzero(((self._highs >= low) & (self._lows < high)).all(axis=1))
        if not len(wanted):
            return
        with self.path.open("rb") as file:
            for start, stop in zip(self._edges[wanted], self._edges[wanted + 1], strict=True):
                file.seek(start * self.dtype.itemsize)
                yield np.frombuffer(file.read((stop - start) * self.dtype.itemsize), self.dtype)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
