"""RIConv++'s reference axes, with signs that do not depend on pose."""

import torch
from torch import Tensor

from ..ops.eigen import eigenvectors
from ..ops.ring_features import dot, near_moments, unit


def _flattest(scatter: Tensor) -> Tensor:
    return eigenvectors(scatter)[..., 2].to(scatter.dtype)


def _facing(axes: Tensor, guide: Tensor) -> Tensor:
    return axes.where(dot(axes, guide)[..., None] >= 0, -axes)


def local_axes(centred: Tensor, neighbours: Tensor) -> Tensor:
    """Estimated normals, `[B, N, 3]`, that point away from the centroid.

    Where a normal is square to that direction, the small terms decide: it points to the side on
    which its neighbours lie, and on an exact plane, by the right-hand rule.
    """
    mean, scatter = near_moments(centred, centred, neighbours)
    outward, inward = unit(centred), unit(mean)
    guide = outward + 1e-2 * inward + 1e-3 * torch.linalg.cross(outward, inward)
    return _facing(_flattest(scatter), guide)


def global_axis(offsets: Tensor) -> Tensor:
    """The flattest direction of whole clouds, `[B, 1, 3]`, pointing to their long tail."""
    batch, size, _ = offsets.shape
    everyone = torch.arange(size, device=offsets.device).expand(batch, 1, size)
    axis = _flattest(near_moments(offsets, torch.zeros_like(offsets[:, :1]), everyone)[1])
    along = dot(offsets, axis) / offsets.norm(dim=2).amax(1, keepdim=True).clamp_min(1e-30)
    hand = torch.linalg.cross(unit(offsets[:, :1]), unit(offsets[:, 1:2]) + unit(offsets[:, 2:3]))
    return _facing(axis, along.pow(3).mean(1)[:, None, None] * axis + 1e-5 * hand)
