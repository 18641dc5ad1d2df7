"""Our own network: exactly invariant in one pass, and made for accuracy per second of CPU."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import AXES, TaskName
from ..nn import SGGConv
from ..nn.blocks import NeighbourBlock, SideAttention
from ..nn.invariant import turn_normals
from ..nn.layers import Dense, apply_with_shared, interpolate, join, pool_edges, with_maximum
from ..nn.up_guesses import Exchange, Guesses, Verdict, for_each_guess
from ..ops._common import full_precision, masked_mean
from ..ops.shape_features import (
    EDGE_CHANNELS,
    EDGE_TRIPLES,
    HANDED,
    POINT_CHANNELS,
    POINT_TRIPLES,
    Shape,
    describe_edges,
    describe_shape,
)
from .base import ModelConfig, PointNetwork

_LEVELS: dict[TaskName, Sequence[int]] = {
    "classification": (512, 96, 24),
    "part-segmentation": (2048, 512, 128, 32),
    "scene-segmentation": (4096, 1024, 256, 64),
}
_STEM = 32


def part_levels(points: int) -> list[int]:
    """The usual levels for parts, of which the two finest grow with the points that it reads."""
    finest, second, *coarse = _LEVELS["part-segmentation"]
    return [max(finest, points), max(second, points * second // finest), *coarse]


class Level(NamedTuple):
    """The first points of a shape's sample."""

    size: int
    planned: int  # What a cloud with enough points has

    def nearest(self, shape: Shape) -> Tensor:
        return shape.neighbours(min(12, self.planned // 4, self.size), self.size, self.size)


class Context(nn.Module):
    """Lets a level of the decoder agree on its labels: across the shape, and among neighbours."""

    def __init__(self, width: int, drop_path: float, *, far: bool, near: bool) -> None:
        super().__init__()
        self.far = SideAttention(width, drop_path) if far else None
        self.near = NeighbourBlock(width, drop_path) if near else None

    def forward(self, x: Tensor, shape: Shape, level: Level) -> Tensor:
        if self.far:
            x = self.far(x, shape.points[:, : level.size], shape.counted(level.size))
        return self.near(x, level.nearest(shape)) if self.near else x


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
        guess_up: bool,
    ) -> None:
        super().__init__()
        self.k = k
        self.guesses = Guesses(EDGE_CHANNELS, EDGE_TRIPLES) if guess_up else None
        self.exchange = Exchange(width) if guess_up else None
        self.first = Dense(in_channels + EDGE_CHANNELS, hidden or width)
        self.conv = SGGConv(hidden, width) if hidden else None
        self.lift = Dense(width + _STEM, width)
        self.blocks = nn.ModuleList(NeighbourBlock(width, drop_path) for _ in range(blocks))

    def forward(self, shape: Shape, x: Tensor, stem: Tensor, level: Level) -> Tensor:
        finer, count = x.shape[1], level.size
        # The nearest is the centre itself.
        neighbours = shape.neighbours(min(self.k + 1, finer), finer, count)[..., 1:].contiguous()
        edges = describe_edges(shape, neighbours, spacing=4 / level.planned**0.5)
        nearest = level.nearest(shape)
        if self.guesses:
            edges = self.guesses(edges)
            neighbours, nearest = for_each_guess(neighbours), for_each_guess(nearest)
        x = pool_edges([self.first, self.conv] if self.conv else [self.first], edges, x, neighbours)
        x = self.lift(join(x, stem[:, :count]))
        x = self.exchange(x) if self.exchange else x
        for block in self.blocks:
            x = block(x, nearest)
        return x


class SGGNet(PointNetwork):
    """A pyramid of SGGConvs on an even sample of the cloud, in the cloud's own axes.

    Args:
        width: Channels at the last level but one; they double from level to level.
        blocks: Residual blocks at each level.
        skip: The rate of drop path: how often training leaves out a block's branch.
        levels: The points of the even sample, and then of each level.
        context: Give a segmenter's decoder blocks too, and halve its last layers. By default, a
            segmenter of parts has them.
        guess_up: Run a narrower classifier three times, with each axis taken for up. It is the
            default where no `up` is given.
        any_density: Keep the levels as full as a small cloud allows, and ignore repeated points.
            Without it, each level has at most a quarter of the points of the one before.
    """

    architecture_version = 2

    def __init__(
        self,
        config: ModelConfig,
        *,
        width: int = 128,
        blocks: int = 1,
        skip: float = 0.1,
        levels: Sequence[int] | None = None,
        context: bool | None = None,
        guess_up: bool | None = None,
        any_density: bool = True,
    ) -> None:
        super().__init__(config)
        usual = _LEVELS[config.task]
        self.levels = self.resolve("levels", levels, usual)
        falling = all(finer >= coarser >= 8 for finer, coarser in pairwise(self.levels))
        if len(self.levels) != len(usual) or not falling:
            raise InputError(f"expected levels like {list(usual)}, got {list(self.levels)}")
        context = self.resolve("context", context, config.kind.categories)
        usually = config.up is None and not config.kind.per_point
        guess_up = self.resolve("guess_up", guess_up, usually)
        if guess_up and config.kind.per_point:
            raise InputError("guess_up is for classifiers")
        self.any_density = any_density
        widths = [_STEM, *[width // 2, width, 2 * width][4 - len(self.levels) :]]
        if guess_up:
            widths = [_STEM, width // 2, 3 * width // 2]
        last_but_one = widths[-2]
        given = config.feature_channels
        if config.normals:  # Each enters in three forms.
            given += 6
        if config.sees_scale:  # The size, as a logarithm.
            given += 1
        if config.up is not None:  # A point's height above the lowest.
            given += 1
        triples = [*POINT_TRIPLES, *(POINT_CHANNELS + 3 * n for n in range(3) if config.normals)]
        self.guesses = Guesses(POINT_CHANNELS + given, triples, HANDED) if guess_up else None
        self.stem = Dense(POINT_CHANNELS + given, _STEM)
        self.stages = nn.ModuleList(
            Stage(
                a,
                b,
                20 if b == last_but_one else 16,
                b // 2 if b <= last_but_one else None,
                blocks,
                skip,
                guess_up,
            )
            for a, b in pairwise(widths)
        )
        top = 2 * widths[-1]
        self.top = Dense(widths[-1], top)
        if not config.kind.per_point:
            if context:
                raise InputError("context is for segmenters: a classifier has no decoder")
            self.verdict = Verdict(2 * top, 256) if guess_up else None
            hidden = [] if guess_up else [Dense(2 * top, 256)]
            self.head = nn.Sequential(*hidden, nn.Dropout(0.4), nn.Linear(256, config.num_classes))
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
        levels = self._levels(size)
        up = None if config.up is None else AXES.index(config.up)
        with full_precision(points):
            shape = describe_shape(
                points.detach(), levels[0].size, up, config.kind.scenes, self.any_density
            )
            inputs = self._point_inputs(shape, features)
        skips = [self.stem(self.guesses(inputs) if self.guesses else inputs)]
        for stage, level in zip(self.stages, levels[1:], strict=True):
            skips.append(stage(shape, skips[-1], skips[0], level))
        x, counted = skips.pop(), shape.counted(levels[-1].size)
        top, largest = with_maximum(self.top, x)
        mean = masked_mean(top, for_each_guess(counted) if self.guesses else counted)
        whole = join(largest, mean[:, 0])
        if not config.kind.per_point:
            return self.verdict(whole) if self.verdict else whole

        x = apply_with_shared(self.spread, join(whole, category), x)
        steps = zip(self.contexts, self.decoder, reversed(skips), levels[:0:-1], strict=True)
        for context, layer, skip, level in steps:
            coarse, fine = shape.points[:, : level.size], shape.points[:, : skip.shape[1]]
            x = interpolate(context(x, shape, level), coarse, fine, shape.distinct)
            x = layer(join(skip, x))
        if size > levels[0].size:
            return interpolate(x, shape.points, shape.cloud, shape.distinct)
        return ops.gather(x, shape.order.argsort(dim=1))

    def _levels(self, size: int) -> list[Level]:
        if self.any_density:
            return [Level(min(count, size), count) for count in self.levels]
        counts = [min(count, max(size >> 2 * n, 8)) for n, count in enumerate(self.levels)]
        return [Level(count, count) for count in counts]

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
