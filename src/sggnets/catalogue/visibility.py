"""What of a part can be seen from each side, and so what a scan should have shown."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from ..names import Array
from ..pipeline.scanning import visible
from .surface import Surface

_SIDES = 256
_DISTANCES = (2.0, 6.0)  # In part sizes. A near camera sees less of the outer walls.
# A cell this many radii wide holds a disc's centre, so nothing shows through a wall.
_CELL = 2.2
_SMALLEST_CELL = 0.002  # In part sizes
_CAMERAS_AT_ONCE = 4
# Cosines of the angle of incidence. A sensor may lose a surface between the two.
_GRAZING, _FACING = 0.15, 0.35
# A scan's own camera lies between ours.
_NEIGHBOURS = 5
_AS_GOOD = 0.02  # As a share of the discs that a scan has


@cache
def directions(count: int = _SIDES) -> Array:
    """`[count, 3]`: a Fibonacci spiral, which covers the sphere evenly."""
    steps = np.arange(count) + 0.5
    heights, angles = 1 - 2 * steps / count, np.pi * (1 + np.sqrt(5)) * steps
    widths = np.sqrt(1 - heights**2)
    return np.c_[widths * np.cos(angles), widths * np.sin(angles), heights]


def sight_table(surface: Surface) -> Array:
    """bool `[distances, sides, N]`: which discs each camera sees, of a part of size 1."""
    ahead = directions()
    across = np.cross(ahead, [0, 0, 1])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    axes = torch.tensor(np.stack([across, np.cross(ahead, across), ahead], axis=1)).float()
    in_unit_ball = torch.tensor(2 * surface.points.T).float().contiguous()
    normals = torch.tensor(surface.normals.T).float().contiguous()
    cell, heights = (
        2 * max(_CELL * surface.radius, _SMALLEST_CELL),
        (in_unit_ball * normals).sum(dim=0),
    )
    table = np.empty((len(_DISTANCES), _SIDES, len(surface.points)), bool)
    for start in range(0, _SIDES, _CAMERAS_AT_ONCE):
        some = slice(start, start + _CAMERAS_AT_ONCE)
        for seen, distance in zip(table, _DISTANCES, strict=True):
            image = axes[some] @ in_unit_ball
            image[:, :2] /= 1 + image[:, 2:] / (2 * distance)
            # The steeper a surface, the more its depth varies within a cell.
            cosines = (axes[some, 2] @ normals + heights / (2 * distance)).abs_()
            depths = 1.2 * cell / cosines.clamp_(min=_GRAZING)
            seen[some] = visible(image.mT, torch.tensor([[2 / cell]]), depths).numpy()
    return table


class Sight(NamedTuple):
    """For each camera, the discs that it would probably return, and those that it must. As bits."""

    likely: Array
    certain: Array

    @classmethod
    def of(cls, table: Array, points: Array, normals: Array) -> "Sight":
        ahead = directions()
        cameras = -np.multiply.outer(_DISTANCES, ahead)
        heights = cameras @ normals.T - (points * normals).sum(axis=1)
        squares = np.square(cameras).sum(axis=2, keepdims=True) + np.square(points).sum(axis=1)
        cosines = np.abs(heights) / np.sqrt(squares - 2 * cameras @ points.T)
        steadily = table[:, np.argsort(-ahead @ ahead.T, axis=1)[:, :_NEIGHBOURS]].all(axis=2)
        sets = table & (cosines > _GRAZING), steadily & (cosines > _FACING)
        return cls(*(np.packbits(each.reshape(-1, len(points)), axis=1) for each in sets))

    def expected(self, covered: Array) -> tuple[Array, Array]:
        """bool `[N]`: what a scan must have of the first discs, if it has the `covered` ones.

        Of the cameras that agree about as well as any, the most lenient counts. Also gives
        the direction towards it.
        """
        bits = np.packbits(covered)
        differences = _count(self.likely[:, : len(bits)] ^ bits)
        plausible = np.flatnonzero(differences <= differences.min() + _AS_GOOD * covered.sum())
        certain = self.certain[plausible, : len(bits)]
        camera = (_count(certain & ~bits) / _count(certain).clip(min=1)).argmin()
        expected = np.unpackbits(certain[camera], count=len(covered)).view(bool)
        return expected, -directions()[plausible[camera] % _SIDES]


def _count(bits: Array) -> Array:
    return np.bitwise_count(bits).sum(axis=1, dtype=np.uint16)
