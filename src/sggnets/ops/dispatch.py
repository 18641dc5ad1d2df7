"""Which form of an operator runs: the Numba kernel, the Triton kernel, or the twin."""

import importlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from ..errors import InputError
from .approval import is_approved

Function = TypeVar("Function", bound=Callable[..., Any])

# The Triton kernels hold a list of neighbours, or a sampled cloud, in registers.
TRITON_NEIGHBOURS, TRITON_POINTS = 128, 16384
# For the whole process, as PyTorch's own switches are: a backward pass may run on another thread.
_backend = "default"
_compile_from: float | None = None


@contextmanager
def _using(backend: str) -> Iterator[None]:
    global _backend
    before, _backend = _backend, backend
    try:
        yield
    finally:
        _backend = before


def use_twins() -> AbstractContextManager[None]:
    """Inside this block, operators run their plain PyTorch twins on the CPU too."""
    return _using("twin")


def use_triton() -> AbstractContextManager[None]:
    """Inside this block, operators on CUDA run their Triton kernels, even without `sgg doctor`."""
    return _using("triton")


@contextmanager
def put_off_compiling(seconds: float) -> Iterator[None]:
    """Do without the Numba kernels at first, so that a short job never waits for the compiler.

    It holds for the whole process, so it is for a command.
    """
    global _compile_from
    before, _compile_from = _compile_from, time.monotonic() + seconds
    try:
        yield
    finally:
        _compile_from = before


def stop_putting_off() -> None:
    """For a job that turns out to be long."""
    global _compile_from
    _compile_from = None


def is_compiling_put_off() -> bool:
    return _compile_from is not None and time.monotonic() < _compile_from


def triton_kernels() -> Any:
    try:
        return importlib.import_module(".triton", __package__)
    except ModuleNotFoundError as error:
        raise InputError(f"use_triton needs Triton: {error}") from None


def is_exporting() -> bool:
    """PyTorch 2.11's own answer is yes under `torch.compile` too."""
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()


def is_eager() -> bool:
    return not torch.compiler.is_compiling() and not torch.jit.is_tracing()  # type: ignore[attr-defined]


def has_kernel(tensor: Tensor) -> bool:
    return (
        is_eager()
        and tensor.is_cpu
        and tensor.dtype in (torch.float32, torch.float64, torch.bfloat16)
        and _backend != "twin"
        and not is_compiling_put_off()
    )


def has_triton(tensor: Tensor) -> bool:
    if not is_eager() or tensor.dtype == torch.float64:
        return False
    if _backend == "triton":
        return tensor.is_cuda or triton_kernels().INTERPRETED
    return (
        tensor.is_cuda
        and _backend == "default"
        and is_approved(tensor.device.index)
        and not torch.are_deterministic_algorithms_enabled()  # Their gradients add in any order.
    )


def can_use_host(tensor: Tensor) -> bool:
    """Whether it is on a GPU, and the CPU's kernels may do a job for it. See `host`."""
    return not (tensor.is_cpu or tensor.is_meta) and is_eager() and _backend != "twin"


def new_indices(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


def operator(
    name: str, empty_result: Callable[..., Any], *, synchronises: bool = False
) -> Callable[[Function], Function]:
    """Make a function one node of a compiled graph. Export traces it, and so gets its twin.

    Args:
        empty_result: Gives the result's shape and type, from the same arguments.
        synchronises: It reads values on the host, so a CUDA graph must leave it out.
    """

    def register(function: Function) -> Function:
        tags = (torch.Tag.cudagraph_unsafe,) * synchronises
        schema = torch.library.infer_schema(function, mutates_args=())
        torch.library.define(f"sggnets::{name}", schema, tags=tags)
        torch.library.impl(f"sggnets::{name}", "CompositeExplicitAutograd", function)
        torch.library.register_fake(f"sggnets::{name}", empty_result)
        node = getattr(torch.ops.sggnets, name).default

        @wraps(function)
        def call(*arguments: Any) -> Any:
            compiling = torch.compiler.is_compiling() and not is_exporting()
            return (node if compiling else function)(*arguments)

        return cast(Function, call)

    return register
