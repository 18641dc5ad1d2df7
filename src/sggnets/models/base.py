"""What every network takes, and what all of them do first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import AXES, MIN_POINTS, TASK_KINDS, Axis, TaskKind, TaskName, check_choice
from ..nn import SGGOptions
from ..nn.invariant import CanonicalPose
from ..nn.penalties import collect_penalties
from ..ops._common import at_least_float32, check_points

Value = TypeVar("Value")


@dataclass(frozen=True)
class ModelConfig:
    """What a network is for. These are `create_model`'s keywords for every model.

    Attributes:
        num_classes: Outputs for each cloud, or for each point in segmentation.
        task: "classification", "part-segmentation" or "scene-segmentation".
        invariant: Make a backbone exactly invariant. `sggnet` always is.
        normals: The first three features are unit normals, which turn with the cloud.
        num_features: Further features of each point, such as colour or intensity.
        num_categories: Kinds of object in part segmentation.
        keep_scale: Let an invariant network see the size. Scenes always keep theirs.
        up: Make an invariant network so only to turns about this axis.
    """

    num_classes: int = 40
    task: TaskName = "classification"
    invariant: bool = False
    normals: bool = False
    num_features: int = 0
    num_categories: int = 16
    keep_scale: bool = False
    up: Axis | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.task, TASK_KINDS)
        if self.up is not None:
            check_choice("up axis", self.up, AXES)
        if self.num_classes < 1 or min(self.num_features, self.num_categories) < 0:
            raise InputError("expected num_classes >= 1, num_features >= 0, num_categories >= 0")

    @property
    def kind(self) -> TaskKind:
        return TASK_KINDS[self.task]

    @property
    def feature_channels(self) -> int:
        return self.num_features + 3 if self.normals else self.num_features

    @property
    def category_channels(self) -> int:
        return self.num_categories if self.kind.categories else 0

    @property
    def sees_scale(self) -> bool:
        return self.keep_scale or self.kind.scenes


class Plugin(NamedTuple):
    """The SGG plugin as a backbone's argument. Without `widths`, it has the paper's."""

    options: SGGOptions
    widths: Sequence[int] | None = None


class PointNetwork(nn.Module):
    """A network of the registry.

    Shapes:
        points `[B, N, 3]`, features `[B, N, F]`, category int `[B]` ->
        logits `[B, num_classes]`, or `[B, N, num_classes]` in segmentation
    """

    # Raise it with any change after which the same weights and options give other answers.
    architecture_version = 1
    # Ours keep their geometry in float32 under autocast, and use all their parameters.
    built_in = True
    # Whether it can read a scene whole, since it has no frame and knows only neighbourhoods.
    whole_scenes = False
    head: nn.Sequential

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.resolved: dict[str, Any] = {}

    def resolve(self, option: str, given: Value | None, default: Value) -> Value:
        """An option whose default depends on the task. A run stores what it came to."""
        self.resolved[option] = default if given is None else given
        return self.resolved[option]

    @property
    def invariant(self) -> bool:
        """Whether rotation, or with `up` a turn about that axis, changes nothing."""
        return self.config.invariant

    @property
    def up(self) -> Axis | None:
        return self.config.up

    @property
    def order_free(self) -> bool:
        """Whether the order of the points is sure to change nothing."""
        return self.config.invariant

    @property
    def output(self) -> nn.Module | None:
        """The layer whose rows of weights are the classes."""
        return self.head[-1]

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def forward(
        self,
        points: Tensor,
        features: Tensor | None = None,
        category: Tensor | None = None,
        *,
        with_penalty: bool = False,
    ) -> Any:
        """The logits; `with_penalty`, also the sum of the network's own training losses."""
        if not with_penalty:
            return self.forward_head(self.forward_features(points, features, category))
        with collect_penalties() as penalties:
            logits = self.forward(points, features, category)
        return logits, sum(penalties, logits.new_zeros((), dtype=torch.float32))

    def forward_features(
        self, points: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Tensor:
        """What the head reads: `[B, D]`, or `[B, N, D]` in segmentation."""
        check_points(points)
        if points.shape[1] < MIN_POINTS:
            raise InputError(f"a cloud needs at least {MIN_POINTS} points, got {points.shape[1]}")
        expected = [*points.shape[:2], self.config.feature_channels]
        if features is None and expected[2]:
            raise InputError(f"this model needs features of shape {expected}")
        if features is not None and list(features.shape) != expected:
            raise InputError(
                f"expected features of shape {expected}, got {list(features.shape)}; "
                "create_model takes normals= and num_features="
            )
        features = features.to(self.dtype) if features is not None and expected[2] else None
        return self.encode(at_least_float32(points), features, self._one_hot(category, points))

    def forward_head(self, x: Tensor) -> Tensor:
        return self.head(x)

    def try_on(self, size: int) -> None:
        """Before training on clouds of this size: raise now if the network cannot take them."""

    def embed(self, points: Tensor, features: Tensor | None = None) -> Tensor:
        """`[B, D]` of unit length: what the head reads, averaged over the points if it has them."""
        x = self.forward_features(points, features)
        return nn.functional.normalize(x if x.ndim == 2 else x.mean(1), dim=1)

    def encode(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        """`forward_features` on checked inputs; `category` is one-hot, or zero if unknown."""
        raise NotImplementedError

    def _one_hot(self, category: Tensor | None, points: Tensor) -> Tensor:
        batch, count = points.shape[0], self.config.category_channels
        if category is None or count == 0:
            return points.new_zeros(batch, count, dtype=self.dtype)
        if category.shape != (batch,) or category.is_floating_point():
            raise InputError(f"category must be {batch} integers, got {list(category.shape)}")
        if (
            category.is_cpu
            and not torch.compiler.is_compiling()
            and (category.min() < -1 or category.max() >= count)
        ):
            raise InputError(f"category must be from 0 to {count - 1}, or -1 if it is unknown")
        return (category[:, None] == torch.arange(count, device=category.device)).to(self.dtype)


class Backbone(PointNetwork):
    """One of the paper's networks: as published, or behind a canonical pose if `invariant`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.pose = CanonicalPose(
            up=config.up, keep_scale=config.sees_scale, normals=config.normals
        )

    def plugin_widths(self, plugin: Plugin, default: Sequence[int]) -> Sequence[int]:
        if plugin.widths is not None and len(plugin.widths) != len(default):
            raise InputError(f"expected sgg_widths like {list(default)}, got {list(plugin.widths)}")
        return self.resolve("sgg_widths", plugin.widths, default)

    def encode(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        if not self.config.invariant:
            return self.trunk(points.to(self.dtype), features, category)
        points, features = self.pose(points, features)
        # Sampling and ball queries go by index, so the order must be the shape's own too.
        order = _scrambled_order(points)
        features = None if features is None else ops.gather(features, order)
        x = self.trunk(ops.gather(points, order).to(self.dtype), features, category)
        return x if x.ndim == 2 else ops.gather(x, order.argsort(dim=1))

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        raise NotImplementedError


def _scrambled_order(points: Tensor) -> Tensor:
    """An order that looks random and depends on the distances from the origin alone."""
    lengths = points.double().norm(dim=2)
    return (97 * lengths / lengths.amax(1, keepdim=True)).sin().argsort(dim=1)
