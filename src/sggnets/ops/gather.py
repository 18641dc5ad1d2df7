"""Reading neighbours' values, whole or reduced."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..errors import InputError
from ._common import at_least_float32, check_points
from .checks import as_indices, as_neighbours, check_floats, check_range, describe, has_shape
from .dispatch import has_kernel, has_triton, triton_kernels
from .kernels import gather as kernels
from .kernels.launch import launch

Reduction = Literal["max", "sum"]
_UNWEIGHTED = torch.empty(0, 0, 0, device="cpu")


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Each cloud's rows at its indices.

    Shapes:
        values `[B, N, C]`, indices `[B, ...]` -> `[B, ..., C]`
    """
    if not has_shape(values, ("B", "N", "C")):
        raise InputError(f"values must be a tensor of shape [B, N, C], got {describe(values)}")
    batch, size, channels = values.shape
    others = ["M"] * (indices.ndim - 1 if isinstance(indices, Tensor) else 1)
    indices = as_indices("indices", indices, (batch, *others), values)
    check_range("indices", indices, 0, size - 1)
    if values.requires_grad and has_kernel(values):  # Its gradient is several times faster.
        rows = _reduce(values, indices.reshape(batch, -1, 1), "sum", _UNWEIGHTED)
    else:
        # Looking a row's number up, where adding would do, makes any device refuse a bad index.
        numbers = torch.arange(batch * size, device=values.device).view(batch, size)
        chosen = numbers.gather(1, indices.reshape(batch, -1)).flatten()
        # The gradient adds up in the table's type, and half precision would lose most terms.
        table = at_least_float32(values) if values.requires_grad else values
        rows = table.reshape(-1, channels).index_select(0, chosen).to(values.dtype)
    return rows.view(*indices.shape, channels)


def gather_reduce(values: Tensor, neighbours: Tensor, reduce: Reduction = "max") -> Tensor:
    """The maximum or sum of each row's neighbours, without building the `[B, M, K, C]` tensor.

    The gradient of a tied maximum goes to the first of the neighbours that hold it.

    Shapes:
        values `[B, N, C]`, neighbours int64 `[B, M, K]` -> `[B, M, C]`
    """
    check_points(values, "values", channels=None)
    neighbours = as_neighbours(neighbours, values)
    if reduce not in ("max", "sum"):
        raise InputError(f"reduce must be 'max' or 'sum', got {reduce!r}")
    if has_triton(values) or has_kernel(values):
        return _reduce(values, neighbours, reduce, _UNWEIGHTED)
    return gather_reduce_twin(values, neighbours, reduce)


def gather_blend(values: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
    """The sum of each row's neighbours, times their weights.

    Shapes:
        values `[B, N, C]`, neighbours int64 `[B, M, K]`, weights `[B, M, K]` -> `[B, M, C]`
    """
    check_points(values, "values", channels=None)
    neighbours = as_neighbours(neighbours, values)
    check_floats("weights", weights, neighbours.shape, values)
    if not has_kernel(values) or weights.requires_grad:
        edges = gather(values, neighbours) * weights[..., None].to(values.dtype)
        return edges.sum(2, dtype=values.dtype)
    weights = weights.to(torch.promote_types(values.dtype, torch.float32))
    return _reduce(values, neighbours, "sum", weights)


def gather_reduce_twin(values: Tensor, neighbours: Tensor, reduce: Reduction) -> Tensor:
    edges = gather(values, neighbours)
    return edges.max(dim=2).values if reduce == "max" else edges.sum(dim=2, dtype=values.dtype)


def _reduce(values: Tensor, neighbours: Tensor, reduce: Reduction, weights: Tensor) -> Tensor:
    if values.requires_grad:
        return _GatherReduce.apply(values, neighbours, reduce, weights)
    return _run_kernel(values, neighbours, reduce, weights, for_gradient=False)[0]


def _uses_triton(values: Tensor, weights: Tensor) -> bool:
    return has_triton(values) and weights.numel() == 0


def _run_kernel(
    values: Tensor, neighbours: Tensor, reduce: Reduction, weights: Tensor, *, for_gradient: bool
) -> tuple[Tensor, Tensor]:
    """The result, and its sources: the winning points of a maximum, or else the neighbours."""
    if _uses_triton(values, weights):
        return triton_kernels().gather_reduce(values, neighbours, reduce == "max")
    (batch, rows, k), channels = neighbours.shape, values.shape[2]
    out, size = (
        values.new_empty(batch, rows, channels),
        {"items": batch * rows, "work": k * channels},
    )
    if reduce == "sum":
        launch(kernels.gather_sum, values, neighbours, weights, out, **size)
        return out, neighbours
    winners = torch.empty(out.shape if for_gradient else (0, 0, 0), dtype=torch.int32)
    launch(kernels.gather_max, values, neighbours, out, winners, **size)
    return out, winners


class _GatherReduce(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, neighbours: Tensor, reduce: Reduction, weights: Tensor
    ) -> Tensor:
        out, sources = _run_kernel(values, neighbours, reduce, weights, for_gradient=True)
        ctx.triton = _uses_triton(values, weights)
        ctx.save_for_backward(sources)
        ctx.reduce, ctx.shape, ctx.weights = reduce, values.shape, weights
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        out = grad.new_zeros(ctx.shape, dtype=torch.promote_types(grad.dtype, torch.float32))
        (sources,), size = ctx.saved_tensors, {"items": len(grad), "work": 8 * grad[0].numel()}
        if ctx.triton:
            triton_kernels().gather_reduce_backward(grad, sources, out, ctx.reduce == "max")
        elif ctx.reduce == "max":
            launch(kernels.gather_max_backward, at_least_float32(grad), sources, out, **size)
        else:
            launch(kernels.gather_sum_backward, grad, sources, ctx.weights, out, **size)
        return out.to(grad.dtype), None, None, None
