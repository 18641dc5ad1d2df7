"""Kernel of `poisson_disk`. The samples so far hang in the buckets of a hashed grid."""

import numpy as np

from .launch import Array, kernel


@kernel
def poisson_disk(points: Array, radius: float, owners: Array, start: int, stop: int) -> None:
    """Cells are twice the radius wide, so a ball meets two along each axis."""
    _, size, dimensions = points.shape
    buckets = 1
    while buckets < size:
        buckets *= 2
    # Each sample's coordinates, the next one in its bucket, and its row, lie side by side.
    heads, samples = np.empty(buckets, np.int32), np.empty((size, 3))
    links = np.empty((size, 2), np.int32)
    for cloud in range(start, stop):
        heads[:], count = -1, 0
        for point in range(size):
            x, y = points[cloud, point, 0], points[cloud, point, 1]
            z = points[cloud, point, 2] if dimensions == 3 else 0.0
            u, v, w = x / (2 * radius), y / (2 * radius), z / (2 * radius)
            first_u, first_v = np.int64(np.floor(u - 0.5)), np.int64(np.floor(v - 0.5))
            first_w = np.int64(np.floor(w - 0.5)) if dimensions == 3 else 0
            nearest, owner = radius * radius, point
            for corner in range(2**dimensions):
                key = (first_u + (corner & 1)) * 73856093 + (first_v + (corner >> 1 & 1)) * 19349663
                sample = heads[(key + first_w + (corner >> 2)) & (buckets - 1)]
                while sample >= 0:
                    dx, dy = samples[sample, 0] - x, samples[sample, 1] - y
                    squared = dx * dx + dy * dy + (samples[sample, 2] - z) ** 2
                    row = links[sample, 1]
                    if squared < nearest or (squared == nearest and row < owner < point):
                        nearest, owner = squared, row
                    sample = links[sample, 0]
            owners[cloud, point] = owner
            if owner == point:
                key = np.int64(np.floor(u)) * 73856093 + np.int64(np.floor(v)) * 19349663
                bucket = (key + np.int64(np.floor(w))) & (buckets - 1)
                samples[count, 0], samples[count, 1], samples[count, 2] = x, y, z
                links[count, 0], links[count, 1] = heads[bucket], point
                heads[bucket] = count
                count += 1
