"""A k-d tree, for searches that would otherwise measure every pair.

Node 1 has all the leaves, and node n gives the first half of its own to 2n and the rest to 2n + 1.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from .launch import Array, inlined, inner, kernel, launch
from .simd import LANES, full, lane_numbers, largest, load, maximum, minimum, smallest, where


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


@inner
def _partition(planes: Array, order: Array, axis: int, begin: int, middle: int, end: int) -> None:
    """Quickselect without branches on the data: nothing before `middle` exceeds what follows."""
    keys, state = planes[axis], begin
    while end - begin > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = keys[begin + state % (end - begin)], keys[(begin + end) // 2], keys[end - 1]
        pivot, split = max(min(a, b), min(max(a, b), c)), begin
        for ties in (False, True):  # If nothing is below the pivot, its equals are set apart.
            for at in range(np.uintp(begin), np.uintp(end)):
                to = np.uintp(split)
                split += (keys[at] < pivot) | (ties & (keys[at] == pivot))
                for plane in range(3):
                    planes[plane, at], planes[plane, to] = planes[plane, to], planes[plane, at]
                order[at], order[to] = order[to], order[at]
            if split > begin:
                break
        if split == middle or (ties and split > middle):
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
    stack = np.empty((64, 3), np.intp)
    for cloud in range(start, stop):
        own, indices = planes[cloud], order[cloud]
        for point in range(size):
            indices[point] = point
            for axis in range(3):
                value = points[cloud, point, axis]
                own[axis, point] = value if value == value else np.inf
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
                _partition(own, indices, longest, begin, middle * leaf, end)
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
def outside(low: Any, high: Any, coordinate: Any) -> Any:
    """The squared gap to a box along one axis. Rounding never takes it past a member's own."""
    gap = maximum(maximum(low - coordinate, coordinate - high), 0)
    return gap * gap
