"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from ..models import PointNetwork
from ..names import TaskKind, TaskName, check_choice, name_key
from ..pipeline.batch import Batch, Sample
from ..pipeline.pipeline import Pipeline, Prepared
from .losses import cross_entropy
from .scores import Tally

if TYPE_CHECKING:
    from .classification import Classification
    from .segmentation import Segmentation

_POINTS_PER_BATCH = 2**14


class Answer(NamedTuple):
    """For one prepared cloud."""

    labels: Tensor  # One for the cloud, or [N]
    confidence: Tensor  # Likewise
    probabilities: Tensor | None = None  # [C], in classification
    category: int | None = None


class LossOptions(NamedTuple):
    class_weights: Tensor
    label_smoothing: float
    iou_weight: float


def device_of(model: PointNetwork) -> torch.device:
    return next(model.parameters(), torch.empty(0)).device


def clouds_per_batch(pipeline: Pipeline) -> int:
    return max(1, _POINTS_PER_BATCH // pipeline.points)


@dataclass(frozen=True)
class Task(ABC):
    """A task with its classes. Its methods want a network in evaluation mode.

    Attributes:
        class_names: One for each of the network's outputs.
        parts: The labels that each category of object has, in order of category number.
    """

    class_names: list[str]
    parts: dict[str, list[int]] = field(default_factory=dict)

    name: ClassVar[TaskName]
    kind: ClassVar[TaskKind]
    # The defaults of the training options with these names, on users' data.
    model: ClassVar[str] = "sggnet"
    points: ClassVar[int]
    balance: ClassVar[float]
    # The scores that are shown, of which papers compare the first.
    headlines: ClassVar[tuple[str, ...]]

    def validation_metric(self, benchmark: bool) -> str:
        """The score that picks the epoch."""
        return self.headlines[0]

    def category_number(self, category: str | None) -> int | None:
        if category is None:
            return None
        if not self.parts:
            raise InputError("this model takes no category")
        numbers = {name_key(name): number for number, name in enumerate(self.parts)}
        if name_key(str(category)) not in numbers:
            check_choice("category", category, self.parts)
        return numbers[name_key(category)]

    def loss(self, logits: Tensor, batch: Batch, options: LossOptions) -> Tensor:
        """`batch` has the true labels and categories."""
        assert batch.labels is not None
        return cross_entropy(logits, batch.labels, options.class_weights, options.label_smoothing)

    def create_tally(self) -> Tally:
        return Tally(self.class_names)

    def probabilities(self, model: PointNetwork, batch: Batch) -> Tensor:
        """For a network's input: `[B, C]` or `[B, N, C]`."""
        return model(batch.points, batch.features, batch.category).softmax(-1)

    def exported(self, model: PointNetwork, pipeline: Pipeline, batch: Batch) -> Tensor:
        """`probabilities` for clouds of any one size, without a branch that a graph would lose."""
        return self.probabilities(model, pipeline.normalise(pipeline.sample(batch, reorder=True)))

    @abstractmethod
    def answer(
        self, model: PointNetwork, pipeline: Pipeline, samples: Sequence[Sample], progress: bool
    ) -> list[Answer]:
        """A cloud's answer does not depend on the others."""

    @abstractmethod
    def labels(self, answer: Answer, prepared: Prepared) -> Tensor:
        """The class of the cloud that was prepared, or that of each of its points."""

    @abstractmethod
    def result(self, answer: Answer, prepared: Prepared) -> "Classification | Segmentation":
        """What a user gets."""

    @staticmethod
    @abstractmethod
    def breakdown(scores: dict[str, Any]) -> str:
        """Which of the scores has a figure for each class or category."""
