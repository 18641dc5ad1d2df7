"""A k-d tree, for searches that would otherwise measure every pair.

Node 1 has all the leaves, and node n gives the first half of its own to 2n and the rest to 2n + 1.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from .launch import Array, inlined, inner, kernel, launch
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


class Tree(NamedTuple):
    planes: Array  # [B, 3, P]: the points leaf by leaf, with inf for NaN; the last fills its leaf
    order: Array  # int32 [B, P]: where each stands in its cloud
    boxes: Array  # [B, nodes, 6]: the lowest and the highest coordinates
    earliest: Array  # int32 [B, nodes]: the lowest index of a node's points


def build_tree(points: torch.Tensor, leaf: int) -> Tree:
    """Of `[B, N, 3]` points, with `leaf` of them in each leaf: a multiple of 16."""
    cloud = points.contiguous().numpy()
    batch, size, _ = cloud.shape
    leaves = -(-size // leaf)
    nodes = 2 << (leaves - 1).bit_length()
    tree = Tree(
        np.empty((batch, 3, leaves * leaf), cloud.dtype),
        np.empty((batch, leaves * leaf), np.int32),
        np.empty((batch, nodes, 6), cloud.dtype),
        np.empty((batch, nodes), np.int32),
    )
    launch(_build, cloud, leaf, *tree, items=batch, work=50 * size * nodes.bit_length())
    return tree


class _Points(NamedTuple):
    planes: Array  # [3, P]
    order: Array  # [P]


@inlined
def _append(points: _Points, at: int, mask: Any, x: Any, y: Any, z: Any, index: Any) -> int:
    room = len(points.order)
    store_selected(points.planes, at, mask, x)
    store_selected(points.planes, room + at, mask, y)
    store_selected(points.planes, 2 * room + at, mask, z)
    store_selected(points.order, at, mask, index)
    return at + count_true(mask)


@inner
def _split(points: _Points, spare: _Points, axis: int, limit: float, begin: int, end: int) -> int:
    """Bring those below the limit to the front, without branches on the data; give their end."""
    (planes, order), room = points, len(points.order)
    split, aside, whole = begin, 0, end - (end - begin) % LANES
    for at in range(begin, whole, LANES):
        key, index = load(planes, axis * room + at, LANES), load(order, at, LANES)
        x, y = load(planes, at, LANES), load(planes, room + at, LANES)
        z = load(planes, 2 * room + at, LANES)
        split = _append(points, split, key < limit, x, y, z, index)
        aside = _append(spare, aside, key >= limit, x, y, z, index)
    for first in range(0, aside, LANES):
        at, left = split + first, aside - first
        for plane in range(3):
            value = load(spare.planes, plane * len(spare.order) + first, LANES)
            store(planes, plane * room + at, left, value)
        store(order, at, left, load(spare.order, first, LANES))
    for at in range(np.uintp(whole), np.uintp(end)):
        to = np.uintp(split)
        split += planes[axis, at] < limit
        for plane in range(3):
            planes[plane, at], planes[plane, to] = planes[plane, to], planes[plane, at]
        order[at], order[to] = order[to], order[at]
    return split


@inner
def _pivot(keys: Array, sample: Array, begin: int, middle: int, end: int, state: int) -> Any:
    """A key that has about the rank of `middle`, if the range is long enough to repay a sample."""
    if end - begin < 64 * len(sample):
        a, b, c = keys[begin + state % (end - begin)], keys[(begin + end) // 2], keys[end - 1]
        return max(min(a, b), min(max(a, b), c))
    step = (end - begin) // len(sample)
    for number in range(len(sample)):  # An insertion sort.
        key, at = keys[begin + number * step + state * (number + 1) % step], number
        while at and sample[at - 1] > key:
            sample[at] = sample[at - 1]
            at -= 1
        sample[at] = key
    rank = (middle - begin) // step
    # Erring towards the centre leaves the shorter side to do.
    return sample[rank + 2 if 2 * rank < len(sample) else rank - 2]


@inner
def _partition(
    points: _Points, spare: _Points, sample: Array, axis: int, begin: int, middle: int, end: int
) -> None:
    """Quickselect: nothing before `middle` exceeds what follows."""
    keys, state = points.planes[axis], begin
    while end - begin > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = _pivot(keys, sample, begin, middle, end, state)
        split = _split(points, spare, axis, pivot, begin, end)
        if split == begin:  # Nothing is below the pivot, so its equals are set apart.
            above = np.nextafter(pivot, keys.dtype.type(np.inf))
            split = end if above == pivot else _split(points, spare, axis, above, begin, end)
            if split >= middle:
                return
        if split == middle:
            return
        begin, end = (split, end) if split < middle else (begin, split)


@kernel
def _build(
    points: Array,
    leaf: int,
    planes: Array,
    order: Array,
    boxes: Array,
    earliest: Array,
    start: int,
    stop: int,
) -> None:
    size, room = points.shape[1], planes.shape[2]
    stack, sample = np.empty((64, 3), np.intp), np.empty(32, planes.dtype)
    aside = room + LANES if room > leaf else 0
    spare = _Points(np.empty((3, aside), planes.dtype), np.empty(aside, np.int32))
    for cloud in range(start, stop):
        own, indices = planes[cloud], order[cloud]
        for point in range(size):
            indices[point] = point
            for axis in range(3):
                own[axis, point] = without_nan(points[cloud, point, axis])
        stack[0, 0], stack[0, 1], stack[0, 2], top = 1, 0, room // leaf, 1
        while top:
            top -= 1
            node, first, last = stack[top, 0], stack[top, 1], stack[top, 2]
            begin, end, longest, extent = first * leaf, min(last * leaf, size), 0, -1.0
            for axis in range(3):
                low = high = any_one = full(own, own[axis, begin])
                for at in range(begin, end, LANES):
                    value = load(own, axis * room + at, LANES)
                    value = where(lane_numbers() < end - at, value, any_one)
                    low, high = minimum(value, low), maximum(value, high)
                boxes[cloud, node, axis], boxes[cloud, node, 3 + axis] = (
                    smallest(low),
                    largest(high),
                )
                length = boxes[cloud, node, 3 + axis] - boxes[cloud, node, axis]
                if length > extent:
                    longest, extent = axis, length
            if last - first > 1:
                middle = (first + last) // 2
                _partition(_Points(own, indices), spare, sample, longest, begin, middle * leaf, end)
                stack[top, 0], stack[top, 1], stack[top, 2] = 2 * node, first, middle
                stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = 2 * node + 1, middle, last
                top += 2
                continue
            lowest = size
            for at in range(begin, end):
                lowest = min(lowest, indices[at])
            earliest[cloud, node] = lowest
            while node > 1 and node % 2 == 0:  # A left child is done after its sibling.
                node //= 2
                earliest[cloud, node] = min(
                    earliest[cloud, 2 * node], earliest[cloud, 2 * node + 1]
                )
        for at in range(size, room):
            indices[at] = indices[size - 1]
            for axis in range(3):
                own[axis, at] = own[axis, size - 1]


@inlined
def without_nan(coordinate: Any) -> Any:
    return coordinate if coordinate == coordinate else np.float32(np.inf)


@inlined
def outside(low: Any, high: Any, coordinate: Any) -> Any:
    """The squared gap to a box along one axis. Rounding never takes it past a member's own."""
    gap = maximum(maximum(low - coordinate, coordinate - high), 0)
    return gap * gap
