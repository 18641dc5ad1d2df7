"""Nearest neighbours, in 3D and in feature space."""

import torch
from torch import Tensor

from ..errors import InputError
from ._common import (
    at_least_float32,
    check_points,
    full_precision,
    query_chunks,
    squared_distances,
)
from .checks import check_count, check_queries
from .dispatch import (
    TRITON_NEIGHBOURS,
    can_use_host,
    has_kernel,
    has_triton,
    is_compiling_put_off,
    is_exporting,
    new_indices,
    operator,
    triton_kernels,
)
from .host import send
from .kernels import neighbours as kernels
from .kernels.launch import launch
from .kernels.tree_search import search_tree, tree_pays
from .uncompiled import tree_knn

# The twin and the Triton kernel measure every pair of a query and a point. With more than these in
# one cloud, the search is left to a tree on the CPU.
_TWIN_PAIRS, _TRITON_PAIRS = 2**24, 2**30
# With more points than this, compiling the kernel is quicker than doing without.
_WORTH_COMPILING = 2**21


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
    check_count("k", k)
    exclude_self = bool(exclude_self)
    fewest = k + 1 if exclude_self else k
    if points.shape[1] < fewest:
        raise InputError(f"{k} neighbours need at least {fewest} points, got {points.shape[1]}")
    points = at_least_float32(points.detach())
    if queries is None:
        queries = points
    else:
        check_queries(queries, points)
        if exclude_self and queries.shape[1] > points.shape[1]:
            raise InputError("exclude_self needs the queries to be the first of the points")
        queries = queries.detach().to(points.dtype)
    return _knn(points, k, queries, exclude_self)


@operator(
    "knn",
    lambda points, k, queries, _: new_indices(queries, *queries.shape[:2], k),
    synchronises=True,
)
def _knn(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    if (
        has_triton(points)
        and points.shape[2] == 3
        and k <= TRITON_NEIGHBOURS
        and not _needs_tree(points, queries, _TRITON_PAIRS)
    ):
        return triton_kernels().knn(points, k, queries, exclude_self)
    if has_kernel(points):
        return _knn_kernel(points, k, queries, exclude_self)
    if can_use_host(points) and _needs_tree(points, queries, _TWIN_PAIRS):
        return send(_knn(points.cpu(), k, queries.cpu(), exclude_self), points.device)
    if is_compiling_put_off() and points.is_cpu and _needs_tree(points, queries, _TWIN_PAIRS):
        return _knn_while_uncompiled(points, k, queries, exclude_self)
    with full_precision(points):
        return knn_twin(points, k, queries, exclude_self)


def _needs_tree(points: Tensor, queries: Tensor, most_pairs: int) -> bool:
    return points.shape[2] == 3 and points.shape[1] * queries.shape[1] > most_pairs


def _knn_while_uncompiled(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    measurable = all(each.abs().max() < 1e18 for each in (points, queries))
    if measurable and k + 1 < points.shape[1] <= _WORTH_COMPILING:
        pairs = zip(points, queries, strict=True)
        tried = [tree_knn(cloud, k, asked, exclude_self) for cloud, asked in pairs]
        if len(found := [each for each in tried if each is not None]) == len(points):
            return torch.stack(found)
    return _knn_kernel(points, k, queries, exclude_self)


def _scores(queries: Tensor, points: Tensor) -> Tensor:
    """Squared distances, up to a constant for each query."""
    if points.shape[2] == 3:
        return squared_distances(queries, points)
    # Measuring from one of the points keeps a large common offset out of the cancellation.
    queries, points = queries - points[:, :1], points - points[:, :1]
    return torch.baddbmm(points.square().sum(2)[:, None], queries, points.mT, alpha=-2)


def knn_twin(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    if is_exporting():
        return _knn_exported(points, k, queries, exclude_self)
    far, done, found = torch.finfo(points.dtype).max, 0, []
    for chunk in query_chunks(queries, points):
        scores = _scores(chunk, points).nan_to_num(far)
        if exclude_self:
            scores = scores.masked_fill(_is_self(scores, done), torch.inf)
        found.append(_lowest(scores, k))
        done += chunk.shape[1]
    return torch.cat(found, dim=1)


def _is_self(scores: Tensor, first: int) -> Tensor:
    rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[1:])
    return first + rows[:, None] == columns


def _knn_exported(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    """ONNX's TopK has our tie rule. Its Where is slow, so NaN gets no rule here."""
    if points.shape[2] == 3 and points.dtype == torch.float32:
        scores = _distances_by_product(queries, points)
    else:
        scores = _scores(queries, points)
    if exclude_self:
        scores = scores + torch.where(_is_self(scores, 0), torch.inf, 0.0).to(scores.dtype)
    return scores.topk(k, largest=False).indices


def _distances_by_product(queries: Tensor, points: Tensor) -> Tensor:
    """Squared, in two passes over the table and not eight. float64 can bear the cancellation."""
    origin = points[:, :1].double()
    queries, points = queries.double() - origin, points.double() - origin
    own, others = (each.square().sum(2, keepdim=True) for each in (queries, points))
    left = torch.cat([queries, own, torch.ones_like(own)], dim=2)
    right = torch.cat([-2 * points, torch.ones_like(others), others], dim=2)
    return (left @ right.mT).float()


def _lowest(scores: Tensor, k: int) -> Tensor:
    """The first k of a stable sort. `topk` breaks ties at will, so it only finds the k-th score."""
    size, limit = scores.shape[2], scores.topk(k, largest=False).values[..., -1:]
    columns = torch.arange(size, dtype=torch.int32, device=scores.device)
    ranks = (columns - size).where(scores < limit, columns.where(scores == limit, size))
    chosen = ranks.topk(k, largest=False).indices
    return chosen.gather(2, scores.gather(2, chosen).argsort(dim=2, stable=True))


def _knn_kernel(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor:
    (batch, size, channels), count = points.shape, queries.shape[1]
    out = torch.empty(batch, count, k, dtype=torch.int64)
    if channels == 3 and tree_pays(size, count):
        search_tree(points, queries, exclude_self, -1.0, out)
        return out
    if channels == 3:
        arguments = points.mT, queries, exclude_self, out.view(-1, k)
        launch(kernels.nearest_points, *arguments, items=batch * count, work=size + 50 * k)
        return out
    arguments = points, queries, exclude_self, out.view(-1, k)
    launch(kernels.nearest_features, *arguments, items=batch * count, work=size * channels // 4)
    return out
