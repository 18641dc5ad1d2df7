"""Axes that follow a cloud's shape. A frame is a `[B, 3, 3]`, with the axes as columns."""

import numpy as np
import torch
from torch import Tensor

from .dispatch import has_kernel
from .eigen import eigenvectors
from .host import constant
from .kernels import eigen as kernels
from .kernels.launch import launch


def quaternion_rotations(quaternions: Tensor) -> Tensor:
    """`[..., 4]` of any length, real part first -> `[..., 3, 3]`."""
    w, x, y, z = torch.nn.functional.normalize(quaternions, dim=-1).unbind(-1)
    halves = [
        *(0.5 - y * y - z * z, x * y + w * z, x * z - w * y),
        *(x * y - w * z, 0.5 - x * x - z * z, y * z + w * x),
        *(x * z + w * y, y * z - w * x, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(halves, dim=-1).unflatten(-1, (3, 3))


def principal_axes(centred: Tensor, *, upright: bool = False) -> Tensor:
    """Axes by falling variance. With `upright`, the first coordinate axis stays the first."""
    covariance = centred.mT @ centred
    if upright:  # Cut the first axis loose, and give it the most variance.
        level = constant([0.0, 1.0, 1.0], covariance)
        covariance = covariance * level * level[:, None]
        covariance = covariance + (1 + 2 * _trace(covariance)) * (1 - level) * (1 - level[:, None])
    return eigenvectors(covariance)


def _trace(matrices: Tensor) -> Tensor:
    return matrices.flatten(1)[:, ::4].sum(1)[:, None, None]


def orient(axes: Tensor, centred: Tensor, *, upright: bool = False, noise: float = 0.0) -> Tensor:
    """Point each axis to the cloud's long tail; the least skewed gives way to avoid a mirror.

    Args:
        upright: The first axis keeps its direction.
        noise: The deviation of a random term in each skewness, so that training sees every sign
            choice that a similar cloud might get.
    """
    along = centred @ axes
    skewness = along.pow(3).mean(1) / (along.square().mean(1).pow(1.5) + 1e-12)
    if noise:
        skewness = skewness + noise * torch.randn_like(skewness)
    if upright:
        skewness = skewness + constant([1e9, 0.0, 0.0], skewness)
    signs = 1 - 2 * (skewness < 0).to(axes.dtype)
    a, b, c = (axes * signs[:, None]).unbind(2)
    mirrored = (torch.linalg.cross(a, b) * c).sum(1, keepdim=True) < 0
    weakest = skewness.abs().argmin(1, keepdim=True) == torch.arange(3, device=axes.device)
    return axes * signs.where(~(mirrored & weakest), -signs)[:, None]


def face_axes(centred: Tensor, normals: Tensor, *, upright: bool = False) -> Tensor:
    r"""The principal axes, turned until they are square to the cloud's flat faces.

    A chair's principal axes lean, each chair's differently, and a square table has none. Jacobi
    turns maximise the following over the three axes a, where T is a point's normal without its
    sign, and C the cloud's covariance, which decides where there are no faces:

    .. math:: \sum_a \operatorname{mean}_i (a^T T_i a)^2 + 0.1 (a^T C a)^2

    Shapes:
        centred `[B, N, 3]` in float64, normals `[B, N, 9]` of trace 1 -> right-handed axes by
        falling variance, whose signs are otherwise arbitrary
    """
    covariance, normals = centred.mT @ centred, normals.double()
    spread = (covariance / _trace(covariance).clamp_min(1e-30)).flatten(1)[:, None]
    moments = normals.mT @ normals / normals.shape[1] + 0.1 * spread.mT @ spread
    axes = principal_axes(centred, upright=upright)
    pairs = [(1, 2)] if upright else [(0, 1), (0, 2), (1, 2)] * 2
    if has_kernel(axes):
        launch(kernels.turn_to_faces, moments, np.array(pairs), axes, items=len(axes), work=2000)
    else:
        axes = turn_to_faces_twin(moments, pairs, axes)
    variances = (axes * (covariance @ axes)).sum(1)
    if upright:
        variances = variances + constant([1e30, 0.0, 0.0], variances)
    first, second = axes.gather(2, variances.topk(2).indices[:, None].expand(-1, 3, -1)).unbind(2)
    return torch.stack([first, second, torch.linalg.cross(first, second)], dim=2)


def turn_to_faces_twin(moments: Tensor, pairs: list[tuple[int, int]], axes: Tensor) -> Tensor:
    """In each pair's plane the aim is a wave in four times the angle, so its peak is known."""
    columns = list(axes.split(1, dim=2))
    for p, q in pairs:
        a, b = columns[p], columns[q]
        h = torch.stack([(a * a.mT - b * b.mT).flatten(1), (2 * a * b.mT).flatten(1)], dim=1)
        g = h @ moments @ h.mT
        x, y = g[:, :1, :1] - g[:, 1:, 1:], 2 * g[:, :1, 1:]
        for _ in range(2):  # Adding a vector's length to its x halves its angle.
            x = x + (x * x + y * y).sqrt() + 1e-30
        length = (x * x + y * y).sqrt()
        columns[p], columns[q] = (x * a + y * b) / length, (x * b - y * a) / length
    return torch.cat(columns, dim=2)
