"""Noise and strays. Lengths are shares of each cloud's radius.

All draw from PyTorch's global generator. A strength is a number, or `[B, 1]`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch import IGNORED, Batch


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
