"""kNN in 3D, ball query and farthest-point sampling. None keeps a table of distances."""

import triton
import triton.language as tl
from torch import Tensor

from ..dispatch import new_indices
from .launch import launch

_FAR = tl.constexpr(3.4028234663852886e38)
_LAST = tl.constexpr(2**63 - 1)


@triton.jit
def load_points(points, rows, mask):
    x = tl.load(points + 3 * rows, mask, 0.0)
    return x, tl.load(points + 3 * rows + 1, mask, 0.0), tl.load(points + 3 * rows + 2, mask, 0.0)


@triton.jit
def _own_queries(count, QUERIES: tl.constexpr):
    """This program's cloud, and its queries' numbers as a column."""
    program, blocks = tl.program_id(0).to(tl.int64), (count + QUERIES - 1) // QUERIES
    return program // blocks, (program % blocks * QUERIES + tl.arange(0, QUERIES))[:, None]


@triton.jit
def _squared(x, y, z, px, py, pz):
    return (x - px) * (x - px) + (y - py) * (y - py) + (z - pz) * (z - pz)


@triton.jit
def _keys(squared, indices, mask):
    """Integers that sort by distance, and then by index. NaN counts as the farthest."""
    bits = tl.where(squared < _FAR, squared, _FAR).to(tl.int32, bitcast=True)
    return tl.where(mask, bits.to(tl.int64) << 32 | indices, _LAST)


@triton.jit
def _knn(
    points, queries, out, size, count, k, SKIP: tl.constexpr, QUERIES: tl.constexpr, K: tl.constexpr
):
    cloud, own = _own_queries(count, QUERIES)
    x, y, z = load_points(queries, cloud * count + own, own < count)
    slots = tl.arange(0, K)[None, :]
    best = tl.full((QUERIES, K), _LAST, tl.int64)
    for first in range(0, size, K):
        indices = first + slots
        px, py, pz = load_points(points, cloud * size + indices, indices < size)
        allowed = (indices < size) & (indices != (own if SKIP else -1 - own))
        keys = _keys(_squared(x, y, z, px, py, pz), indices, allowed)
        # Of a rising list and a falling one, the minima are the K lowest, and rise and then fall.
        best = tl.bitonic_merge(tl.minimum(best, tl.sort(keys, descending=True)))
    tl.store(
        out + (cloud * count + own) * k + slots, best & 0xFFFFFFFF, (own < count) & (slots < k)
    )


def knn(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    (batch, count, _), width = queries.shape, max(32, triton.next_power_of_2(k))
    out = new_indices(points, batch, count, k)
    block = min(1024 // width, triton.next_power_of_2(count))
    arguments = points, queries, out, points.shape[1], count, k, exclude_self, block, width
    launch(_knn, batch * triton.cdiv(count, block), *arguments)
    return out


@triton.jit
def _ball_query(
    points, queries, out, size, count, k, limit, QUERIES: tl.constexpr, TILE: tl.constexpr
):
    cloud, own = _own_queries(count, QUERIES)
    x, y, z = load_points(queries, cloud * count + own, own < count)
    rows, lanes = out + (cloud * count + own) * k, tl.arange(0, TILE)[None, :]
    found, filler = tl.zeros((QUERIES, 1), tl.int32), tl.full((QUERIES, 1), _LAST, tl.int64)
    for first in range(0, size, TILE):
        indices = first + lanes
        px, py, pz = load_points(points, cloud * size + indices, indices < size)
        squared = _squared(x, y, z, px, py, pz)
        inside = (squared <= limit) & (indices < size)
        slots = found + tl.cumsum(inside.to(tl.int32), 1) - 1
        tl.store(rows + slots, indices, inside & (slots < k) & (own < count))
        found += tl.sum(inside.to(tl.int32), 1, keep_dims=True)
        # The first member has the lowest key; in an empty ball, the nearest point does.
        keys = _keys(tl.where(inside, 0.0, squared), indices, indices < size)
        filler = tl.minimum(filler, tl.min(keys, 1, keep_dims=True))
    for first in range(0, k, TILE):
        slots = first + lanes
        tl.store(rows + slots, filler & 0xFFFFFFFF, (slots >= found) & (slots < k) & (own < count))


def ball_query(points: Tensor, radius: float, k: int, queries: Tensor) -> Tensor:
    batch, count, _ = queries.shape
    out = new_indices(points, batch, count, k)
    arguments = points, queries, out, points.shape[1], count, k, radius**2, 8, 128
    launch(_ball_query, batch * triton.cdiv(count, 8), *arguments)
    return out


@triton.jit
def _farthest_points(points, start, out, size, count, POINTS: tl.constexpr):
    """One program holds a whole cloud in its registers."""
    cloud, indices = tl.program_id(0).to(tl.int64), tl.arange(0, POINTS)
    px, py, pz = load_points(points, cloud * size + indices, indices < size)
    gaps = tl.where(indices < size, float("inf"), -1.0)
    last = tl.minimum(tl.maximum(tl.load(start + cloud), 0), size - 1).to(tl.int32)
    for step in range(count):
        tl.store(out + cloud * count + step, last)
        x, y, z = load_points(points, cloud * size + last, last < size)
        squared = _squared(x, y, z, px, py, pz)
        gaps = tl.where(indices == last, -1.0, tl.where(squared < gaps, squared, gaps))
        last = tl.argmax(gaps, 0, tie_break_left=True).to(tl.int32)


def farthest_points(points: Tensor, count: int, start: Tensor) -> Tensor:
    batch, size, _ = points.shape
    out, width = new_indices(points, batch, count), triton.next_power_of_2(size)
    warps = min(max(width // 256, 1), 16)
    launch(_farthest_points, batch, points, start, out, size, count, width, num_warps=warps)
    return out
