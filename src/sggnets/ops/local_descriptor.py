"""The spherical descriptor about the up axis, with the shape of each point's patch."""

import torch
from torch import Tensor

from ._common import check_points
from .checks import as_neighbours, check_queries
from .dispatch import has_kernel
from .gather import gather
from .kernels import local_descriptor as kernels
from .kernels.launch import launch

EDGE_CHANNELS, PATCH_CHANNELS = 6, 9


def local_descriptor(
    points: Tensor,
    centres: Tensor,
    neighbours: Tensor,
    radius: float,
    *,
    upright: bool,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    r"""Describe edges and patches by what no turn about z changes; or, unless upright, no rotation.

    An edge e is in multiples of `radius`, and squeezed so that none is longer than 4. It enters by
    its length d, by d sin(theta) and d cos(theta) to the up axis, and by how it lies in its patch.
    The patch has the mean m and the covariance C. No eigenvector is needed, and so no sign:

    .. math:: N = C^{-1} / \mathrm{tr}\, C^{-1} \approx n n^T, \quad
        \sqrt{e^T N e}, \quad \sqrt{e^T C e / \mathrm{tr}\, C}, \quad e^T N \hat z

    Without an up axis, :math:`e^T m` and :math:`e^T N m` take the place of the two with theta.

    Shapes:
        points `[B, N, 3]`, centres `[B, M, 3]`, neighbours `[B, M, K]` -> edges `[B, M, K, 6]`,
        patches `[B, M, 9]`, both of `dtype` and without a gradient
    """
    check_points(points)
    check_queries(centres, points, "centres")
    neighbours = as_neighbours(neighbours, points, centres.shape[1])
    points, centres = points.detach().double(), centres.detach().double()
    if not has_kernel(points):
        edges, patches = local_descriptor_twin(points, centres, neighbours, radius, upright)
        return edges.to(dtype), patches.to(dtype)
    (batch, count, k), real = neighbours.shape, torch.promote_types(dtype, torch.float32)
    edges = torch.empty(batch, count, k, EDGE_CHANNELS, dtype=real)
    patches = torch.empty(batch, count, PATCH_CHANNELS, dtype=real)
    arguments = points, centres, neighbours, float(radius), upright, edges, patches
    launch(kernels.describe, *arguments, items=batch * count, work=200 * k)
    return edges.to(dtype), patches.to(dtype)


def local_descriptor_twin(
    points: Tensor, centres: Tensor, neighbours: Tensor, radius: float, upright: bool
) -> tuple[Tensor, Tensor]:
    e = (gather(points, neighbours) - centres[:, :, None]) / radius
    e = e / (1 + e.norm(dim=3, keepdim=True) / kernels.SOFT_REACH)
    mean, identity = e.mean(2, keepdim=True), torch.eye(3, dtype=e.dtype, device=e.device)
    covariance = (e - mean).mT @ (e - mean) / e.shape[2] + kernels.THICKNESS**2 * identity
    adjugate = torch.linalg.cross(covariance.roll(-1, 2), covariance.roll(-2, 2))
    trace, minors = (each.diagonal(dim1=2, dim2=3).sum(2) for each in (covariance, adjugate))
    determinant = (covariance[:, :, 0] * adjugate[:, :, 0]).sum(2)
    normal = adjugate / minors[..., None, None]

    def size(vectors: Tensor, matrix: Tensor) -> Tensor:
        return (vectors @ matrix * vectors).sum(3).clamp_min(0).sqrt()

    edges = [e.norm(dim=3), size(e, normal), size(e, covariance / trace[..., None, None])]
    patches = [trace.sqrt(), (minors / trace).sqrt(), (determinant / minors).sqrt()]
    patches += [mean[:, :, 0].norm(dim=2), size(mean, normal)[..., 0]]
    if upright:
        edges += [e[..., :2].norm(dim=3), e[..., 2], (e @ normal)[..., 2]]
        patches += [(covariance[..., 2, 2] / trace).sqrt(), normal[..., 2, 2]]
        patches += [mean[..., 0, 2], (mean @ normal)[..., 0, 2]]
    else:
        edges += [(e * mean).sum(3), (e @ normal * mean).sum(3), torch.zeros_like(edges[0])]
        patches += [torch.zeros_like(trace)] * 4
    return torch.stack(edges, dim=3), torch.stack(patches, dim=2)
