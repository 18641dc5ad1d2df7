"""Connected components of a graph of neighbours."""

import torch
from torch import Tensor

from .checks import check_range
from .dispatch import can_use_host, has_kernel
from .host import send
from .kernels import components as kernels
from .kernels.launch import launch


def connected_components(neighbours: Tensor) -> Tensor:
    """For each point, the lowest index that a chain of edges links it to, in either direction.

    Shapes:
        neighbours `[B, N, K]` of int32 or int64 -> `[B, N]` of the same
    """
    batch, size, k = neighbours.shape
    if can_use_host(neighbours):
        return send(connected_components(neighbours.cpu()), neighbours.device)
    if not has_kernel(neighbours.new_empty(0, dtype=torch.float32)):
        return connected_components_twin(neighbours.long()).to(neighbours.dtype)
    check_range("neighbours", neighbours, 0, size - 1)
    out = neighbours.new_empty(batch, size)
    launch(kernels.union_find, neighbours, out, items=batch, work=10 * size * k)
    return out


def connected_components_twin(neighbours: Tensor) -> Tensor:
    batch, size, k = neighbours.shape
    groups, ends = (
        torch.arange(size, device=neighbours.device).repeat(batch, 1),
        neighbours.flatten(1),
    )
    while True:
        lowest = groups.gather(1, ends).view(batch, size, k).amin(2).minimum(groups)
        lowest = lowest.scatter_reduce(1, ends, lowest.repeat_interleave(k, dim=1), "amin")
        if torch.equal(lowest, groups):
            return groups
        groups = lowest.gather(1, lowest)
