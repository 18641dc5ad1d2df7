"""Kernels of `knn` and `ball_query`. Searched clouds come as planes: `[B, 3, N]`."""

from typing import Any

import numpy as np

from .launch import Array, inlined, kernel
from .simd import (
    LANES,
    count_true,
    full,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    store,
    store_selected,
    where,
)


@inlined
def squared_distances(planes: Array, cloud: int, first: int, x: float, y: float, z: float) -> Any:
    """From (x, y, z) to the 16 points that begin at `first`."""
    size = planes.shape[2]
    offset = cloud * 3 * size + first
    dx = load(planes, offset, size - first) - x
    dy = load(planes, offset + size, size - first) - y
    dz = load(planes, offset + 2 * size, size - first) - z
    return dx * dx + dy * dy + dz * dz


@inlined
def _scratch(like: Array, size: int, k: int) -> tuple[Array, Array, Array, Array]:
    groups = -(-2 * k // LANES) * LANES
    padded = -(-size // groups) * groups
    return (
        np.full(padded, np.inf, like.dtype),
        np.empty(groups, like.dtype),
        np.empty(padded + LANES, like.dtype),
        np.empty(padded + LANES, np.int32),
    )


@inlined
def _bound(row: Array, minima: Array, k: int) -> Any:
    """A value with at least k entries of `row` at or below it, and seldom many more.

    Each of about 2k interleaved groups gives its minimum; bisection finds the k-th of those.
    """
    lows, highs = full(row, np.inf), full(row, -np.inf)
    for group in range(0, len(minima), LANES):
        low = full(row, np.inf)
        for first in range(group, len(row), len(minima)):
            low = minimum(load(row, first, LANES), low)
        store(minima, group, LANES, low)
        lows, highs = minimum(low, lows), maximum(where(low < np.inf, low, -np.inf), highs)
    lower, upper = full(row, smallest(lows)), full(row, largest(highs))
    for _ in range(6):
        middle = lower * 0.5 + upper * 0.5
        below = 0
        for group in range(0, len(minima), LANES):
            below += count_true(load(minima, group, LANES) <= middle)
        enough = lane_numbers() * 0 + below > k - 1
        lower, upper = where(enough, lower, middle), where(enough, middle, upper)
    return upper


@inlined
def _select(scratch: tuple[Array, Array, Array, Array], out: Array, query: int) -> None:
    """Write the indices of the smallest entries of the scratch row, lowest index first in a tie."""
    row, minima, values, indices = scratch
    k = out.shape[1]
    bound = _bound(row, minima, k)
    found = 0
    for first in range(0, len(row), LANES):
        distances = load(row, first, LANES)
        near = distances <= bound
        store_selected(values, found, near, distances)
        store_selected(indices, found, near, lane_numbers() + first)
        found += count_true(near)
    store(values, found, LANES, full(row, np.inf))
    if found > 8 * k + 64:  # Many ties: ranking by counting would be quadratic.
        order = np.argsort(values[:found], kind="mergesort")
        for slot in range(k):
            out[query, slot] = indices[order[slot]]
        return
    for candidate in range(found):
        value, rank = values[candidate], 0
        for first in range(0, found, LANES):
            others = load(values, first, LANES)
            earlier = lane_numbers() < candidate - first
            rank += count_true((others < value) | ((others == value) & earlier))
        if rank < k:
            out[query, rank] = indices[candidate]


@kernel
def nearest_points(
    planes: Array, queries: Array, skip_self: bool, out: Array, start: int, stop: int
) -> None:
    size, per_cloud = planes.shape[2], queries.shape[1]
    scratch = _scratch(planes, size, out.shape[1])
    row, far = scratch[0], np.finfo(planes.dtype).max
    for query in range(start, stop):
        cloud, own = divmod(query, per_cloud)
        x, y, z = queries[cloud, own, 0], queries[cloud, own, 1], queries[cloud, own, 2]
        for first in range(0, size, LANES):
            distances = squared_distances(planes, cloud, first, x, y, z)
            store(row, first, size - first, minimum(distances, far))
        if skip_self:
            row[own] = np.inf
        _select(scratch, out, query)


@kernel
def lowest_scores(scores: Array, own: Array, out: Array, start: int, stop: int) -> None:
    """Per row of `scores`, leaving out column `own[row]` unless that is negative."""
    size = scores.shape[1]
    scratch = _scratch(scores, size, out.shape[1])
    row, far = scratch[0], np.finfo(scores.dtype).max
    for query in range(start, stop):
        for first in range(0, size, LANES):
            values = load(scores, query * size + first, size - first)
            store(row, first, size - first, maximum(minimum(values, far), -far))
        if own[query] >= 0:
            row[own[query]] = np.inf
        _select(scratch, out, query)


@kernel
def points_in_balls(
    planes: Array, queries: Array, squared_radius: float, out: Array, start: int, stop: int
) -> None:
    """Leaves -1 in the row of an empty ball."""
    size, per_cloud, k = planes.shape[2], queries.shape[1], out.shape[1]
    inside = np.empty(k + LANES, np.int32)
    for query in range(start, stop):
        cloud, own = divmod(query, per_cloud)
        x, y, z = queries[cloud, own, 0], queries[cloud, own, 1], queries[cloud, own, 2]
        found, inside[0] = 0, -1
        for first in range(0, size, LANES):
            near = squared_distances(planes, cloud, first, x, y, z) <= squared_radius
            near = near & (lane_numbers() < size - first)
            store_selected(inside, found, near, lane_numbers() + first)
            found += count_true(near)
            if found >= k:
                break
        for slot in range(k):
            out[query, slot] = inside[slot if slot < found else 0]
