"""RIConv++'s reference axes and informative features, with signs that do not depend on pose."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import ops
from ..ops.eigen import eigenvectors

# A turn smaller than this is rounding error: the reference neighbour's own, for one.
_NO_TURN = 1e-5


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def _unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def _flattest_direction(offsets: Tensor) -> Tensor:
    """`[..., K, 3]` -> `[..., 3]`: of least spread, with nearer offsets weighing more."""
    lengths = offsets.norm(dim=-1, keepdim=True)
    weighted = offsets * (lengths.amax(-2, keepdim=True) - lengths)
    return eigenvectors(weighted.mT @ offsets)[..., 2].to(offsets.dtype)


def _facing(axes: Tensor, guide: Tensor) -> Tensor:
    return axes.where(_dot(axes, guide)[..., None] >= 0, -axes)


def local_axes(centred: Tensor, k: int) -> Tensor:
    """Estimated normals, `[B, N, 3]`, that point away from the centroid.

    Where a normal is square to that direction, the small terms decide: it points to the side on
    which its neighbours lie, and on an exact plane, by the right-hand rule.
    """
    offsets = ops.gather(centred, ops.knn(centred, min(k, centred.shape[1]))) - centred[:, :, None]
    outward, inward = _unit(centred), _unit(offsets.mean(2))
    guide = outward + 1e-2 * inward + 1e-3 * torch.linalg.cross(outward, inward)
    return _facing(_flattest_direction(offsets), guide)


def global_axis(offsets: Tensor) -> Tensor:
    """The flattest direction of whole clouds, `[B, 1, 3]`, pointing to their long tail."""
    axis = _flattest_direction(offsets)[:, None]
    along = _dot(offsets, axis) / offsets.norm(dim=2).amax(1, keepdim=True).clamp_min(1e-30)
    hand = torch.linalg.cross(
        _unit(offsets[:, :1]), _unit(offsets[:, 1:2]) + _unit(offsets[:, 2:3])
    )
    return _facing(axis, along.pow(3).mean(1)[:, None, None] * axis + 1e-5 * hand)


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
    axis = centre_axes[:, :, None]
    offsets = ops.gather(points, neighbours) - centres[:, :, None]
    across = offsets - _dot(offsets, axis)[..., None] * axis
    longest = _dot(across, across).argmax(2)[..., None, None]
    reference, across = _unit(across.gather(2, longest.expand(-1, -1, 1, 3))), _unit(across)
    cosine, turn = _dot(across, reference), _dot(across, torch.linalg.cross(reference, axis))
    # Near its extremes a cosine is too flat to sort by. This falls with it, but in a straight line.
    straight, first_half = cosine / (cosine.abs() + turn.abs()).clamp_min(1e-12), turn > -_NO_TURN
    order = straight.where(first_half, -straight - 2).argsort(dim=2, descending=True)
    keys = cosine.where(first_half, -cosine - 2).gather(2, order)

    neighbours = neighbours.gather(2, order)
    offsets, other = (
        ops.gather(points, neighbours) - centres[:, :, None],
        ops.gather(axes, neighbours),
    )
    ray, step, previous = _unit(offsets), _unit(offsets - offsets.roll(1, 2)), other.roll(1, 2)

    def angle(a: Tensor, b: Tensor) -> Tensor:
        return _dot(a, b).clamp(-1 + 1e-7, 1 - 1e-7).acos()

    channels = [
        offsets.norm(dim=3),
        torch.cat([-3 - keys[..., -1:], keys[..., 1:] - keys[..., :-1]], dim=2),
        *(_dot(ray, axis), _dot(ray, other), angle(other, axis)),
        *(_dot(step, other), _dot(step, previous), angle(other, previous)),
    ]
    return torch.stack(channels, dim=3), neighbours
