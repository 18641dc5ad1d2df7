"""Thinning to a resolution, without a grid that would turn with the axes."""

import torch
from torch import Tensor

from ..errors import InputError
from ._common import check_points
from .dispatch import has_kernel
from .kernels import poisson_disk as kernels
from .kernels.launch import launch


def poisson_disk(points: Tensor, radius: float) -> Tensor:
    """Go through the points in order, and sample each that has no sample nearer than `radius`.

    Returns each point's owner: itself if it is a sample, and else the nearest of the samples before
    it. In a random order, a point depends only on those within a few radii. This runs on the host.

    Shapes:
        points `[B, N, 2 or 3]` -> int64 `[B, N]`
    """
    check_points(points, channels=None)
    if points.shape[2] not in (2, 3) or not 0 < radius < torch.inf:
        raise InputError(
            f"expected [B, N, 2 or 3] and a radius, got {list(points.shape)}, {radius}"
        )
    host = points.detach().cpu().double()
    if not has_kernel(host):
        return poisson_disk_twin(host, radius).to(points.device)
    owners = torch.empty(host.shape[:2], dtype=torch.int64)
    launch(
        kernels.poisson_disk, host, float(radius), owners, items=len(host), work=200 * host.shape[1]
    )
    return owners.to(points.device)


def poisson_disk_twin(points: Tensor, radius: float) -> Tensor:
    owners = torch.arange(points.shape[1]).repeat(len(points), 1)
    for cloud, own in zip(points, owners, strict=True):
        nearest, sample = torch.full((len(cloud),), radius**2, dtype=torch.float64), 0
        while True:
            squared = (cloud[sample + 1 :] - cloud[sample]).square().sum(1)
            nearer = squared < nearest[sample + 1 :]
            nearest[sample + 1 :][nearer], own[sample + 1 :][nearer] = squared[nearer], sample
            if not len(free := (nearest[sample + 1 :] == radius**2).nonzero()):
                break
            sample += 1 + int(free[0])
    return owners


def samples_and_places(owners: Tensor) -> tuple[Tensor, Tensor]:
    """From one cloud's `[N]` owners: the samples' rows, and each point's owner among those."""
    is_sample = owners == torch.arange(len(owners), device=owners.device)
    return is_sample.nonzero()[:, 0], (is_sample.cumsum(0) - 1)[owners]
