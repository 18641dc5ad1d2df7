"""Random changes that leave a shape's class alone. All draw from PyTorch's global generator."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch import Batch, take


def stretch(batch: Batch, most: float, mirror: bool, up: int, normals: bool) -> Batch:
    """Scale each axis by a factor within 1 + `most` of 1, and perhaps flip a level axis."""
    points = batch.points
    factors = (1 + most) ** (2 * torch.rand(len(points), 1, 3, device=points.device) - 1)
    if mirror:
        factors[..., up - 1] *= torch.randint_like(factors[..., 0], 2) * 2 - 1
    return _scaled(batch, points * factors, factors, normals)


def warp(batch: Batch, most: float, up: int, normals: bool) -> Batch:
    """Stretch each axis in some places and squeeze it in others, by up to the share `most`.

    Faces that are square to an axis stay so, and the level axes keep their mirror symmetry.
    """
    if not most:
        return batch
    centred = batch.points - batch.points.mean(1, keepdim=True)
    radius = centred.norm(dim=2, keepdim=True).amax(1, keepdim=True).clamp_min(1e-12)
    depth, frequency, phase = torch.rand(3, len(centred), 1, 3, device=centred.device)
    depth, frequency = most * (2 * depth - 1), (2 + 5 * frequency) / radius
    angles = frequency * centred + torch.pi * phase * (torch.arange(3, device=centred.device) == up)
    return _scaled(
        batch, centred + depth / frequency * angles.sin(), 1 + depth * angles.cos(), normals
    )


def _scaled(batch: Batch, points: Tensor, factors: Tensor, normals: bool) -> Batch:
    """The batch with new points, whose axes were locally scaled by `factors`."""
    features = batch.features
    if normals and features is not None:
        features = torch.cat(
            [F.normalize(features[..., :3] / factors, dim=2), features[..., 3:]], 2
        )
    return batch._replace(points=points, features=features)


def point_dropout(batch: Batch, most: float) -> Batch:
    """Drop up to the share `most` of each cloud, evenly or in patches; survivors fill the gaps."""
    points = batch.points
    (count, size, _), device = points.shape, points.device
    unit = points / points.std(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    waves, phases = 2 * torch.randn(2, count, 3, 3, device=device)
    patches = (unit[..., None] * waves[:, None]).sum(2).add(phases[:, :1]).sin().sum(2)
    strength = (torch.rand(count, 1, device=device) - 0.5).clamp_min(0)
    order = (torch.rand(count, size, device=device) + strength * patches).argsort(dim=1)
    kept = (size * (1 - most * torch.rand(count, 1, device=device) ** 2)).long().clamp_min(1)
    return take(batch, order.gather(1, torch.arange(size, device=device) % kept))


def shuffle(batch: Batch) -> Batch:
    """Reorder the points, which moves the start of sampling."""
    order = torch.randperm(batch.points.shape[1], device=batch.points.device)
    return take(batch, order.expand(len(batch.points), -1))


def scale_and_shift(batch: Batch, scale: float, shift: float) -> Batch:
    """Scale each cloud by a factor within 1 + `scale` of 1, and move it up to `shift` per axis."""
    if not (scale or shift):
        return batch
    draws = 2 * torch.rand(len(batch.points), 1, 4, device=batch.points.device) - 1
    return batch._replace(
        points=batch.points * (1 + scale) ** draws[..., :1] + shift * draws[..., 1:]
    )
