"""PointNet++, from "Deep Hierarchical Feature Learning on Point Sets" (Qi et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from .. import ops
from ..nn import SSGGConvMdl
from ..nn.layers import Chain, Dense, apply_with_shared, interpolate, join, pool_edges, pool_rows
from .base import Backbone, ModelConfig, Plugin


class Level(NamedTuple):
    centres: int
    sgg_width: int
    branches: Sequence[tuple[float, int, Sequence[int]]]  # Each ball's radius, K and widths.


# fmt: off
SINGLE_SCALE = {
    "classification": [
        Level(512, 32, [(0.2, 32, [64, 64, 128])]),
        Level(128, 64, [(0.4, 64, [128, 128, 256])]),
    ],
    "part-segmentation": [
        Level(512, 32, [(0.2, 32, [64, 64, 128])]),
        Level(128, 48, [(0.4, 64, [128, 128, 256])]),
    ],
    "scene-segmentation": [
        Level(1024, 6, [(0.1, 32, [32, 32, 64])]),
        Level(256, 12, [(0.2, 32, [64, 64, 128])]),
        Level(64, 24, [(0.4, 32, [128, 128, 256])]),
        Level(16, 48, [(0.8, 32, [256, 256, 512])]),
    ],
}
MULTI_SCALE = {
    "classification": [
        Level(512, 32, [(0.1, 16, [32, 32, 64]), (0.2, 32, [64, 64, 128]),
                        (0.4, 128, [64, 96, 128])]),
        Level(128, 64, [(0.2, 32, [64, 64, 128]), (0.4, 64, [128, 128, 256]),
                        (0.8, 128, [128, 128, 256])]),
    ],
    "part-segmentation": [
        Level(512, 32, [(0.1, 32, [32, 32, 64]), (0.2, 64, [64, 64, 128]),
                        (0.4, 128, [64, 96, 128])]),
        Level(128, 48, [(0.4, 64, [128, 128, 256]), (0.8, 128, [128, 196, 256])]),
    ],
    "scene-segmentation": [
        Level(1024, 6, [(0.05, 16, [16, 16, 32]), (0.1, 32, [32, 32, 64])]),
        Level(256, 12, [(0.1, 16, [64, 64, 128]), (0.2, 32, [64, 96, 128])]),
        Level(64, 24, [(0.2, 16, [128, 196, 256]), (0.4, 32, [128, 196, 256])]),
        Level(16, 48, [(0.4, 16, [256, 256, 512]), (0.8, 32, [256, 384, 512])]),
    ],
}
# fmt: on


class SetAbstraction(nn.Module):
    r"""Sample centres, and pool a ball of each radius about them.

    .. math:: y_i = \Vert_r \max_{\lVert p_j - c_i \rVert \le r} h_r([x_j, p_j - c_i])

    Shapes:
        points `[B, N, 3]`, x `[B, N, C]` or None -> centres `[B, M, 3]`, `[B, M, out_channels]`
    """

    def __init__(self, in_channels: int, level: Level, sgg: SSGGConvMdl | None = None) -> None:
        super().__init__()
        self.level, self.sgg = level, sgg
        self.chains = nn.ModuleList(
            Chain([in_channels + 3, *widths], bias=True) for _, _, widths in level.branches
        )
        pooled = sum(widths[-1] for _, _, widths in level.branches)
        self.out_channels = pooled + (sgg.out_channels if sgg else 0)

    def forward(
        self, points: Tensor, x: Tensor | None, origin: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        size = points.shape[1]
        centres = ops.gather(points, ops.farthest_points(points, min(self.level.centres, size)))
        outputs = []
        for (radius, k, _), chain in zip(self.level.branches, self.chains, strict=True):
            ball = ops.ball_query(points, radius, k, centres)
            offsets = ops.gather(points, ball) - centres[:, :, None]
            members = (ball != ball[..., :1]).sum(2) + 1  # The rest is padding.
            outputs.append(pool_edges([chain], offsets, x, ball, counts=members))
        return centres, join(*outputs, self.sgg(centres, origin) if self.sgg else None)


class PointNet2(Backbone):
    """Set abstractions, and for segmentation a decoder; the plugin widens each level.

    Args:
        multi_scale: Pool several radii at each level. By default objects do, and scenes do not.
    """

    def __init__(
        self, config: ModelConfig, plugin: Plugin | None, *, multi_scale: bool | None = None
    ) -> None:
        super().__init__(config)
        multi_scale = self.resolve("multi_scale", multi_scale, not config.kind.scenes)
        levels = (MULTI_SCALE if multi_scale else SINGLE_SCALE)[config.task]
        classes = config.num_classes
        sgg_widths = (
            self.plugin_widths(plugin, [level.sgg_width for level in levels]) if plugin else []
        )
        # The segmentation networks also read the absolute coordinates as features.
        widths = [config.feature_channels + (3 if config.kind.per_point else 0)]
        self.levels = nn.ModuleList()
        for number, level in enumerate(levels):
            sgg = SSGGConvMdl(sgg_widths[number], plugin.options) if plugin else None
            abstraction = SetAbstraction(widths[-1], level, sgg)
            self.levels.append(abstraction)
            widths.append(abstraction.out_channels)

        if not config.kind.scenes:
            self.cloud = Chain([3 + widths[-1], 256, 512, 1024], bias=True)
        if not config.kind.per_point:
            self.head = nn.Sequential(
                Dense(1024, 512, bias=True),
                nn.Dropout(0.4),
                Dense(512, 256, bias=True),
                nn.Dropout(0.5),
                nn.Linear(256, classes),
            )
            return
        if config.kind.categories:
            self.spread = Chain([1024 + widths[2], 256, 256], bias=True)
            skip = config.category_channels + 3 + widths[0]
            finest = [128, 128] if multi_scale else [128, 128, 128]
            decoder = [[widths[1] + 256, 256, 128], [skip + 128, *finest]]
        else:
            decoder = [
                [widths[3] + widths[4], 256, 256],
                [widths[2] + 256, 256, 256],
                [widths[1] + 256, 256, 128],
                [128, 128, 128, 128],
            ]
        self.decoder = nn.ModuleList(Chain(step, bias=True) for step in decoder)
        self.head = nn.Sequential(
            Dense(128, 128, bias=True), nn.Dropout(0.5), nn.Linear(128, classes)
        )

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        kind, origin = self.config.kind, ops.centroid(points)
        clouds, skips = [points], [join(points, features) if kind.per_point else features]
        for level in self.levels:
            centres, x = level(clouds[-1], skips[-1], origin)
            clouds.append(centres)
            skips.append(x)
        if not kind.per_point:
            return pool_rows(self.cloud, join(centres, x))

        if kind.categories:
            whole = pool_rows(self.cloud, join(centres, x))
            x = apply_with_shared(self.spread, whole, x)
            skips[0] = join(category[:, None].expand(-1, points.shape[1], -1), points, skips[0])
        else:
            skips[0] = None
        for coarse, chain in zip(range(len(self.levels), 0, -1), self.decoder, strict=True):
            x = chain(join(skips[coarse - 1], interpolate(x, clouds[coarse], clouds[coarse - 1])))
        return x
