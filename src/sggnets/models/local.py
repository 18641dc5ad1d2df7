"""Our network for scenes: a U-Net that knows only neighbourhoods, and so has no frame or tile."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import AXES
from ..nn.layers import Dense, Linear, join, pool_edges
from ..ops._common import full_precision
from ..ops.host import constant
from ..ops.local_descriptor import EDGE_CHANNELS, PATCH_CHANNELS, local_descriptor
from ..ops.poisson_disk import poisson_disk, samples_and_places
from .base import Backbone, ModelConfig

# No round number, which the distances between a file's rounded coordinates could tie with.
_FIRST_RADIUS, _GROWTH = 1.00314, 2.0
# No edge is longer than this many times the first radius.
REACH = 64
# An object, which comes in the unit ball, is seen at this many samples to its radius.
_OBJECT_SIZE = 20
# In evaluation, a level with more rows than the first is done in slices of the second.
_MOST_ROWS, _SLICE = 2**17, 2**15
_STEM, _HEAD = 16, 32


class Level(NamedTuple):
    """Of all the batch's clouds, as one."""

    points: Tensor  # float64 [1, M, 3]
    rows: Tensor  # [1, M]: where they stand in the finer level
    owners: Tensor  # [1, F]: for each point of the finer level, the sample that stands for it
    neighbours: Tensor  # [1, M, K]
    radius: float

    def to(self, device: torch.device) -> "Level":
        return Level._make(
            [*(part.to(device, non_blocking=True) for part in self[:4]), self.radius]
        )


def _levels(points: Tensor, count: int, k: int) -> Iterator[Level]:
    """Of one cloud, `[N, 3]`, whose order decides the samples. A level lies in strips, so that
    neighbours are near each other in memory; `ranks` keeps the cloud's own order.
    """
    ranks, radius = None, _FIRST_RADIUS
    for _ in range(count):
        ordered = points if ranks is None else points[ranks]
        rows, owners = samples_and_places(poisson_disk(ordered[None], radius)[0])
        strips = (ordered[rows, :2] / (32 * radius)).floor().long()
        by_place = (strips[:, 0] * 2**20 + strips[:, 1]).argsort()
        places = torch.empty_like(by_place).scatter_(0, by_place, torch.arange(len(rows)))
        rows, owners = rows[by_place], places[owners]
        if ranks is not None:
            rows, owners = ranks[rows], torch.empty_like(owners).scatter_(0, ranks, owners)
        points, ranks = points[rows], places
        yield Level(points[None], rows[None], owners[None], _neighbours(points, k)[None], radius)
        radius *= _GROWTH


def _neighbours(points: Tensor, k: int) -> Tensor:
    """`[M, k]`. The point itself stands in for those that are missing or out of reach."""
    found = ops.knn(points[None], min(k, len(points)))[0]
    found = torch.cat([found, found[:, :1].expand(-1, k - found.shape[1])], dim=1)
    lonely = ((points[found[:, -1]] - points).norm(dim=1) > REACH).nonzero()[:, 0]
    lonely = torch.arange(len(points)) if len(points) < k else lonely
    own = found[lonely]
    found[lonely] = own.where((points[own] - points[lonely, None]).norm(dim=2) <= REACH, own[:, :1])
    return found


def _as_one(levels: Sequence[Level]) -> Level:
    if len(levels) == 1:
        return levels[0]
    parts, coarse, fine = [], 0, 0
    for points, rows, owners, neighbours, _ in levels:
        parts.append((points, rows + fine, owners + coarse, neighbours + coarse))
        coarse, fine = coarse + rows.shape[1], fine + owners.shape[1]
    return Level._make(
        [*(torch.cat(each, 1) for each in zip(*parts, strict=True)), levels[0].radius]
    )


def _is_sliced(module: nn.Module, x: Tensor) -> bool:
    """In training, a norm needs all the rows at once."""
    return not module.training and x.shape[1] > _MOST_ROWS


def _by_slices(module: nn.Module, x: Tensor, compute: Callable[[slice], Tensor]) -> Tensor:
    """A result for each row of `x`. In slices, what lies between takes little memory."""
    if not _is_sliced(module, x):
        return compute(slice(None))
    first = compute(slice(_SLICE))
    out = first.new_empty(1, x.shape[1], first.shape[2])
    out[:, :_SLICE] = first
    for start in range(_SLICE, x.shape[1], _SLICE):
        out[:, start : start + _SLICE] = compute(slice(start, start + _SLICE))
    return out


class Encoder(nn.Module):
    r"""One level: an SGGConv on the descriptor about the up axis, in a residual block.

    .. math:: x_i = g([f_i, \mathrm{patch}_i]), \quad
        y_i = x_i + h(\max_j \mathrm{ReLU}(\mathrm{BN}(W [x_j, x_j - x_i, e_{ij}])))
    """

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.lift = Dense(in_channels + PATCH_CHANNELS, width)
        self.conv = Dense(2 * width + EDGE_CHANNELS, width)
        self.mix = nn.Sequential(Dense(2 * width, width), Dense(width, width, slope=1.0))

    def forward(self, x: Tensor, level: Level, upright: bool) -> Tensor:
        points, dtype = level.points, self.lift.norm.weight.dtype

        def describe(rows: slice) -> tuple[Tensor, Tensor]:
            arguments = points, points[:, rows], level.neighbours[:, rows], level.radius
            return local_descriptor(*arguments, upright=upright, dtype=dtype)

        # Keeping every slice's edges would take more memory than all the rest.
        whole = None if _is_sliced(self, x) else describe(slice(None))
        lifted = _by_slices(
            self,
            x,
            lambda rows: self.lift(join(x[:, rows], (whole or describe(rows))[1].to(x.dtype))),
        )

        def block(rows: slice) -> Tensor:
            own, neighbours, values = lifted[:, rows], level.neighbours[:, rows], lifted
            if own.shape != lifted.shape:  # The slice's neighbours lie in the strips about it.
                first, last = int(neighbours.min()), int(neighbours.max())
                neighbours, values = neighbours - first, lifted[:, first : last + 1]
            pooled = pool_edges(
                [self.conv], (whole or describe(rows))[0], values, neighbours, own=own
            )
            return own + self.mix(join(own, pooled))

        return _by_slices(self, x, block)


class Decoder(nn.Module):
    """Joins a level's own features with those of the coarser samples that its neighbours have."""

    def __init__(self, coarse_width: int, width: int) -> None:
        super().__init__()
        self.narrow, self.mix = Dense(coarse_width, width), Dense(2 * width, width)

    def forward(self, coarse: Tensor, x: Tensor, owners: Tensor, neighbours: Tensor) -> Tensor:
        narrowed = self.narrow(coarse)

        def mix(rows: slice) -> Tensor:
            about = ops.gather_reduce(narrowed, owners[0][neighbours[:, rows, :4]], "sum")
            return self.mix(join(x[:, rows], about))

        return _by_slices(self, x, mix)


class LocalNet(Backbone):
    """Poisson-disk levels, each of twice the last one's radius, and a head for every point.

    A scene comes in multiples of the finest level's radius. The samples follow the order of the
    points, which should be random; given that order, the features make the network invariant.

    Args:
        widths: The channels of each level.
        k: The neighbours of each sample, itself among them.
    """

    whole_scenes = True

    def __init__(
        self, config: ModelConfig, *, widths: Sequence[int] = (32, 48, 64, 96, 128), k: int = 12
    ) -> None:
        super().__init__(config)
        if k < 4 or not widths:
            raise InputError(f"expected k >= 4 and some widths, got {k} and {list(widths)}")
        self.k = k
        # A normal enters by its product with the way to its sample, and with the up axis.
        given = 2 + config.num_features + config.category_channels + (2 if config.normals else 0)
        self.stem = Dense(given, _STEM)
        self.encoders = nn.ModuleList(
            Encoder(finer + _STEM, width) for finer, width in pairwise([0, *widths])
        )
        if not config.kind.per_point:
            self.head = nn.Sequential(Linear(widths[-1], config.num_classes))
            return
        self.decoders = nn.ModuleList(Decoder(coarse, fine) for fine, coarse in pairwise(widths))
        self.head = nn.Sequential(
            Dense(widths[0] + _STEM, _HEAD), Linear(_HEAD, config.num_classes)
        )

    @property
    def invariant(self) -> bool:
        return True

    def _hierarchy(self, points: Tensor) -> tuple[list[Level], list[int]]:
        """Found on the host; with the size of each cloud's last level."""
        clouds = [list(_levels(cloud, len(self.encoders), self.k)) for cloud in points.cpu()]
        levels = [_as_one(level).to(points.device) for level in zip(*clouds, strict=True)]
        return levels, [cloud[-1].rows.shape[1] for cloud in clouds]

    def encode(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        if self.config.invariant:
            return super().encode(points, features, category)
        return self.trunk(points, features, category)  # A large scene needs its float64.

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        config, (batch, size, _) = self.config, points.shape
        upright, turn = config.up is not None, 2 - AXES.index(config.up or "z")
        with full_precision(points):
            points = points.detach().double()
            points = points.roll(turn, dims=2) if turn else points
            points = points if config.kind.scenes else _OBJECT_SIZE * points
            find = self._hierarchy
            if torch.compiler.is_compiling():  # The levels' sizes depend on the values.
                find = torch.compiler.disable(find)
            levels, sizes = find(points)
            inputs = self._point_inputs(points, features, category, levels[0], turn)
        stem = self.stem(inputs)
        del inputs

        skips: list[Tensor] = []
        own = stem
        for number, (encoder, level) in enumerate(zip(self.encoders, levels, strict=True)):
            own, below = ops.gather(own, level.rows), None
            if skips:
                below = ops.gather_reduce(
                    skips[-1], ops.gather(levels[number - 1].neighbours, level.rows)
                )
            skips.append(encoder(join(below, own), level, upright))
        x = skips.pop()
        if not config.kind.per_point:
            return torch.stack([each.amax(0) for each in x[0].split(sizes)])
        for decoder, (fine, coarse) in reversed(
            list(zip(self.decoders, pairwise(levels), strict=True))
        ):
            x = decoder(x, skips.pop(), coarse.owners, fine.neighbours)
        owners = levels[0].owners
        x = _by_slices(self, stem, lambda rows: join(ops.gather(x, owners[:, rows]), stem[:, rows]))
        return x.view(batch, size, -1)

    def _point_inputs(
        self, points: Tensor, features: Tensor | None, category: Tensor, first: Level, turn: int
    ) -> Tensor:
        """`[1, B N, C]`: each point's features, and where it lies from its sample."""
        offsets = (points.reshape(1, -1, 3) - ops.gather(first.points, first.owners)).to(self.dtype)
        up = constant([0, 0, 0 if self.config.up is None else 1], offsets)
        parts = [offsets.norm(dim=2, keepdim=True), offsets @ up[:, None]]
        if features is not None:
            features = features.reshape(1, offsets.shape[1], -1)
            if self.config.normals:
                normals, features = features[..., :3].roll(turn, dims=2), features[..., 3:]
                parts += [(normals * offsets).sum(2, keepdim=True), normals @ up[:, None]]
            parts.append(features)
        if category.shape[1]:
            parts.append(category.repeat_interleave(points.shape[1], dim=0)[None])
        return torch.cat(parts, dim=2)
