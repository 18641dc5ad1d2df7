"""What the tasks that label each point have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..io.classes import Coding
from ..io.cloud import Cloud
from ..io.writers.predictions import Predictions
from ..names import Array
from ..pipeline.batch import IGNORED, Batch
from ..pipeline.pipeline import Prepared
from ..pipeline.sampling import spread
from .base import Answer, LossOptions, Task
from .calibration import tempered
from .losses import iou_loss
from .scores import OverlapTally, Tally

POINTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Segmentation:
    """A segmenter's result, for each point of a `Cloud`, or each row of a file or array.

    Attributes:
        labels: Indices into `class_names`. A row that is not finite has -1, and so has a stray
            unless it lies close to a surface.
        confidence: The label's probability; 0 where the label is -1.
        category: The kind of object that was given or inferred.
        strays: How many of the points the network did not see because they are strays.
        coding: How the training files coded the classes; see `codes`.
        known: False if an object is like none that the run was trained on; its points get
            labels all the same. None for a scene.
        novelty: As a `Classification`'s.
    """

    labels: Array
    confidence: Array
    class_names: list[str]
    category: str | None = None
    strays: int = 0
    coding: Coding = field(default_factory=Coding, repr=False)
    known: bool | None = None
    novelty: float | None = None

    @property
    def codes(self) -> Array:
        """Each point's label as the training files have it: in LAS, `codes == 2` is the ground.

        A point without a label has -1, or less if that is a class; or "" among words.
        """
        return Predictions(
            self.labels, self.confidence, self.class_names, coding=self.coding
        ).values[self.labels]

    def for_rows(self, cloud: Cloud) -> "Segmentation":
        """From one label for each of the cloud's points to one for each row of its file."""
        if len(self.labels) == len(cloud.rows):
            return self
        labels = np.full(len(cloud.rows), IGNORED)
        confidence = np.zeros(len(cloud.rows), np.float32)
        labels[cloud.valid], confidence[cloud.valid] = self.labels, self.confidence
        return replace(self, labels=labels, confidence=confidence)

    def summary(self) -> dict[str, Any]:
        """What `sgg predict --json` prints."""
        labelled = self.labels != IGNORED
        counts = np.bincount(self.labels[labelled], minlength=len(self.class_names)).tolist()
        of_object = {"category": self.category, "known": self.known}
        return {key: value for key, value in of_object.items() if value is not None} | {
            "points": len(self.labels),
            "confidence": float(self.confidence.mean(where=labelled)),
            "counts": {
                name: count for name, count in zip(self.class_names, counts, strict=True) if count
            },
            "strays": self.strays,
        }


class SegmentationTask(Task):
    balance = 0.25

    @property
    def possible_labels(self) -> dict[str, list[int]]:
        """`parts`; or without categories, one that has every label."""
        return self.parts or {"all": list(range(len(self.class_names)))}

    @cached_property
    def _padded_parts(self) -> Tensor:
        parts = [torch.tensor(labels) for labels in self.possible_labels.values()]
        return pad_sequence(parts, batch_first=True, padding_value=IGNORED)

    def loss(self, logits: Tensor, batch: Batch, options: LossOptions) -> Tensor:
        loss = super().loss(logits, batch, options)
        if not options.iou_weight:
            return loss
        assert batch.labels is not None
        rows = torch.zeros_like(batch.labels[:, 0]) if batch.category is None else batch.category
        parts = self._padded_parts.to(rows.device, non_blocking=True)[rows]
        return loss + options.iou_weight * iou_loss(logits, batch.labels, parts)

    def create_tally(self) -> Tally:
        return OverlapTally(self.class_names)

    def choose_labels(self, chunks: Iterable[Tensor], temperature: Tensor | None) -> Answer:
        """From the network's probabilities for all points, `[n, C]` at a time.

        The temperature comes last, since it would change which of blended neighbours wins.
        """
        labels, confidence, kept = [], [], []
        for chunk in chunks:
            best, calibrated = chunk.argmax(1, keepdim=True), tempered(chunk, temperature)
            labels.append(best[:, 0].cpu())
            confidence.append(calibrated.gather(1, best)[:, 0].float().cpu())
            if self.in_detail:
                kept.append(calibrated.float().cpu())
        return Answer(torch.cat(labels), torch.cat(confidence), torch.cat(kept) if kept else None)

    def label_points(
        self, probabilities: Tensor, seen: Tensor, points: Tensor, temperature: Tensor | None
    ) -> Answer:
        """Label `[N, 3]` points from the nearest of the `[M, 3]` that the network saw."""
        chunks = points.to(seen.device).split(POINTS_AT_ONCE)
        blended = (spread(probabilities[None], seen[None], chunk[None])[0] for chunk in chunks)
        return self.choose_labels(blended, temperature)

    def labels(self, answer: Answer, prepared: Prepared) -> Tensor:
        return torch.from_numpy(_at_places(answer.labels, prepared, IGNORED)).long()

    def confidence(self, answer: Answer, prepared: Prepared) -> Tensor:
        return torch.from_numpy(_at_places(answer.confidence, prepared, 0))

    def result(self, answer: Answer, prepared: Prepared) -> Segmentation:
        return Segmentation(
            self.labels(answer, prepared).numpy(),
            self.confidence(answer, prepared).numpy(),
            self.class_names,
            None if answer.category is None else list(self.parts)[answer.category],
            prepared.sample.strays,
            known=None if self.kind.scenes else answer.known,
            novelty=answer.novelty,
        )

    @staticmethod
    def breakdown(scores: dict[str, Any]) -> str:
        several_categories = len(scores.get("per_category_iou", ())) > 1
        return "per_category_iou" if several_categories else "per_class_iou"


def _at_places(values: Tensor, prepared: Prepared, nowhere: float) -> Array:
    placed = values.numpy()[prepared.places]
    placed[prepared.places < 0] = nowhere
    return placed
