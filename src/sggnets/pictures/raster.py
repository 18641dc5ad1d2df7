"""A z-buffer in NumPy: what each pixel shows of a solid, and how brightly it is lit."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..io.ragged import ranges
from ..names import Array
from .shading import brightness
from .solid import Solid

_FINER = 2  # Pixels a side that are averaged into one, for smooth edges.
_BORDER = 0.02
_SMALLEST_RADIUS = 1.5  # In fine pixels.
_MOST_LAYERS = 16  # Balls that fill a volume shrink, to cover the picture only so many times.
_AT_ONCE = 2**17
_EMPTY = np.iinfo(np.int64).max
_DEPTH_STEPS, _INDEX_BITS = 2**10, 24  # Steps to a pixel; and the low bits of a z-buffer's entry.

# Each fragment's pixel, its height towards the viewer, and the ball or triangle it is part of.
_Fragments = Iterator[tuple[Array, Array, Array]]


class Raster(NamedTuple):
    """A solid as a camera without perspective sees it.

    Attributes:
        shown: `[H, W]`: the solid's ball or triangle in each fine pixel, or -1.
        light: `[H, W]`, from 0 to 1.
        width: That of the picture, in the solid's units.
    """

    shown: Array
    light: Array
    width: float

    def painted(self, colours: Array) -> Array:
        """uint8 `[H, W, 3]` on white, from uint8 `[M, 3]` for the balls or triangles."""
        from PIL import Image

        on_white = np.vstack([colours, [255, 255, 255]]).astype(np.float32)
        fine = on_white.take(self.shown, axis=0)
        fine *= self.light[..., None]
        return np.asarray(Image.fromarray(fine.astype(np.uint8)).reduce(_FINER))


def render(solid: Solid, camera: Array, width: int, height: int) -> Raster:
    """Fit the solid into so many pixels."""
    size = _FINER * np.array([width, height])
    to_screen = camera * [1, -1, 1]
    framed = solid.framed @ to_screen
    low, high = framed.min(axis=0), framed.max(axis=0)
    extent = (high - low)[:2] + 3 * solid.usual_radius
    scale = (1 - 2 * _BORDER) / (extent / size).max()
    points = (solid.points @ to_screen - (low + high) / 2) * scale + [*size / 2, 0]
    columns, rows = size.tolist()
    if solid.radii is None:
        fragments, grain = _triangles(points, columns, rows), 0.0
    else:
        radii = scale * solid.radii
        radii *= min(1, math.sqrt(_MOST_LAYERS * size.prod() / (np.pi * radii @ radii)))
        radii = radii.clip(_SMALLEST_RADIUS)
        fragments, grain = _balls(points, radii, columns, rows), float(np.median(radii))
    # With the depth in its high bits, one minimum finds the nearest fragment and its owner.
    nearest = np.full(rows * columns, _EMPTY)
    for pixels, heights, owners in fragments:
        depths = (-_DEPTH_STEPS * heights).astype(np.int64)
        np.minimum.at(nearest, pixels.ravel(), (depths << _INDEX_BITS | owners).ravel())
    nearest = nearest.reshape(rows, columns)
    shown = np.where(nearest == _EMPTY, -1, nearest & (2**_INDEX_BITS - 1))
    heights = (nearest >> _INDEX_BITS).astype(np.float32) / -_DEPTH_STEPS
    light = np.where(shown < 0, np.float32(1), brightness(heights, grain))
    return Raster(shown, light, columns / scale)


def _balls(centres: Array, radii: Array, columns: int, rows: int) -> _Fragments:
    """Balls of about one size share a stencil. Those that cross the border are left out."""
    x, y = np.floor(centres[:, :2]).astype(np.int64).T
    sizes = np.ceil(2 * radii) / 2
    inside = (sizes <= x) & (x < columns - sizes) & (sizes <= y) & (y < rows - sizes)
    for radius in np.unique(sizes[inside]):
        down, across = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
        squares = radius**2 - down**2 - across**2
        offsets, bulge = (down * columns + across)[squares > 0], np.sqrt(squares[squares > 0])
        chosen = np.flatnonzero(inside & (sizes == radius))
        for part in _parts(np.full(len(chosen), len(offsets))):
            each = chosen[part, None]
            yield y[each] * columns + x[each] + offsets, centres[each, 2] + bulge, each


def _triangles(corners: Array, columns: int, rows: int) -> _Fragments:
    """Each triangle is cut into a span for each row of pixels, and each span into its pixels."""
    corners = np.take_along_axis(corners, corners[..., 1:2].argsort(axis=1), axis=1)
    first, last = np.ceil(corners[:, [0, 2], 1]).clip(0, rows).astype(np.int64).T
    for part in _parts(last - first):
        counts = last[part] - first[part]
        owners: Array = np.repeat(np.arange(part.start, part.stop), counts)
        y = ranges(first[part], counts)
        top, middle, bottom = (corners[owners, corner] for corner in range(3))
        is_upper = (y < middle[:, 1])[:, None]
        one = _crossing(top, bottom, y)
        other = _crossing(np.where(is_upper, top, middle), np.where(is_upper, middle, bottom), y)
        start, stop = np.ceil(np.sort([one[:, 0], other[:, 0]], axis=0)).clip(0, columns)
        start, lengths = start.astype(np.int64), (stop - start).astype(np.int64)
        slopes = (other - one)[:, 2] / np.where(lengths > 0, (other - one)[:, 0], 1)
        for spans in _parts(lengths):
            span = np.repeat(np.arange(spans.start, spans.stop), lengths[spans])
            x = ranges(start[spans], lengths[spans])
            heights = one[span, 2] + slopes[span] * (x - one[span, 0])
            yield y[span] * columns + x, heights, owners[span]


def _crossing(upper: Array, lower: Array, y: Array) -> Array:
    """Where each edge crosses its row."""
    share = (y - upper[:, 1]) / (lower[:, 1] - upper[:, 1])
    return upper + share[:, None] * (lower - upper)


def _parts(sizes: Array) -> Iterator[slice]:
    """Runs of items whose sizes add up to about what fits in the cache."""
    starts = np.unique(sizes.cumsum() // _AT_ONCE, return_index=True)[1]
    return (slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(sizes)]))
