"""Kernel of `knn` and `ball_query` for many queries: sixteen near each other share one search."""

from typing import Any

import numpy as np
from torch import Tensor

from .launch import Array, inlined, kernel, launch
from .simd import LANES, count_true, full, largest, load, minimum, smallest, store, where
from .tree import build_tree, outside


def tree_pays(size: int, queries: int) -> bool:
    """Queries must be enough to repay the building, and dense enough to share neighbours."""
    return queries > 256 or 2 * queries >= size


def search_tree(points: Tensor, queries: Tensor, skip_self: bool, ball: float, out: Tensor) -> None:
    tree = build_tree(points, LANES)
    planes, order, *_ = tree if queries is points else build_tree(queries, LANES)
    arguments = *tree, points.shape[1], planes, order, skip_self, ball, out
    launch(_search, *arguments, items=order.size // LANES, work=4000 * (out.shape[2] + 4))


@inlined
def _precedes(key: Any, index: Any, other_key: Any, other_index: Any) -> Any:
    return (key < other_key) | ((key == other_key) & (other_index > index))


@inlined
def _key(squared: Any, far: float, ball: float) -> Any:
    """What neighbours are ranked by. All members of a ball tie, and so go by their indices."""
    return minimum(squared, far) if ball < 0 else where(squared <= ball, squared * 0, np.inf)


@inlined
def _gap(boxes: Array, node: int, x: float, y: float, z: float) -> float:
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0)
    return dx * dx + dy * dy + dz * dz


@kernel
def _search(
    planes: Array,
    order: Array,
    all_boxes: Array,
    earliest: Array,
    size: int,
    queries: Array,
    query_order: Array,
    skip_self: bool,
    ball: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """An item is a leaf of the queries' tree. `ball` is a squared radius, or negative.

    A ball's short list is padded with its first entry, which is -1 if it is empty.
    """
    k, room, far = out.shape[2], query_order.shape[1], np.finfo(planes.dtype).max
    keys, found = np.empty((k, LANES), planes.dtype), np.empty((k, LANES), np.int32)
    stack = np.empty((64, 3), np.intp)
    for item in range(start, stop):
        cloud, begin = divmod(item * LANES, room)
        boxes, own = all_boxes[cloud], load(query_order, item * LANES, LANES)
        x = load(queries, cloud * 3 * room + begin, LANES)
        y = load(queries, (cloud * 3 + 1) * room + begin, LANES)
        z = load(queries, (cloud * 3 + 2) * room + begin, LANES)
        mx, my = (smallest(x) + largest(x)) / 2, (smallest(y) + largest(y)) / 2
        mz, skipped = (smallest(z) + largest(z)) / 2, own if skip_self else full(found, -1)
        worst, worst_index = full(keys, np.inf), full(found, -1)
        for slot in range(k):
            store(keys, slot * LANES, LANES, worst)
            store(found, slot * LANES, LANES, worst_index)
        stack[0, 0], stack[0, 1], stack[0, 2], top = 1, 0, order.shape[1] // LANES, 1
        filled = 0
        while top:
            top -= 1
            node, first, last = stack[top, 0], stack[top, 1], stack[top, 2]
            gap = outside(boxes[node, 0], boxes[node, 3], x)
            gap += outside(boxes[node, 1], boxes[node, 4], y)
            gap += outside(boxes[node, 2], boxes[node, 5], z)
            bound = _key(gap, far, ball)
            if not count_true(_precedes(bound, earliest[cloud, node], worst, worst_index)):
                continue
            if last - first > 1:  # The nearer child goes on top.
                left, right, middle = 2 * node, 2 * node + 1, (first + last) // 2
                to_left, to_right = _gap(boxes, left, mx, my, mz), _gap(boxes, right, mx, my, mz)
                later = earliest[cloud, left] > earliest[cloud, right]
                swap = int((to_right < to_left) | (later & (not to_left < to_right)))
                a, b = top + 1 - swap, top + swap
                stack[a, 0], stack[a, 1], stack[a, 2] = left, first, middle
                stack[b, 0], stack[b, 1], stack[b, 2] = right, middle, last
                top += 2
                continue
            for at in range(np.uintp(first * LANES), np.uintp(min(last * LANES, size))):
                dx, dy = x - planes[cloud, 0, at], y - planes[cloud, 1, at]
                dz, index = z - planes[cloud, 2, at], order[cloud, at]
                key = where(skipped == index, np.inf, _key(dx * dx + dy * dy + dz * dz, far, ball))
                if not count_true(_precedes(key, index, worst, worst_index)):
                    continue
                # Each lane's list is sorted: entries that the newcomer precedes move down.
                place, filled = filled * LANES, min(filled + 1, k - 1)
                here, here_index = load(keys, place, LANES), load(found, place, LANES)
                moves = _precedes(key, index, here, here_index)
                while place:
                    above = load(keys, place - LANES, LANES)
                    above_index = load(found, place - LANES, LANES)
                    passes = _precedes(key, index, above, above_index)
                    if not count_true(passes):
                        break
                    store(keys, place, LANES, where(passes, above, where(moves, key, here)))
                    moved = where(passes, above_index, where(moves, index, here_index))
                    store(found, place, LANES, moved)
                    here, here_index, moves, place = above, above_index, passes, place - LANES
                store(keys, place, LANES, where(moves, key, here))
                store(found, place, LANES, where(moves, index, here_index))
                worst = load(keys, (k - 1) * LANES, LANES)
                worst_index = load(found, (k - 1) * LANES, LANES)
        for lane in range(LANES):
            query = np.uintp(query_order[cloud, begin + lane])
            for slot in range(k):
                index = found[slot, lane]
                out[cloud, query, slot] = index if index >= 0 else found[0, lane]
