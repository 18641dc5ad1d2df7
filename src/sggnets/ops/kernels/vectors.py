"""Three-dimensional vectors as tuples, of scalars or of 16 lanes each."""

from typing import Any

import numpy as np

from .launch import Array, inlined
from .simd import LANES, lane_numbers, load, lookup, maximum, sqrt, where

Triple = tuple[Any, Any, Any]


@inlined
def dot(a: Triple, b: Triple) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def minus(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def times(a: Triple, factor: Any) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def unit(a: Triple) -> Triple:
    """As `F.normalize`."""
    return times(a, 1 / maximum(sqrt(dot(a, a)), 1e-12))


@inlined
def point_at(points: Array, cloud: int, index: int) -> Triple:
    b, i = np.uintp(cloud), np.uintp(index)
    return points[b, i, 0], points[b, i, 1], points[b, i, 2]


@inlined
def points_at(points: Array, cloud: int, indices: Array, offset: int, count: int) -> Triple:
    """The points whose indices begin at a flat offset. Lanes past `count` repeat the first."""
    rows = load(indices, offset, count)
    rows = where(lane_numbers() < min(count, LANES), rows, indices.flat[offset])
    at = (rows + cloud * points.shape[1]) * 3
    return lookup(points, at), lookup(points, at + 1), lookup(points, at + 2)
