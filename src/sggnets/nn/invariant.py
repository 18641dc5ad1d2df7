"""Exact invariance for any network, by showing it each cloud in a pose of the cloud's own."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..names import AXES, Axis, check_choice
from ..ops._common import at_least_float32, check_points, full_precision
from ..ops.canonical import anchored_pose
from ..ops.frames import orient, principal_axes

# Skewness within about this of zero gives an axis a random sign in training.
SIGN_NOISE = 0.3


class CanonicalPose(nn.Module):
    """Centre clouds, turn them to their principal axes, and scale them into the unit ball.

    The result does not depend on the input's rotation, position or units, on symmetric shapes
    either. A mirror image stays a mirror image. Points keep their order, and move by at most
    0.4% of the radius, which breaks ties. In training, unclear axis signs are drawn at random.

    Args:
        up: Turn only about this axis, which stays where it is.
        keep_scale: Leave the size as it is.
        normals: The first three features are normals, and turn with the cloud.

    Shapes:
        points `[B, N, 3]`, features `[B, N, F]` or None -> the same
    """

    def __init__(
        self, *, up: Axis | None = None, keep_scale: bool = False, normals: bool = False
    ) -> None:
        super().__init__()
        if up is not None:
            check_choice("up axis", up, AXES)
        self.up = None if up is None else AXES.index(up)
        self.keep_scale, self.normals = keep_scale, normals

    def forward(
        self, points: Tensor, features: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        pose, upright = anchored_pose(points, self.up), self.up is not None
        with full_precision(points):
            fixed = pose.points.detach() - pose.points.detach().mean(1, keepdim=True)
            axes = principal_axes(fixed, upright=upright)
            axes = orient(axes, fixed, upright=upright, noise=SIGN_NOISE * self.training)
            axes = axes.roll(self.up or 0, dims=2)
            turned = pose.points @ axes * (pose.radius if self.keep_scale else 1)
            if self.normals:
                features = turn_normals(features, pose.rotation @ axes)
        return turned.to(at_least_float32(points).dtype), features


def turn_normals(features: Tensor | None, rotation: Tensor) -> Tensor:
    """Rotate the first three channels of `[B, N, F]` features by `[B, 3, 3]`, from the right."""
    if features is None or features.ndim != 3 or features.shape[2] < 3:
        raise InputError("expected features of shape [B, N, F] that begin with the 3 normals")
    normals = features[..., :3].to(rotation.dtype) @ rotation
    return torch.cat([normals.to(features.dtype), features[..., 3:]], dim=2)


class Invariant(nn.Module):
    """A network behind a `CanonicalPose`; see `make_invariant`."""

    def __init__(self, network: nn.Module, pose: CanonicalPose, channels_first: bool) -> None:
        super().__init__()
        self.network, self.pose, self.channels_first = network, pose, channels_first

    def forward(self, points: Tensor, *args: Any, **kwargs: Any) -> Any:
        check_points(points, channels=None)
        rows = points.mT if self.channels_first else points
        if rows.shape[2] < 3:
            raise InputError(f"points need at least the 3 coordinates, got {list(points.shape)}")
        if self.pose.normals and rows.shape[2] == 3:
            turned, features = self.pose(rows, args[0] if args else None)
            args = features, *args[1:]
        else:
            turned, features = self.pose(rows[..., :3], rows[..., 3:])
            turned = torch.cat([turned, features], dim=2)
        turned = (turned.mT if self.channels_first else turned).to(points.dtype).contiguous()
        return self.network(turned, *args, **kwargs)


def make_invariant(
    network: nn.Module,
    *,
    up: Axis | None = None,
    keep_scale: bool = False,
    normals: bool = False,
    channels_first: bool = False,
) -> Invariant:
    """Make `network(points, ...)` exactly invariant to rotation, translation and units.

    It takes one pass and adds no parameter. The network sees clouds on their principal axes, so
    train or fine-tune the result. Points keep their order, so per-point outputs stay aligned.

    Args:
        network: Called with the points first; other arguments are passed on. Channels of the
            points after the first three are features.
        up: Be invariant only to turns about this axis.
        keep_scale: Let the network see the size.
        normals: Channels 3 to 5 of the points, or else the first three of the second argument,
            are normals, which turn with the cloud.
        channels_first: The network takes `[B, 3, N]`, and so does the result.
    """
    pose = CanonicalPose(up=up, keep_scale=keep_scale, normals=normals)
    wrapped = Invariant(network, pose, channels_first)
    wrapped.training = pose.training = network.training
    return wrapped
