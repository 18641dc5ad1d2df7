"""Checks and arithmetic that all operators share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from .checks import check_floats
from .dispatch import is_exporting


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def full_precision(tensor: Tensor) -> AbstractContextManager[Any]:
    """A block in which autocast leaves products on this tensor's device alone."""
    device = tensor.device.type
    return (
        torch.autocast(device, enabled=False)
        if torch.is_autocast_enabled(device)
        else nullcontext()
    )


def check_points(points: Tensor, name: str = "points", channels: int | None = 3) -> None:
    check_floats(name, points, ("B", "N", channels or "C"))


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """`[B, M, N]`, from differences summed in the kernels' order, so that both round alike."""
    x, y, z = (queries[:, :, None, axis] - points[:, None, :, axis] for axis in range(3))
    return x * x + y * y + z * z


def query_chunks(queries: Tensor, points: Tensor) -> tuple[Tensor, ...]:
    """Split the queries so that a twin's table of distances stays near 16 million entries."""
    if is_exporting():
        return (queries,)
    return queries.split(max(1, 2**24 // (len(points) * points.shape[1])), dim=1)


def masked_mean(values: Tensor, counted: Tensor | None) -> Tensor:
    """`[B, N, C]` -> `[B, 1, C]`, over the rows of a bool `[B, N]`, or over all."""
    if counted is None:
        return values.mean(1, keepdim=True)
    weights = counted[..., None].to(values.dtype)
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
