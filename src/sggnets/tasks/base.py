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
from ..pipeline.sampling import spread
from .calibration import Calibration, Verdict, tempered
from .losses import cross_entropy
from .novelty import Evidence
from .scores import Tally

if TYPE_CHECKING:
    from .classification import Classification
    from .segmentation import Segmentation

_POINTS_PER_BATCH = 2**14


class Answer(NamedTuple):
    """For one prepared cloud."""

    labels: Tensor  # One for the cloud, or [N]
    confidence: Tensor  # Likewise
    probabilities: Tensor | None = None  # [C] in classification; `in_detail`, [N, C] otherwise
    category: int | None = None
    novelty: float | None = None  # An object's, if the run has a threshold
    evidence: Evidence | None = None  # An object's, as a batch of one

    @property
    def known(self) -> bool:
        return self.novelty is None or self.novelty <= 0


class LossOptions(NamedTuple):
    class_weights: Tensor
    label_smoothing: float
    iou_weight: float


def device_of(model: PointNetwork) -> torch.device:
    return next(model.parameters(), torch.empty(0)).device


def clouds_per_batch(pipeline: Pipeline) -> int:
    return max(1, _POINTS_PER_BATCH // pipeline.points)


def sizes_read(pipeline: Pipeline, samples: Sequence[Sample]) -> Tensor:
    """How many different points of each object the network reads."""
    return torch.tensor([float(min(len(sample.points), pipeline.points)) for sample in samples])


@dataclass(frozen=True)
class Task(ABC):
    """A task with its classes. Its methods want a network in evaluation mode.

    Attributes:
        class_names: One for each of the network's outputs.
        parts: The labels that each category of object has, in order of category number.
        calibration: None leaves the network's probabilities as they are, and refuses nothing.
        in_detail: Answers have each point's probabilities, which calibration is fitted on.
    """

    class_names: list[str]
    parts: dict[str, list[int]] = field(default_factory=dict)
    calibration: Calibration | None = field(default=None, repr=False, compare=False)
    in_detail: bool = False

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

    @property
    def refuses(self) -> bool:
        """Whether an object can be unknown to it."""
        return self.calibration is not None and self.calibration.detector is not None

    def possible(self, logits: Tensor, category: Tensor | None) -> Tensor:
        """The logits, with minus infinity for the labels that a cloud cannot have."""
        return logits

    def probabilities(self, model: PointNetwork, batch: Batch) -> Tensor:
        """The network's own, for its input: `[B, C]` or `[B, N, C]`."""
        logits = model(batch.points, batch.features, batch.category)
        return self.possible(logits, batch.category).softmax(-1)

    def examine(self, model: PointNetwork, batch: Batch, sizes: Tensor) -> tuple[Tensor, Evidence]:
        """`probabilities` of objects with `[B]` different points, and what `judge` needs.

        Both are on the CPU.
        """
        features = model.forward_features(batch.points, batch.features, batch.category)
        logits = self.possible(model.forward_head(features), batch.category)
        probabilities, evidence = logits.softmax(-1), Evidence.of(features, logits, sizes)
        if probabilities.is_cpu:
            return probabilities, evidence
        # In one piece, so that the host waits for the device only once.
        parts = probabilities.flatten(1), evidence.embeddings, evidence.energies[:, None]
        flat, embeddings, energies = torch.cat(parts, 1).cpu().split([p.shape[1] for p in parts], 1)
        evidence = Evidence(embeddings.float(), energies[:, 0].float(), sizes)
        return flat.reshape(probabilities.shape), evidence

    def judge(self, evidence: Evidence) -> Verdict:
        return Verdict() if self.calibration is None else self.calibration.judge(evidence)

    def exported(
        self, model: PointNetwork, pipeline: Pipeline, batch: Batch
    ) -> tuple[Tensor, Tensor | None]:
        """Probabilities and novelties for clouds of any one size, without a branch that a graph
        would lose.
        """
        seen = pipeline.sample(batch, reorder=True)
        sizes = torch.ones_like(batch.points[..., 0]).sum(1).clamp_max(pipeline.points)
        probabilities, evidence = self.examine(model, pipeline.normalise(seen), sizes)
        temperatures, novelties = self.judge(evidence)
        if self.kind.per_point:
            probabilities = spread(probabilities, seen.points, batch.points)
        if temperatures is not None:
            temperatures = temperatures.view(-1, *[1] * (probabilities.ndim - 1))
        return tempered(probabilities, temperatures), novelties

    @abstractmethod
    def answer(
        self, model: PointNetwork, pipeline: Pipeline, samples: Sequence[Sample], progress: bool
    ) -> list[Answer]:
        """A cloud's answer does not depend on the others."""

    @abstractmethod
    def labels(self, answer: Answer, prepared: Prepared) -> Tensor:
        """The class of the cloud that was prepared, or that of each of its points."""

    @abstractmethod
    def confidence(self, answer: Answer, prepared: Prepared) -> Tensor:
        """The probability of each of `labels`."""

    @abstractmethod
    def result(self, answer: Answer, prepared: Prepared) -> "Classification | Segmentation":
        """What a user gets."""

    @staticmethod
    @abstractmethod
    def breakdown(scores: dict[str, Any]) -> str:
        """Which of the scores has a figure for each class or category."""
