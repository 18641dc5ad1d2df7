"""DGCNN, from "Dynamic Graph CNN for Learning on Point Clouds" (Wang et al., 2019)."""

from typing import Literal

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import check_choice
from ..nn import MSGGConvMdl
from ..nn.edge_conv import EdgeConv
from ..nn.layers import Chain, Dense, apply_with_shared, join, pool_rows, with_maximum
from ..ops._common import full_precision
from .base import Backbone, ModelConfig, Plugin

SLOPE = 0.2


class Alignment(nn.Module):
    """Multiplies a cloud by a learned 3 x 3 matrix, which starts as the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.edges = EdgeConv([3, 64, 128])
        self.cloud = Chain([128, 1024], slope=SLOPE)
        self.hidden = Chain([1024, 512, 256], slope=SLOPE)
        self.matrix = nn.Linear(256, 9)
        nn.init.zeros_(self.matrix.weight)
        nn.init.eye_(self.matrix.bias.view(3, 3))

    def forward(self, points: Tensor, neighbours: Tensor) -> Tensor:
        code = self.hidden(pool_rows(self.cloud, self.edges(points, neighbours)))
        with full_precision(points):
            return points @ self.matrix(code.to(points.dtype)).view(-1, 3, 3)


class DGCNN(Backbone):
    """EdgeConvs on graphs that are rebuilt in feature space; the plugin widens each one's output.

    Args:
        k: Neighbours in the backbone's graphs: 20, or 40 in part segmentation.
        first_graph: What the first graph is built on: the "points"; or the last three features,
            their "position" in the room, as in the reference's scenes.
        widened_graphs: Whether later graphs are built on the plugin's channels too. Without them,
            a backbone that gains the plugin keeps its graphs.
    """

    def __init__(
        self,
        config: ModelConfig,
        plugin: Plugin | None,
        *,
        k: int | None = None,
        first_graph: Literal["points", "position"] = "points",
        widened_graphs: bool = True,
    ) -> None:
        super().__init__(config)
        check_choice("first graph", first_graph, ("points", "position"))
        if first_graph == "position" and config.num_features < 3:
            raise InputError("a `first_graph` on position needs features that end with it")
        self.first_graph, self.widened_graphs = first_graph, widened_graphs
        classify, parts = not config.kind.per_point, config.kind.categories
        self.k = self.resolve("k", k or None, 40 if parts else 20)
        stages = [[64], [64], [128], [256]] if classify else [[64, 64], [64, 64], [64]]
        self.sgg = plugin and MSGGConvMdl(
            self.plugin_widths(plugin, [32])[0], plugin.options, len(stages)
        )
        added = self.sgg.widths if self.sgg else [0] * len(stages)
        outputs = [stage[-1] + extra for stage, extra in zip(stages, added, strict=True)]
        inputs = [3 + config.feature_channels, *outputs[:-1]]

        self.alignment = Alignment() if parts else None
        self.convs = nn.ModuleList(
            EdgeConv([width, *stage]) for width, stage in zip(inputs, stages, strict=True)
        )
        self.fuse = Dense(sum(outputs), 1024, slope=SLOPE)
        count = config.category_channels
        self.category = Dense(count, 64, slope=SLOPE) if count else None
        if classify:
            self.head = nn.Sequential(
                Dense(2048, 512, slope=SLOPE),
                nn.Dropout(0.5),
                Dense(512, 256, bias=True, slope=SLOPE),
                nn.Dropout(0.5),
                nn.Linear(256, config.num_classes),
            )
            return
        width = 256 if parts else 512
        self.spread = Dense(1024 + (64 if count else 0) + sum(outputs), width, slope=SLOPE)
        layers = [Dense(width, 256, slope=SLOPE), nn.Dropout(0.5)]
        if parts:
            layers = [nn.Dropout(0.5), *layers, Dense(256, 128, slope=SLOPE)]
        output = nn.Linear(128 if parts else 256, config.num_classes, bias=False)
        self.head = nn.Sequential(*layers, output)

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        k = min(self.k, points.shape[1])
        # Before the alignment, whose matrix is no rotation.
        added = self.sgg(points) if self.sgg else [None] * len(self.convs)
        if self.alignment:
            points = self.alignment(points, ops.knn(points, k))
        with full_precision(points):  # Offsets between coordinates would vanish in bfloat16.
            x = join(points, features)
            space = x[..., -3:] if self.first_graph == "position" else points
            x = self.convs[0](x, ops.knn(space, k))
        stages = [join(x, added[0])]
        for conv, extra in zip(self.convs[1:], added[1:], strict=True):
            x = conv(stages[-1], ops.knn(stages[-1] if self.widened_graphs else x, k))
            stages.append(join(x, extra))
        local = torch.cat(stages, dim=2)
        if not self.config.kind.per_point:
            fused, largest = with_maximum(self.fuse, local)
            return join(largest, fused.mean(1))
        shared = join(
            pool_rows(self.fuse, local),
            self.category(category) if self.category else None,
        )
        return apply_with_shared(self.spread, shared, local)
