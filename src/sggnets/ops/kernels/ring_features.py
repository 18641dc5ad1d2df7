"""Kernels of `near_moments` and `ring_features`. The lanes are one centre's neighbours."""

from typing import Any

import numpy as np

from .descriptor import atan2
from .launch import Array, inlined, kernel
from .simd import (
    LANES,
    absolute,
    count_true,
    full,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    padded,
    sqrt,
    store,
    total,
    where,
)
from .vectors import Triple, cross, dot, minus, point_at, points_at, times, unit

# A turn smaller than this is rounding error: the reference neighbour's own, for one.
NO_TURN = 1e-5
NEARLY_ONE = 1 - 1e-7


@inlined
def _load(planes: Array, plane: int, at: int) -> Triple:
    row = planes.shape[1]
    x, y = load(planes, plane * row + at, LANES), load(planes, (plane + 1) * row + at, LANES)
    return x, y, load(planes, (plane + 2) * row + at, LANES)


@inlined
def _store(planes: Array, plane: int, at: int, vector: Triple) -> None:
    for axis in range(3):
        store(planes, (plane + axis) * planes.shape[1] + at, LANES, vector[axis])


@kernel
def near_moments(
    points: Array, centres: Array, neighbours: Array, out: Array, start: int, stop: int
) -> None:
    """`out` is `[B, M, 4, 3]`: the mean, and then the scatter."""
    _, count, k = neighbours.shape
    planes = np.zeros((3, padded(k)), points.dtype)
    for row in range(start, stop):
        b, i = divmod(row, count)
        centre, longest = point_at(centres, b, i), full(points, 0)
        for at in range(0, k, LANES):
            offset = minus(points_at(points, b, neighbours, row * k + at, k - at), centre)
            offset = times(offset, where(lane_numbers() < k - at, full(points, 1), 0))
            _store(planes, 0, at, offset)
            longest = maximum(dot(offset, offset), longest)
        reach = np.sqrt(largest(longest))
        mx = my = mz = xx = yy = zz = yz = xz = xy = full(points, 0)
        for at in range(0, k, LANES):
            x, y, z = offset = _load(planes, 0, at)
            wx, wy, wz = times(offset, reach - sqrt(dot(offset, offset)))
            mx, my, mz, xx, yy, zz = mx + x, my + y, mz + z, xx + wx * x, yy + wy * y, zz + wz * z
            yz, xz, xy = yz + wy * z, xz + wx * z, xy + wx * y
        for slot, sums in enumerate((mx / k, my / k, mz / k, xx, xy, xz, xy, yy, yz, xz, yz, zz)):
            out.flat[12 * row + slot] = total(sums)


@inlined
def _angle(cosine: Any, terms: int) -> Any:
    cosine = minimum(NEARLY_ONE, maximum(-NEARLY_ONE, cosine))
    return atan2(sqrt((1 - cosine) * (1 + cosine)), cosine, terms)


@kernel
def describe_rings(
    points: Array,
    axes: Array,
    centres: Array,
    centre_axes: Array,
    neighbours: Array,
    out: Array,
    ordered: Array,
    start: int,
    stop: int,
) -> None:
    _, count, k = neighbours.shape
    room, terms = padded(k) + LANES, 8 if points.itemsize == 4 else 20
    planes, ring = np.zeros((6, room), points.dtype), np.zeros((7, room), points.dtype)
    channels = np.zeros((8, LANES), points.dtype)
    for row in range(start, stop):
        b, i = divmod(row, count)
        centre, axis = point_at(centres, b, i), point_at(centre_axes, b, i)
        for at in range(0, k, LANES):
            offset = minus(points_at(points, b, neighbours, row * k + at, k - at), centre)
            across = minus(offset, times(axis, dot(offset, axis)))
            _store(planes, 0, at, unit(across))
            store(planes, 3 * room + at, LANES, dot(across, across))
        longest = 0
        for slot in range(k):
            longest = slot if planes[3, slot] > planes[3, longest] else longest
        reference = planes[0, longest], planes[1, longest], planes[2, longest]
        for at in range(0, k, LANES):
            across = _load(planes, 0, at)
            cosine, turn = dot(across, reference), dot(across, cross(reference, axis))
            straight = cosine / maximum(absolute(cosine) + absolute(turn), 1e-12)
            straight = maximum(where(turn > -NO_TURN, straight, -2 - straight), -4)  # Not NaN.
            store(planes, 4 * room + at, LANES, where(lane_numbers() < k - at, straight, -5))
            store(planes, 5 * room + at, LANES, where(turn > -NO_TURN, cosine, -2 - cosine))
        for slot in range(k):
            own, rank = planes[4, slot], 0
            for at in range(0, k, LANES):
                others = load(planes, 4 * room + at, LANES)
                rank += count_true(
                    (others > own) | ((others == own) & (lane_numbers() < slot - at))
                )
            ordered[b, i, rank], ring[6, rank + 1] = neighbours[b, i, slot], planes[5, slot]

        # The ring starts one place in, behind a copy of its last member.
        for at in range(0, k, LANES):
            offset = minus(points_at(points, b, ordered, row * k + at, k - at), centre)
            _store(ring, 0, at + 1, offset)
            _store(ring, 3, at + 1, points_at(axes, b, ordered, row * k + at, k - at))
        for plane in range(7):
            ring[plane, 0] = ring[plane, k]
        for at in range(0, k, LANES):
            offset, other, previous = (
                _load(ring, 0, at + 1),
                _load(ring, 3, at + 1),
                _load(ring, 3, at),
            )
            ray, step = unit(offset), unit(minus(offset, _load(ring, 0, at)))
            key = where(lane_numbers() == -at, -3, load(ring, 6 * room + at + 1, LANES))
            store(channels, 0, LANES, sqrt(dot(offset, offset)))
            store(channels, LANES, LANES, key - load(ring, 6 * room + at, LANES))
            turns = _angle(dot(other, axis), terms), _angle(dot(other, previous), terms)
            _store(channels, 2, 0, (dot(ray, axis), dot(ray, other), turns[0]))
            _store(channels, 5, 0, (dot(step, other), dot(step, previous), turns[1]))
            for lane in range(min(LANES, k - at)):
                for channel in range(8):
                    out.flat[np.uintp((row * k + at + lane) * 8 + channel)] = channels[
                        channel, lane
                    ]
