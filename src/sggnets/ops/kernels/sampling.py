"""Kernel of `farthest_points`. A new sample updates only the leaves that it could bring nearer."""

from typing import Any

import numpy as np

from .launch import Array, inlined, kernel
from .neighbours import squared_distances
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
    smallest_integer,
    store,
    store_selected,
    where,
)
from .tree import outside, without_nan
from .vectors import point_at


@inlined
def _wider(gap: Any, index: Any, widest: Any, holder: Any) -> tuple[Any, Any]:
    wider = (gap > widest) | ((gap == widest) & (index < holder))
    return where(wider, gap, widest), where(wider, index, holder)


@kernel
def farthest_points(
    points: Array, planes: Array, order: Array, leaf: int, out: Array, start: int, stop: int
) -> None:
    """`out[:, 0]` holds the first point of each cloud."""
    size, room = points.shape[1], order.shape[1]
    leaves = room // leaf
    slots = padded(leaves)
    # Chosen points and the padding are at -1, so that neither is taken.
    gaps, widths = np.full(room, -1, planes.dtype), np.full(slots, -1, planes.dtype)
    boxes, holders = np.zeros((6, slots), planes.dtype), np.zeros(slots, np.int32)
    near = np.empty(slots + LANES, np.int32)
    for cloud in range(start, stop):
        gaps[:size], widths[:leaves] = np.inf, np.inf
        for part, axis in np.ndindex(leaves, 3):
            low, high = full(planes, np.inf), full(planes, -np.inf)
            for at in range(part * leaf, (part + 1) * leaf, LANES):
                value = load(planes, (3 * cloud + axis) * room + at, LANES)
                low, high = minimum(value, low), maximum(value, high)
            boxes[axis, part], boxes[3 + axis, part] = smallest(low), largest(high)
        for step in range(1, out.shape[1]):
            last = out[cloud, step - 1]
            x, y, z = point_at(points, cloud, last)
            x, y, z = without_nan(x), without_nan(y), without_nan(z)
            count = 0
            for at in range(0, slots, LANES):
                gap = outside(load(boxes, at, LANES), load(boxes, 3 * slots + at, LANES), x)
                gap += outside(
                    load(boxes, slots + at, LANES), load(boxes, 4 * slots + at, LANES), y
                )
                low, high = load(boxes, 2 * slots + at, LANES), load(boxes, 5 * slots + at, LANES)
                touched = gap + outside(low, high, z) <= load(widths, at, LANES)
                store_selected(near, count, touched, lane_numbers() + at)
                count += count_true(touched)
            for number in range(count):
                part = near[number]
                widest, holder = full(gaps, -1), full(order, size)
                for at in range(part * leaf, (part + 1) * leaf, LANES):
                    gap = minimum(
                        squared_distances(planes, cloud, at, x, y, z), load(gaps, at, LANES)
                    )
                    index = load(order, cloud * room + at, LANES)
                    gap = where(index == last, -1, gap)
                    store(gaps, at, LANES, gap)
                    widest, holder = _wider(gap, index, widest, holder)
                widths[part] = width = largest(widest)
                holders[part] = smallest_integer(where(widest == width, holder, size))
            widest, holder = full(gaps, -1), full(order, size)
            for at in range(0, slots, LANES):
                gap, index = load(widths, at, LANES), load(holders, at, LANES)
                widest, holder = _wider(gap, index, widest, holder)
            out[cloud, step] = smallest_integer(where(widest == largest(widest), holder, size))
