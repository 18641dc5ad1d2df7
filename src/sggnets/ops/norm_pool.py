"""Batch norm, activation and the maximum over neighbours, in one pass over an edge tensor."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..errors import InputError
from ._common import at_least_float32
from .checks import check_rows, check_slope, describe
from .dispatch import has_kernel
from .kernels import norm_pool as kernels
from .kernels.launch import launch
from .modules import NormVectors, call_norm, norm_vectors, track_statistics

_EDGES_PER_BLOCK = 512
# With this few values, and nothing to pool or count, launching the kernel costs more than it saves.
_FEW = 2**16


def norm_pool(
    edges: Tensor, norm: nn.Module, slope: float = 0.0, *, keep: bool = True, pool: bool = True
) -> tuple[Tensor, Tensor]:
    """`y = leaky_relu(norm(edges), slope)`, and its maximum over the neighbours.

    The norm's running statistics are updated as if it had been called. A single row has no
    statistics of its own, so it is normalised with the running ones in training too.

    Args:
        edges: Values before the norm.
        norm: A `BatchNorm1d` is fused. Any other module, and one with hooks or parametrisations,
            is called on the `[rows, C]` values.
        slope: Of the activation below zero: 0 is ReLU, 1 is none.
        keep: Whether y is needed. If not, an empty tensor stands in its place.
        pool: Whether the maximum is needed, likewise.

    Shapes:
        edges `[..., K, C]` -> `[..., K, C]`, `[..., C]`
    """
    check_rows("edges", edges)
    check_slope(slope)
    keep, pool = bool(keep), bool(pool)
    if 0 in edges.shape or (pool and edges.ndim < 2):
        raise InputError(f"edges must have shape [..., K, C], got {describe(edges)}")
    vectors = norm_vectors(norm, edges.shape[-1], edges)
    if (
        vectors is None
        or not has_kernel(edges)
        or (not (pool or norm.training) and edges.numel() <= _FEW)
    ):
        return norm_pool_twin(edges, norm, vectors, slope, keep, pool)
    norm = cast(nn.BatchNorm1d, norm)
    channels = edges.shape[-1]
    count = edges.numel() // channels
    # Without pooling, K only tiles the work, and short tiles stay in the cache.
    rows = edges.contiguous().view(-1, edges.shape[-2] if pool else math.gcd(count, 16), channels)
    from_batch = norm.training and count > 1
    if from_batch:
        mean, variance = _moments(rows)
        track_statistics(norm, mean, variance, count)
    else:
        mean, variance = vectors.mean, vectors.variance
    inverse_std = (variance + norm.eps).rsqrt()
    if torch.is_grad_enabled():
        out, pooled = _NormPool.apply(
            rows, *vectors[:2], mean, inverse_std, from_batch, float(slope), keep, pool
        )
    else:
        affine = _affine(rows, *vectors[:2], mean, inverse_std)
        out, pooled, *_ = _run_forward(rows, affine, float(slope), keep, pool, for_gradient=False)
    return (
        out.view(edges.shape) if keep else out,
        pooled.view(*edges.shape[:-2], channels) if pool else pooled,
    )


def norm_pool_twin(
    edges: Tensor,
    norm: nn.Module,
    vectors: NormVectors | None,
    slope: float,
    keep: bool,
    pool: bool,
) -> tuple[Tensor, Tensor]:
    rows = edges.reshape(-1, edges.shape[-1])
    if vectors is None or (norm.training and rows.shape[0] > 1):
        rows = call_norm(norm, rows)
    else:
        weight, bias, mean, variance = vectors
        rows = F.batch_norm(rows, mean, variance, weight, bias, eps=cast(float, norm.eps))
    inplace = vectors is not None  # A hook may have kept what the norm returned.
    if slope != 1:
        rows = F.leaky_relu(rows, slope, inplace) if slope else F.relu(rows, inplace)
    out, nothing = rows.view(edges.shape), edges.new_empty(0, 0, 0)
    return out if keep else nothing, out.max(dim=-2).values if pool else nothing


def _blocks(rows: Tensor) -> tuple[int, Tensor]:
    """How many rows make a block, and a pair of zeroed sums for each block."""
    block = max(1, _EDGES_PER_BLOCK // rows.shape[1])
    dtype = torch.promote_types(rows.dtype, torch.float32)
    return block, torch.zeros(-(-len(rows) // block), 2, rows.shape[2], dtype=dtype)


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    # Sums about a typical value lose nothing to cancellation.
    flat = rows.detach().flatten(0, 1)
    pivot = at_least_float32(flat[:: max(1, len(flat) // 16)]).mean(0)
    block, sums = _blocks(rows)
    launch(kernels.moments, rows, pivot, block, sums, items=len(sums), work=block * rows[0].numel())
    shift, squares = sums.sum(0) / len(flat)
    return pivot + shift, (squares - shift * shift).clamp_min(0)


def _affine(
    rows: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor
) -> Tensor:
    affine = torch.stack([mean, weight * inverse_std, bias])
    return affine.to(torch.promote_types(rows.dtype, torch.float32))


def _run_forward(
    rows: Tensor, affine: Tensor, slope: float, keep: bool, pool: bool, for_gradient: bool
) -> tuple[Tensor, ...]:
    """The two results; and for the gradient, the winning edges and their inputs."""
    count, k, channels = rows.shape
    out = rows.new_empty(count if keep else 0, k, channels)
    pooled = rows.new_empty(count if pool else 0, 1, channels)
    won = count if pool and for_gradient else 0
    winners = torch.empty(won, channels, dtype=torch.int32)
    outputs = out, pooled, winners, rows.new_empty(won, 1, channels)
    launch(kernels.forward, rows, affine, slope, *outputs, items=count, work=2 * k * channels)
    return outputs


class _NormPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        inverse_std: Tensor,
        from_batch: bool,
        slope: float,
        keep: bool,
        pool: bool,
    ) -> tuple[Tensor, Tensor]:
        affine, wanted = _affine(rows, weight, bias, mean, inverse_std), any(ctx.needs_input_grad)
        out, pooled, winners, picked = _run_forward(rows, affine, slope, keep, pool, wanted)
        ctx.save_for_backward(rows, affine, inverse_std, winners, picked)
        ctx.from_batch, ctx.slope = from_batch, slope
        ctx.set_materialize_grads(False)
        return out, pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        rows, affine, inverse_std, winners, picked = ctx.saved_tensors
        nothing = rows.new_empty(0, 0, 0)
        grad_out, grad_pooled = (nothing if grad is None else grad.contiguous() for grad in grads)
        drift = torch.zeros_like(affine[:2])

        def run(edges: Tensor, dense: Tensor, sparse: Tensor, out: Tensor) -> Tensor:
            block, sums = _blocks(edges)
            arguments = edges, affine, ctx.slope, dense, sparse, winners, block, sums, drift, out
            launch(kernels.backward, *arguments, items=len(sums), work=2 * block * edges[0].numel())
            return sums.sum(0)

        if grad_out.numel() or not grad_pooled.numel():
            total, products = run(rows, grad_out, grad_pooled, nothing)
        else:  # Only the winners have a gradient of their own.
            total, products = run(picked, grad_pooled, nothing, nothing)
        if ctx.from_batch:
            share = affine[1] / (rows.shape[0] * rows.shape[1])
            drift[0], drift[1] = share * total, share * products * inverse_std.square()
        grad_rows = torch.empty_like(rows)
        run(rows, grad_out, grad_pooled, grad_rows)
        return grad_rows, products * inverse_std, total, *[None] * 6
