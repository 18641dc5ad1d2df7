"""Kernel of `linear` and `dense` in inference. An empty array stands for an absent one."""

from .launch import Array, kernel
from .product import ROWS, multiply, new_tile, transpose
from .simd import LANES, full, leaky, load, sqrt, store

# An item is this many rows of this many outputs.
BAND, PANEL = 384, 64
_STEP = 8 * ROWS


@kernel
def dense(
    x: Array,
    weight: Array,
    bias: Array,
    gain: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
    slope: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """`x` is `[R, D]`, with at least 6 rows."""
    (size, depth), width = x.shape, len(weight)
    panels = -(-width // PANEL)
    right, y = new_tile(x, depth + LANES, PANEL), new_tile(x, _STEP, PANEL)
    for item in range(start, stop):
        band, column = item // panels * BAND, item % panels * PANEL
        columns, end = min(PANEL, width - column), min(band + BAND, size)
        transpose(weight[column : column + columns], right)
        row = band
        while row < end:
            # Blocks are whole, so the last one steps back over rows that are done.
            begin = min(row, end - ROWS)
            rows = min(_STEP, (end - begin) // ROWS * ROWS)
            multiply(x[begin:], right, y, rows, depth, columns)
            for first in range(0, columns, LANES):
                at, left = column + first, columns - first
                scale, shift = full(x, 1), load(bias, at, left) if bias.size else full(x, 0)
                if gain.size:
                    scale = load(gain, at, left) / sqrt(load(variance, at, left) + epsilon)
                    shift = (shift - load(mean, at, left)) * scale + load(offset, at, left)
                for each in range(row, begin + rows):
                    value = load(y, (each - begin) * y.shape[1] + first, LANES) * scale + shift
                    store(out, each * width + at, left, leaky(value, slope))
            row = begin + rows
