"""Reading neighbours' values, whole or reduced."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..errors import InputError
from ._common import at_least_float32, check_points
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
    batch, size, channels = values.shape
    if values.requires_grad and has_kernel(
        values
    ):  # The kernel's gradient is several times faster.
        alone = indices.reshape(batch, -1, 1)
        return gather_reduce(values, alone, "sum").view(*indices.shape, channels)
    starts = torch.arange(batch, device=values.device)[:, None] * size
    rows = (indices.reshape(batch, -1) + starts).flatten()
    return values.reshape(-1, channels).index_select(0, rows).view(*indices.shape, channels)


def gather_reduce(values: Tensor, neighbours: Tensor, reduce: Reduction = "max") -> Tensor:
    """The maximum or sum of each row's neighbours, without building the `[B, M, K, C]` tensor.

    The gradient of a tied maximum goes to the first of the neighbours that hold it.

    Shapes:
        values `[B, N, C]`, neighbours int64 `[B, M, K]` -> `[B, M, C]`
    """
    check_points(values, "values", channels=None)
    shape = list(neighbours.shape)
    if (
        len(shape) != 3
        or shape[0] != values.shape[0]
        or 0 in shape
        or neighbours.dtype != torch.int64
    ):
        raise InputError(
            f"neighbours must be int64 [{len(values)}, M, K], got {neighbours.dtype} {shape}"
        )
    if reduce not in ("max", "sum"):
        raise InputError(f"reduce must be 'max' or 'sum', got {reduce!r}")
    if has_triton(values):
        return _GatherReduce.apply(values, neighbours, reduce, _UNWEIGHTED)
    if not has_kernel(values):
        return gather_reduce_twin(values, neighbours, reduce)
    check_indices(neighbours, values.shape[1])
    return _GatherReduce.apply(values, neighbours, reduce, _UNWEIGHTED)


def check_indices(neighbours: Tensor, size: int) -> None:
    """A kernel would read past the end of its array."""
    if neighbours.dtype != torch.int64 or neighbours.numpy().view(np.uint64).max() >= size:
        raise InputError(f"neighbours must hold int64 indices from 0 to {size - 1}")


def gather_blend(values: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
    """The sum of each row's neighbours, times their `[B, M, K]` weights."""
    if not has_kernel(values) or weights.requires_grad or weights.shape != neighbours.shape:
        edges = gather(values, neighbours) * weights[..., None].to(values.dtype)
        return edges.sum(2, dtype=values.dtype)
    check_indices(neighbours, values.shape[1])
    return _GatherReduce.apply(values, neighbours, "sum", at_least_float32(weights))


def gather_reduce_twin(values: Tensor, neighbours: Tensor, reduce: Reduction) -> Tensor:
    edges = gather(values, neighbours)
    return edges.max(dim=2).values if reduce == "max" else edges.sum(dim=2, dtype=values.dtype)


class _GatherReduce(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, neighbours: Tensor, reduce: Reduction, weights: Tensor
    ) -> Tensor:
        (batch, rows, k), channels = neighbours.shape, values.shape[2]
        out, ctx.triton = (
            values.new_empty(batch, rows, channels),
            has_triton(values) and not len(weights),
        )
        size = {"items": batch * rows, "work": k * channels}
        if ctx.triton:
            out, sources = triton_kernels().gather_reduce(values, neighbours, reduce == "max")
        elif reduce == "max":
            shape = out.shape if ctx.needs_input_grad[0] else (0, 0, 0)
            sources = torch.empty(shape, dtype=torch.int32)
            launch(kernels.gather_max, values, neighbours, out, sources, **size)
        else:
            sources = neighbours
            launch(kernels.gather_sum, values, neighbours, weights, out, **size)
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
