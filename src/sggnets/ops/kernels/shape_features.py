"""Kernels of `describe_shape` and `describe_edges`, whose twins list the channels."""

import math
from typing import Any

import numpy as np

from .launch import Array, inlined, kernel
from .simd import (
    LANES,
    absolute,
    full,
    lane_numbers,
    load,
    lookup,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from .vectors import Triple, dot, minus, points_at, times

# Added under a square root, so that rounding error near zero is not magnified.
SOFTENING = 1e-4


@kernel
def normal_tensors(points: Array, neighbours: Array, out: Array, start: int, stop: int) -> None:
    """`neighbours` is `[B, K, S]`; `out` is `[B, 11, S]`, the tensors and then the thickness."""
    _, k, size = neighbours.shape
    for b in range(start, stop):
        for first in range(0, size, LANES):
            left, at = size - first, b * k * size + first
            nearest = points_at(points, b, neighbours, at, left)
            sx = sy = sz = xx = yy = zz = yz = xz = xy = full(points, 0)
            for slot in range(1, k):
                x, y, z = minus(points_at(points, b, neighbours, at + slot * size, left), nearest)
                sx, sy, sz, xx, yy, zz = sx + x, sy + y, sz + z, xx + x * x, yy + y * y, zz + z * z
                yz, xz, xy = yz + y * z, xz + x * z, xy + x * y
            xx, yy, zz = xx - sx * sx / k, yy - sy * sy / k, zz - sz * sz / k
            scale = 1 / (xx + yy + zz + 1e-12)
            xx, yy, zz = xx * scale + 1e-4, yy * scale + 1e-4, zz * scale + 1e-4
            yz, xz, xy = times((yz - sy * sz / k, xz - sx * sz / k, xy - sx * sy / k), scale)
            p, q, r = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
            trace = p + q + r
            p, q, r = times((p, q, r), 1 / trace)
            d, e, f = times((xz * xy - xx * yz, xy * yz - yy * xz, xz * yz - zz * xy), 1 / trace)
            thin, flat = (
                sqrt(maximum(3 * trace, 0)),
                sqrt(maximum(9 * (p * xx + f * xy + e * xz), 0)),
            )
            for row, value in enumerate((p, f, e, f, q, d, e, d, r, thin, flat)):
                store(out, (b * 11 + row) * size + first, left, value)


@inlined
def _facing(diagonal: Triple, rest: Triple, ray: Triple) -> Any:
    x, y, z = ray
    form = dot((x * x, y * y, z * z), diagonal) + 2 * dot((y * z, x * z, x * y), rest)
    return sqrt(absolute(form) + SOFTENING)


@inlined
def _of_one(table: Array, b: int, row: int, i: int) -> Triple:
    return table[b, row, i], table[b, row + 1, i], table[b, row + 2, i]


@inlined
def _of_each(table: Array, b: int, row: int, indices: Any) -> Triple:
    size = table.shape[2]
    at = indices + (b * table.shape[1] + row) * size
    return lookup(table, at), lookup(table, at + size), lookup(table, at + 2 * size)


@inlined
def _tanh(x: Any) -> Any:
    """Lambert's continued fraction on a sixteenth of x, and then four doublings."""
    small = minimum(20, maximum(-20, x)) / 16
    fraction = small * 0 + 21
    for term in range(19, 0, -2):
        fraction = term + small * small / fraction
    result = small / fraction
    for _ in range(4):
        result = 2 * result / (1 + result * result)
    return result


@kernel
def describe_points(
    sample: Array,
    distinct: Array,
    normals: Array,
    thickness: Array,
    turns: Array,
    upright: bool,
    out: Array,
    axes: Array,
    start: int,
    stop: int,
) -> None:
    """`out` is `[B, 45, S]`: features, surface and centre. `axes` gets half extents, and leans."""
    size = sample.shape[2]
    spreads, middles = np.zeros(3, sample.dtype), np.zeros(3, sample.dtype)
    for b in range(start, stop):
        for axis in range(3):
            squares, cubes, low, high = 0.0, 0.0, np.inf, -np.inf
            for value in sample[b, axis, : distinct[b]]:
                squares, cubes = squares + value * value, cubes + value * value * value
                low, high = min(low, value), max(high, value)
            spreads[axis], middles[axis] = math.sqrt(squares / distinct[b]), (high + low) / 2
            lean = math.tanh(3 * cubes / distinct[b] / max(spreads[axis], 0.05) ** 3)
            axes[b, axis, 0] = (high - low) / 2 + 0.01
            axes[b, 3 + axis, 0] = 1 if upright and axis == 0 else lean
        u, v, w = _of_one(turns, b, 0, 0), _of_one(turns, b, 0, 1), _of_one(turns, b, 0, 2)
        for first in range(0, size, LANES):
            left, at = size - first, b * out.shape[1] * size + first
            q = _planes(sample, b, 0, first)
            rows = _planes(normals, b, 0, first), _planes(normals, b, 3, first)
            tensor = (*rows, _planes(normals, b, 6, first))
            along_u, along_v, along_w = _apply(tensor, u), _apply(tensor, v), _apply(tensor, w)
            diagonal = dot(along_u, u), dot(along_v, v), dot(along_w, w)
            rest = dot(along_v, w), dot(along_u, w), dot(along_u, v)
            distance, hand = sqrt(dot(q, q)), full(out, 1)
            for axis in range(3):
                along, half_extent = q[axis], axes[b, axis, 0]
                side = _tanh(along * (3 / max(spreads[axis], 0.05)))
                boxed, hand = (along - middles[axis]) / half_extent, hand * side
                fourth, row = boxed * boxed * boxed * boxed, at + axis * size
                store(out, row + size, left, absolute(along))
                store(out, row + 4 * size, left, along * axes[b, 3 + axis, 0])
                facing = sqrt(absolute(diagonal[axis]) + SOFTENING)
                for group, lanes in enumerate((2 * absolute(boxed), fourth * fourth, facing)):
                    store(out, row + (8 + 3 * group) * size, left, lanes)
                whole = full(out, spreads[axis]), full(out, 0.5 * math.log(half_extent))
                surface = along, diagonal[axis], rest[axis]
                centre = side, _tanh(3 * boxed), absolute(along)
                for group, lanes in enumerate((*whole, *surface, *centre)):
                    store(out, row + (20 + 3 * group) * size, left, lanes)
            outward = _facing(diagonal, rest, times(q, 1 / (distance + 1e-3)))
            thin = load(thickness, 2 * b * size + first, left)
            flat = load(thickness, (2 * b + 1) * size + first, left)
            for number, lanes in enumerate((hand, distance, outward, thin, flat, distance)):
                store(out, at + (0, 7, 17, 18, 19, 44)[number] * size, left, lanes)


@inlined
def _planes(table: Array, b: int, row: int, first: int) -> Triple:
    size = table.shape[2]
    at, left = (b * table.shape[1] + row) * size + first, size - first
    return load(table, at, left), load(table, at + size, left), load(table, at + 2 * size, left)


@inlined
def _apply(matrix: tuple[Triple, Triple, Triple], vector: Triple) -> Triple:
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)


@kernel
def widen_descriptor(
    descriptor: Array,
    neighbours: Array,
    surface: Array,
    centre: Array,
    half_extent: Array,
    lean: Array,
    spacing: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    _, count, k = neighbours.shape
    width = out.shape[3]
    channels, lanes = np.zeros((2 * LANES, LANES), out.dtype), lane_numbers()
    for row in range(start, stop):
        b, i = divmod(row, count)
        diagonal, rest = _of_one(surface, b, 3, i), _of_one(surface, b, 6, i)
        for first in range(row * k, (row + 1) * k, LANES):
            left = min((row + 1) * k - first, LANES)
            others, at = load(neighbours, first, left), where(lanes < left, lanes * 3, 0)
            own = descriptor.reshape(-1)[3 * first :]
            length = lookup(own, at)
            offset = minus(_of_each(surface, b, 0, others), _of_one(surface, b, 0, i))
            ray, steps = times(offset, 1 / (length + SOFTENING)), times(offset, 1 / spacing)
            for axis in range(3):
                step = steps[axis]
                boxed = step / half_extent[b, axis, 0]
                sided = step * centre[b, axis, i], step * lean[b, axis, 0]
                values = absolute(step), *sided, absolute(boxed), boxed * centre[b, 3 + axis, i]
                for group, value in enumerate(values):
                    store(channels, (3 + 3 * group + axis) * LANES, LANES, value)
            for group, value in enumerate(
                (length / spacing, lookup(own, at + 1), lookup(own, at + 2))
            ):
                store(channels, group * LANES, LANES, value)
            for group in range(4):
                store(channels, (18 + group) * LANES, LANES, full(out, centre[b, 6 + group, i]))
            its_diagonal, its_rest = (
                _of_each(surface, b, 3, others),
                _of_each(surface, b, 6, others),
            )
            agreement = dot(its_diagonal, diagonal) + 2 * dot(its_rest, rest)
            facings = _facing(diagonal, rest, ray), _facing(its_diagonal, its_rest, ray), agreement
            for group, value in enumerate(facings):
                store(channels, (22 + group) * LANES, LANES, value)
            for lane in range(left):
                for part in range(0, width, LANES):
                    column = lookup(channels, (lanes + part) * LANES + lane)
                    store(out, (first + lane) * width + part, width - part, column)
