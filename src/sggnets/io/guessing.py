"""What columns without names hold, going by their values."""

from collections.abc import Sequence

import numpy as np

from ..names import Array
from .columns import ADVICE

_SAMPLE = 100_000
_LARGEST_CODE = 31  # Return numbers and LAS's classes stay below this, and colours do not.
_FEWEST_FOR_ORDER = 8  # Fewer values can be in order by chance.


def is_whole(column: Array) -> bool:
    values = column[:: len(column) // _SAMPLE + 1]
    return bool((values == np.round(values))[np.isfinite(values)].all())


def check_first_is_x(numeric: Sequence[Array]) -> None:
    """Refuse columns of numbers whose first could be a time, a label or a row's number."""
    if len(numeric) > 3 and (kind := _other_meaning(numeric)):
        raise ValueError(f"its first column could be x, or {kind}; {ADVICE}")


def _other_meaning(numeric: Sequence[Array]) -> str | None:
    length = min(map(len, numeric[:6]))
    step = length // _SAMPLE + 1
    table = np.stack([column[:length:step] for column in numeric[:6]], dtype=np.float64)
    table = table[:, np.isfinite(table[:4]).all(axis=0)]
    first, count = table[0], table.shape[1]
    if count < 3:
        return None
    whole, steps = [is_whole(column) for column in table], np.diff(first)
    if whole[0] and (steps > 0).all():
        return "a row's number"
    if whole[0] and any(whole[start : start + 3] == [False] * 3 for start in (1, 2)):
        return "a number or label"
    if np.abs(first).min() > 1000 * max(np.abs(table[1:4]).max(), 1e4):
        return "a time"
    next_could_be_points = whole[1] == whole[2] == whole[3] and not _triple(table[3:6])
    if not next_could_be_points or count < _FEWEST_FOR_ORDER:
        return None
    distinct = [len(np.unique(column)) for column in table[:4]]
    if whole[0] and 4 * distinct[0] < min(distinct[1:]):
        return "a number or label"
    # In a grid x rises too, but there both x and y repeat.
    could_be_z = not whole[3] or distinct[3] > _LARGEST_CODE
    if (steps >= 0).all() and 2 * max(distinct[:2]) > count and could_be_z:
        return "a time"
    return None


def guess_fields(numeric: Sequence[Array]) -> list[str]:
    """Names for the first of the columns of numbers that follow x, y and z."""
    if len(numeric) == 4 and not _are_normals(numeric[:3]):
        return []  # Intensity then colour, or colour then a label: only the user knows.
    names: list[str] = []
    while (found := _triple(numeric[len(names) : len(names) + 3])) and found[0] not in names:
        names += found
    return names


def _triple(columns: Sequence[Array] | Array) -> tuple[str, ...]:
    if len(columns) < 3:
        return ()
    if _are_normals(columns):
        return "nx", "ny", "nz"
    return ("red", "green", "blue") if _are_colours(columns) else ()


def _are_normals(columns: Sequence[Array] | Array) -> bool:
    step = len(columns[0]) // 1000 + 1
    lengths = np.linalg.norm([column[::step] for column in columns], axis=0)
    lengths = lengths[lengths > 0]  # A missing normal is zero or NaN.
    return 2 * int((np.abs(lengths - 1) < 0.01).sum()) > len(lengths)


def _are_colours(columns: Sequence[Array] | Array) -> bool:
    lows, tops = np.array([(np.fmin.reduce(each), np.fmax.reduce(each)) for each in columns]).T
    if not (lows.min() >= 0 and tops.max() <= 255 and all(map(is_whole, columns))):
        return False
    one_bright_colour = (lows == tops).all() and tops.max() > _LARGEST_CODE
    return bool(one_bright_colour or not ((tops > 0) & (tops <= _LARGEST_CODE)).any())
