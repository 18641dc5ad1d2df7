"""Kernel of `once_each`: a hash table of each cloud's rows."""

import numpy as np

from .launch import Array, kernel
from .vectors import point_at

# 2 ** 64 over the golden ratio, which spreads a product's high bits evenly.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def first_occurrences(points: Array, out: Array, start: int, stop: int) -> None:
    """`points` is float64."""
    size, bits = points.shape[1], 1
    while 1 << bits < 4 * size:
        bits += 1
    table = np.empty(1 << bits, np.int32)
    for cloud in range(start, stop):
        table[:] = -1
        for row in range(size):
            point, code = point_at(points, cloud, row), np.uint64(0)
            for value in point:  # Adding 0 takes the sign off -0.
                code ^= np.float64(value + 0.0).view(np.uint64)
                code = (code ^ code >> np.uint64(32)) * _SPREAD
            out[cloud, row] = True
            if point != point_at(points, cloud, row):  # NaN equals nothing, and would pile up.
                continue
            slot = np.intp(code >> np.uint64(64 - bits))
            while table[slot] >= 0 and point_at(points, cloud, table[slot]) != point:
                slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot] = row
            else:
                out[cloud, row] = False
