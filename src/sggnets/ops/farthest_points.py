"""Farthest-point sampling."""

import math

import torch
from torch import Tensor

from ..errors import InputError
from ._common import at_least_float32, check_points, squared_distances
from .checks import as_indices, check_count, check_range
from .dispatch import (
    TRITON_POINTS,
    can_use_host,
    has_kernel,
    has_triton,
    is_exporting,
    new_indices,
    operator,
    triton_kernels,
)
from .host import send
from .kernels import sampling as kernels
from .kernels.launch import launch
from .kernels.simd import LANES
from .kernels.tree import build_tree


def farthest_points(points: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    """Indices of `count` distinct points, each the farthest from those before it.

    A tie goes to the lower index. Every prefix of the result is a sample too.

    Args:
        points: The clouds.
        count: How many points to take.
        start: The first index of each cloud; 0 by default.

    Shapes:
        points `[B, N, 3]`, start `[B]` -> int64 `[B, count]`
    """
    check_points(points)
    check_count("count", count)
    batch, size = points.shape[:2]
    exporting = is_exporting()
    if not exporting and not 1 <= count <= size:
        raise InputError(f"count must be from 1 to the cloud's {size} points, got {count}")
    if start is None:
        start = torch.zeros(batch, dtype=torch.int64, device=points.device)
    else:
        start = as_indices("start", start, (batch,), points)
    points = at_least_float32(points.detach())
    # In an exported graph too it stays one operator: unrolled, the loop would make thousands.
    return (torch.ops.sggnets.farthest_points if exporting else _sample)(points, count, start)


@operator(
    "farthest_points",
    lambda points, count, _: new_indices(points, points.shape[0], count),
    synchronises=True,
)
def _sample(points: Tensor, count: int, start: Tensor) -> Tensor:
    batch, size, _ = points.shape
    check_range("start", start, 0, size - 1)
    if has_triton(points) and size <= TRITON_POINTS:
        return triton_kernels().farthest_points(points, count, start)
    if can_use_host(points):
        # The starts arrive while the host waits for the points, which follow them in the stream.
        start = start.to("cpu", non_blocking=points.is_cuda)
        return send(_sample(points.cpu(), count, start), points.device)
    if not has_kernel(points):
        return farthest_points_twin(points, count, start)
    out = torch.empty(batch, count, dtype=torch.int64)
    out[:, 0], padded = start, -(-size // LANES) * LANES
    leaf = LANES * (math.isqrt(size) // 12 + 1) if min(size // 4, count) > 128 else padded
    planes, order, *_ = build_tree(points, leaf)
    arguments = points, planes, order, leaf, out
    launch(kernels.farthest_points, *arguments, items=batch, work=2000 * count)
    return out


def farthest_points_twin(points: Tensor, count: int, start: Tensor) -> Tensor:
    gaps = torch.full_like(points[..., 0], torch.inf)
    chosen, points = [start[:, None]], points.mT.contiguous().mT  # Each axis in one run.
    for _ in range(count - 1):
        last = points.take_along_dim(chosen[-1][..., None], dim=1)
        gaps = gaps.fmin(squared_distances(last, points)[:, 0]).scatter(1, chosen[-1], -1.0)
        chosen.append(gaps.argmax(dim=1, keepdim=True))
    return torch.cat(chosen, dim=1)
