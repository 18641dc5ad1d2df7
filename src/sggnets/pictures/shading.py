"""Light and shadow from a depth image alone, so that points need no normals.

The page's `viewer.js` does the same on the graphics card.
"""

import numpy as np

from ..names import Array

_LAMP = np.array([-0.45, -0.55, 0.7], np.float32)  # From the upper left.
_AMBIENT, _DIRECT, _SHADOW = 0.56, 0.56, 0.75
_REACHES = (2, 6, 18)  # In pixels: how far around to look for what casts a shadow.
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def brightness(heights: Array, grain: float) -> Array:
    """float32 `[H, W]`, from 0 to 1.

    Args:
        heights: Towards the viewer, in pixels. The background is very far away.
        grain: The usual radius of a ball, in pixels, or 0 for a mesh. Slopes are taken across it.
    """
    stride = max(1, round(2 * grain))
    margin = max(stride, *_REACHES)
    padded = np.pad(heights, margin, mode="edge")
    rows, columns = heights.shape

    def rise(down: int, across: int) -> Array:
        top, left = margin + down, margin + across
        return padded[top : top + rows, left : left + columns] - heights

    def slope(down: int, across: int) -> Array:
        """The gentler side's, since the other may lie across an edge."""
        ahead, behind = rise(down, across), -rise(-down, -across)
        return np.where(abs(ahead) < abs(behind), ahead, behind) / (down + across)

    def lit(step: int) -> Array:
        x, y = slope(0, step), slope(step, 0)
        return ((_LAMP[2] - _LAMP[0] * x - _LAMP[1] * y) / np.sqrt(1 + x * x + y * y)).clip(0)

    def sine(down: int, across: int) -> Array:
        height = rise(down, across)
        return height / np.sqrt(height * height + (down**2 + across**2))

    # Opposite sides cancel on a plane, however steep, and add up in a crease or behind an edge.
    hidden = np.zeros_like(heights)
    for reach in _REACHES:
        for down, across in _DIRECTIONS:
            down, across = reach * down, reach * across
            hidden += (sine(down, across) + sine(-down, -across)).clip(0)
    hidden /= len(_REACHES) * len(_DIRECTIONS)
    if grain == 0:  # A line along a mesh's sharp edges parts faces that are lit alike.
        hidden += np.maximum(abs(sine(0, 1) + sine(0, -1)), abs(sine(1, 0) + sine(-1, 0)))
    direct = (lit(1) + lit(stride)) / 2
    return ((_AMBIENT + _DIRECT * direct) / (1 + _SHADOW * hidden)).clip(max=1)
