"""Which of a cloud's points a network may see: each place once, and no strays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.cloud import Cloud
from ..names import Array
from .strays import find_strays, no_data_rows

NOWHERE = -1  # The place of a row that takes its label from no point.
# Fewer points than this have no shape to speak of.
FEWEST_POINTS = 4


class Cleaned(NamedTuple):
    points: Array  # float64 [D, 3], about their centroid
    rows: Array  # [D]: where each first stands in the cloud
    places: Array  # [N]: for each of the cloud's points, the one that gives it its label
    left_out: Array  # bool [N]
    spacing: float  # See `strays.Strays`
    keys: Array | None  # Likewise


def row_keys(columns: Iterable[Array], size: int) -> Array:
    """One number for each row of up to three columns: far quicker to sort, and equal for equals."""
    keys = np.zeros(size)
    for column, weight in zip(columns, (1.0, np.pi, np.e**2), strict=False):
        keys += column * weight
    return keys


def distinct_rows(points: Array) -> tuple[Array, Array]:
    """The first row of each distinct point; and for every row, which of those it repeats."""
    keys = row_keys((column - column[:1] for column in points.T), len(points))
    order = np.argsort(keys)
    suspects = np.flatnonzero(np.diff(keys[order]) == 0)
    del keys
    places: Array = np.arange(len(points), dtype=np.int32)
    if not len(suspects):
        return places, places.copy()
    tied = np.unique(order[np.concatenate([suspects, suspects + 1])])
    _, first, group = np.unique(points[tied], axis=0, return_index=True, return_inverse=True)
    places[tied] = tied[first][group]
    is_first = places == np.arange(len(points))
    return np.flatnonzero(is_first), is_first.cumsum(dtype=np.int32)[places] - 1


def clean(cloud: Cloud, factors: Array, marked: Array | None, *, scene: bool) -> Cleaned:
    """A cloud without its repeats and strays. One that has no shape, or is in degrees, is refused.

    Args:
        factors: What each of the three coordinates is multiplied by.
        marked: bool `[N]`: the points that the file itself calls noise.
        scene: Use the gentler rule for strays.
    """
    left_out = no_data_rows(cloud.points)
    if marked is not None:
        left_out |= marked
    if left_out.any():
        usable = np.flatnonzero(~left_out)
        rows, among_usable = distinct_rows(cloud.points[usable])
        rows, places = usable[rows], np.full(len(left_out), NOWHERE, np.int32)
        places[usable] = among_usable
    else:
        rows, places = distinct_rows(cloud.points)
    _check_count(cloud, len(rows))
    points = cloud.points.take(rows, axis=0).astype(np.float64, copy=False)
    if (factors != 1).any():
        points *= factors

    strays = find_strays(points, scene=scene)
    keys = strays.keys
    if len(strays.rows):
        kept = np.ones(len(points), bool)
        kept[strays.rows] = False
        left_out |= ~kept[places]
        # One entry more, which NOWHERE picks.
        renumbered = np.append(kept.cumsum(dtype=np.int32) - 1, np.int32(NOWHERE))
        renumbered[strays.rows] = renumbered[strays.nearest]
        points, rows, places = points[kept], rows[kept], renumbered[places]
        keys = None if keys is None else keys[kept]
        _check_count(cloud, len(rows))
    if cloud.declared.degrees or (cloud.declared.metres is None and _in_degrees(points)):
        raise InputError(f"{cloud.source}: x and y look like degrees; project it to metres first")
    points -= [column.mean() for column in points.T]
    if not 1e-30 < max(points.max(), -points.min()) < 1e30:
        raise InputError(f"{cloud.source}: its extent is not from 1e-30 to 1e30")
    return Cleaned(points, rows, places, left_out, strays.spacing, keys)


def _check_count(cloud: Cloud, count: int) -> None:
    if count < FEWEST_POINTS:
        cause = "it has no extent" if count == 1 else f"it has {count} distinct, usable points"
        raise InputError(
            f"{cloud.source}: {cause}; expected at least {FEWEST_POINTS} distinct points"
        )


def _in_degrees(points: Array) -> bool:
    """Longitude and latitude, with heights in metres, make a needle far from the origin.

    It is far thinner than any pole: a hundred metres are a thousandth of a degree.
    """
    place = np.abs(points[0, :2])
    if place.max() > 360 or place.min() > 90:
        return False
    width = max(np.ptp(points[:, 0]), np.ptp(points[:, 1]))
    return bool(0 < 50 * width < place.max() and 300 * width < np.ptp(points[:, 2]))
