"""Neighbours within a radius, as PointNet++ finds them."""

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ._common import at_least_float32, check_points, query_chunks, squared_distances
from .checks import check_count, check_queries
from .dispatch import has_kernel, has_triton, new_indices, operator, triton_kernels
from .kernels import neighbours as kernels
from .kernels.launch import launch
from .kernels.tree_search import search_tree, tree_pays
from .knn import knn

# A scan in index order needs no sorting and can stop early, so it wins up to this many points.
_SCANNED = 8192


def ball_query(points: Tensor, radius: float, k: int, queries: Tensor | None = None) -> Tensor:
    """The `k` lowest indices among the points within `radius` of each query.

    A short list is padded with its first entry. An empty ball gets the nearest point.

    Shapes:
        points `[B, N, 3]`, queries `[B, M, 3]` (the points by default) -> int64 `[B, M, k]`
    """
    check_points(points)
    check_count("k", k)
    if not (isinstance(radius, (float, int, np.number, Tensor)) and radius >= 0):
        raise InputError(f"radius must be a number of at least 0, got {radius!r}")
    queries = points if queries is None else queries
    check_queries(queries, points)
    points = at_least_float32(points.detach())
    return _ball_query(points, float(radius), k, queries.detach().to(points.dtype))


@operator("ball_query", lambda points, _, k, queries: new_indices(queries, *queries.shape[:2], k))
def _ball_query(points: Tensor, radius: float, k: int, queries: Tensor) -> Tensor:
    if has_triton(points):
        return triton_kernels().ball_query(points, radius, k, queries)
    if not has_kernel(points):
        return ball_query_twin(points, radius, k, queries)
    out = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    rows = out.view(-1, k)
    if points.shape[1] > _SCANNED and tree_pays(points.shape[1], queries.shape[1]):
        search_tree(points, queries, False, radius**2, out)
    else:
        arguments = points.mT, queries, radius**2, rows
        launch(kernels.points_in_balls, *arguments, items=len(rows), work=2 * points.shape[1])
    return out.where(out >= 0, knn(points, 1, queries)) if (rows[:, 0] < 0).any() else out


def ball_query_twin(points: Tensor, radius: float, k: int, queries: Tensor) -> Tensor:
    size, found = points.shape[1], []
    for chunk in query_chunks(queries, points):
        distances = squared_distances(chunk, points)
        indices = torch.arange(size, device=points.device).where(distances <= radius**2, size)
        lowest = indices.topk(min(k, size), largest=False).values
        lowest = torch.nn.functional.pad(lowest, (0, k - lowest.shape[2]), value=size)
        nearest = distances.nan_to_num(torch.finfo(points.dtype).max).argmin(2, keepdim=True)
        first = lowest[..., :1]
        found.append(lowest.where(lowest < size, first.where(first < size, nearest)))
    return torch.cat(found, dim=1)
