"""Where the rows of a binary PLY element begin, if their lists differ in length."""

import numpy as np

from ...names import Array
from ...ops.kernels.launch import kernel
from .ply_header import Element


def find_rows(data: Array, element: Element) -> Array | None:
    """int64 `[count + 1]`: each row's first byte, then the end. None if the bytes run out."""
    length_types = [each.length_type for each in element.properties]
    length_sizes = np.array([0 if dtype is None else dtype.itemsize for dtype in length_types])
    value_sizes = np.array([each.dtype.itemsize for each in element.properties])
    big_endian = any(dtype is not None and dtype.str[0] == ">" for dtype in length_types)
    bounds = np.zeros(element.count + 1, np.int64)
    return bounds if _walk(data, length_sizes, value_sizes, big_endian, bounds) else None


@kernel
def _walk(
    data: Array, length_sizes: Array, value_sizes: Array, big_endian: bool, bounds: Array
) -> bool:
    """Each row's place depends on all before it, so this cannot be done with whole arrays."""
    place = 0
    for row in range(1, len(bounds)):
        for column in range(len(value_sizes)):
            size = length_sizes[column]
            if place + size > len(data):
                return False
            length = 0 if size else 1
            for byte in range(size):
                length = 256 * length + data[place + (byte if big_endian else size - 1 - byte)]
                if length > len(data):
                    return False
            place += size + length * value_sizes[column]
        bounds[row] = place
    return place <= len(data)
