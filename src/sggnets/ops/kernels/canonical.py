"""Kernel of `anchored_pose`'s first guess."""

import math

from .launch import Array, inlined, kernel
from .vectors import Triple, cross, dot, minus, point_at, times

TIE = 1e-4


@inlined
def _farthest(unit: Array, cloud: int, axis: Triple) -> tuple[Triple, bool]:
    """The direction of the point farthest across `axis`, and whether another ties with it."""
    best, longest = (0.0, 0.0, 0.0), 0.0
    for index in range(unit.shape[1]):
        point = point_at(unit, cloud, index)
        across = minus(point, times(axis, dot(point, axis)))
        if not dot(across, across) <= longest:
            best, longest = across, dot(across, across)
    length = math.sqrt(longest)
    tied = length <= TIE
    for index in range(unit.shape[1]):
        point = point_at(unit, cloud, index)
        across = minus(point, times(axis, dot(point, axis)))
        if dot(across, across) >= (length - TIE) ** 2:
            tied |= dot(minus(across, best), minus(across, best)) > TIE**2
    return times(best, 1 / max(length, 1e-12)), tied


@kernel
def first_anchors(unit: Array, up: int, frames: Array, tied: Array, start: int, stop: int) -> None:
    """`up` is -1 if there is none."""
    for cloud in range(start, stop):
        first, undecided = (1.0 * (up == 0), 1.0 * (up == 1), 1.0 * (up == 2)), False
        if up < 0:
            first, undecided = _farthest(unit, cloud, first)
        second, rivals = _farthest(unit, cloud, first)
        tied[cloud] = undecided or rivals
        for column, axis in enumerate((first, second, cross(first, second))):
            for row in range(3):
                frames[cloud, row, column] = axis[row]
