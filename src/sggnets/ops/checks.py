"""Checks of operators' arguments. The kernels trust what they are given, so all of it passes here.

They run on every call, also on a single small cloud, so each builds its message only to raise it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .dispatch import is_eager

# A number is a size, and a letter stands for any size but zero.
Shape = Sequence[int | str]


def describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"{list(value.shape)} of {value.dtype} on {value.device}"


def has_shape(tensor: Tensor, shape: Shape) -> bool:
    if not isinstance(tensor, Tensor) or tensor.ndim != len(shape):
        return False
    for dimension, size in enumerate(tensor.shape):
        wanted = shape[dimension]
        fits = size != 0 if type(wanted) is str else size == wanted
        if not fits:
            return False
    return True


def _refusal(name: str, kind: str, shape: Shape, value: object, like: Tensor | None) -> InputError:
    place = "" if like is None else f" on {like.device}"
    sizes = ", ".join(map(str, shape))
    return InputError(f"{name} must be {kind}{place} of shape [{sizes}], got {describe(value)}")


def check_floats(name: str, tensor: Tensor, shape: Shape, like: Tensor | None = None) -> None:
    """Of any precision, and on the device of `like`."""
    if not (
        has_shape(tensor, shape)
        and tensor.is_floating_point()
        and (like is None or tensor.device == like.device)
    ):
        raise _refusal(name, "a floating-point tensor", shape, tensor, like)


def check_operand(name: str, tensor: Tensor, shape: Shape, like: Tensor) -> None:
    """As `check_floats`, and of the type of `like`, unless autocast will make it so."""
    if has_shape(tensor, shape) and tensor.device == like.device:
        if tensor.dtype == like.dtype:
            return
        castable = tensor.is_floating_point() and torch.float64 not in (tensor.dtype, like.dtype)
        if castable and torch.is_autocast_enabled(like.device.type):
            return
    raise _refusal(name, f"a tensor of {like.dtype}", shape, tensor, like)


def check_rows(name: str, tensor: Tensor) -> None:
    """Channels last, after any other dimensions."""
    if not (isinstance(tensor, Tensor) and tensor.ndim > 0 and tensor.is_floating_point()):
        raise _refusal(name, "a floating-point tensor", ("...", "C"), tensor, None)


def check_queries(queries: Tensor, points: Tensor, name: str = "queries") -> None:
    check_floats(name, queries, ("B", "M", points.shape[2]), points)
    if queries.shape[0] != points.shape[0]:
        raise InputError(f"expected {name} for {len(points)} clouds, got {len(queries)}")


def as_indices(name: str, indices: Tensor, shape: Shape, like: Tensor) -> Tensor:
    """In int64. Their values are for `check_range`."""
    if has_shape(indices, shape) and indices.device == like.device:
        if indices.dtype == torch.int64:
            return indices
        if indices.dtype == torch.int32:
            return indices.long()
    raise _refusal(name, "an int64 tensor", shape, indices, like)


def check_range(name: str, indices: Tensor, lowest: int, highest: int) -> None:
    """Only where reading them is free: a GPU would make the host wait, and a graph has no values.

    There, `gather` leaves the check to the device, and the Triton kernels stay inside the cloud.
    """
    if indices.is_cpu and is_eager():
        low, high = torch.func.debug_unwrap(indices).aminmax()  # `vmap` lets no value be read.
        if low.item() < lowest or high.item() > highest:
            raise InputError(f"{name} must be from {lowest} to {highest}, got {low} to {high}")


def as_neighbours(neighbours: Tensor, values: Tensor, count: int | str = "M") -> Tensor:
    """`[B, count, K]` indices of the rows of `[B, N, C]` values."""
    neighbours = as_indices("neighbours", neighbours, (values.shape[0], count, "K"), values)
    check_range("neighbours", neighbours, 0, values.shape[1] - 1)
    return neighbours


def check_count(name: str, count: int) -> None:
    # In a graph, a count that comes from a shape is a symbol.
    if is_eager() and not (isinstance(count, int | np.integer) and count >= 1):
        raise InputError(f"{name} must be a whole number of at least 1, got {count!r}")


def check_slope(slope: float) -> None:
    """The kernels take the larger of x and slope * x."""
    if not (isinstance(slope, (float, int, np.floating)) and 0 <= slope <= 1):
        raise InputError(f"slope must be from 0 to 1, got {slope!r}")
