"""One class for each cloud."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..models import PointNetwork
from ..names import TASK_KINDS, Array
from ..pipeline.batch import Sample
from ..pipeline.pipeline import Pipeline, Prepared
from .base import Answer, Task, device_of, sizes_read
from .calibration import tempered

_ALTERNATIVES = 5


@dataclass(frozen=True)
class Classification:
    """A classifier's result.

    Attributes:
        label: The likeliest class, also of an object that is not `known`.
        confidence: Its probability, given that the object is of one of the classes.
        probabilities: One for each of `class_names`.
        strays: How many of the cloud's points were left out as strays.
        known: False if the object is like none of the classes. A run without a fitted threshold
            refuses nothing.
        novelty: How far beyond that threshold it lies, or below 0 within it; None without one.
    """

    label: str
    confidence: float
    probabilities: Array
    class_names: list[str]
    strays: int = 0
    known: bool = True
    novelty: float | None = None

    def summary(self) -> dict[str, Any]:
        """What `sgg predict --json` prints."""
        best = np.argsort(-self.probabilities, kind="stable")[:_ALTERNATIVES]
        top = {self.class_names[index]: float(self.probabilities[index]) for index in best}
        return {
            "label": self.label,
            "known": self.known,
            "confidence": self.confidence,
            "top": top,
            "strays": self.strays,
        }


class ClassificationTask(Task):
    name = "classification"
    kind = TASK_KINDS["classification"]
    points, balance = 1024, 0.5
    headlines = ("accuracy", "mean_class_accuracy")

    def validation_metric(self, benchmark: bool) -> str:
        return "accuracy" if benchmark else "mean_class_accuracy"

    def answer(
        self, model: PointNetwork, pipeline: Pipeline, samples: Sequence[Sample], progress: bool
    ) -> list[Answer]:
        batch, _ = pipeline.network_input(samples, device_of(model), reorder=not model.order_free)
        probabilities, evidence = self.examine(model, batch, sizes_read(pipeline, samples))
        verdict, answers = self.judge(evidence), []
        for row, own in enumerate(probabilities):
            temperature, novelty = verdict.of_cloud(row)
            label, calibrated = own.argmax(), tempered(own, temperature)
            seen = evidence.select(slice(row, row + 1))
            answers.append(Answer(label, calibrated[label], calibrated, None, novelty, seen))
        return answers

    def labels(self, answer: Answer, prepared: Prepared) -> Tensor:
        return answer.labels

    def confidence(self, answer: Answer, prepared: Prepared) -> Tensor:
        return answer.confidence

    def result(self, answer: Answer, prepared: Prepared) -> Classification:
        assert answer.probabilities is not None
        return Classification(
            self.class_names[int(answer.labels)],
            float(answer.confidence),
            answer.probabilities.numpy(),
            self.class_names,
            prepared.sample.strays,
            answer.known,
            answer.novelty,
        )

    @staticmethod
    def breakdown(scores: dict[str, Any]) -> str:
        return "per_class"
