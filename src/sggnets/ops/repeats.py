"""Points that a cloud has more than once, as when it was filled up to the size of its batch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import has_kernel
from .host import constant
from .kernels.launch import launch
from .kernels.repeats import first_occurrences
from .knn import knn

# No lattice has two points on one plane square to this.
_DIRECTION = (0.8191725133961645, 0.6710436067037893, 0.5497004779019703)
_FAR = 1e12


def once_each(points: Tensor) -> Tensor:
    """bool `[B, N]`: true for just one of any equal points among `[B, N, 3]`."""
    if not has_kernel(points):
        return once_each_twin(points)
    out = torch.empty(points.shape[:2], dtype=torch.bool)
    launch(first_occurrences, points.double(), out, items=len(out), work=50 * out.shape[1])
    return out


def once_each_twin(points: Tensor) -> Tensor:
    """It cannot tell points apart whose projections on one direction round alike."""
    x, y, z = ((points - points[:, :1]).double() * constant(_DIRECTION, points.double())).unbind(2)
    keys, order = (x + y + z).sort(dim=1)
    steps = F.pad(keys[:, 1:] - keys[:, :-1], (1, 0), value=1.0)
    return steps.scatter(1, order, steps) != 0


def distinct_knn(points: Tensor, distinct: Tensor, k: int, queries: Tensor | None = None) -> Tensor:
    """`knn` among each cloud's first `distinct` points. If those are too few, some come again.

    Shapes:
        points `[B, N, 3]`, distinct `[B]`, queries `[B, M, 3]` -> int64 `[B, M, k]`
    """
    if has_kernel(points) and min(distinct.tolist()) >= points.shape[1]:
        return knn(points, k, queries)
    counted = torch.arange(points.shape[1], device=points.device) < distinct[:, None]
    found = knn(points.where(counted[..., None], _FAR), k, points if queries is None else queries)
    return found.where(found < distinct[:, None, None], found[..., :1])
