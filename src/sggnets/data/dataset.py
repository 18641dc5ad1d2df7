"""What every data set becomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..names import Array, Axis, Feature, Task

IGNORED = -1  # The label of a point that counts in neither the loss nor the scores.


class Batch(NamedTuple):
    points: Tensor  # [B, N, 3]
    features: Tensor | None = None  # [B, N, F], normals first
    labels: Tensor | None = None  # [B], or [B, N] in segmentation
    category: Tensor | None = None  # [B]

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(part if part is None else part.to(device) for part in self)


class Sample(NamedTuple):
    """One cloud, near the origin. Its arrays may be mapped from disk."""

    points: Array  # float32 [N, 3]
    features: Array | None  # float32 [N, F], normals first
    labels: Array  # Integers: one for the cloud, or [N]
    category: int | None = None
    name: str = ""
    # Of the whole file, where `points` is only a part of it; see `identity.signature`.
    signature: Array | None = None


@dataclass(frozen=True)
class Split:
    """Clouds of any sizes. Scenes are stored with z up, and in order of x."""

    samples: Sequence[Sample]

    def __len__(self) -> int:
        return len(self.samples)

    def select(self, rows: Iterable[int]) -> "Split":
        return Split([self.samples[row] for row in rows])

    def batch(self, rows: Iterable[int]) -> Batch:
        return collate([self.samples[row] for row in rows])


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


@dataclass(frozen=True)
class Request:
    """What a loader is asked for; `TrainConfig` explains the options."""

    splits: tuple[str, ...] = ("train", "test")
    task: Task | None = None
    features: tuple[Feature, ...] | None = None
    points: int | None = None
    up: Axis | None = None
    subset: str | None = None
    hold_out: tuple[str, ...] | None = None
    columns: str | None = None
    label_field: str | None = None
    ignore_labels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """Labelled clouds.

    Attributes:
        splits: Of "train", "validation" and "test", those that were asked for and exist.
        up: The up axis of the points here, if it is known.
        features: What the samples' features are.
        parts: The labels that each category of object has, in order of category number.
        benchmark: A published set. Its test split is scored whole, and its shapes keep their
            class when stretched or mirrored, which machine parts may not.
    """

    name: str
    task: Task
    class_names: list[str]
    splits: dict[str, Split]
    up: Axis | None = None
    features: tuple[Feature, ...] = ()
    parts: dict[str, list[int]] = field(default_factory=dict)
    benchmark: bool = False
