"""Exact invariance for any network, by showing it each cloud in a pose of the cloud's own."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..names import AXES, Axis, check_choice
from ..ops._common import at_least_float32, full_precision
from ..ops.canonical import anchored_pose
from ..ops.frames import orient, principal_axes
from .host.inputs import Wrapper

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
        turned, rotation = self.place(points)
        if self.normals:
            with full_precision(points):
                features = turn_normals(features, rotation)
        return turned, features

    def place(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The posed points, and the rotations `[B, 3, 3]` that they went through, in float64."""
        pose, upright = anchored_pose(points, self.up), self.up is not None
        with full_precision(points):
            fixed = pose.points.detach() - pose.points.detach().mean(1, keepdim=True)
            axes = principal_axes(fixed, upright=upright)
            axes = orient(axes, fixed, upright=upright, noise=SIGN_NOISE * self.training)
            axes = axes.roll(self.up or 0, dims=2)
            turned = pose.points @ axes * (pose.radius if self.keep_scale else 1)
            return turned.to(at_least_float32(points).dtype), pose.rotation @ axes


def turn_normals(features: Tensor | None, rotation: Tensor) -> Tensor:
    """Rotate the first three channels of `[B, N, F]` features by `[B, 3, 3]`, from the right."""
    if features is None or features.ndim != 3 or features.shape[2] < 3:
        raise InputError("expected features of shape [B, N, F] that begin with the 3 normals")
    normals = features[..., :3].to(rotation.dtype) @ rotation
    return torch.cat([normals.to(features.dtype), features[..., 3:]], dim=2)


class Invariant(Wrapper):
    """A network behind a `CanonicalPose`; see `make_invariant`."""

    def __init__(
        self, network: nn.Module, pose: CanonicalPose, channels_first: bool | None
    ) -> None:
        super().__init__(network, channels_first)
        self.pose = pose.train(network.training)

    @property
    def up(self) -> Axis | None:
        """The axis of the turns that it is invariant to, or None for all rotations."""
        return None if self.pose.up is None else AXES[self.pose.up]

    def forward(self, points: Any = ..., *args: Any, **kwargs: Any) -> Any:
        posed = self.inputs(points, args, kwargs).moved(self.pose.place, self.pose.normals)
        return posed.call(self.network)


def make_invariant(
    network: nn.Module,
    *,
    up: Axis | None = None,
    keep_scale: bool = False,
    normals: bool = False,
    channels_first: bool | None = None,
) -> Invariant:
    """Make `network(points, ...)` exactly invariant to rotation, translation and units.

    It takes one pass and adds no parameter. The network sees clouds on their principal axes, so
    train or fine-tune the result. Points keep their order, so per-point outputs stay aligned.

    Args:
        network: Called as `network(points, ...)`, with `[B, N, 3 + F]` or `[B, 3 + F, N]`; or as
            in PyG, with `(data)`, `(pos, batch)` or `(x, pos, batch)`. Other arguments are passed
            on. PyG's `normal` turns with the cloud, and so do copies of it and of `pos` in `x`.
        up: Be invariant only to turns about this axis.
        keep_scale: Let the network see the size.
        normals: Channels 3 to 5 of the points, or else the first three of the next argument with
            a row for each point, are normals, which turn with the cloud.
        channels_first: Whether the network takes `[B, 3 + F, N]`. By default, what `attach` found,
            or what the shape of each input shows. A shape that leaves it open is refused.
    """
    pose = CanonicalPose(up=up, keep_scale=keep_scale, normals=normals)
    return Invariant(network, pose, channels_first)
