"""Nearest neighbours, in 3D and in feature space."""

import torch
from torch import Tensor

from ..errors import InputError
from ._common import (
    at_least_float32,
    check_points,
    check_queries,
    full_precision,
    has_kernel,
    query_chunks,
    squared_distances,
)
from .kernels import neighbours as kernels
from .kernels.launch import launch

# Feature-space scores are made and consumed in blocks of this many, which stay in the cache.
_SCORES_PER_BLOCK = 2**21


def knn(
    points: Tensor, k: int, queries: Tensor | None = None, *, exclude_self: bool = False
) -> Tensor:
    """Indices of the `k` points nearest to each query, nearest first.

    A tie goes to the lower index, and a NaN distance counts as the farthest. With other than
    three channels, distances come from a matrix product, in at least float32.

    Args:
        points: The searched points or features.
        k: How many neighbours.
        queries: Whose neighbours; the points themselves by default.
        exclude_self: Leave out point i for query i. Its duplicates still count.

    Shapes:
        points `[B, N, C]`, queries `[B, M, C]` -> int64 `[B, M, k]`
    """
    check_points(points, channels=None)
    if k < 1:
        raise InputError(f"k must be at least 1, got {k}")
    if points.shape[1] < k + exclude_self:
        raise InputError(
            f"{k} neighbours need at least {k + exclude_self} points, got {points.shape[1]}"
        )
    points = at_least_float32(points.detach())
    if queries is None:
        queries = points
    else:
        check_queries(queries, points)
        if exclude_self and queries.shape[1] > points.shape[1]:
            raise InputError("exclude_self needs the queries to be the first of the points")
        queries = queries.detach().to(points.dtype)
    search = _knn_kernel if has_kernel(points) else knn_twin
    with full_precision(points):
        return search(points, k, queries, exclude_self)


def _scores(queries: Tensor, points: Tensor) -> Tensor:
    """Squared distances, up to a constant for each query."""
    if points.shape[2] == 3:
        return squared_distances(queries, points)
    # Measuring from one of the points keeps a large common offset out of the cancellation.
    queries, points = queries - points[:, :1], points - points[:, :1]
    return torch.baddbmm(points.square().sum(2)[:, None], queries, points.mT, alpha=-2)


def knn_twin(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    far, done, found = torch.finfo(points.dtype).max, 0, []
    for chunk in query_chunks(queries, points):
        scores = _scores(chunk, points).nan_to_num(far)
        if exclude_self:
            rows, columns = (torch.arange(size, device=points.device) for size in scores.shape[1:])
            scores = scores.masked_fill(done + rows[:, None] == columns, torch.inf)
        if torch.compiler.is_exporting():  # ONNX has no stable sort, but its TopK has our tie rule.
            found.append(scores.topk(k, largest=False).indices)
        else:
            found.append(scores.argsort(dim=2, stable=True)[..., :k].clone())
        done += chunk.shape[1]
    return torch.cat(found, dim=1)


def _knn_kernel(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    (batch, size, channels), count = points.shape, queries.shape[1]
    out = torch.empty(batch, count, k, dtype=torch.int64)
    if channels == 3:
        arguments = points.mT, queries, exclude_self, out.view(-1, k)
        launch(kernels.nearest_points, *arguments, items=batch * count, work=size + 50 * k)
        return out
    own = torch.arange(count) if exclude_self else torch.full((count,), -1)
    rows = max(1, _SCORES_PER_BLOCK // size)
    clouds = max(1, rows // count)
    for cloud in range(0, batch, clouds):
        for row in range(0, count, rows):
            block = slice(cloud, cloud + clouds), slice(row, row + rows)
            scores = _scores(queries[block], points[block[0]])
            table, skipped = scores.view(-1, size), own[block[1]].repeat(len(scores))
            found = out[block].view(-1, k)
            launch(kernels.lowest_scores, table, skipped, found, items=len(table), work=size)
    return out
