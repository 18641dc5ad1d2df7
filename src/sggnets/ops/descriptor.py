"""The spherical geometric descriptor, Eq. 1-6 of the paper."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor

from ..errors import InputError
from ..names import check_choice
from ._common import at_least_float32, check_points
from .checks import as_indices, check_floats, check_queries, check_range
from .dispatch import TRITON_NEIGHBOURS, has_kernel, has_triton, operator, triton_kernels
from .gather import gather
from .kernels import descriptor as kernels
from .kernels.launch import launch
from .knn import knn

Pairing = Literal["angle", "distance"]
PAIRINGS = get_args(Pairing)
PRINTED_EPSILON = 5e-5
# The error of a coordinate, as a share of the radius. float64 can afford a wide margin.
_ROUNDING = {torch.float32: 2.0**-21, torch.float64: 2.0**-42}


def spherical_descriptor(
    points: Tensor,
    k: int = 30,
    *,
    origin: Tensor | None = None,
    as_printed: bool = False,
    printed_pairing: Pairing = "angle",
) -> Tensor:
    r"""Describe the edges from each point to its `k` nearest other points, nearest first.

    With :math:`a_i` the direction from the origin to :math:`p_i`, and :math:`e = p_j - p_i`:

    .. math:: d = \lVert e \rVert, \quad \theta = \angle(a_i, e), \quad
        \varphi = \text{the turn about } a_i \text{ to the next neighbour, counter-clockwise}

    Args:
        points: The clouds.
        k: How many neighbours.
        origin: Where the axes start; each cloud's centroid by default.
        as_printed: Use Eq. 2-5 to the letter: arc cosines with the paper's epsilon, and the
            unsigned angle to the next neighbour, so that a turn past pi counts as its remainder.
        printed_pairing: Which neighbour is the next, as printed: by "angle" about the axis, as in
            the paper, or by "distance".

    Shapes:
        points `[B, N, 3]`, origin `[B, 1, 3]` -> `[B, N, k, 3]`, as (d, theta, phi).
        The result has at least float32 precision, and no gradient.
    """
    check_points(points)
    check_choice("pairing", printed_pairing, PAIRINGS)
    points = at_least_float32(points.detach())
    if origin is None:
        origin = centroid(points)
    else:
        check_floats("origin", origin, (points.shape[0], 1, 3), points)
    neighbours = knn(points, k, exclude_self=True)
    centres = (points - origin.detach()).to(points.dtype)
    if as_printed:
        offsets = gather(points, neighbours) - points[:, :, None]
        return _printed_descriptor(centres, offsets, printed_pairing)
    return edge_descriptor(points, neighbours, centres)


def centroid(points: Tensor) -> Tensor:
    """`[B, 1, 3]`, in float64, so that the order of the points leaves no trace in float32."""
    check_points(points, channels=None)
    return points.mean(dim=1, keepdim=True, dtype=torch.float64)


def edge_descriptor(points: Tensor, neighbours: Tensor, centres: Tensor) -> Tensor:
    """(d, theta, phi) of the edges from the first M points to given neighbours.

    `centres` are those M points as seen from the origin, and so give the axes.

    Where an angle is undefined, to within rounding error, these rules hold in any pose:

    - An edge of no length, and every edge of a centre at the origin, has theta = pi / 2.
    - An edge along the axis, or of no length, has phi = 0, and the others pass over it.
    - Edges with the same azimuth share the turn to the next one equally.
    - If no edge has an azimuth, each gets 2 pi / K. So phi always sums to 2 pi.

    Shapes:
        points `[B, N, 3]`, neighbours `[B, M, K]`, centres `[B, M, 3]` -> `[B, M, K, 3]`
    """
    check_points(points)
    check_queries(centres, points, "centres")
    if centres.shape[1] > points.shape[1]:
        raise InputError(f"expected at most {points.shape[1]} centres, got {centres.shape[1]}")
    neighbours = as_indices("neighbours", neighbours, (*centres.shape[:2], "K"), points)
    points = at_least_float32(points.detach())
    centres = centres.detach().to(points.dtype)
    rounding = _ROUNDING[points.dtype] * centres.square().sum(2).amax(1).sqrt()
    return _describe(points, neighbours, centres, rounding)


@operator("edge_descriptor", lambda points, neighbours, *_: points.new_empty(*neighbours.shape, 3))
def _describe(points: Tensor, neighbours: Tensor, centres: Tensor, rounding: Tensor) -> Tensor:
    # Here, a compiled graph has the values too.
    check_range("neighbours", neighbours, 0, points.shape[1] - 1)
    if has_triton(points) and neighbours.shape[2] <= TRITON_NEIGHBOURS:
        return triton_kernels().describe_edges(points, neighbours, centres, rounding)
    if not has_kernel(points):
        return edge_descriptor_twin(points, neighbours, centres, rounding)
    out = points.new_empty(*neighbours.shape, 3)
    arguments = points, neighbours, centres, rounding, out.flatten(0, 1)
    launch(kernels.describe_edges, *arguments, items=len(arguments[-1]), work=200 * out.shape[2])
    return out


def edge_descriptor_twin(
    points: Tensor, neighbours: Tensor, centres: Tensor, rounding: Tensor
) -> Tensor:
    offsets = gather(points, neighbours) - points[:, : centres.shape[1], None]
    rounding = rounding[:, None, None]
    shortest = kernels.SHORTEST * rounding
    length = centres.norm(dim=2, keepdim=True)
    limit = shortest.where(length > shortest, torch.inf)
    axis = centres / length.where(length > shortest, 1)
    x, y, z = axis.unbind(2)
    tangent = torch.where(
        z.abs()[..., None] < 0.7, torch.stack([-y, x, 0 * x], 2), torch.stack([0 * x, -z, y], 2)
    )
    tangent = torch.nn.functional.normalize(tangent, dim=2)
    basis = tangent, torch.linalg.cross(axis, tangent), axis
    u, v, along = ((offsets * direction[:, :, None]).sum(3) for direction in basis)

    distance, across = offsets.norm(dim=3), (u * u + v * v).sqrt()
    theta = across.atan2(along).where(distance > limit, math.pi / 2)

    in_ring, azimuth = across > limit, v.atan2(u)
    # An azimuth errs by the edge's own rounding, and by that of a short axis.
    slack = (distance / length.maximum(shortest) + 1) * rounding / across
    turn = (azimuth[..., None, :] - azimuth[..., None]).remainder(math.tau)
    tied = turn.minimum(math.tau - turn) <= slack[..., None] + slack[..., None, :]
    gap = turn.where(in_ring[..., None, :] & ~tied, math.tau).amin(3)
    phi = (gap / (in_ring[..., None, :] & tied).sum(3)).where(in_ring, 0)
    total = phi.sum(2, keepdim=True)
    phi = (phi * math.tau / total).where(total > 0, math.tau / offsets.shape[2])
    return torch.stack([distance, theta, phi], dim=3)


def _printed_descriptor(centres: Tensor, offsets: Tensor, pairing: Pairing) -> Tensor:
    def angle(a: Tensor, b: Tensor) -> Tensor:
        cosine = (a * b).sum(3) / (a.norm(dim=3) * b.norm(dim=3) + PRINTED_EPSILON)
        return cosine.clamp(-1, 1).acos()

    axis = centres[:, :, None]
    share = (offsets * axis).sum(3) / (axis.square().sum(3) + PRINTED_EPSILON)
    across = offsets - share[..., None] * axis
    if pairing == "distance":
        following = across.roll(-1, dims=2)
    else:
        following = across.gather(2, _next_by_angle(axis, offsets)[..., None].expand_as(across))
    phi = angle(across, following)
    return torch.stack([offsets.norm(dim=3), angle(axis, offsets), phi], dim=3)


def _next_by_angle(axis: Tensor, offsets: Tensor) -> Tensor:
    """Which of the `[B, N, K, 3]` offsets follows each, counter-clockwise about the axis."""
    sideways = torch.linalg.cross(axis.expand_as(offsets), offsets)
    lengths = sideways.norm(dim=3, keepdim=True)
    # Azimuths count from the widest offset, so that no pose decides where those without one go.
    second = sideways.gather(2, lengths.argmax(2, keepdim=True).expand(-1, -1, 1, 3))
    first = torch.linalg.cross(second, torch.nn.functional.normalize(axis, dim=3))
    azimuth = (offsets * second).sum(3).atan2((offsets * first).sum(3))
    order = azimuth.where(lengths[..., 0] > 0, math.tau).argsort(dim=2)
    return order.scatter(2, order, order.roll(-1, dims=2))
