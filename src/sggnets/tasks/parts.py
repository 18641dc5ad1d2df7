"""A part for each point of an object, which may be of a known category."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..models import PointNetwork
from ..names import TASK_KINDS
from ..ops.host import send
from ..pipeline.batch import Batch, Sample
from ..pipeline.pipeline import Pipeline
from .base import Answer, device_of, sizes_read
from .scores import PartTally, Tally
from .segmentation import SegmentationTask


class PartSegmentationTask(SegmentationTask):
    name = "part-segmentation"
    kind = TASK_KINDS["part-segmentation"]
    points = 2048
    headlines = ("class_miou", "instance_miou", "accuracy")

    def create_tally(self) -> Tally:
        return PartTally(self.class_names, self.possible_labels)

    def possible(self, logits: Tensor, category: Tensor | None) -> Tensor:
        """Only its category's parts are possible for a cloud."""
        if category is None:
            return logits
        return logits.masked_fill(~self._allowed(logits.device)[category, None], -torch.inf)

    def answer(
        self, model: PointNetwork, pipeline: Pipeline, samples: Sequence[Sample], progress: bool
    ) -> list[Answer]:
        """A category that is None is inferred."""
        batch, seen = pipeline.network_input(
            samples, device_of(model), reorder=not model.order_free
        )
        categories = self._categories(model, samples, batch)
        probabilities, evidence = self.examine(
            model, batch._replace(category=categories), sizes_read(pipeline, samples)
        )
        numbers = [None] * len(samples) if categories is None else categories.tolist()
        verdict, answers = self.judge(evidence), []
        for row, (own, sample) in enumerate(zip(probabilities, samples, strict=True)):
            temperature, novelty = verdict.of_cloud(row)
            answer = self.label_points(own, seen[row], torch.from_numpy(sample.points), temperature)
            found = evidence.select(slice(row, row + 1))
            answers.append(answer._replace(category=numbers[row], novelty=novelty, evidence=found))
        return answers

    def _allowed(self, device: torch.device) -> Tensor:
        """bool `[categories, classes]`."""
        classes = range(len(self.class_names))
        table = [[label in parts for label in classes] for parts in self.parts.values()]
        return send(torch.tensor(table), device)

    def _categories(
        self, model: PointNetwork, samples: Sequence[Sample], batch: Batch
    ) -> Tensor | None:
        if not self.parts:
            return None
        given = [-1 if sample.category is None else sample.category for sample in samples]
        categories = send(torch.tensor(given), batch.points.device)
        if min(given) >= 0:
            return categories
        shares = self.probabilities(model, batch).mean(1)
        votes = shares @ self._allowed(shares.device).to(shares.dtype).T
        return categories.where(categories >= 0, votes.argmax(1))
