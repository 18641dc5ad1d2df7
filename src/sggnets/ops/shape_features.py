"""What `sggnet` reads of a cloud's geometry. None of it depends on pose, order or units.

Lengths are measured along the cloud's own axes (`face_axes`). An axis has no direction, so a
coordinate enters as its magnitude, or times something that changes sign with it: the side that
the point is on, or the cloud's skewness. Those products fade where the sign is unclear. Two things
tell a shape from its mirror image: the descriptor's phi, and the product of a point's three sides.

Inside this file, channels come before points, so that every operation runs along long rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ._common import masked_mean
from .canonical import anchored_pose, outermost
from .descriptor import edge_descriptor
from .dispatch import can_use_host, has_kernel
from .farthest_points import farthest_points
from .frames import face_axes
from .gather import gather
from .host import send
from .kernels.launch import launch
from .kernels.shape_features import SOFTENING, describe_points, normal_tensors, widen_descriptor
from .repeats import distinct_knn, once_each

POINT_CHANNELS, EDGE_CHANNELS = 26, 25
# Where the features have a channel for each axis; and the one that tells a mirror image by them.
POINT_TRIPLES, EDGE_TRIPLES, HANDED = (1, 4, 8, 11, 14, 20, 23), (3, 6, 9, 12, 15, 18), (0,)
_NORMAL_NEIGHBOURS = 10


class Shape(NamedTuple):
    """An even sample of a cloud, in farthest-point order, so that every prefix is a level."""

    order: Tensor  # [B, S]: where its points are in the cloud
    distinct: Tensor  # [B]: how many of them count. The rest are repeats.
    points: Tensor  # [B, S, 3], on the cloud's axes
    cloud: Tensor  # [B, N, 3]: all the points, likewise
    rotation: Tensor  # [B, 3, 3], from the input's axes to the cloud's
    size: Tensor  # [B, 1, 1]: the input's length that became 1
    features: Tensor  # [B, S, POINT_CHANNELS]
    surface: Tensor  # [B, 9, S]: the points, and their normal tensors' xx, yy, zz, yz, xz, xy
    centre: Tensor  # [B, 10, S]: what an edge needs of its centre
    half_extent: Tensor  # [B, 3, 1]
    lean: Tensor  # [B, 3, 1]: the skewness along each axis, squashed to -1..1

    def counted(self, count: int) -> Tensor:
        """bool `[B, count]`: which of a level's points are no repeats."""
        return _first_rows(self.distinct, count)

    def neighbours(self, k: int, among: int, of: int) -> Tensor:
        """`[B, of, k]`: the nearest in one level to each point of another, itself included."""
        return distinct_knn(self.points[:, :among], self.distinct, k, self.points[:, :of])


def _first_rows(distinct: Tensor, count: int) -> Tensor:
    return torch.arange(count, device=distinct.device) < distinct[:, None]


def _normal_tensors(points: Tensor, distinct: Tensor) -> tuple[Tensor, Tensor]:
    """n n' of each point's normal n, `[B, 9, S]`; and how far from a line and a plane it is.

    The adjugate of a neighbourhood's covariance is that, and fades smoothly where there is no n.
    """
    neighbours = distinct_knn(points, distinct, _NORMAL_NEIGHBOURS).mT
    if not has_kernel(points):
        return normal_tensors_twin(points, neighbours)
    out = points.new_empty(len(points), 11, points.shape[1])
    launch(normal_tensors, points, neighbours, out, items=len(out), work=30 * neighbours[0].numel())
    return out[:, :9], out[:, 9:]


def normal_tensors_twin(points: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    near = gather(points, neighbours).permute(3, 0, 1, 2).contiguous()
    near = near - near[:, :, :1]  # Repeats of a point now cancel exactly.
    x, y, z = near - near.mean(2, keepdim=True)
    pairs = (x, x), (y, y), (z, z), (y, z), (x, z), (x, y)
    moments = torch.stack([(a * b).sum(1) for a, b in pairs])
    moments = moments / (moments[:3].sum(0) + 1e-12)
    (xx, yy, zz), (yz, xz, xy) = moments[:3] + 1e-4, moments[3:]
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    d, e, f = xz * xy - xx * yz, xy * yz - yy * xz, xz * yz - zz * xy
    trace, determinant = a + b + c, a * xx + f * xy + e * xz
    thickness = torch.stack([3 * trace, 9 * determinant / trace], dim=1).clamp_min(0).sqrt()
    return torch.stack([a, f, e, f, b, d, e, d, c], dim=1) / trace[:, None], thickness


def _squares(unit: Tensor) -> Tensor:
    """The six terms of u' T u that go with T's xx, yy, zz, yz, xz and xy."""
    x, y, z = unit.unbind(1)
    return torch.stack([x * x, y * y, z * z, 2 * y * z, 2 * x * z, 2 * x * y], dim=1)


def _facing(normals: Tensor, squares: Tensor) -> Tensor:
    """|n . u|"""
    return ((normals * squares).sum(1, keepdim=True).abs() + SOFTENING).sqrt()


def describe_shape(
    points: Tensor, count: int, up: int | None, keep_units: bool, skip_repeats: bool = True
) -> Shape:
    """Sample `count` of the `[B, N, 3]` points, and describe them. Call it in full precision.

    Args:
        up: The coordinate axis that stays as it is, and becomes the first.
        keep_units: Do not scale the sample to a root-mean-square radius of 1.
        skip_repeats: Count a point once, however often the cloud has it.
    """
    if can_use_host(points):  # A GPU would need a thousand launches, most on 3 x 3 matrices.
        shape = describe_shape(points.cpu(), count, up, keep_units, skip_repeats)
        return Shape._make(send(part, points.device) for part in shape)
    once = once_each(points) if skip_repeats else torch.ones_like(points[..., 0]).bool()
    pose = anchored_pose(points, up, once)
    cloud = pose.points.to(points.dtype)
    order = farthest_points(cloud, count, outermost(cloud))
    distinct = once.sum(1).clamp_max(count)  # Repeats are sampled last.
    sample, counted = gather(cloud, order), _first_rows(distinct, count)
    middle = masked_mean(sample, counted)
    sample = sample - middle
    radius = masked_mean(sample.square().sum(2, keepdim=True), counted).sqrt().clamp_min(1e-6)
    unit = (1 / pose.radius).to(points.dtype) if keep_units else radius

    normals, thickness = _normal_tensors(sample / radius, distinct)
    upright = up is not None
    # The axes come from mean squares, which these weights take over the distinct points.
    weights = (counted * (count / distinct[:, None].double()).sqrt())[..., None]
    axes = face_axes(sample * weights, normals.mT * weights, upright=upright)
    turn = axes.to(points.dtype)
    cloud = (cloud - middle) @ turn / unit
    sample = gather(cloud, order)
    describe = _describe_points if has_kernel(sample) else describe_points_twin
    described = describe(sample, distinct, normals, thickness, turn, upright)
    return Shape(
        order, distinct, sample, cloud, pose.rotation @ axes, pose.radius * unit, *described
    )


def _describe_points(
    sample: Tensor,
    distinct: Tensor,
    normals: Tensor,
    thickness: Tensor,
    turn: Tensor,
    upright: bool,
) -> tuple[Tensor, ...]:
    batch, size, _ = sample.shape
    planes, axes = sample.new_empty(batch, POINT_CHANNELS + 19, size), sample.new_empty(batch, 6, 1)
    arguments = sample.mT, distinct, normals, thickness, turn, upright, planes, axes
    launch(describe_points, *arguments, items=batch, work=200 * size)
    features, surface, centre = planes.split([POINT_CHANNELS, 9, 10], dim=1)
    return features.mT, surface, centre, axes[:, :3], axes[:, 3:]


def describe_points_twin(
    sample: Tensor,
    distinct: Tensor,
    normals: Tensor,
    thickness: Tensor,
    turn: Tensor,
    upright: bool,
) -> tuple[Tensor, ...]:
    """`Shape`'s last five fields. The sample has had its `turn`; the normals have not."""
    left, right = turn[:, :, [0, 1, 2, 1, 0, 0]], turn[:, :, [0, 1, 2, 2, 2, 1]]
    normals = (left[:, :, None] * right[:, None]).flatten(1, 2).mT @ normals

    q = sample.mT.contiguous()
    squared, magnitude = q * q, q.abs()
    counted = _first_rows(distinct, sample.shape[1])
    distance, spread = (
        squared.sum(1, keepdim=True).sqrt(),
        masked_mean(squared.mT, counted).mT.sqrt(),
    )
    standard = q / spread.clamp_min(0.05)
    lean = (3 * masked_mean((standard * standard * standard).mT, counted).mT).tanh()
    if upright:  # This axis does have a direction.
        lean = torch.cat([torch.ones_like(lean[:, :1]), lean[:, 1:]], dim=1)
    high, low = q.amax(2, keepdim=True), q.amin(2, keepdim=True)
    half_extent = (high - low) / 2 + 0.01
    boxed = (q - (high + low) / 2) / half_extent
    side = (3 * standard).tanh()
    features = [
        side[:, :1] * side[:, 1:2] * side[:, 2:],
        magnitude,
        q * lean,
        distance,
        2 * boxed.abs(),
        boxed.square().square().square(),  # Near a face of the box.
        (normals[:, :3].abs() + SOFTENING).sqrt(),
        _facing(normals, _squares(q / (distance + 1e-3))),
        thickness,
        spread.expand_as(q),
        (0.5 * half_extent.log()).expand_as(q),
    ]
    centre = torch.cat([side, (3 * boxed).tanh(), magnitude, distance], dim=1)
    return torch.cat(features, dim=1).mT, torch.cat([q, normals], dim=1), centre, half_extent, lean


def describe_edges(shape: Shape, neighbours: Tensor, spacing: float) -> Tensor:
    """The spherical descriptor, widened, from the first M points to their `[B, M, K]` neighbours.

    Lengths are in units of `spacing`, so that all channels start about equally strong.

    Shapes:
        -> `[B, M, K, EDGE_CHANNELS]`
    """
    batch, count, k = neighbours.shape
    centres = shape.points[:, :count]
    descriptor = edge_descriptor(shape.points, neighbours, centres)
    if not has_kernel(descriptor):
        return widen_descriptor_twin(descriptor, neighbours, shape, spacing)
    out = descriptor.new_empty(batch, count, k, EDGE_CHANNELS)
    tables = shape.surface, shape.centre, shape.half_extent, shape.lean
    launch(
        widen_descriptor,
        descriptor,
        neighbours,
        *tables,
        spacing,
        out,
        items=batch * count,
        work=100 * k,
    )
    return out


def widen_descriptor_twin(
    descriptor: Tensor, neighbours: Tensor, shape: Shape, spacing: float
) -> Tensor:
    _, count, k = neighbours.shape
    other = gather(shape.surface.mT, neighbours).movedim(3, 1)
    own, centre = shape.surface[:, :, :count, None], shape.centre[:, :, :count, None]
    length, angles = descriptor.movedim(3, 1).split([1, 2], dim=1)
    offsets, agreement = other[:, :3] - own[:, :3], other[:, 3:] * own[:, 3:]
    steps, squares = offsets / spacing, _squares(offsets / (length + SOFTENING))
    boxed = steps / shape.half_extent[..., None]
    features = [
        length / spacing,
        angles,
        steps.abs(),
        steps * centre[:, :3],
        steps * shape.lean[..., None],
        boxed.abs(),
        boxed * centre[:, 3:6],
        centre[:, 6:].expand(-1, -1, -1, k),
        _facing(own[:, 3:], squares),
        _facing(other[:, 3:], squares),
        agreement.sum(1, keepdim=True) + agreement[:, 3:].sum(1, keepdim=True),  # (n_i . n_j)^2
    ]
    return torch.cat(features, dim=1).movedim(1, 3)
