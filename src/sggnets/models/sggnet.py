"""Our own network: exactly invariant in one pass, and made for accuracy per second of CPU."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import AXES, TaskName
from ..nn import SGGConv
from ..nn.blocks import NeighbourBlock, SideAttention
from ..nn.invariant import turn_normals
from ..nn.layers import Dense, apply_with_shared, interpolate, join, pool_edges, with_maximum
from ..ops._common import full_precision
from ..ops.shape_features import (
    EDGE_CHANNELS,
    POINT_CHANNELS,
    Shape,
    describe_edges,
    describe_shape,
)
from .base import ModelConfig, PointNetwork

_LEVELS: dict[TaskName, Sequence[int]] = {
    "classification": (768, 192, 48),
    "part-segmentation": (2048, 512, 128, 32),
    "scene-segmentation": (4096, 1024, 256, 64),
}
_STEM = 32


def _nearest(level: Tensor) -> Tensor:
    return ops.knn(level, min(12, level.shape[1] // 4))


class Context(nn.Module):
    """Lets a level of the decoder agree on its labels: across the shape, and among neighbours."""

    def __init__(self, width: int, drop_path: float, *, far: bool, near: bool) -> None:
        super().__init__()
        self.far = SideAttention(width, drop_path) if far else None
        self.near = NeighbourBlock(width, drop_path) if near else None

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        x = self.far(x, level) if self.far else x
        return self.near(x, _nearest(level)) if self.near else x


class Stage(nn.Module):
    """An SGGConv from the finer level, on [its features, the widened descriptor]; then blocks."""

    def __init__(
        self,
        in_channels: int,
        width: int,
        k: int,
        hidden: int | None,
        blocks: int,
        drop_path: float,
    ) -> None:
        super().__init__()
        self.k = k
        self.first = Dense(in_channels + EDGE_CHANNELS, hidden or width)
        self.conv = SGGConv(hidden, width) if hidden else None
        self.lift = Dense(width + _STEM, width)
        self.blocks = nn.ModuleList(NeighbourBlock(width, drop_path) for _ in range(blocks))

    def forward(self, shape: Shape, x: Tensor, stem: Tensor, count: int) -> Tensor:
        finer, centres = shape.points[:, : x.shape[1]], shape.points[:, :count]
        neighbours = ops.knn(finer, min(self.k, x.shape[1] - 1), centres, exclude_self=True)
        layers = [self.first, self.conv] if self.conv else [self.first]
        x = pool_edges(layers, describe_edges(shape, neighbours), x, neighbours)
        x = self.lift(join(x, stem[:, :count]))
        neighbours = _nearest(centres)
        for block in self.blocks:
            x = block(x, neighbours)
        return x


class SGGNet(PointNetwork):
    """A pyramid of SGGConvs on an even sample of the cloud, in the cloud's own axes.

    Args:
        width: Channels at the last level but one; they double from level to level.
        blocks: Residual blocks at each level.
        skip: The rate of drop path: how often training leaves out a block's branch.
        levels: The points of the even sample, and then of each level. A smaller cloud has fewer.
        context: Give a segmenter's decoder blocks too, and halve its last layers. By default, a
            segmenter of parts has them.
    """

    def __init__(
        self,
        config: ModelConfig,
        *,
        width: int = 128,
        blocks: int = 1,
        skip: float = 0.1,
        levels: Sequence[int] | None = None,
        context: bool | None = None,
    ) -> None:
        super().__init__(config)
        usual = _LEVELS[config.task]
        self.levels = self.resolve("levels", levels, usual)
        falling = all(finer >= coarser >= 8 for finer, coarser in pairwise(self.levels))
        if len(self.levels) != len(usual) or not falling:
            raise InputError(f"expected levels like {list(usual)}, got {list(self.levels)}")
        context = self.resolve("context", context, config.kind.categories)
        widths = [_STEM, *[width // 2, width, 2 * width][4 - len(self.levels) :]]
        given = config.feature_channels
        if config.normals:  # Each enters in three forms.
            given += 6
        if config.sees_scale:  # The size, as a logarithm.
            given += 1
        if config.up is not None:  # A point's height above the lowest.
            given += 1
        self.stem = Dense(POINT_CHANNELS + given, _STEM)
        self.stages = nn.ModuleList(
            Stage(a, b, 20 if b == width else 16, b // 2 if b <= width else None, blocks, skip)
            for a, b in pairwise(widths)
        )
        top = 4 * width
        self.top = Dense(widths[-1], top)
        if not config.kind.per_point:
            if context:
                raise InputError("context is for segmenters: a classifier has no decoder")
            self.head = nn.Sequential(
                Dense(2 * top, 256), nn.Dropout(0.4), nn.Linear(256, config.num_classes)
            )
            return
        self.spread = Dense(2 * top + config.category_channels + widths[-1], widths[-1])
        outputs = [width // 2 if context else width, width, width, 2 * width]
        self.decoder = nn.ModuleList(
            Dense(widths[level] + outputs[level + 1], outputs[level])
            for level in reversed(range(len(widths) - 1))
        )
        self.contexts = nn.ModuleList(
            Context(outputs[level], skip, far=context and level > 1, near=context and level < 3)
            for level in (3, 2, 1)
        )
        self.head = nn.Sequential(
            Dense(outputs[0], outputs[0]), nn.Linear(outputs[0], config.num_classes)
        )

    @property
    def invariant(self) -> bool:
        return True

    @property
    def order_free(self) -> bool:
        return True

    def encode(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        config, size = self.config, points.shape[1]
        counts = [min(count, max(size >> 2 * level, 8)) for level, count in enumerate(self.levels)]
        up = None if config.up is None else AXES.index(config.up)
        with full_precision(points):
            shape = describe_shape(points.detach(), counts[0], up, config.kind.scenes)
            inputs = self._point_inputs(shape, features)
        skips = [self.stem(inputs)]
        for stage, count in zip(self.stages, counts[1:], strict=True):
            skips.append(stage(shape, skips[-1], skips[0], count))
        x = skips.pop()
        top, largest = with_maximum(self.top, x)
        whole = join(largest, top.mean(1))
        if not config.kind.per_point:
            return whole

        x = apply_with_shared(self.spread, join(whole, category), x)
        for context, layer, skip in zip(self.contexts, self.decoder, reversed(skips), strict=True):
            coarse, fine = shape.points[:, : x.shape[1]], shape.points[:, : skip.shape[1]]
            x = layer(join(skip, interpolate(context(x, coarse), coarse, fine)))
        if size > counts[0]:
            return interpolate(x, shape.points, shape.cloud)
        return ops.gather(x, shape.order.argsort(dim=1))

    def _point_inputs(self, shape: Shape, features: Tensor | None) -> Tensor:
        config, parts = self.config, [shape.features]
        if features is not None:
            features = ops.gather(features, shape.order)
            if config.normals:  # They take their signs as the coordinates do.
                normals, features = turn_normals(features, shape.rotation).tensor_split([3], dim=2)
                parts += [normals.abs(), normals * shape.centre[:, :3].mT, normals * shape.lean.mT]
            parts.append(features)
        if config.sees_scale:
            parts.append(4 * shape.size.log().expand_as(shape.points[..., :1]))
        if config.up is not None:
            parts.append(shape.points[..., :1] - shape.points[..., :1].amin(1, keepdim=True))
        return torch.cat([part.to(self.dtype) for part in parts], dim=2)
