"""PaRot, from "Patch-Wise Rotation-Invariant Network via Feature Disentanglement and Pose
Restoration" (Zhang et al., 2023). Its invariance is learned, so it is only approximate.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import ops
from ..nn import MSGGConvMdl
from ..nn.layers import Chain, Dense, apply_with_shared, join, pool_edges
from ..nn.penalties import add_penalty
from ..ops._common import at_least_float32, full_precision
from ..ops.frames import quaternion_rotations
from ..ops.host import constant
from .base import Backbone, ModelConfig, Plugin

SLOPE = 0.2
CENTRES, LOCAL_PATCH, DECODER_NEIGHBOURS = 256, 64, 11
_SCATTER = (2**0.5, 3**0.5, 5**0.5, 7**0.5)  # Their multiples never fall into step.


class Disentangler(nn.Module):
    """Splits each patch into its content and two directions that turn with it.

    In training, two randomly turned copies pass through; their directions, turned back, are made
    to agree and to be square to each other. Evaluation takes one copy, and turns it too: until the
    directions are exact, unturned patches would all err alike, which training has never shown.

    Args:
        vectors: How many triples at the start of a point's channels turn with the patch.
        orthogonality: The weight of that loss.
        scatter: Picks the rotations of evaluation.

    Shapes:
        patches `[B, M, K, in_channels]` -> content `[B, M, 128]`, directions `[B, M, 2, 3]`
    """

    def __init__(self, in_channels: int, vectors: int, orthogonality: float, scatter: int) -> None:
        super().__init__()
        self.vectors, self.orthogonality, self.scatter = vectors, orthogonality, scatter
        self.encoder = Chain([in_channels, 64, 128, 128])
        self.content = Chain([128, 128, 128])
        self.heads = nn.ModuleList(
            nn.Sequential(Chain([128, 64, 32]), nn.Linear(32, 3, bias=False)) for _ in range(2)
        )

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        code, directions = self._encode(patches)
        if self.training:
            twin, cosine = self._encode(patches)[1], directions.prod(2).sum(2)
            add_penalty(F.mse_loss(directions, twin) + self.orthogonality * cosine.square().mean())
        return self.content(code), directions

    def rotations(self, like: Tensor, batch: int, count: int) -> Tensor:
        """One for each patch: random in training, and fixed but as scattered in evaluation."""
        if self.training:
            return quaternion_rotations(like.new_empty(batch, count, 4).normal_())
        numbers = torch.arange(1, count + 1, dtype=like.dtype, device=like.device)[:, None]
        return quaternion_rotations((self.scatter * numbers * constant(_SCATTER, like)).sin())

    def _encode(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        rotations = self.rotations(patches, *patches.shape[:2])
        *vectors, others = patches.tensor_split([3, 6][: self.vectors], dim=3)
        with full_precision(patches):
            patches = join(*(each @ rotations for each in vectors), others)
        code = pool_edges([self.encoder], patches)
        directions = at_least_float32(torch.stack([head(code) for head in self.heads], dim=2))
        with full_precision(patches):
            return code, F.normalize(directions, dim=3) @ rotations.mT


def _frames(directions: Tensor, *, detach_third: bool) -> Tensor:
    """`[..., 2, 3]` -> `[..., 3, 3]`, with the rows a, b and unit(a x b)."""
    third = F.normalize(torch.linalg.cross(*directions.unbind(-2)), dim=-1)[..., None, :]
    return torch.cat([directions, third.detach() if detach_third else third], dim=-2)


def _pose_code(first: Tensor, second: Tensor, offsets: Tensor, *, relative: bool = True) -> Tensor:
    """An offset's length, its direction in two frames and, if `relative`, the turn between them."""
    with full_precision(offsets):
        # Unlike `@`, einsum does not copy a frame that many edges share.
        direction = F.normalize(offsets, dim=-1)
        turn = torch.einsum("...ij,...kj->...ik", first, second).flatten(-2) if relative else None
        seen = (torch.einsum("...ij,...j->...i", frame, direction) for frame in (first, second))
        return join(offsets.norm(dim=-1, keepdim=True), turn, *seen)


def _gather_frames(frames: Tensor, neighbours: Tensor) -> Tensor:
    return ops.gather(frames.flatten(2), neighbours).unflatten(3, (3, 3))


class IntraScale(nn.Module):
    r"""Relates each local patch to its neighbours, through their relative pose.

    .. math:: y_i = \max_j h([f_j, f_j - f_i, g(\mathrm{pose}_{ij})])
    """

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k
        self.pose = Dense(16, 32)
        self.chain = Chain([288, 128, 128, 128])

    def forward(self, centres: Tensor, content: Tensor, frames: Tensor) -> Tensor:
        neighbours = ops.knn(centres, min(self.k, centres.shape[1]))
        offsets = ops.gather(centres, neighbours) - centres[:, :, None]
        pose = _pose_code(_gather_frames(frames, neighbours), frames[:, :, None], offsets)
        layers = [self.pose, self.chain]
        return pool_edges(layers, pose, content, neighbours, joining=1, own=content)


class PaRot(Backbone):
    """Local and global patches about 256 centres; the plugin widens the inter-scale stages."""

    def __init__(self, config: ModelConfig, plugin: Plugin | None) -> None:
        super().__init__(config)
        classify = not config.kind.per_point
        self.global_patch = 32 if classify else 64
        self.local = Disentangler(
            3 + config.feature_channels, 2 if config.normals else 1, 0.2, scatter=1
        )
        self.whole = Disentangler(3, 1, 0.1, scatter=5)
        self.intra = IntraScale(32 if classify else 16)
        self.sgg = plugin and MSGGConvMdl(self.plugin_widths(plugin, [32])[0], plugin.options)
        added = self.sgg.widths if self.sgg else (0, 0, 0, 0)
        self.scale_pose = Dense(16, 32, slope=SLOPE)
        self.inter = nn.ModuleList(
            Dense(a + extra, b, slope=SLOPE)
            for (a, b), extra in zip(pairwise([288, 256, 512, 1024]), added, strict=False)
        )
        if classify:
            self.head = nn.Sequential(
                Dense(1024 + added[3], 512, slope=SLOPE),
                nn.Dropout(0.5),
                Dense(512, 256, slope=SLOPE),
                nn.Dropout(0.5),
                nn.Linear(256, config.num_classes),
            )
            return
        self.centre_pose, self.point_pose = Dense(16, 32, slope=SLOPE), Dense(7, 32, slope=SLOPE)
        self.spread = Chain([1024 + added[3] + 288 + added[0], 256, 256])
        self.propagate = Chain([256 + config.category_channels + 32, 256, 128, 128])
        self.head = nn.Sequential(
            Chain([128, 128, 128]), nn.Dropout(0.5), nn.Linear(128, config.num_classes)
        )

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        points, size = (points - ops.centroid(points)).to(points.dtype), points.shape[1]
        centres = ops.gather(points, ops.farthest_points(points, min(CENTRES, size)))
        patch = ops.knn(points, min(LOCAL_PATCH, size), centres)
        extra = None if features is None else ops.gather(features, patch)
        content, directions = self.local(
            join(ops.gather(points, patch) - centres[:, :, None], extra)
        )
        context, bearings = self.whole(centres[:, None, : self.global_patch] - centres[:, :, None])
        related = self.intra(centres, content, _frames(directions, detach_third=False))

        local, whole = _frames(directions, detach_third=True), _frames(bearings, detach_third=True)
        pose = _pose_code(local, whole, centres)
        added = self.sgg(centres, torch.zeros_like(points[:, :1])) if self.sgg else [None] * 4
        x = join(related, context, self.scale_pose(pose))
        for layer, extra in zip(self.inter, added, strict=False):
            x = layer(join(x, extra))
        shared = join(*(each.amax(1) for each in (x, added[3]) if each is not None))
        if not self.config.kind.per_point:
            return shared

        skip = join(related, context, self.centre_pose(pose), added[0])
        x = apply_with_shared(self.spread, shared, skip)
        x = join(x, category[:, None].expand(-1, x.shape[1], -1))
        nearest = ops.knn(centres, DECODER_NEIGHBOURS, points)
        offsets = points[:, :, None] - ops.gather(centres, nearest)
        frames = _gather_frames(local, nearest), _gather_frames(whole, nearest)
        pose = self.point_pose(_pose_code(*frames, offsets, relative=False))
        return pool_edges([self.propagate], pose, x, nearest, pooling="sum")
