"""`edge_descriptor`, which states the rules."""

import math

import triton
import triton.language as tl
from torch import Tensor

from ..kernels.descriptor import SHORTEST
from .launch import launch
from .search import load_points

_PI, _SHORTEST = tl.constexpr(math.pi), tl.constexpr(SHORTEST)


@triton.jit
def _atan2(y, x):
    """As the CPU's kernel has it: Triton's interpreter cannot run the device library's."""
    low, high = tl.minimum(tl.abs(x), tl.abs(y)), tl.maximum(tl.abs(x), tl.abs(y))
    halved = low > high * 0.41421356
    below = tl.where(halved, low + high, tl.where(high > 0, high, 1.0))
    tangent = tl.where(halved, low - high, low) / below
    series = tangent * 0
    for term in tl.static_range(8):
        series = 1.0 / (15 - 2 * term) - tangent * tangent * series
    angle = tangent * series + tl.where(halved, _PI / 4, 0.0)
    angle = tl.where(tl.abs(y) > tl.abs(x), _PI / 2 - angle, angle)
    angle = tl.where(x < 0, _PI - angle, angle)
    return tl.where(y < 0, -angle, angle)


@triton.jit
def _describe_edges(
    points,
    neighbours,
    centres,
    roundings,
    out,
    size,
    count,
    total,
    k,
    ROWS: tl.constexpr,
    K: tl.constexpr,
):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    slots, cloud = tl.arange(0, K)[None, :], rows // count
    edges, real = rows * k + slots, (rows < total) & (slots < k)
    rounding = tl.load(roundings + cloud, rows < total, 0.0)
    shortest = _SHORTEST * rounding
    ax, ay, az = load_points(centres, rows, rows < total)
    length = tl.sqrt(ax * ax + ay * ay + az * az)
    has_axis = length > shortest
    length = tl.where(has_axis, length, 1.0)
    ax, ay, az = ax / length, ay / length, tl.where(has_axis, az / length, 1.0)
    level = tl.abs(az) < 0.7
    ux, uy, uz = tl.where(level, -ay, 0.0), tl.where(level, ax, -az), tl.where(level, 0.0, ay)
    scale = 1 / tl.sqrt(ux * ux + uy * uy + uz * uz)
    ux, uy, uz = ux * scale, uy * scale, uz * scale

    px, py, pz = load_points(points, cloud * size + rows % count, rows < total)
    others = tl.load(neighbours + edges, real, 0)
    x, y, z = load_points(points, cloud * size + others, real & (others >= 0) & (others < size))
    x, y, z = x - px, y - py, z - pz
    u = x * ux + y * uy + z * uz
    v = x * (ay * uz - az * uy) + y * (az * ux - ax * uz) + z * (ax * uy - ay * ux)
    distance, across = tl.sqrt(x * x + y * y + z * z), tl.sqrt(u * u + v * v)
    polar = _atan2(across, x * ax + y * ay + z * az)
    theta = tl.where(has_axis & (distance > shortest), polar, _PI / 2)

    in_ring, azimuth = real & has_axis & (across > shortest), _atan2(v, u)
    slack = (distance / length + 1) * rounding / tl.where(in_ring, across, 1.0)
    turn = azimuth[:, None, :] - azimuth[:, :, None]
    turn = tl.where(turn < 0, turn + 2 * _PI, turn)
    tied = tl.minimum(turn, 2 * _PI - turn) <= slack[:, None, :] + slack[:, :, None]
    gap = tl.min(tl.where(in_ring[:, None, :] & ~tied, turn, 2 * _PI), 2)
    sharers = tl.sum(tl.where(in_ring[:, None, :] & tied, 1.0, 0.0), 2)
    phi = tl.where(in_ring, gap / tl.maximum(sharers, 1.0), 0.0)
    whole = tl.sum(phi, 1, keep_dims=True)
    phi = 2 * _PI * tl.where(whole > 0, phi / tl.where(whole > 0, whole, 1.0), 1.0 / k)
    tl.store(out + 3 * edges, distance, real)
    tl.store(out + 3 * edges + 1, theta, real)
    tl.store(out + 3 * edges + 2, phi, real)


def describe_edges(points: Tensor, neighbours: Tensor, centres: Tensor, rounding: Tensor) -> Tensor:
    batch, count, k = neighbours.shape
    out, width = points.new_empty(batch, count, k, 3), triton.next_power_of_2(k)
    rows, sizes = max(1, min(4096 // width**2, 64)), (points.shape[1], count, batch * count, k)
    arguments = points, neighbours, centres, rounding, out, *sizes, rows, width
    launch(_describe_edges, triton.cdiv(batch * count, rows), *arguments)
    return out
