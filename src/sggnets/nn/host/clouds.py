"""A batch of clouds, dense or ragged."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ... import ops


class Clouds(NamedTuple):
    points: Tensor  # [B, N, 3]; or [P, 3], with `batch`
    batch: Tensor | None = None  # [P]: each point's cloud

    def cloud_numbers(self) -> Tensor:
        """`batch`, for dense clouds too."""
        if self.batch is not None:
            return self.batch
        count, size, _ = self.points.shape
        return torch.arange(count, device=self.points.device).repeat_interleave(size)

    def members(self) -> dict[int, Tensor]:
        """The rows of each cloud that has any, counting through the whole batch."""
        numbers = self.cloud_numbers()
        present, sizes = numbers.unique(return_counts=True)
        rows = numbers.argsort(stable=True).split(sizes.tolist())
        return dict(zip(present.tolist(), rows, strict=True))

    def centroids(self) -> Tensor:
        """`[B, 1, 3]`, in float64."""
        if self.batch is None:
            return ops.centroid(self.points)
        sizes = self.batch.bincount()
        sums = self.points.new_zeros(len(sizes), 3, dtype=torch.float64)
        return (sums.index_add(0, self.batch, self.points.double()) / sizes[:, None])[:, None]


def in_row_order(parts: Sequence[Tensor], members: dict[int, Tensor]) -> Tensor:
    """Join values that were computed cloud by cloud."""
    return torch.cat(list(parts))[torch.cat(list(members.values())).argsort()]
