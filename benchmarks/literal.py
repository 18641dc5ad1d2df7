"""The paper's eight networks, written the direct way, on the weights of ours.

Tensors are channels first, every edge tensor is built, and every layer is a 1 x 1 convolution, a
batch norm and an activation, as in the public implementations. The tests hold our factorised
networks to these, and the benchmarks time them.
"""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import nn

from sggnets.models import dgcnn, parot, pointnet2, riconvpp
from sggnets.nn.layers import Dense
from sggnets.nn.reference_axes import global_axis, local_axes
from sggnets.ops import spherical_descriptor, use_twins
from sggnets.ops.ring_features import ring_features_twin


def squared_distances(queries, points):
    """[B, C, M], [B, C, N] -> [B, M, N]"""
    products = queries.mT @ points
    return queries.square().sum(1)[:, :, None] - 2 * products + points.square().sum(1)[:, None]


def nearest(queries, points, k):
    return squared_distances(queries, points).topk(min(k, points.shape[2]), largest=False).indices


def group(x, indices):
    """[B, C, N], [B, ...] -> [B, C, ...]"""
    clouds = torch.arange(len(x), device=x.device).view(-1, *[1] * (indices.ndim - 1))
    return x.mT[clouds, indices].movedim(-1, 1)


# As an operator it stays one node of a compiled graph, and is not unrolled into hundreds of steps.
@torch.library.custom_op("literal::farthest", mutates_args=())
def farthest(points: torch.Tensor, count: int) -> torch.Tensor:
    gaps = torch.full_like(points[:, 0], torch.inf)
    chosen = [torch.zeros(len(points), dtype=torch.long, device=points.device)]
    for _ in range(min(count, points.shape[2]) - 1):
        gaps = gaps.minimum((points - group(points, chosen[-1])[..., None]).square().sum(1))
        chosen.append(gaps.argmax(1))
    return torch.stack(chosen, 1)


@farthest.register_fake
def _(points, count):
    return points.new_empty(len(points), min(count, points.shape[2]), dtype=torch.long)


def ball(centres, points, radius, k):
    size = points.shape[2]
    inside = squared_distances(centres, points) <= radius**2
    found = torch.arange(size, device=points.device).where(inside, size).sort().values[..., :k]
    found = F.pad(found, (0, k - found.shape[2]), value=size)
    return found.where(found < size, found[..., :1])


def cat(*parts):
    return torch.cat([part for part in parts if part is not None], 1)


def spread(x, like):
    """Repeat x along the last dimension of `like`."""
    return x[..., None].expand(*x.shape, like.shape[-1])


class Literal(nn.Module):
    """`macs` and `norm_outputs` count the work so far, and `penalty` is PaRot's own loss."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        self.macs = self.norm_outputs = self.penalty = 0
        self.counting = False

    def forward(self, points, features=None, category=None):
        model, config = self.model, self.model.config
        one_hot = points.new_zeros(len(points), config.category_channels)
        if category is not None:
            one_hot = F.one_hot(category, config.category_channels).to(points.dtype)
        trunk = {
            dgcnn.DGCNN: self.dgcnn,
            pointnet2.PointNet2: self.pointnet2,
            riconvpp.RIConvPP: self.riconvpp,
            parot.PaRot: self.parot,
        }[type(model)]
        # The geometry that it shares with ours runs as plain PyTorch, as it does when compiled.
        with nullcontext() if torch.compiler.is_compiling() else use_twins():
            x = trunk(model, points.mT, None if features is None else features.mT, one_hot)
        return self.run(model.head, x).movedim(1, -1)

    def run(self, layer, x):
        if isinstance(layer, nn.Sequential):
            for each in layer:
                x = self.run(each, x)
            return x
        if isinstance(layer, nn.Linear):
            if self.counting:
                self.macs += x.numel() * layer.out_features
            weight = layer.weight.view(*layer.weight.shape, *[1] * (x.ndim - 2))
            return (F.linear, F.conv1d, F.conv2d)[x.ndim - 2](x, weight, layer.bias)
        if not isinstance(layer, Dense):
            return layer(x)
        x, norm = self.run(layer.linear, x), layer.norm
        if self.counting:
            self.norm_outputs += x.numel()
        statistics = norm.running_mean, norm.running_var
        x = F.batch_norm(x, *statistics, norm.weight, norm.bias, norm.training, norm.momentum)
        return F.leaky_relu(x, layer.slope) if layer.slope else F.relu(x)

    def pool(self, layer, x):
        return self.run(layer, x).max(-1).values

    def sgg(self, module, points, origin=None):
        options, outputs = module.options, []
        k = min(options.k, points.shape[2] - 1)
        edges = spherical_descriptor(points.mT, k, origin=origin, as_printed=options.as_printed)
        edges = edges.movedim(3, 1)[:, [("d", "theta", "phi").index(c) for c in options.components]]
        for conv in module.convs:
            edges = self.run(conv.chain, edges)
            outputs.append(edges.max(3).values if options.aggregation == "max" else edges.sum(3))
        return outputs

    def edge_conv(self, conv, x, neighbours):
        own = spread(x, neighbours)
        return self.pool(conv.chain, cat(group(x, neighbours) - own, own).contiguous())

    def dgcnn(self, model, points, features, category):
        added = self.sgg(model.sgg, points) if model.sgg else [None] * 4
        if align := model.alignment:
            x = self.edge_conv(align.edges, points, nearest(points, points, model.k))
            matrix = self.run(align.matrix, self.run(align.hidden, self.pool(align.cloud, x)))
            points = matrix.view(-1, 3, 3).mT @ points
        x, space, stages = cat(points, features), points, []
        for conv, extra in zip(model.convs, added, strict=False):
            x = space = cat(self.edge_conv(conv, x, nearest(space, space, model.k)), extra)
            stages.append(x)
        fused = self.run(model.fuse, cat(*stages))
        if model.config.task == "classification":
            return cat(fused.max(2).values, fused.mean(2))
        shared = cat(fused.max(2).values, model.category and self.run(model.category, category))
        return self.run(model.spread, cat(spread(shared, x), *stages))

    def interpolate(self, x, coarse, fine):
        neighbours = nearest(fine, coarse, 3)
        weights = 1 / ((group(coarse, neighbours) - fine[..., None]).square().sum(1) + 1e-8)
        return (group(x, neighbours) * (weights / weights.sum(2, keepdim=True))[:, None]).sum(3)

    def pointnet2(self, model, points, features, category):
        task, origin = model.config.task, points.mean(2)[:, None]
        clouds, skips = [points], [features if task == "classification" else cat(points, features)]
        for level in model.levels:
            source, x, outputs = clouds[-1], skips[-1], []
            centres = group(source, farthest(source, level.level.centres))
            for (radius, k, _), chain in zip(level.level.branches, level.chains, strict=True):
                members = ball(centres, source, radius, k)
                offsets = group(source, members) - centres[..., None]
                outputs.append(
                    self.pool(chain, cat(None if x is None else group(x, members), offsets))
                )
            clouds.append(centres)
            skips.append(
                cat(*outputs, *(self.sgg(level.sgg, centres, origin) if level.sgg else []))
            )
        x = skips[-1]
        if task == "scene-segmentation":
            skips[0] = None
        else:
            whole = self.pool(model.cloud, cat(centres, x))
            if task == "classification":
                return whole
            x = self.run(model.spread, cat(spread(whole, x), x))
            skips[0] = cat(spread(category, points), points, skips[0])
        for step, chain in enumerate(model.decoder, 1):
            x = self.run(
                chain, cat(skips[-step - 1], self.interpolate(x, clouds[-step], clouds[-step - 1]))
            )
        return x

    def riconv(self, conv, source, centres, x):
        """`source` and `centres` are points and axes, `[B, 6, N]`."""
        neighbours = nearest(centres[:, :3], source[:, :3], conv.k or source.shape[2])
        features, neighbours = ring_features_twin(
            *source.mT.chunk(2, 2), *centres.mT.chunk(2, 2), neighbours
        )
        lifted = self.run(conv.lift, features.movedim(3, 1))
        return self.pool(conv.mix, cat(None if x is None else group(x, neighbours), lifted))

    def riconvpp(self, model, points, features, category):
        points = points - points.mean(2, keepdim=True)
        if model.config.normals:
            axes, features = F.normalize(features[:, :3], dim=1), features[:, 3:]
        else:
            axes = local_axes(points.mT, nearest(points, points, model.axis_k)).mT
        levels, skips = [cat(points, axes)], [features]
        for number, (conv, count) in enumerate(zip(model.convs, model.centres, strict=True)):
            centres = group(levels[-1], farthest(levels[-1][:, :3], count))
            origin = torch.zeros_like(points.mT[:, :1])
            added = self.sgg(model.sgg[number], centres[:, :3], origin) if model.sgg else []
            skips.append(cat(self.riconv(conv, levels[-1], centres, skips[-1]), *added))
            levels.append(centres)
        x = skips[-1]
        if model.config.task == "classification":
            middle = centres[:, :3].mean(2, keepdim=True)
            axis = global_axis((centres[:, :3] - middle).mT).mT
            return self.riconv(model.cloud, centres, cat(middle, axis), x)[..., 0]
        for step, conv in enumerate(model.decoder, 1):
            x = self.riconv(conv, levels[-step], levels[-step - 1], x)
            if step <= len(model.fusions):
                x = self.run(model.fusions[step - 1], cat(x, skips[-step - 1]))
        return self.run(model.spread, cat(spread(category, x), x))

    def disentangle(self, module, patches):
        """Patches `[B, C, M, K]` -> content `[B, 128, M]` and directions `[B, M, 2, 3]`."""

        def branch():
            shape = len(patches), patches.shape[2]
            rotations = module.rotations(patches, *shape).expand(*shape, 3, 3)
            vectors = patches[:, : 3 * module.vectors].split(3, 1)
            turned = [torch.einsum("bimk,bmij->bjmk", each, rotations) for each in vectors]
            code = self.pool(module.encoder, cat(*turned, patches[:, 3 * module.vectors :]))
            directions = torch.stack([self.run(head, code).mT for head in module.heads], 2)
            return code, F.normalize(directions, dim=3) @ rotations.mT

        code, directions = branch()
        if self.model.training:
            second_code, second = branch()
            cosine = (directions[:, :, 0] * directions[:, :, 1]).sum(2)
            self.penalty += (
                directions - second
            ).square().mean() + module.orthogonality * cosine.square().mean()
            if (
                self.counting
            ):  # The reference also makes the second content, and gives it no weight.
                self.run(module.content, second_code)
        return self.run(module.content, code), directions

    def parot(self, model, points, features, category):
        def frame(directions, detach):
            a, b = directions.unbind(2)
            third = F.normalize(torch.linalg.cross(a, b), dim=2)
            return torch.stack([a, b, third.detach() if detach else third], 2)

        def around(frames, neighbours):
            return group(frames.flatten(2).mT, neighbours).movedim(1, 3).unflatten(3, (3, 3))

        def pose(first, second, offsets, relative=True):
            offsets = offsets.movedim(1, -1)
            unit = F.normalize(offsets, dim=-1)[..., None]
            turn = [(first @ second.mT).flatten(-2)] if relative else []
            parts = [
                offsets.norm(dim=-1, keepdim=True),
                *turn,
                (first @ unit)[..., 0],
                (second @ unit)[..., 0],
            ]
            return torch.cat(parts, -1).movedim(-1, 1)

        points = points - points.mean(2, keepdim=True)
        centres = group(points, farthest(points, parot.CENTRES))
        patch = nearest(centres, points, parot.LOCAL_PATCH)
        extra = None if features is None else group(features, patch)
        content, directions = self.disentangle(
            model.local, cat(group(points, patch) - centres[..., None], extra)
        )
        sample = group(points, farthest(points, model.global_patch))
        context, bearings = self.disentangle(model.whole, sample[:, :, None] - centres[..., None])

        neighbours, frames = nearest(centres, centres, model.intra.k), frame(directions, False)
        offsets, others = (
            group(centres, neighbours) - centres[..., None],
            group(content, neighbours),
        )
        code = self.run(
            model.intra.pose, pose(around(frames, neighbours), frames[:, :, None], offsets)
        )
        related = self.pool(model.intra.chain, cat(others, others - content[..., None], code))

        local, whole = frame(directions, True), frame(bearings, True)
        code = pose(local, whole, centres)
        added = (
            self.sgg(model.sgg, centres, torch.zeros_like(points.mT[:, :1]))
            if model.sgg
            else [None] * 4
        )
        x = cat(related, context, self.run(model.scale_pose, code))
        for layer, extra in zip(model.inter, added, strict=False):
            x = self.run(layer, cat(x, extra))
        shared = cat(x, added[3]).max(2).values
        if model.config.task == "classification":
            return shared
        x = cat(spread(shared, x), related, context, self.run(model.centre_pose, code), added[0])
        x = cat(self.run(model.spread, x), spread(category, x))
        neighbours = nearest(points, centres, parot.DECODER_NEIGHBOURS)
        offsets = points[..., None] - group(centres, neighbours)
        code = pose(around(local, neighbours), around(whole, neighbours), offsets, relative=False)
        return self.run(
            model.propagate, cat(group(x, neighbours), self.run(model.point_pose, code))
        ).sum(3)
