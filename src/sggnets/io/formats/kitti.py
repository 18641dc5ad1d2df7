"""KITTI's raw rows of float32. The file does not say how many columns it has."""

from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..limits import check_count
from ..naming import Request, names_in_order, shorter_forms
from .arrays import from_array

_KITTI = ("x", "y", "z", "intensity")
_ADVICE = "name its columns with `columns`, such as x,y,z or x,y,z,intensity,ring"
_WIDTHS, _SAMPLE, _FARTHEST = range(3, 13), 50_000, 1e7
# Columns differ if they explain this much of the values' variance, and more than chance does.
_LEAST_SHARE, _LEAST_CHI_SQUARED = 0.05, 40


def read_bin(path: Path, request: Request) -> Cloud:
    count, left_over = divmod(path.stat().st_size, 4)
    width = len(request.given or _KITTI)
    if left_over or (count % width and (request.given or not request.usual)):
        raise ValueError(f"it is cut short, or has no rows of {width} float32; {_ADVICE}")
    check_count(count // max(width, len(request.usual)))
    values = np.fromfile(path, "<f4")
    if request.given:
        return from_array(values.reshape(-1, width), request)
    if names_in_order(request.usual):
        for form in (request.usual, *shorter_forms(request.usual)):
            if count % len(form) == 0 and not _has_other_width(values, len(form)):
                return from_array(values.reshape(-1, len(form)), Request(usual=form))
    if count % 4 or not _is_kitti(values):
        raise ValueError(f"it does not look like KITTI's x, y, z and intensity; {_ADVICE}")
    return from_array(values.reshape(-1, 4), Request(), _KITTI)


def _is_kitti(values: Array) -> bool:
    rows = values.reshape(-1, 4)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if (rows[:, 3] < 0).any() or np.abs(rows).max(initial=0) > _FARTHEST:
        return False
    if _has_other_width(values, 4):
        return False
    only_width = all(len(values) % width for width in (3, 5))
    return only_width or bool((rows[:, 3] <= 1).all()) or _columns_differ(_ranks(values), 4)


def _has_other_width(values: Array, width: int) -> bool:
    """Whether the values show a pattern that rows of this width do not account for."""
    ranks = _ranks(values)
    rest = ranks - _column_means(ranks, width)
    others = [other for other in _WIDTHS if len(values) % other == 0]
    return any(_columns_differ(rest, other) for other in others)


def _ranks(values: Array) -> Array:
    """`[2, N]`: the ranks of the first values and of their sizes, with mean 0 and variance 1."""
    sample = np.nan_to_num(values[:_SAMPLE])
    ranks = []
    for each in (sample, np.abs(sample)):
        _, inverse, counts = np.unique(each, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(counts) - counts / 2)[inverse] / len(sample))
    return (np.array(ranks) - 0.5) * np.sqrt(12)


def _column_means(ranks: Array, width: int) -> Array:
    """For each value, the mean of its column, if rows have this width."""
    column = np.arange(ranks.shape[1]) % width
    return np.array([(np.bincount(column, each) / np.bincount(column))[column] for each in ranks])


def _columns_differ(ranks: Array, width: int) -> bool:
    share = float((_column_means(ranks, width) ** 2).mean(axis=1).max())
    return share > _LEAST_SHARE and share * ranks.shape[1] > _LEAST_CHI_SQUARED
