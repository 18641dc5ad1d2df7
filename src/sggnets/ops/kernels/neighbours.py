"""Kernels of `knn` and `ball_query` that measure every pair. Planes are `[B, 3, N]`."""

from typing import Any

import numpy as np

from .launch import Array, inlined, inner, kernel
from .product import multiply, new_tile, transpose
from .simd import (
    LANES,
    count_true,
    full,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    padded,
    smallest,
    store,
    store_selected,
    where,
)

_PANEL, _QUERIES = 64, 48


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
    groups = padded(2 * k)
    room = -(-size // groups) * groups
    return (
        np.full(room, np.inf, like.dtype),
        np.empty(groups, like.dtype),
        np.empty(room + LANES, like.dtype),
        np.empty(room + LANES, np.int32),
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


@inner
def _panels(points: Array) -> tuple[Array, Array]:
    """The points, measured from the first, as columns in panels; and their squared lengths."""
    size, channels = points.shape
    panels = new_tile(points, -(-size // _PANEL) * channels + LANES, _PANEL)
    lengths = np.zeros(size, points.dtype)
    for panel in range(-(-size // _PANEL)):
        transpose(points[panel * _PANEL : (panel + 1) * _PANEL], panels[panel * channels :])
    for first in range(0, size, LANES):
        total, at = full(points, 0), first // _PANEL * channels * panels.shape[1] + first % _PANEL
        for channel in range(channels):
            value = load(panels, at + channel * panels.shape[1], LANES) - points[0, channel]
            store(panels, at + channel * panels.shape[1], LANES, value)
            total += value * value
        store(lengths, first, size - first, total)
    return panels, lengths


@kernel
def nearest_features(
    points: Array, queries: Array, skip_self: bool, out: Array, start: int, stop: int
) -> None:
    """Points are `[B, N, C]`. Scores come from a matrix product, for a few queries at a time."""
    (_, size, channels), per_cloud = points.shape, queries.shape[1]
    scratch = _scratch(points, size, out.shape[1])
    row, far = scratch[0], np.finfo(points.dtype).max
    left = new_tile(points, _QUERIES, channels)
    products = new_tile(points, -(-size // _PANEL) * _QUERIES, _PANEL)
    for cloud in range(start // per_cloud, -(-stop // per_cloud)):
        panels, lengths = _panels(points[cloud])
        base = cloud * per_cloud
        for begin in range(max(start - base, 0), min(stop - base, per_cloud), _QUERIES):
            count = min(_QUERIES, stop - base - begin, per_cloud - begin)
            for query in range(count):
                for first in range(0, channels, LANES):
                    value = load(
                        queries, (base + begin + query) * channels + first, channels - first
                    )
                    value -= load(points, cloud * size * channels + first, channels - first)
                    store(left, query * left.shape[1] + first, LANES, value * -2)
            for panel in range(-(-size // _PANEL)):
                right, scores = panels[panel * channels :], products[panel * _QUERIES :]
                multiply(left, right, scores, count, channels, _PANEL)
            for query in range(count):
                for first in range(0, size, LANES):
                    at = (first // _PANEL * _QUERIES + query) * products.shape[1] + first % _PANEL
                    values = load(products, at, LANES) + load(lengths, first, size - first)
                    store(row, first, size - first, maximum(minimum(values, far), -far))
                if skip_self:
                    row[begin + query] = np.inf
                _select(scratch, out, base + begin + query)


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
        found = 0
        for first in range(0, size, LANES):
            near = squared_distances(planes, cloud, first, x, y, z) <= squared_radius
            near = near & (lane_numbers() < size - first)
            store_selected(inside, found, near, lane_numbers() + first)
            found += count_true(near)
            if found >= k:
                break
        for slot in range(k):
            out[query, slot] = inside[slot if slot < found else 0] if found else -1
