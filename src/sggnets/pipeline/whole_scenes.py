"""A scene for a local network, which reads all of it at once: its order, and its heights.

Both follow from each point's surroundings alone. So they are the same after a turn about the up
axis, a shift or a reordering, and in a piece of the scene that has enough about it.
"""

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..names import Array
from ..ops.poisson_disk import poisson_disk, samples_and_places
from .batch import Sample
from .strays import spacings_and_keys

HEIGHT_CHANNELS = 7
# How far from a point others can change its label, but for rare cases, in multiples of the
# resolution.
CONTEXT = 80
# The radii of narrow and of wide pillars, likewise.
_NARROW, _WIDE = 2.503, 12.01


def shuffled(scene: Sample, resolution: float, *, upright: bool) -> tuple[Sample, Array]:
    """The scene in an order that looks random, and that order.

    Between rounded coordinates many distances tie, and rounding error would pick among them. So
    each point of an upright scene also rises by up to a thousandth of the resolution.
    """
    points = scene.points.astype(np.float64, copy=False)
    keys = spacings_and_keys(points)[1] if scene.keys is None else scene.keys
    draws = keys * (97 / resolution)
    draws -= np.floor(draws)
    order = np.argsort(draws)
    scene = scene._replace(points=points, keys=None).select(order)
    if upright:
        scene.points[:, 2] += 1e-3 * resolution * draws[order]
    return scene, order


def with_heights(scene: Sample, resolution: float) -> Sample:
    """Add each point's heights over the ground near and far, as its last features.

    The scene must be in a shuffled order. The ground is the lowest points of upright pillars; the
    wide view takes low quantiles of those, so that it hangs on no pit and sees past a building.
    """
    points = torch.from_numpy(scene.points).double() / resolution
    heights = points[:, 2]
    places, pillars = _pillars(points, _NARROW)
    lows, highs = (_reduced(heights, pillars, len(places), how) for how in ("amin", "amax"))
    near = _lows_about(places, lows, 12)
    wide_places, wide_pillars = _pillars(places, _WIDE)
    wide = _lows_about(wide_places, _reduced(lows, wide_pillars, len(wide_places), "amin"), 64)
    around = wide[:, :8].sort(dim=1).values
    wide = wide.sort(dim=1).values
    grounds = torch.stack([around[:, 1], wide[:, 6], wide[:, 32]], dim=1)[wide_pillars]
    close = torch.stack([lows, highs, near[:, :4].amin(1), near.sort(dim=1).values[:, 1]], dim=1)
    rises = (heights[:, None] - torch.cat([close, grounds], dim=1)[pillars]).float()
    # Fine near the ground, where classes part by decimetres, and coarse far above it.
    above = (0.3 * (2 * rises.abs()).log1p() * rises.sign()).numpy()
    features = above if scene.features is None else np.concatenate([scene.features, above], axis=1)
    return scene._replace(features=features)


def _pillars(points: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Their places on the ground, `[P, 3]`, and the one that each point belongs to."""
    rows, pillars = samples_and_places(poisson_disk(points[None, :, :2], radius)[0])
    return points[rows] * points.new_tensor([1, 1, 0]), pillars


def _reduced(values: Tensor, groups: Tensor, count: int, how: str) -> Tensor:
    return values.new_empty(count).scatter_reduce_(0, groups, values, how, include_self=False)


def _lows_about(places: Tensor, lows: Tensor, k: int) -> Tensor:
    """`[P, k]`, from the nearest pillar to the farthest; where there are fewer, each repeatedly."""
    found = ops.knn(places[None], min(k, len(places)))[0]
    return lows[found[:, torch.arange(k) * found.shape[1] // k]]
