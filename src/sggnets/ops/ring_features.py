"""RIConv++'s informative features, and the moments that its reference axes come from."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._common import check_points
from .checks import as_neighbours, check_floats, check_queries
from .dispatch import has_kernel
from .gather import gather
from .kernels import ring_features as kernels
from .kernels.launch import launch


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def _as_neighbours_of(points: Tensor, centres: Tensor, neighbours: Tensor) -> Tensor:
    check_points(points)
    check_queries(centres, points, "centres")
    return as_neighbours(neighbours, points, centres.shape[1])


def near_moments(points: Tensor, centres: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the offsets to each centre's neighbours; and their scatter, the nearer weighing
    more: by how much shorter they are than the longest.

    Shapes:
        points `[B, N, 3]`, centres `[B, M, 3]`, neighbours `[B, M, K]` -> `[B, M, 3]`,
        `[B, M, 3, 3]`
    """
    neighbours = _as_neighbours_of(points, centres, neighbours)
    if not has_kernel(points):
        return near_moments_twin(points, centres, neighbours)
    batch, count, k = neighbours.shape
    out = points.new_empty(batch, count, 4, 3)
    arguments = points, centres.to(points.dtype), neighbours, out
    launch(kernels.near_moments, *arguments, items=batch * count, work=30 * k)
    return out[:, :, 0], out[:, :, 1:]


def near_moments_twin(points: Tensor, centres: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    offsets = gather(points, neighbours) - centres[:, :, None]
    lengths = offsets.norm(dim=3, keepdim=True)
    return offsets.mean(2), (offsets * (lengths.amax(2, keepdim=True) - lengths)).mT @ offsets


def ring_features(
    points: Tensor, axes: Tensor, centres: Tensor, centre_axes: Tensor, neighbours: Tensor
) -> tuple[Tensor, Tensor]:
    """Order each centre's neighbours clockwise about its axis, and describe them in that ring.

    The eight channels: the distance; the step in the ordering key; the cosines of the offset with
    both axes, and the angle between those; and the same three for the step from the predecessor.

    Shapes:
        points and axes `[B, N, 3]`, centres and theirs `[B, M, 3]`, neighbours `[B, M, K]` ->
        features `[B, M, K, 8]`, and the neighbours in that order
    """
    neighbours = _as_neighbours_of(points, centres, neighbours)
    check_floats("axes", axes, points.shape, points)
    check_floats("centre_axes", centre_axes, centres.shape, points)
    inputs = points, axes, centres, centre_axes
    if not has_kernel(points) or any(each.requires_grad for each in inputs):
        return ring_features_twin(*inputs, neighbours)
    batch, count, k = neighbours.shape
    outputs = points.new_empty(batch, count, k, 8), neighbours.new_empty(batch, count, k)
    arguments = *(each.to(points.dtype) for each in inputs), neighbours, *outputs
    launch(kernels.describe_rings, *arguments, items=batch * count, work=300 * k)
    return outputs


def ring_features_twin(
    points: Tensor, axes: Tensor, centres: Tensor, centre_axes: Tensor, neighbours: Tensor
) -> tuple[Tensor, Tensor]:
    axis = centre_axes[:, :, None]
    offsets = gather(points, neighbours) - centres[:, :, None]
    across = offsets - dot(offsets, axis)[..., None] * axis
    longest = dot(across, across).argmax(2)[..., None, None]
    reference, across = unit(across.gather(2, longest.expand(-1, -1, 1, 3))), unit(across)
    cosine, turn = dot(across, reference), dot(across, torch.linalg.cross(reference, axis))
    # Near its extremes a cosine is too flat to sort by. This falls with it, but in a straight line.
    straight, first_half = (
        cosine / (cosine.abs() + turn.abs()).clamp_min(1e-12),
        turn > -kernels.NO_TURN,
    )
    order = straight.where(first_half, -straight - 2).argsort(dim=2, descending=True)
    keys = cosine.where(first_half, -cosine - 2).gather(2, order)

    neighbours = neighbours.gather(2, order)
    offsets, other = (
        gather(points, neighbours) - centres[:, :, None],
        gather(axes, neighbours),
    )
    ray, step, previous = unit(offsets), unit(offsets - offsets.roll(1, 2)), other.roll(1, 2)

    def angle(a: Tensor, b: Tensor) -> Tensor:
        return dot(a, b).clamp(-kernels.NEARLY_ONE, kernels.NEARLY_ONE).acos()

    channels = [
        offsets.norm(dim=3),
        torch.cat([-3 - keys[..., -1:], keys[..., 1:] - keys[..., :-1]], dim=2),
        *(dot(ray, axis), dot(ray, other), angle(other, axis)),
        *(dot(step, other), dot(step, previous), angle(other, previous)),
    ]
    return torch.stack(channels, dim=3), neighbours
