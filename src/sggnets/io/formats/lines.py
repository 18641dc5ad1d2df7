"""Rows of numbers in the text forms of PLY, PCD, OFF, OBJ and STL. NumPy parses them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from ...names import Array
from ..limits import check_whole
from ..ragged import Ragged

_BLOCK = 2**14
_MAX_SURPLUS = 64


@contextmanager
def filled_lines(file: BinaryIO) -> Iterator[Iterator[str]]:
    """The remaining lines of a file, whatever ends them, without the blank ones."""
    with io.TextIOWrapper(file, "latin-1") as text:
        yield filter(str.strip, text)


def blocks(lines: Iterator[str], count: int, what: str) -> Iterator[list[str]]:
    """The next `count` lines, a few at a time: as text they take more memory than as numbers."""
    for start in range(0, count, _BLOCK):
        wanted = min(_BLOCK, count - start)
        if len(block := list(islice(lines, wanted))) < wanted:
            check_whole(count, start + len(block), what)
        yield block


def check_ended(lines: Iterator[str]) -> None:
    if next(lines, "").lstrip().startswith(tuple("+-.0123456789")):
        raise ValueError("it holds more rows than its header announces")


def read_columns(
    lines: Iterator[str], count: int, types: Sequence[np.dtype[Any]], what: str
) -> list[Array]:
    """A table of `count` rows, by column. A few columns beyond `types` are passed over."""
    columns = [np.empty(count, text_type(dtype)) for dtype in types]
    # Writers put "3.0" in integer columns, so all that float64 holds exactly is parsed as that.
    parsed = [dtype if dtype.itemsize == 8 else np.dtype(np.float64) for dtype in types]
    start = 0
    for block in blocks(lines, count, what):
        surplus = [np.dtype(np.float64)] * min(len(block[0].split()) - len(types), _MAX_SURPLUS)
        layout = np.dtype([("", dtype) for dtype in parsed + surplus])
        try:
            table = np.loadtxt(block, layout, comments=None, ndmin=1)
        except ValueError:
            raise ValueError(f"expected {len(types)} numbers for each of its {what}") from None
        for column, name in zip(columns, layout.names or (), strict=False):
            column[start : start + len(block)] = as_declared(table[name], column.dtype)
        start += len(block)
    return columns


def read_ragged(lines: Iterable[str], count: int, what: str) -> Ragged:
    """`count` rows of any lengths, as float64."""
    parts = [Ragged.from_rows(np.empty((0, 0)))]
    for block in blocks(filter(str.strip, lines), count, what):
        try:
            parts.append(Ragged.from_rows(np.loadtxt(block, comments=None, ndmin=2)))
        except ValueError:
            parts.append(_read_unequal(block, what))
    return Ragged.concatenate(parts)


def _read_unequal(block: list[str], what: str) -> Ragged:
    try:
        values = np.loadtxt([" ".join(block).replace("\n", " ")], comments=None, ndmin=1)
    except ValueError:
        raise ValueError(f"expected only numbers for its {what}") from None
    return Ragged(values, np.fromiter(map(len, map(str.split, block)), np.int64))


def coordinates(rows: Ragged) -> Array:
    """`[N, 3]`: the first three numbers of each row."""
    if (rows.lengths < 3).any():
        raise ValueError("expected x, y and z for each of its vertices")
    return rows.columns(0, 3)


def text_type(declared: np.dtype[Any]) -> np.dtype[Any]:
    """Text holds more digits than float32, which would round survey coordinates to 0.5 m."""
    return np.dtype(np.float64) if declared.kind == "f" else declared


def as_declared(values: Array, declared: np.dtype[Any]) -> Array:
    """Parsed numbers in their type. An integer that it cannot hold is refused, not wrapped."""
    cast = values.astype(text_type(declared), copy=False)
    if declared.kind != "f" and (wrong := cast != values).any():
        raise ValueError(f"it has {values[wrong][0]:g} where an integer ({declared}) belongs")
    return cast
