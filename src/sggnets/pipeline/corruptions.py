"""What a scanner does to a shape. Lengths are shares of each cloud's radius.

All draw from PyTorch's global generator. A strength is a number, or `[B, 1]`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch import IGNORED, Batch, take

# The strongest that training draws.
_NOISE, _OUTLIERS = 0.03, 0.1
# A view is a square of this many pixels across, each of which sees this far behind its nearest.
_PIXELS, _DEPTH = 16, 0.12


def bounding_ball(points: Tensor) -> tuple[Tensor, Tensor]:
    centre = points.mean(1, keepdim=True)
    return centre, (points - centre).norm(dim=2, keepdim=True).amax(1, keepdim=True)


def add_noise(batch: Batch, deviation: float | Tensor) -> Batch:
    """Gaussian, on each coordinate."""
    spread = (deviation * bounding_ball(batch.points)[1][..., 0])[..., None]
    return batch._replace(points=batch.points + spread * torch.randn_like(batch.points))


def add_outliers(batch: Batch, share: float | Tensor) -> Batch:
    """Move a share of the points anywhere in the cloud's ball. They lose their labels."""
    points, labels = batch.points, batch.labels
    (centre, radius), moved = bounding_ball(points), torch.rand_like(points[..., 0]) < share
    lengths = radius * torch.rand_like(points[..., :1]) ** (1 / 3)
    strays = centre + lengths * F.normalize(torch.randn_like(points), dim=2)
    if labels is not None and labels.ndim == 2:
        labels = labels.masked_fill(moved, IGNORED)
    return batch._replace(points=strays.where(moved[..., None], points), labels=labels)


def one_sided(batch: Batch) -> tuple[Batch, Tensor]:
    """What is seen from a random direction, over and over; and how many points that is."""
    centre, radius = bounding_ball(batch.points)
    frames = torch.linalg.qr(torch.randn(len(centre), 3, 3)).Q.to(centre)
    x, y, depth = ((batch.points - centre) @ frames / radius.clamp_min(1e-30)).unbind(2)
    depth = depth * torch.randn_like(depth[:, :1]).sign()
    column, row = (((each + 1) * _PIXELS / 2).long().clamp(0, _PIXELS - 1) for each in (x, y))
    pixels = row * _PIXELS + column
    nearest = depth.new_full((len(depth), _PIXELS**2), 2).scatter_reduce(1, pixels, depth, "amin")
    seen = depth <= nearest.gather(1, pixels) + _DEPTH
    order, kept = (~seen).byte().argsort(dim=1, stable=True), seen.sum(1, keepdim=True)
    rows = torch.arange(seen.shape[1], device=seen.device) % kept
    return take(batch, order.gather(1, rows)), kept[:, 0]


def corrupt(batch: Batch, share: float) -> Batch:
    """Give a share of the clouds one of the three: noise, outliers or a one-sided view."""
    if not share:
        return batch
    draws, strengths = torch.rand(2, len(batch.points), 1, device=batch.points.device)
    kinds = (3 * draws / share).long()
    viewed = [
        old if old is None or new is None or old.ndim == 1 else _choose(kinds == 0, new, old)
        for new, old in zip(one_sided(batch)[0], batch, strict=True)
    ]
    batch = add_noise(Batch._make(viewed), (_NOISE * strengths).where(kinds == 1, 0))
    return add_outliers(batch, (_OUTLIERS * strengths**2).where(kinds == 2, 0))


def _choose(clouds: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    return chosen.where(clouds.view(-1, *[1] * (chosen.ndim - 1)), otherwise)
