"""Kernel of `edge_descriptor`, which states the rules."""

import math
from typing import Any

import numpy as np

from .launch import Array, inlined, kernel
from .simd import LANES, absolute, full, load, maximum, minimum, sqrt, store, where

# An edge or an axis shorter than this many rounding errors has no direction.
SHORTEST = 64


@inlined
def _atan2(y: Any, x: Any, terms: int) -> Any:
    """Reduce the angle to within pi / 8 of zero, where Taylor's series converges quickly."""
    low, high = minimum(absolute(x), absolute(y)), maximum(absolute(x), absolute(y))
    halved = low > high * (math.sqrt(2) - 1)
    tangent = where(halved, low - high, low) / where(halved, low + high, where(high > 0, high, 1))
    series = tangent * 0
    for term in range(terms - 1, -1, -1):
        series = 1 / (2 * term + 1) - tangent * tangent * series
    angle = where(halved, tangent * series + math.pi / 4, tangent * series)
    angle = where(absolute(y) > absolute(x), math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, 0 - angle, angle)


@kernel
def describe_edges(
    centres: Array, offsets: Array, rounding: Array, out: Array, start: int, stop: int
) -> None:
    """Centres are `[R, 3]`, offsets and out `[R, K, 3]`, rounding `[R]`."""
    k = offsets.shape[1]
    terms = 9 if offsets.itemsize == 4 else 20
    padded = -(-k // LANES) * LANES
    dx, dy, dz, d, theta, phi, azimuth, slack = np.zeros((8, padded), offsets.dtype)
    for row in range(start, stop):
        shortest = SHORTEST * rounding[row]
        ax, ay, az = centres[row, 0], centres[row, 1], centres[row, 2]
        length = math.sqrt(ax * ax + ay * ay + az * az)
        has_axis, lever = length > shortest, 1 / max(length, shortest)
        ax, ay, az = (ax / length, ay / length, az / length) if has_axis else (0.0, 0.0, 1.0)
        # Any right-handed pair of tangents serves, since only differences of azimuth are used.
        ux, uy, uz = (-ay, ax, 0.0) if abs(az) < 0.7 else (0.0, -az, ay)
        length = math.sqrt(ux * ux + uy * uy + uz * uz)
        ux, uy, uz = ux / length, uy / length, uz / length
        vx, vy, vz = ay * uz - az * uy, az * ux - ax * uz, ax * uy - ay * ux
        for j in range(k):
            dx[j], dy[j], dz[j] = offsets[row, j, 0], offsets[row, j, 1], offsets[row, j, 2]

        for first in range(0, k, LANES):
            x, y, z = load(dx, first, LANES), load(dy, first, LANES), load(dz, first, LANES)
            u, v = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz
            distance, across = sqrt(x * x + y * y + z * z), sqrt(u * u + v * v)
            polar = _atan2(across, x * ax + y * ay + z * az, terms)
            limit = shortest if has_axis else np.inf
            store(d, first, LANES, distance)
            store(theta, first, LANES, where(distance > limit, polar, math.pi / 2))
            store(azimuth, first, LANES, _atan2(v, u, terms))
            error = (distance * lever + 1) * rounding[row] / across
            store(slack, first, LANES, where(across > limit, error, -1))

        for first in range(0, k, LANES):
            own, own_slack = load(azimuth, first, LANES), load(slack, first, LANES)
            gap, sharers = full(phi, 2 * math.pi), full(phi, 0)
            for j in range(k):
                if slack[j] >= 0:
                    turn = azimuth[j] - own
                    turn = where(turn < 0, turn + 2 * math.pi, turn)
                    tied = minimum(turn, 2 * math.pi - turn) <= own_slack + slack[j]
                    sharers = where(tied, sharers + 1, sharers)
                    gap = where(tied, gap, minimum(turn, gap))
            store(phi, first, LANES, where(own_slack < 0, 0, gap / sharers))

        total = 0.0
        for j in range(k):
            total += phi[j]
        factor, even = (2 * math.pi / total, 0.0) if total > 0 else (0.0, 2 * math.pi / k)
        for j in range(k):
            out[row, j, 0], out[row, j, 1], out[row, j, 2] = d[j], theta[j], phi[j] * factor + even
