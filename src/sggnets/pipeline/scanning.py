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
_FEWEST = 48


@dataclass(frozen=True)
class Scanner:
    """How often a scan has each defect, and how strong that is at most.

    Attributes:
        view: How often only one side is seen.
        from_above: How often a view that would be from below is from above instead.
        pixels: The fewest and the most across a view, each of which gives at most one point.
            None keeps all that is visible.
        occlusion: How often something in front hides a part.
        footless: How often the lowest part is lost, as legs are, or cut away with the floor.
        grazing: A view loses the surfaces that face it by less than a cosine of up to this. It
            needs normals.
        background: How often a patch of floor or wall is attached.
        noise: How often there is Gaussian noise, whose deviation is up to `most_noise`.
        outliers: How often there are strays, whose share is up to `most_outliers`.
    """

    view: float = 0.65
    from_above: float = 0.0
    pixels: tuple[int, int] | None = None
    occlusion: float = 0.3
    footless: float = 0.0
    grazing: float = 0.0
    background: float = 0.2
    noise: float = 0.5
    most_noise: float = 0.03
    outliers: float = 0.2
    most_outliers: float = 0.1


OBJECT_SCANNER = Scanner(from_above=0.4, footless=0.3)
SCENE_SCANNER = Scanner(background=0)  # A scene has its own floor.


class Scans(NamedTuple):
    batch: Batch  # In the coordinates that the clouds came in
    sizes: Tensor  # [B]: the rows before the repeats
    cameras: Tensor  # [B, 3, 3]: the columns are a view's two axes, and the line of sight


def simulate_scans(
    batch: Batch,
    scanner: Scanner,
    share: float = 1.0,
    *,
    counted: Tensor | None = None,
    up: int = 2,
    normals: bool = False,
) -> Scans:
    """Scan a share of the clouds, each from a random direction, and leave the others alone.

    Points that are not the object's lose their labels.

    Args:
        counted: bool `[B, N]`: the rows that are no repeats; by default all.
        up: The coordinate axis that points up.
        normals: The first three features are normals.
    """
    count, device = len(batch.points), batch.points.device
    scanned = torch.rand(count, 1, device=device) < share

    def happens(chance: float) -> Tensor:
        return scanned & (torch.rand(count, 1, device=device) < chance)

    def strength(chance: float, most: float) -> Tensor:
        return (most * torch.rand(count, 1, device=device) ** 2).where(happens(chance), 0)

    real = torch.ones_like(batch.points[..., 0]).bool() if counted is None else counted
    batch = _add_background(batch, strength(scanner.background, _MOST_BACKGROUND), up, normals)
    cameras = random_rotations(count).to(batch.points)
    turned_round = happens(scanner.from_above) & (cameras[:, up, 2:] > 0)
    cameras[..., 1:] = (-cameras[..., 1:]).where(turned_round[..., None], cameras[..., 1:])
    image = _photograph(batch.points, cameras)
    cells = _between(*_CELLS, real) * real.sum(1, keepdim=True).sqrt()
    seen = visible(image, cells, 2 / cells)
    if scanner.pixels:
        seen &= visible(image, _between(*scanner.pixels, real), 0.0)
    if scanner.grazing and normals and batch.features is not None:
        cosines = (batch.features[..., :3] @ cameras[..., 2:])[..., 0].abs()
        seen &= cosines >= _between(0, scanner.grazing, real)
    seen |= ~happens(scanner.view)
    from_occluder = (image[..., :2] - torch.randn_like(image[:, :1, :2])).square().sum(2)
    for chance, gaps in (
        (scanner.occlusion, from_occluder),
        (scanner.footless, batch.points[..., up]),
    ):
        seen &= ~(happens(chance) & _least(gaps, _between(0, _MOST_OCCLUDED, real)))
    seen = (seen & real).where((seen & real).sum(1, keepdim=True) >= MIN_POINTS, real)
    batch = add_noise(batch, strength(scanner.noise, scanner.most_noise))
    batch = add_outliers(batch, strength(scanner.outliers, scanner.most_outliers))
    return Scans(*keep(batch, seen), cameras)


def one_sided(batch: Batch) -> tuple[Batch, Tensor]:
    """What is seen of a sparse cloud from a random direction, and nothing else wrong; as `keep`."""
    image = _photograph(batch.points, random_rotations(len(batch.points)).to(batch.points))
    return keep(batch, visible(image, torch.full_like(image[:, :1, 0], 16), 0.12))


def sparsify(batch: Batch, sizes: Tensor, share: float) -> Batch:
    """Leave a share of the clouds only some of their first `sizes` points, and more often few."""
    points = batch.points
    draws, strengths = torch.rand(2, len(points), device=points.device)
    few = (_FEWEST * (sizes / _FEWEST) ** strengths**1.5).long().minimum(sizes)
    rows = torch.arange(points.shape[1], device=points.device)
    order = torch.rand_like(points[..., 0]).where(rows < sizes[:, None], 2).argsort(dim=1)
    return take(batch, order.gather(1, rows % few.where(draws < share, sizes)[:, None]))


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


def _photograph(points: Tensor, cameras: Tensor) -> Tensor:
    """The clouds in the unit ball, along their cameras' axes."""
    centre, radius = bounding_ball(points)
    return (points - centre) @ cameras / radius.clamp_min(1e-30)


def _between(low: float, high: float, like: Tensor) -> Tensor:
    return low + (high - low) * torch.rand(len(like), 1, device=like.device)


def _least(values: Tensor, share: Tensor) -> Tensor:
    """bool `[B, N]`: that share of each row which is smallest."""
    return values < values.sort(dim=1).values.gather(1, (share * values.shape[1]).long())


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
