"""One cloud as arrays, and several as tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..names import Array
from ..ops.host import send

IGNORED = -1  # The label of a point that counts in neither the loss nor the scores.


class Batch(NamedTuple):
    points: Tensor  # [B, N, 3]
    features: Tensor | None = None  # [B, N, F], normals first
    labels: Tensor | None = None  # [B], or [B, N] in segmentation
    category: Tensor | None = None  # [B]

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(part if part is None else send(part, device) for part in self)


class Sample(NamedTuple):
    """One cloud, near the origin. Its arrays may be mapped from disk."""

    points: Array  # [N, 3]
    features: Array | None = None  # float32 [N, F], normals first
    labels: Array = np.array(IGNORED)  # Integers: one for the cloud, or [N]
    category: int | None = None
    name: str = ""
    keys: Array | None = None  # [N], which order a scene; see `strays.spacings_and_keys`
    # The next three are of the whole file, of which `points` may be only a part.
    strays: int = 0  # How many of its rows were left out
    spacing: float = 0.0  # See `strays.Strays`
    signatures: Array | None = None  # See `data.identity`

    def select(self, rows: Array) -> "Sample":
        """Some of the points, with their features and labels."""
        return self._replace(
            points=self.points.take(rows, axis=0),
            features=None if self.features is None else self.features.take(rows, axis=0),
            keys=None if self.keys is None else self.keys[rows],
            labels=self.labels[rows] if self.labels.ndim else self.labels,
        )


def collate(samples: Sequence[Sample], size: int | None = None) -> Batch:
    """Stack clouds; a smaller one is filled up with its own points, whose labels are repeated."""
    size = size or max(len(sample.points) for sample in samples)

    def stack(arrays: list[Any], dtype: type) -> Tensor | None:
        if arrays[0] is None:
            return None
        filled = [np.resize(a, (size, *a.shape[1:])) if np.ndim(a) else a for a in arrays]
        return torch.from_numpy(np.array(filled, dtype))

    points = stack([sample.points for sample in samples], np.float32)
    assert points is not None
    return Batch(
        points,
        stack([sample.features for sample in samples], np.float32),
        stack([sample.labels for sample in samples], np.int64),
        stack([sample.category for sample in samples], np.int64),
    )


def take(batch: Batch, indices: Tensor) -> Batch:
    """The points at `[B, M]` indices, with their features and labels."""
    points, features, labels, category = batch
    return Batch(
        ops.gather(points, indices),
        None if features is None else ops.gather(features, indices),
        labels.gather(1, indices) if labels is not None and labels.ndim == 2 else labels,
        category,
    )
