"""Scores from counts that can be added up over batches, processes and folds."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..data.dataset import IGNORED
from ..io.runs import RunConfig


def _ratios(numerators: Tensor, denominators: Tensor) -> list[float | None]:
    pairs = zip(numerators.tolist(), denominators.tolist(), strict=True)
    return [above / below if below else None for above, below in pairs]


def _mean(scores: Iterable[float | None]) -> float | None:
    present = [score for score in scores if score is not None]
    return sum(present) / len(present) if present else None


def _overlaps(confusion: Tensor) -> list[float | None]:
    right = confusion.diagonal()
    return _ratios(right, confusion.sum(0) + confusion.sum(1) - right)


class Tally:
    """Counts by true class (rows) and predicted class; for parts, each category's shape IoUs."""

    def __init__(self, run: RunConfig) -> None:
        classes = len(run.class_names)
        self.run = run
        self.parts = run.possible_labels
        self.confusion = torch.zeros(classes, classes, dtype=torch.int64)
        # The sum of the shapes' IoUs, and their number.
        self.shapes = torch.zeros(2, len(self.parts), dtype=torch.float64)

    def add(self, truth: Tensor, predicted: Tensor, category: int | None = None) -> None:
        """Count one cloud."""
        classes = len(self.confusion)
        pairs = (truth.long() * classes + predicted)[truth != IGNORED]
        confusion = torch.bincount(pairs, minlength=classes**2).view(classes, classes)
        self.confusion += confusion
        if self.run.task == "part-segmentation" and len(pairs):
            overlaps, parts = _overlaps(confusion), list(self.parts.values())[category or 0]
            # By the benchmark's rule, a part that is rightly missing from a shape scores 1.
            score = _mean(1.0 if overlaps[part] is None else overlaps[part] for part in parts)
            self.shapes[:, category or 0] += torch.tensor([score, 1], dtype=torch.float64)

    def scores(self) -> dict[str, Any]:
        """From 0 to 1. A class that is absent has None, and is left out of the means."""
        names, right = self.run.class_names, self.confusion.diagonal()
        per_class = _ratios(right, self.confusion.sum(1))
        scores = {
            "accuracy": _ratios(right.sum()[None], self.confusion.sum()[None])[0],
            "mean_class_accuracy": _mean(per_class),
            "per_class": dict(zip(names, per_class, strict=True)),
            "confusion": self.confusion.tolist(),
        }
        if self.run.task == "part-segmentation":
            per_category = _ratios(*self.shapes)
            scores["class_miou"] = _mean(per_category)
            scores["instance_miou"] = _ratios(*self.shapes.sum(1, keepdim=True))[0]
            scores["per_category_iou"] = dict(zip(self.parts, per_category, strict=True))
        if self.run.task != "classification":
            overlaps = zip(_overlaps(self.confusion), per_class, strict=True)
            present = [None if accuracy is None else overlap for overlap, accuracy in overlaps]
            scores["miou"] = _mean(present)
            scores["per_class_iou"] = dict(zip(names, present, strict=True))
        return scores
