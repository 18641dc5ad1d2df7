"""Scores from counts that can be added up over batches, processes and folds."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from ..pipeline.batch import IGNORED

_CONFIDENCE_BINS = 15


def _ratios(numerators: Tensor, denominators: Tensor) -> list[float | None]:
    pairs = zip(numerators.tolist(), denominators.tolist(), strict=True)
    return [above / below if below else None for above, below in pairs]


def _mean(scores: Iterable[float | None]) -> float | None:
    present = [score for score in scores if score is not None]
    return sum(present) / len(present) if present else None


def _ious(confusion_matrix: Tensor) -> list[float | None]:
    right = confusion_matrix.diagonal()
    return _ratios(right, confusion_matrix.sum(0)[:-1] + confusion_matrix.sum(1) - right)


class Tally:
    """A confusion matrix, by true class (rows) and predicted class.

    Its last column has the points that got no label, which count as wrong.
    """

    def __init__(self, class_names: list[str]) -> None:
        self.class_names = class_names
        classes = len(class_names)
        self.confusion_matrix = torch.zeros(classes, classes + 1, dtype=torch.int64)
        # For each range of confidence: its answers, and their confidence less their hits.
        self.answers, self.gaps = torch.zeros(2, _CONFIDENCE_BINS, dtype=torch.float64)
        self.judged, self.refused = torch.zeros(2, 1, dtype=torch.int64)

    @property
    def counts(self) -> list[Tensor]:
        """All that it holds, as tensors that can be changed in place."""
        return [self.confusion_matrix, self.answers, self.gaps, self.judged, self.refused]

    def pooled_with(self, other: "Tally") -> "Tally":
        pooled = deepcopy(self)
        for own, more in zip(pooled.counts, other.counts, strict=True):
            own += more
        return pooled

    def add(self, truth: Tensor, predicted: Tensor, category: int | None = None) -> Tensor:
        """Count one cloud, and return its own confusion matrix."""
        rows, columns = self.confusion_matrix.shape
        pairs = (truth.long() * columns + predicted % columns)[truth != IGNORED]
        own = torch.bincount(pairs, minlength=rows * columns).view(rows, columns)
        self.confusion_matrix += own
        return own

    def add_confidence(self, truth: Tensor, predicted: Tensor, confidence: Tensor) -> None:
        labelled = truth != IGNORED
        confidence, hits = confidence[labelled].double(), (predicted == truth)[labelled].double()
        bins = (confidence * _CONFIDENCE_BINS).long().clamp(0, _CONFIDENCE_BINS - 1)
        self.answers += torch.bincount(bins, minlength=_CONFIDENCE_BINS)
        self.gaps += torch.bincount(bins, confidence - hits, _CONFIDENCE_BINS)

    def add_verdict(self, known: bool) -> None:
        self.judged += 1
        if not known:
            self.refused += 1

    def scores(self) -> dict[str, Any]:
        """From 0 to 1. A class that is absent has None, and is left out of the means.

        `calibration_error` is the expected one (ECE). `refused` is the share of objects that
        were called unknown; None for scenes, and for a run without a threshold.
        """
        right, totals = self.confusion_matrix.diagonal(), self.confusion_matrix.sum(1)
        per_class = _ratios(right, totals)
        (error,) = _ratios(self.gaps.abs().sum()[None], self.answers.sum()[None])
        return {
            "accuracy": _ratios(right.sum()[None], totals.sum()[None])[0],
            "mean_class_accuracy": _mean(per_class),
            "per_class": dict(zip(self.class_names, per_class, strict=True)),
            # Its last digits depend on how the clouds were batched.
            "calibration_error": None if error is None else round(error, 5),
            "refused": _ratios(self.refused, self.judged)[0],
            "confusion": self.confusion_matrix[:, :-1].tolist(),
        }

    def baseline(self) -> dict[str, Any]:
        """The scores of always answering the commonest class; None for those that go by shape."""
        naive, totals = deepcopy(self), self.confusion_matrix.sum(1)
        for counts in naive.counts:
            counts.zero_()
        commonest = int(totals.argmax())
        naive.confusion_matrix[:, commonest] = totals
        return {"class": self.class_names[commonest]} | naive.scores()


class OverlapTally(Tally):
    """Adds each class's IoU, over all points."""

    def scores(self) -> dict[str, Any]:
        pairs = zip(_ious(self.confusion_matrix), self.confusion_matrix.sum(1), strict=True)
        ious = [iou if total else None for iou, total in pairs]
        per_class = dict(zip(self.class_names, ious, strict=True))
        return super().scores() | {"miou": _mean(ious), "per_class_iou": per_class}


class PartTally(OverlapTally):
    """Adds each shape's mean IoU over the parts of its category."""

    def __init__(self, class_names: list[str], parts: dict[str, list[int]]) -> None:
        super().__init__(class_names)
        self.parts = parts
        self.iou_sums, self.shapes = torch.zeros(2, len(parts), dtype=torch.float64)

    @property
    def counts(self) -> list[Tensor]:
        return [*super().counts, self.iou_sums, self.shapes]

    def add(self, truth: Tensor, predicted: Tensor, category: int | None = None) -> Tensor:
        own = super().add(truth, predicted)
        if own.any():
            ious, parts = _ious(own), list(self.parts.values())[category or 0]
            # By the benchmark's rule, a part that is rightly missing from a shape scores 1.
            score = _mean(1.0 if ious[part] is None else ious[part] for part in parts)
            self.iou_sums[category or 0] += score or 0.0
            self.shapes[category or 0] += 1
        return own

    def scores(self) -> dict[str, Any]:
        per_category = _ratios(self.iou_sums, self.shapes)
        return super().scores() | {
            "class_miou": _mean(per_category),
            "instance_miou": _ratios(self.iou_sums.sum()[None], self.shapes.sum()[None])[0],
            "per_category_iou": dict(zip(self.parts, per_category, strict=True)),
        }
