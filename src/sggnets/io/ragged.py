"""Lists of unequal lengths, such as the corners of polygons."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..names import Array


@dataclass(frozen=True, eq=False)
class Ragged:
    """`N` lists, end to end.

    Attributes:
        values: `[lengths.sum()]`.
        lengths: int64 `[N]`.
    """

    values: Array
    lengths: Array

    @classmethod
    def from_rows(cls, rows: Array) -> "Ragged":
        """From `[N, L]`: lists of one length."""
        return cls(rows.reshape(-1), np.full(len(rows), rows.shape[1], np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Array:
        """int64 `[N]`: where each list begins in `values`."""
        return self.lengths.cumsum() - self.lengths

    def columns(self, first: Array | int, count: int) -> Array:
        """`[N, count]`: the values of each list from `first` on. The lists must be that long."""
        return np.take(self.values, np.add.outer(self.starts + first, np.arange(count)))


def ranges(starts: Array, lengths: Array, step: int = 1) -> Array:
    """For each start, that many numbers counting up from it; all end to end."""
    before = lengths.cumsum() - lengths
    return np.repeat(starts - step * before, lengths) + step * np.arange(lengths.sum())
