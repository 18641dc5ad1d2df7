"""A grid of distances to a part, in which many thousands of poses can be tried."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..names import Array
from ..ops.kernels.launch import kernel

# In part sizes. All distances beyond the reach count alike.
_CELL, _REACH = 1 / 72, 0.08


def distance_grid(points: Array) -> Array:
    """uint8 `[X, Y, Z]`, about the origin: the distance to the nearest point, 255 at the reach."""
    halves = np.ceil((np.abs(points).max(axis=0) + _REACH) / _CELL).astype(int)
    centres = (np.moveaxis(np.indices(2 * halves), 0, -1) + 0.5 - halves) * _CELL
    distances = KDTree(points).query(centres, eps=0.2, distance_upper_bound=_REACH)[0]
    return (255 / _REACH * distances.clip(max=_REACH)).round().astype(np.uint8)


def as_columns(clouds: Array) -> Array:
    """`[C, N, 3]` -> float32 `[C, 3, N]`."""
    return np.ascontiguousarray(clouds.swapaxes(1, 2), np.float32)


class Field(NamedTuple):
    grid: Array
    size: float

    def costs(self, poses: Array, columns: Array) -> Array:
        """`[P, C]`: the mean distance of each cloud of `as_columns`, in each of `P` poses."""
        to_cells = np.ascontiguousarray(poses[:, :3] / (_CELL * self.size), np.float32)
        sums = np.empty((len(poses), len(columns)), np.float32)
        _sum_cells(self.grid, to_cells, columns, sums)
        return sums * (self.size * _REACH / 255 / columns.shape[2])


@kernel
def _sum_cells(grid: Array, poses: Array, clouds: Array, sums: Array) -> None:
    flat, count = grid.reshape(-1), clouds.shape[2]
    cells = np.empty(count, np.int32)
    for p in range(len(poses)):
        for c in range(len(clouds)):
            cells[:] = 0
            for axis in range(3):
                x, y, z, shift = poses[p, axis]
                size = np.int32(grid.shape[axis])
                shift, last = shift + np.float32(size / 2), np.float32(size - 1)
                for i in range(count):
                    place = x * clouds[c, 0, i] + y * clouds[c, 1, i] + z * clouds[c, 2, i] + shift
                    place = place if place > 0 else np.float32(0)
                    cells[i] = cells[i] * size + np.int32(place if place < last else last)
            total = 0
            for i in range(count):
                total += flat[np.uint32(cells[i])]
            sums[p, c] = total
