"""A pose taken from a cloud's own points, the same in whatever pose the cloud comes.

On a symmetric shape, principal axes, neighbours and farthest points all tie, and rounding error
would pick among them. So the cloud is put in a frame anchored on two of its points, where tied
anchors give the same cloud, and is then shaken by a fixed function of position, which leaves no
ties. What follows may treat it as any cloud in general position.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ._common import check_points, full_precision, masked_mean
from .dispatch import can_use_host, has_kernel, is_exporting, operator
from .gather import gather
from .host import constant, send
from .kernels.canonical import TIE, first_anchors
from .kernels.launch import launch

# All lengths are shares of the cloud's radius.
SHAKE = 2e-3
# Scoring tied anchors stops at this many pairs of an anchor and a point.
_MOST_PAIRS = 2**27
# An exported graph cannot search, so it scores this many of the farthest points, tied or not.
_FEW = 8
# Arbitrary waves, too short and too unrelated for any real shape to be in step with them.
_WAVES = ((37.1, -23.9, 17.3), (-19.7, 41.3, 29.9), (27.7, 13.1, -43.7))
_PHASES = (0.7, 2.3, 4.1)


class Pose(NamedTuple):
    """`points` is `(input - centroid) @ rotation / radius`, shaken. All are float64."""

    points: Tensor  # [B, N, 3]
    rotation: Tensor  # [B, 3, 3], never a reflection
    radius: Tensor  # [B, 1, 1]


def anchored_pose(points: Tensor, up: int | None = None, counted: Tensor | None = None) -> Pose:
    """Centre clouds, scale them into the unit ball, turn them to their anchors, and shake them.

    Args:
        points: `[B, N, 3]`.
        up: Turn only about this coordinate axis, which becomes the first of the result.
        counted: bool `[B, N]`: the points that make the centroid; by default all.
    """
    check_points(points)
    with full_precision(points):
        points = points.double()
        centred = points - masked_mean(points, counted)
        radius = centred.norm(dim=2, keepdim=True).amax(1, keepdim=True)
        radius = radius.where(radius > 0, 1)
        unit = centred / radius
        rotation = _anchor_frames(unit.detach(), up)
        turned = unit @ rotation
        return Pose(turned + SHAKE * _waves(turned), rotation, radius)


def _waves(points: Tensor) -> Tensor:
    return (points @ constant(_WAVES, points) + constant(_PHASES, points)).sin()


def _farthest(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The longest vector's direction, and whether another direction ties with it."""
    lengths = vectors.norm(dim=2)
    length, index = lengths.max(1, keepdim=True)
    best = gather(vectors, index)
    tied = lengths >= length - TIE
    rivals = (tied & ((vectors - best).norm(dim=2) > TIE)).any(1) | (length[:, 0] <= TIE)
    return F.normalize(best[:, 0], dim=1), rivals


def _across(points: Tensor, axis: Tensor) -> Tensor:
    return points - (points @ axis[..., None]) * axis[..., None, :]


def _frames(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second, torch.linalg.cross(first, second)], dim=-1)


@operator("anchor_frames", lambda unit, _: unit.new_empty(unit.shape[0], 3, 3), synchronises=True)
def _anchor_frames(unit: Tensor, up: int | None) -> Tensor:
    """The first axis goes to the farthest point, the second to that farthest from the first."""
    if is_exporting():
        return best_of_few_frames(unit, up)
    if can_use_host(unit):
        return send(_anchor_frames(unit.cpu(), up), unit.device)
    if has_kernel(unit):
        frames, tied = unit.new_empty(len(unit), 3, 3), torch.empty(len(unit), dtype=torch.bool)
        arguments = unit, -1 if up is None else up, frames, tied
        launch(first_anchors, *arguments, items=len(unit), work=50 * unit.shape[1])
    else:
        frames, tied = first_anchors_twin(unit, up)
    for cloud in tied.nonzero()[:, 0].tolist():
        axes = _tied_axes(unit[cloud]) if up is None else frames[:1, :, 0]
        frames[cloud] = _best_frame(unit[cloud], axes)
    return frames


def first_anchors_twin(unit: Tensor, up: int | None) -> tuple[Tensor, Tensor]:
    """The frames that the first of the farthest points give, and whether others tie with those."""
    if up is None:
        first, undecided = _farthest(unit)
    else:
        first = torch.eye(3, dtype=unit.dtype, device=unit.device)[up].expand(unit.shape[0], 3)
        undecided = torch.zeros_like(first[:, 0], dtype=torch.bool)
    second, rivals = _farthest(_across(unit, first))
    return _frames(first, second), undecided | rivals


def _tied_directions(vectors: Tensor, most: int) -> Tensor:
    """Directions of the longest vectors; none if they all have no length."""
    lengths = vectors.norm(dim=1)
    count = int(((lengths >= lengths.max() - TIE) & (lengths > TIE)).sum())
    return F.normalize(vectors[lengths.topk(min(count, most)).indices], dim=1)


def _tied_axes(unit: Tensor) -> Tensor:
    """The farthest points, less those about which the cloud looks different from the best one."""
    axes = _tied_directions(unit, max(16, _MOST_PAIRS // len(unit)))
    if len(axes) == 0:
        return unit.new_tensor([[1.0, 0.0, 0.0]])
    chunks = axes.split(max(1, 2**20 // len(unit)))
    scores = torch.cat([_axis_scores(unit, some) for some in chunks])
    return axes[scores >= scores.max() - TIE]


def _axis_scores(unit: Tensor, axes: Tensor) -> Tensor:
    """`[..., N, 3]` and `[..., A, 3]` -> `[..., A]`. No turn about an axis changes its score."""
    rings = _WAVES[1][1] * unit.square().sum(-1) + _PHASES[0]
    return (_WAVES[0][0] * axes @ unit.mT + rings[..., None, :]).sin().mean(-1)


def _best_frame(unit: Tensor, axes: Tensor) -> Tensor:
    """Of all tied frames, the one with the highest score on an arbitrary function of the cloud."""
    allowed = max(32, _MOST_PAIRS // (8 * len(unit)))
    axes, frames = axes[:allowed], []
    for axis in axes:
        seconds = _tied_directions(_across(unit, axis), max(4, allowed // len(axes)))
        if len(seconds) == 0:  # A line: every turn about it gives the same cloud.
            other = F.one_hot(axis.abs().argmin(), 3).to(axis)
            seconds = F.normalize(_across(other[None], axis), dim=1)
        frames.append(_frames(axis.expand_as(seconds), seconds))
    candidates = torch.cat(frames)
    chunks = candidates.split(max(1, 2**18 // len(unit)))
    scores = torch.cat([_waves(unit @ some).mean((1, 2)) for some in chunks])
    return candidates[scores.argmax()]


def best_of_few_frames(unit: Tensor, up: int | None) -> Tensor:
    """`_anchor_frames` in a fixed number of steps. It differs only where many anchors tie."""
    rough = unit.float()  # Enough for scores, and ONNX Runtime's sine is slow in float64.
    if up is None:
        axes, tied = _few_farthest(unit)
        first = _best(axes, _axis_scores(rough, axes.float()), tied)
    else:
        first = torch.eye(3, dtype=unit.dtype, device=unit.device)[up].expand(unit.shape[0], 3)
    seconds, tied = _few_farthest(_across(unit, first))
    frames = _frames(first[:, None].expand_as(seconds), seconds)
    # `_waves`, with the points along rows.
    waves = (frames.float() @ constant(_WAVES, rough)).mT.flatten(1, 2)
    angles = waves @ rough.mT + constant(_PHASES * _FEW, rough)[:, None]
    scores = angles.sin().mean(2).unflatten(1, (_FEW, 3)).mean(2)
    return _frames(first, _best(seconds, scores, tied))


def _few_farthest(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The directions of the longest, `[B, _FEW, 3]`, and which of them tie with the first."""
    vectors = F.pad(vectors, (0, 0, 0, _FEW))
    lengths, rows = vectors.norm(dim=2).topk(_FEW)
    return F.normalize(gather(vectors, rows), dim=2), lengths >= lengths[:, :1] - TIE


def _best(directions: Tensor, scores: Tensor, tied: Tensor) -> Tensor:
    return gather(directions, scores.where(tied, -2).argmax(1, keepdim=True))[:, 0]


def outermost(points: Tensor) -> Tensor:
    """The index of each centred cloud's farthest point: a start for sampling that has no order."""
    return points.square().sum(2).argmax(1)
