"""The scan simulator: what a depth sensor makes of points on a surface.

Lengths are shares of each cloud's radius, and all draws are from PyTorch's global generator. A
batch stays rectangular: a cloud that has lost points is filled up with exact repeats.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..names import MIN_POINTS
from .batch import IGNORED, Batch, take
from .corruptions import add_noise, add_outliers, bounding_ball
from .rotations import random_rotations

# The cells that hide what lies behind them, across a view, over the root of the number of points.
# With finer ones, the back of a shape would show between the points of its front.
_CELLS = (0.35, 0.65)
_MOST_OCCLUDED, _MOST_BACKGROUND = 0.4, 0.25


@dataclass(frozen=True)
class Scanner:
    """How often a scan has each defect, and how strong that is at most.

    Attributes:
        view: How often only one side is seen.
        pixels: The fewest and the most across a view, each of which gives at most one point.
            None keeps all that is visible.
        occlusion: How often something in front hides a part.
        background: How often a patch of floor or wall is attached.
        noise: How often there is Gaussian noise, whose deviation is up to `most_noise`.
        outliers: How often there are strays, whose share is up to `most_outliers`.
    """

    view: float = 0.65
    pixels: tuple[int, int] | None = None
    occlusion: float = 0.3
    background: float = 0.2
    noise: float = 0.5
    most_noise: float = 0.03
    outliers: float = 0.2
    most_outliers: float = 0.1


class Scans(NamedTuple):
    batch: Batch  # In the coordinates that the clouds came in
    sizes: Tensor  # [B]: the rows before the repeats
    cameras: Tensor  # [B, 3, 3]: the columns are a view's two axes, and the line of sight


def simulate_scans(
    batch: Batch,
    scanner: Scanner,
    share: float = 1.0,
    *,
    sizes: Tensor | None = None,
    up: int = 2,
    normals: bool = False,
) -> Scans:
    """Scan a share of the clouds, each from a random direction, and leave the others alone.

    Points that are not the object's lose their labels.

    Args:
        sizes: `[B]`: the rows of each cloud before its repeats; by default it has none.
        up: The coordinate axis that a floor is square to.
        normals: The first three features are normals.
    """
    count, size, _ = batch.points.shape
    device = batch.points.device
    scanned = torch.rand(count, 1, device=device) < share

    def happens(chance: float) -> Tensor:
        return scanned & (torch.rand(count, 1, device=device) < chance)

    def strength(chance: float, most: float) -> Tensor:
        return (most * torch.rand(count, 1, device=device) ** 2).where(happens(chance), 0)

    real = first_rows(torch.full((count,), size, device=device) if sizes is None else sizes, size)
    batch = _add_background(batch, strength(scanner.background, _MOST_BACKGROUND), up, normals)
    cameras = random_rotations(count).to(batch.points)
    centre, radius = bounding_ball(batch.points)
    image = (batch.points - centre) @ cameras / radius.clamp_min(1e-30)
    cells = _between(*_CELLS, real) * real.sum(1, keepdim=True).sqrt()
    seen = visible(image, cells, 2 / cells)
    if scanner.pixels:
        seen &= visible(image, _between(*scanner.pixels, real), 0.0)
    seen |= ~happens(scanner.view)
    seen &= ~_occluded(image, _between(0, _MOST_OCCLUDED, real)) | ~happens(scanner.occlusion)
    seen = (seen & real).where((seen & real).sum(1, keepdim=True) >= MIN_POINTS, real)
    batch = add_noise(batch, strength(scanner.noise, scanner.most_noise))
    batch = add_outliers(batch, strength(scanner.outliers, scanner.most_outliers))
    return Scans(*keep(batch, seen), cameras)


def first_rows(sizes: Tensor, size: int) -> Tensor:
    """bool `[B, size]`."""
    return torch.arange(size, device=sizes.device) < sizes[:, None]


def keep(batch: Batch, kept: Tensor) -> tuple[Batch, Tensor]:
    """The points of a `[B, N]` mask, over and over; and how many they are."""
    order, sizes = (~kept).byte().argsort(dim=1, stable=True), kept.sum(1)
    rows = torch.arange(kept.shape[1], device=kept.device) % sizes[:, None]
    return take(batch, order.gather(1, rows)), sizes


def visible(image: Tensor, cells: Tensor, depth: Tensor | float) -> Tensor:
    """Which points are at most `depth` behind the nearest in their cell of a square view.

    Shapes:
        image `[B, N, 3]` in the unit ball, along a camera's axes; cells `[B, 1]`: how many are
        across the view -> bool `[B, N]`
    """
    across = int(cells.max()) + 1
    places = ((image[..., :2] + 1) * cells[..., None] / 2).long().clamp(0, across - 1)
    places, distances = places[..., 1] * across + places[..., 0], image[..., 2]
    nearest = distances.new_full((len(image), across**2), 2)
    nearest = nearest.scatter_reduce(1, places, distances, "amin")
    return distances <= nearest.gather(1, places) + depth


def _between(low: float, high: float, like: Tensor) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, device=like.device)


def _occluded(image: Tensor, share: Tensor) -> Tensor:
    """That share of the points which is nearest, in the view, to a random place."""
    place = torch.randn_like(image[:, :1, :2])
    gaps = (image[..., :2] - place).square().sum(2)
    return gaps < gaps.sort(dim=1).values.gather(1, (share * gaps.shape[1]).long())


def _add_background(batch: Batch, share: Tensor, up: int, normals: bool) -> Batch:
    """Move a share of the points to a rectangle that touches the cloud from below, or the side."""
    points, features, labels, _ = batch
    count, device = len(points), points.device
    moved = torch.rand_like(points[..., 0]) < share
    is_floor = torch.rand(count, device=device) < 0.6
    axis = (up + torch.randint(1, 3, (count,), device=device)).where(~is_floor, up) % 3
    normal = F.one_hot(axis, 3).to(points)[:, None]
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    far_side = (~is_floor & (torch.rand(count, device=device) < 0.5))[:, None, None]
    reach = (high - low) * (1 + 0.5 * torch.rand_like(low))
    plane = (low + high) / 2 + reach * (torch.rand_like(points) - 0.5)
    plane = plane.where(normal == 0, high.where(far_side, low))
    if normals and features is not None:
        facing = (-normal).where(far_side, normal).to(features)
        turned = facing.where(moved[..., None], features[..., :3])
        features = torch.cat([turned, features[..., 3:]], dim=2)
    if labels is not None and labels.ndim == 2:
        labels = labels.masked_fill(moved, IGNORED)
    points = plane.where(moved[..., None], points)
    return batch._replace(points=points, features=features, labels=labels)
