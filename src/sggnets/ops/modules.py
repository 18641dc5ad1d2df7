"""When a kernel may stand in for a module, and what it then owes to a batch norm."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules import module as all_modules

from ..errors import InputError
from .checks import describe


def is_stock(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling the module would run `kind.forward` and nothing else.

    A parametrisation changes the class; pruning and the older weight norm add hooks. PyTorch has
    no public way to ask for hooks, so this reads the tables that `Module.__call__` reads.
    """
    return type(module) is kind and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
        or "forward" in module.__dict__
    )


def is_stock_norm(norm: nn.Module) -> bool:
    return is_stock(norm, nn.BatchNorm1d) and bool(norm.affine and norm.track_running_stats)


class NormVectors(NamedTuple):
    weight: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor


def norm_vectors(norm: nn.Module, channels: int, like: Tensor) -> NormVectors | None:
    """A stock batch norm's vectors, checked to suit values like `like`. Others must be called."""
    if not is_stock_norm(norm):
        if not isinstance(norm, nn.Module):
            raise InputError(f"norm must be a module, got {describe(norm)}")
        return None
    vectors: tuple[Any, ...] = norm.weight, norm.bias, norm.running_mean, norm.running_var
    shape, dtype, device = (channels,), like.dtype, like.device
    for vector in vectors:
        if vector is None:
            return None
        # Autocast hands values of half precision to a norm in float32.
        suits = vector.dtype == dtype or (vector.dtype == torch.float32 and dtype.itemsize == 2)
        if not (suits and vector.shape == shape and vector.device == device):
            expected = f"{channels} channels of {dtype} on {device}"
            raise InputError(f"the norm must have {expected}, got {describe(vector)}")
    return NormVectors(*vectors)


def call_norm(norm: nn.Module, rows: Tensor) -> Tensor:
    """`norm(rows)`, in evaluation mode for a single row, which has no statistics of its own."""
    if not norm.training or rows.shape[0] > 1 or _joins_other_processes(norm):
        return norm(rows)
    try:
        return norm.eval()(rows)
    finally:
        norm.train()


def _joins_other_processes(norm: nn.Module) -> bool:
    return (
        isinstance(norm, nn.SyncBatchNorm)
        and distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size(norm.process_group) > 1
    )


@torch.no_grad()
def track_statistics(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update a norm as its own forward pass would, given the biased variance of `count` rows."""
    batches = cast(Tensor, norm.num_batches_tracked).add_(1)
    momentum = 1 / int(batches) if norm.momentum is None else norm.momentum
    unbiased = variance * (count / max(count - 1, 1))
    for running, current in ((norm.running_mean, mean), (norm.running_var, unbiased)):
        running = cast(Tensor, running)
        running.lerp_(current.to(running.dtype), momentum)
