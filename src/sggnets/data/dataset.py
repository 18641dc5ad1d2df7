"""What every data set becomes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ..names import Axis, Feature, LasClasses, TaskName, Unit
from ..pipeline.batch import Sample
from ..pipeline.pipeline import Pipeline

Listed = TypeVar("Listed")


@dataclass(frozen=True)
class Split:
    """Clouds of any sizes. Scenes are stored with z up, and in order of x."""

    samples: Sequence[Sample]

    def __len__(self) -> int:
        return len(self.samples)

    def select(self, rows: Iterable[int]) -> "Split":
        return Split([self.samples[row] for row in rows])


@dataclass(frozen=True)
class Request:
    """What a loader is asked for; `TrainConfig` explains the options.

    With `pipeline`, a user's files are read as that run read its own, and nothing is decided anew.
    With `enough`, a benchmark of many files may stop at so many clouds of a split.
    """

    splits: tuple[str, ...] = ("train", "test")
    task: TaskName | None = None
    features: tuple[Feature, ...] | None = None
    points: int | None = None
    up: Axis | None = None
    units: Unit = "m"
    subset: str | None = None
    hold_out: tuple[str, ...] | None = None
    columns: str | None = None
    label_field: str | None = None
    ignore_labels: tuple[str, ...] | None = None
    merge_labels: tuple[str, ...] | None = None
    las_classes: LasClasses | None = None
    colour_range: float | None = None
    intensity_range: float | None = None
    pipeline: Pipeline | None = None
    enough: int | None = None

    def some_of(self, listed: list[Listed]) -> list[Listed]:
        """`enough` of them, from all over the list."""
        return listed[:: math.ceil(len(listed) / self.enough) or 1] if self.enough else listed


@dataclass
class Findings:
    """What reading a user's folder turned up beside its clouds. Files go by their paths."""

    skipped: list[tuple[str, str]] = field(default_factory=list)  # With the reason for each
    left_out: list[str] = field(default_factory=list)  # Copies of clouds of a later split
    copies: list[list[str]] = field(default_factory=list)
    conflicts: list[list[str]] = field(default_factory=list)  # Copies under different classes
    converted: int = 0  # How many files declare other units than the data set's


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
        pipeline: What a user's files were read with, and so what was decided about them.
    """

    name: str
    task: TaskName
    class_names: list[str]
    splits: dict[str, Split]
    up: Axis | None = None
    features: tuple[Feature, ...] = ()
    parts: dict[str, list[int]] = field(default_factory=dict)
    benchmark: bool = False
    pipeline: Pipeline | None = None
    findings: Findings = field(default_factory=Findings)
