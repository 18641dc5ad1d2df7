"""Choosing the points that a network reads, and carrying its answers back to the others."""

import torch
from torch import Tensor

from .. import ops
from ..nn.layers import interpolate
from ..ops.canonical import anchored_pose, outermost
from ..ops.dispatch import can_use_host, is_exporting, new_indices, operator
from ..ops.host import send

_MOST_CANDIDATES = 2**18


def even_sample(points: Tensor, count: int) -> Tensor:
    """`[B, count]` indices that cover each cloud evenly, whatever its pose and order.

    A smaller cloud gives all its points, over and over.
    """
    if can_use_host(points):
        return send(even_sample(points.cpu(), count), points.device)
    exporting = is_exporting()
    if not exporting and len(points) == 1 and points.shape[1] > _MOST_CANDIDATES:
        candidates = _scattered_rows(points[0])
        return candidates[even_sample(points[:, candidates], count)]
    posed = anchored_pose(points).points.float()
    # An exported graph has it as one operator, which learns the cloud's size when it runs.
    return (torch.ops.sggnets.even_sample if exporting else _sample)(posed, count, outermost(posed))


@operator(
    "even_sample",
    lambda posed, count, _: new_indices(posed, posed.shape[0], count),
    synchronises=True,
)
def _sample(posed: Tensor, count: int, start: Tensor) -> Tensor:
    size = posed.shape[1]
    order = ops.farthest_points(posed, min(count, size), start)
    return order[:, torch.arange(count, device=order.device) % size]


def _scattered_rows(points: Tensor) -> Tensor:
    """A subset that looks random but depends on the shape alone, to bound the cost of sampling."""
    posed = anchored_pose(points[None]).points[0]
    keys = (posed @ posed.new_tensor([311.0, -257.0, 199.0])).sin()
    return keys.topk(_MOST_CANDIDATES, sorted=False).indices


def spread(values: Tensor, seen: Tensor, points: Tensor) -> Tensor:
    """`interpolate` in any units and at any place: its epsilon presumes about unit size."""
    origin = ops.centroid(seen)
    size = (seen - origin).abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    return interpolate(values, ((seen - origin) / size).float(), ((points - origin) / size).float())
