"""Kernel of `edge_descriptor`, which states the rules."""

import math
from typing import Any

import numpy as np

from .launch import Array, inlined, kernel
from .simd import LANES, absolute, full, load, maximum, minimum, padded, sqrt, store, where

# An edge or an axis shorter than this many rounding errors has no direction.
SHORTEST = 64
_SERIES = 1 / np.arange(1, 40, 2)


@inlined
def atan2(y: Any, x: Any, terms: int) -> Any:
    """Reduce the angle to within pi / 8 of zero, where Taylor's series converges quickly."""
    low, high = minimum(absolute(x), absolute(y)), maximum(absolute(x), absolute(y))
    halved = low > high * (math.sqrt(2) - 1)
    tangent = where(halved, low - high, low) / where(halved, low + high, where(high > 0, high, 1))
    series, square = tangent * 0, tangent * tangent
    for term in range(terms - 1, -1, -1):
        series = _SERIES[term] - square * series
    angle = where(halved, tangent * series + math.pi / 4, tangent * series)
    angle = where(absolute(y) > absolute(x), math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, 0 - angle, angle)


@kernel
def describe_edges(
    points: Array,
    neighbours: Array,
    centres: Array,
    roundings: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """`centres` are the first M points, from the origin; `roundings` is `[B]`."""
    _, count, k = neighbours.shape
    terms = 8 if points.itemsize == 4 else 20
    rows = np.zeros((8, padded(k)), points.dtype)
    dx, dy, dz, d, theta, phi = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    azimuth, slack = rows[6], rows[7]
    for row in range(start, stop):
        cloud, centre = np.uintp(row // count), np.uintp(row % count)
        rounding = roundings[cloud]
        shortest = SHORTEST * rounding
        ax, ay, az = centres[cloud, centre, 0], centres[cloud, centre, 1], centres[cloud, centre, 2]
        length = math.sqrt(ax * ax + ay * ay + az * az)
        has_axis, lever = length > shortest, 1 / max(length, shortest)
        ax, ay, az = (ax / length, ay / length, az / length) if has_axis else (0.0, 0.0, 1.0)
        # Any right-handed pair of tangents serves, since only differences of azimuth are used.
        ux, uy, uz = (-ay, ax, 0.0) if abs(az) < 0.7 else (0.0, -az, ay)
        length = math.sqrt(ux * ux + uy * uy + uz * uz)
        ux, uy, uz = ux / length, uy / length, uz / length
        vx, vy, vz = ay * uz - az * uy, az * ux - ax * uz, ax * uy - ay * ux
        px, py, pz = points[cloud, centre, 0], points[cloud, centre, 1], points[cloud, centre, 2]
        for j in range(k):
            other = np.uintp(neighbours[cloud, centre, j])
            dx[j], dy[j] = points[cloud, other, 0] - px, points[cloud, other, 1] - py
            dz[j] = points[cloud, other, 2] - pz

        for first in range(0, k, LANES):
            x, y, z = load(dx, first, LANES), load(dy, first, LANES), load(dz, first, LANES)
            u, v = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz
            distance, across = sqrt(x * x + y * y + z * z), sqrt(u * u + v * v)
            polar = atan2(across, x * ax + y * ay + z * az, terms)
            limit = shortest if has_axis else np.inf
            store(d, first, LANES, distance)
            store(theta, first, LANES, where(distance > limit, polar, math.pi / 2))
            store(azimuth, first, LANES, atan2(v, u, terms))
            error = (distance * lever + 1) * rounding / across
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
