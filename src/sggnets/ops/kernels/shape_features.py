"""Kernel of `describe_edges`, whose twin lists the channels."""

import math

from .launch import Array, inlined, kernel

# Added under a square root, so that rounding error near zero is not magnified.
SOFTENING = 1e-4


@inlined
def _facing(surface: Array, cloud: int, point: int, x: float, y: float, z: float) -> float:
    xx, yy, zz = surface[cloud, 3, point], surface[cloud, 4, point], surface[cloud, 5, point]
    yz, xz, xy = surface[cloud, 6, point], surface[cloud, 7, point], surface[cloud, 8, point]
    form = xx * x * x + yy * y * y + zz * z * z + 2 * (yz * y * z + xz * x * z + xy * x * y)
    return math.sqrt(abs(form) + SOFTENING)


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
    for row in range(start, stop):
        b, i = divmod(row, count)
        for slot in range(k):
            j, length = neighbours[b, i, slot], descriptor[b, i, slot, 0]
            out[b, i, slot, 0] = length / spacing
            out[b, i, slot, 1], out[b, i, slot, 2] = (
                descriptor[b, i, slot, 1],
                descriptor[b, i, slot, 2],
            )
            agreement = 0.0
            for axis in range(3):
                step = (surface[b, axis, j] - surface[b, axis, i]) / spacing
                boxed = step / half_extent[b, axis, 0]
                out[b, i, slot, 3 + axis] = abs(step)
                out[b, i, slot, 6 + axis] = step * centre[b, axis, i]
                out[b, i, slot, 9 + axis] = step * lean[b, axis, 0]
                out[b, i, slot, 12 + axis] = abs(boxed)
                out[b, i, slot, 15 + axis] = boxed * centre[b, 3 + axis, i]
                agreement += surface[b, 3 + axis, i] * surface[b, 3 + axis, j]
                agreement += 2 * surface[b, 6 + axis, i] * surface[b, 6 + axis, j]
            for channel in range(4):
                out[b, i, slot, 18 + channel] = centre[b, 6 + channel, i]
            scale = 1 / (length + SOFTENING)
            x = (surface[b, 0, j] - surface[b, 0, i]) * scale
            y = (surface[b, 1, j] - surface[b, 1, i]) * scale
            z = (surface[b, 2, j] - surface[b, 2, i]) * scale
            out[b, i, slot, 22] = _facing(surface, b, i, x, y, z)
            out[b, i, slot, 23] = _facing(surface, b, j, x, y, z)
            out[b, i, slot, 24] = agreement
