"""Kernel of `farthest_points`."""

import numpy as np

from .launch import Array, kernel
from .neighbours import squared_distances
from .simd import LANES, full, lane_numbers, largest, load, minimum, smallest_integer, store, where


@kernel
def farthest_points(planes: Array, out: Array, start: int, stop: int) -> None:
    """`out[:, 0]` holds the first point of each cloud."""
    size = planes.shape[2]
    # Chosen points and the padding are at -1, so that neither is taken.
    gaps = np.full(size + LANES, -1, planes.dtype)
    for cloud in range(start, stop):
        gaps[:size] = np.inf
        for step in range(1, out.shape[1]):
            last = out[cloud, step - 1]
            gaps[last] = -1
            x, y, z = planes[cloud, 0, last], planes[cloud, 1, last], planes[cloud, 2, last]
            widest, holders = full(gaps, -1), lane_numbers()
            for first in range(0, size, LANES):
                distances = squared_distances(planes, cloud, first, x, y, z)
                gap = minimum(distances, load(gaps, first, LANES))
                store(gaps, first, LANES, gap)
                wider = gap > widest
                widest = where(wider, gap, widest)
                holders = where(wider, lane_numbers() + first, holders)
            out[cloud, step] = smallest_integer(where(widest == largest(widest), holders, size))
