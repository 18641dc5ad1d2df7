"""RIConv++, from "Effective Rotation Invariant Convolutions" (Zhang et al., 2022)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..nn import SSGGConvMdl
from ..nn.layers import Chain, Dense, apply_with_shared, join, pool_edges
from ..nn.reference_axes import global_axis, local_axes
from ..ops._common import full_precision
from ..ops.ring_features import ring_features
from .base import Backbone, ModelConfig, Plugin

_NEIGHBOURS = (8, 16, 32, 64)
# From the coarsest level to the input: neighbours, the edge map's width, and the fusion's.
_DECODER = ((8, 512, 512), (16, 512, 256), (32, 256, 128), (32, 128, None))


class Level(NamedTuple):
    points: Tensor
    axes: Tensor
    x: Tensor | None = None


class RIConv(nn.Module):
    r"""Pools each centre's neighbours, lifted from their ring features r.

    .. math:: y_i = \max_j h([x_j, g(r_{ij})])
    """

    def __init__(self, in_channels: int, out_channels: int, k: int | None) -> None:
        super().__init__()
        self.k = k  # None pools all the points.
        self.lift = Chain([8, 32, 64], bias=True)
        self.mix = Dense(in_channels + 64, out_channels, bias=True)

    def forward(self, source: Level, centres: Level) -> Tensor:
        batch, size, _ = source.points.shape
        if self.k is None:
            neighbours = torch.arange(size, device=source.points.device).expand(batch, 1, size)
        else:
            neighbours = ops.knn(source.points, min(self.k, size), centres.points)
        features, neighbours = ring_features(*source[:2], *centres[:2], neighbours)
        return pool_edges([self.lift, self.mix], features, source.x, neighbours, joining=1)


class RIConvPP(Backbone):
    """Invariant to rotation and translation; the plugin widens each level.

    Args:
        centres: Of the four levels.
        axis_k: Neighbours from which an axis is estimated, where no normals are supplied.
    """

    def __init__(
        self,
        config: ModelConfig,
        plugin: Plugin | None,
        *,
        centres: Sequence[int] | None = None,
        axis_k: int = 64,
    ) -> None:
        super().__init__(config)
        classify = not config.kind.per_point
        usual: Sequence[int] = (1024, 512, 256, 128) if classify else (512, 256, 128, 64)
        self.centres = self.resolve("centres", centres or None, usual)
        if len(self.centres) != 4:
            raise InputError(f"expected the centres of 4 levels, got {list(self.centres)}")
        self.axis_k, factor = axis_k, 1 if classify else 2
        pooled = [factor * width for width in (32, 64, 128, 256)]
        added = (
            self.plugin_widths(plugin, [factor * m for m in (4, 6, 10, 20)]) if plugin else [0] * 4
        )
        widths = [config.num_features, *(own + 6 * m for own, m in zip(pooled, added, strict=True))]
        self.convs = nn.ModuleList(map(RIConv, widths[:-1], pooled, _NEIGHBOURS))
        self.sgg = nn.ModuleList(SSGGConvMdl(m, plugin.options) for m in added) if plugin else None
        if classify:
            self.cloud = RIConv(widths[-1], 512, None)
            self.head = nn.Sequential(
                Dense(512, 256, bias=True),
                nn.Dropout(0.4),
                Dense(256, 128, bias=True),
                nn.Dropout(0.4),
                nn.Linear(128, config.num_classes),
            )
            return
        self.decoder, self.fusions, width = nn.ModuleList(), nn.ModuleList(), widths[-1]
        for (k, edge, fused), skip in zip(_DECODER, reversed(widths[:-1]), strict=True):
            self.decoder.append(RIConv(width, edge, k))
            if fused:
                self.fusions.append(Dense(edge + skip, fused, bias=True))
                width = fused
        self.spread = Dense(config.category_channels + 128, 128, bias=True)
        dropout = 0.4 if config.kind.categories else 0.5
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(128, config.num_classes))

    @property
    def invariant(self) -> bool:
        return True

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        points = (points - ops.centroid(points)).to(points.dtype).detach()
        if self.config.normals and features is not None:
            axes = F.normalize(features[..., :3], dim=2)
            features = features[..., 3:] if self.config.num_features else None
        else:
            with full_precision(points):
                axes = local_axes(points, ops.knn(points, min(self.axis_k, points.shape[1])))
        levels, origin = [Level(points, axes, features)], torch.zeros_like(points[:, :1])
        # Sampling a sample again from its first point gives its first points, so once is enough.
        order = ops.farthest_points(points, min(self.centres[0], points.shape[1]))
        for number, (conv, count) in enumerate(zip(self.convs, self.centres, strict=True)):
            level = Level(ops.gather(points, order[:, :count]), ops.gather(axes, order[:, :count]))
            x = join(
                conv(levels[-1], level),
                self.sgg[number](level.points, origin) if self.sgg else None,
            )
            levels.append(level._replace(x=x))

        top = levels.pop()
        if not self.config.kind.per_point:
            middle = top.points.mean(1, keepdim=True)
            with full_precision(points):
                axis = global_axis(top.points - middle)
            return self.cloud(top, Level(middle, axis))[:, 0]
        for number, conv in enumerate(self.decoder):
            fine = levels.pop()
            x = conv(top, fine)
            top = fine._replace(x=self.fusions[number](join(x, fine.x)) if levels else x)
        return apply_with_shared(self.spread, category, x)
