"""Finds the points that belong to no surface, so that no frame or sample hangs on them.

But for the no-data values, every rule compares distances between points with one another. So it
is free of pose, order and units. No threshold is a round number, which a lattice could tie with.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from .. import ops
from ..names import Array
from ..ops.components import connected_components

# What rasters and loggers write for a missing coordinate.
_NO_DATA = (-999.0, -9999.0, 9999.0, -32767.0, -32768.0, -99999.0, 99999.0, -999999.0, 999999.0)
_HUGE = 1e30
# A point's spacing is the distance to this neighbour.
_RANK = 8
# In a smaller cloud, an outlying point may be all that there is of a part.
_FEWEST_JUDGED = 32
# A point is sparse if its spacing is this many times the cloud's; in a scene, only far beyond that.
_SPARSE, _SPARSE_IN_SCENE = 4.1, 20.3
# With this many scattered points, an object has more nearer its surface, and is judged strictly.
_FOG = 3
# A group is detached if the gap about it is this many times its own size and the spacing beyond.
_GAP = 4.1
# The largest speck: a share of an object's points, and a number of a scene's.
_SPECK_SHARE, _SPECK_POINTS = 0.05, 32
# Five points lie on a wire if their variance across it is this share of that along it.
_WIRE = 0.0051
# A stray within this many spacings of a kept point takes that point's label.
_REACH = 10.3
_POINTS_PER_SEARCH = 2**21


class Strays(NamedTuple):
    rows: Array  # [S]
    nearest: Array  # [S]: the kept row that each lies close to, or -1
    spacing: float  # The median of the points' distances to their 8th neighbours
    keys: Array | None = None  # In a scene, each point's; see `spacings_and_keys`


def no_data_rows(points: Array) -> Array:
    """bool `[N]`: the rows with a no-data value well outside its column's other values."""
    found = np.zeros(len(points), bool)
    if not len(points) or (
        points.min() > max(v for v in _NO_DATA if v < 0) and points.max() < 9999
    ):
        return found
    for column in points.T:
        for _ in range(2):  # A file may use two of them.
            for extreme in (
                column[~found].min(initial=np.inf),
                column[~found].max(initial=-np.inf),
            ):
                if extreme in _NO_DATA or abs(extreme) > _HUGE:
                    others = column[~found & (column != extreme)]
                    if len(others) and np.abs(others - extreme).min() > np.ptp(others):
                        found |= column == extreme
    return found


def find_strays(points: Array, *, scene: bool) -> Strays:
    """Far groups, isolated points and specks among distinct points, `[N, 3]` in float64.

    Wires, thin legs and a sparse far field stay, since their points lie on lines and planes.
    """
    near = _without_far_groups(points, 0.01 if scene else 0.2)
    rows = np.flatnonzero(~near)
    nearest = np.full(len(rows), -1)
    if len(points) - len(rows) <= _FEWEST_JUDGED:
        return Strays(rows, nearest, 0.0)
    unit = centred(points[near] if len(rows) else points)
    size = max(unit.max(), -unit.min())
    unit /= size
    keys = None
    if scene:
        stray, spacing, found = _in_scene(unit)
        keys = np.zeros(len(points))
        keys[near] = found * size
    else:
        stray, spacing = _in_object(unit := unit.astype(np.float32))
    if stray.any():
        numbers, kept = np.flatnonzero(near), unit[~stray]
        closest = _search(kept, 1, unit[stray])[:, 0]
        close = _lengths(kept[closest] - unit[stray]) < _REACH * spacing
        rows = np.concatenate([rows, numbers[stray]])
        nearest = np.concatenate([nearest, np.where(close, numbers[~stray][closest], -1)])
    return Strays(rows, nearest, float(spacing * size), keys)


def median_spacing(points: Array) -> float:
    """Of `[N, 3]` points."""
    return float(np.median(spacings_and_keys(centred(points))[0]))


def spacings_and_keys(points: Array) -> Array:
    """`[2, N]`: each point's spacing; and a sum of distances to its neighbours, which follows from
    its surroundings alone and hardly ever ties with one nearby.
    """
    searches = _neighbours(points, min(_RANK, len(points) - 1), np.arange(len(points)))
    return np.concatenate([_spacings_and_keys(points, *found) for found in searches], axis=1)


def _spacings_and_keys(points: Array, rows: Array, neighbours: Array) -> tuple[Array, Array]:
    own, last = points.take(rows, axis=0), neighbours.shape[1] - 1
    near, middle, far = (
        _lengths(points.take(neighbours[:, rank], axis=0) - own)
        for rank in (last // 4, last // 2, last)
    )
    return far, far + np.sqrt(0.5) * middle + np.sqrt(0.3) * near


def centred(points: Array) -> Array:
    """A product is several times as quick as NumPy's mean along the rows."""
    return points - np.full(len(points), 1 / len(points)) @ points


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def _search(points: Array, k: int, queries: Array | None = None) -> Array:
    """Without queries, each point's nearest others."""
    cloud = torch.from_numpy(points)[None]
    if queries is None:
        return ops.knn(cloud, k, exclude_self=True)[0].numpy()
    return ops.knn(cloud, k, torch.from_numpy(queries)[None])[0].numpy()


def _neighbours(points: Array, k: int, rows: Array) -> Iterator[tuple[Array, Array]]:
    """Some of the rows at a time, with the `[M, k]` other points that are nearest to each."""
    # Each search builds a tree of all the points, so their number is bounded too.
    if len(rows) == len(points) <= _POINTS_PER_SEARCH:
        yield rows, _search(points, k)
        return
    step = max(_POINTS_PER_SEARCH, len(points) // 8)
    step = step * _RANK // max(k, _RANK)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        yield some, _search(points, k + 1, points[some])[:, 1:]


def _without_far_groups(points: Array, most: float) -> Array:
    """bool `[N]`: drops up to the share `most`, if it lies several times as far out as the rest."""
    kept, rest = np.ones(len(points), bool), points
    while allowed := max(int(most * len(rest)), min(len(rest) // 8, 4)):
        radii = _lengths(centred(rest))
        outer = np.sort(np.partition(radii, -allowed - 1)[-allowed - 1 :])
        gaps = np.flatnonzero(outer[1:] > 0.9 * _GAP * outer[:-1])
        if not len(gaps):
            break
        kept[kept] = radii <= outer[gaps[0]]
        rest = points[kept]
    return kept


def _spreads(points: Array, rows: Array, neighbours: Array) -> Array:
    """`[3, M]`: the variances of each point's patch along its own axes, the least first."""
    patches = np.concatenate([points[rows, None], points[neighbours]], axis=1, dtype=np.float64)
    patches -= patches.mean(axis=1, keepdims=True)
    return np.linalg.eigvalsh(patches.transpose(0, 2, 1) @ patches).T


def _on_line(points: Array, rows: Array, nearest: Array, flatness: float) -> Array:
    """bool `[M]`: whether each point and its few nearest are strung out along a line."""
    _, middle, along = _spreads(points, rows, nearest)
    first, third = _lengths(points[nearest[:, [0, 2]]] - points[rows, None]).T
    # A far point lines up with any small patch, but is then about as far from all of it.
    return (middle < flatness * along) & (first < 0.71 * third)


def _unstructured(points: Array, spacings: Array, suspects: Array, *, keep_tips: bool) -> Array:
    """bool `[N]`: the suspects, but for those on a wire, or on a plane with others as sparse.

    Args:
        keep_tips: Also keep those roughly in line with their three nearest, as on a leg of a few
            points. Chance lines up some strays like that, so those must then be found as specks.
    """
    stray = suspects.copy()
    for rows, neighbours in _neighbours(points, 12, np.flatnonzero(suspects)):
        across, middle, along = _spreads(points, rows, neighbours)
        thin = (across < 0.0051 * middle) | (middle < 0.011 * along)
        kept = thin & (spacings[rows] < 2.3 * np.median(spacings[neighbours], axis=1))
        kept |= _on_line(points, rows, neighbours[:, :4], _WIRE)
        if keep_tips:
            kept |= _on_line(points, rows, neighbours[:, :3], 0.031)
        stray[rows[kept]] = False
    return stray


def _in_object(points: Array) -> tuple[Array, float]:
    neighbours = _search(points, _RANK)
    spacings = _lengths(points.take(neighbours[:, -1], axis=0) - points)
    middle, upper = len(points) // 2, 7 * len(points) // 8
    spacing, wide = np.partition(spacings, [middle, upper])[[middle, upper]]
    # Where much of a cloud is sparse, that is its nature.
    sparse = spacings > _SPARSE * max(spacing, wide / 2)
    stray = _unstructured(points, spacings, sparse, keep_tips=True)
    stray |= _specks(points, neighbours, stray, spacing)
    if np.count_nonzero(stray & sparse) >= _FOG:
        usual = np.maximum(np.median(spacings[neighbours], axis=1), spacing)
        alone = _lengths(points[neighbours[:, 0]] - points) > 1.07 * usual
        suspects = sparse | alone | (spacings > 2.03 * usual)
        stray |= _unstructured(points, spacings, suspects, keep_tips=False)
    return stray, spacing


def _specks(points: Array, neighbours: Array, stray: Array, spacing: float) -> Array:
    """bool `[N]`: small groups that no neighbour links to the body, and that lie well off it."""
    if stray.any():  # No chain may lead through a stray.
        own = np.arange(len(points))[:, None]
        neighbours = np.where(stray[:, None] | stray[neighbours], own, neighbours)
    groups = connected_components(torch.from_numpy(neighbours)[None])[0].numpy()
    if not groups.any():
        return stray
    sizes = np.bincount(groups)
    in_body = sizes[groups] > _SPECK_SHARE * len(points)
    loose = ~in_body & ~stray
    if not loose.any() or 2 * loose.sum() > in_body.sum():
        return np.zeros(len(points), bool)
    body, own, members = points[in_body], points[loose], groups[loose]
    gaps, extents = np.full(len(sizes), np.inf), np.zeros(len(sizes))
    np.minimum.at(gaps, members, _lengths(body[_search(body, 1, own)[:, 0]] - own))
    centres = np.stack([np.bincount(members, column, len(sizes)) for column in own.T], axis=1)
    np.maximum.at(extents, members, 2 * _lengths(own - centres[members] / sizes[members, None]))
    radius = _lengths(body - body.mean(axis=0)).max()
    return loose & (gaps > np.maximum(extents, max(0.31 * radius, _GAP * spacing)))[groups]


def _in_scene(points: Array) -> tuple[Array, float, Array]:
    """Density varies widely in a scene, so gaps are judged by the spacing of the points about."""
    spacings, keys = np.empty((2, len(points)))
    graph = np.empty((len(points), _RANK), np.int32)
    for rows, neighbours in _neighbours(points, _RANK, np.arange(len(points))):
        spacings[rows], keys[rows] = _spacings_and_keys(points, rows, neighbours)
        graph[rows[0] : rows[-1] + 1] = neighbours
    spacing = float(np.median(spacings))
    stray = _unstructured(points, spacings, spacings > _SPARSE_IN_SCENE * spacing, keep_tips=False)
    # A point with a gap about it is sparse, or else in a small group that is linked to no other.
    sparse = np.flatnonzero(spacings > _GAP * spacing)
    graph[sparse] = sparse[:, None]
    groups = connected_components(torch.from_numpy(graph)[None])[0].numpy()
    suspects = np.bincount(groups)[groups] <= _SPECK_POINTS
    suspects[sparse] = True
    del graph, groups
    rest = np.flatnonzero(~stray)  # Among scattered noise, a speck would not stand out.
    if len(rest) > _SPECK_POINTS and suspects[rest].any():
        found = _detached(
            points.take(rest, axis=0), spacings[rest], np.flatnonzero(suspects[rest]), spacing
        )
        stray[rest[found]] = True
    return stray, spacing, keys


def _detached(points: Array, spacings: Array, suspects: Array, spacing: float) -> Array:
    """Those of the suspects that lie off the surface about them, alone or in a speck."""
    # On a line, twice as many neighbours reach twice as far; on a surface, less.
    rungs, found = 2 ** np.arange(_SPECK_POINTS.bit_length()) - 1, [suspects[:0]]
    for rows, neighbours in _neighbours(points, _SPECK_POINTS, suspects):
        outer = _lengths(points[neighbours[:, rungs]] - points[rows, None])
        inner = np.pad(outer[:, :-1], ((0, 0), (1, 0)))
        beyond = np.maximum(spacings[neighbours[:, -_RANK:]].mean(axis=1), spacing)
        off = (outer > _GAP * np.maximum(inner, beyond[:, None])).any(axis=1)
        off |= outer[:, rungs == _RANK - 1][:, 0] > 2 * _GAP * beyond
        rows, neighbours = rows[off], neighbours[off]
        found.append(rows[~_on_line(points, rows, neighbours[:, :4], _WIRE)])
    return np.concatenate(found)
