"""What an engineer tries first: a forest of decision trees on hand-made features.

It is fitted anew wherever it is needed, in seconds, so nothing of it is ever stored.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..data.dataset import Split
from ..data.splits import strata
from ..names import Array, TaskKind
from ..pipeline.batch import Sample
from ..runs.config import RunConfig
from ..tasks.scores import Tally
from .measures import MOST_SCENE_POINTS, Measures, Sight, measure

_TREES = 60
# In segmentation, how many points of a split are described.
_ROWS = 40_000
# Each leaf holds a share for each class, so this bounds a tree's memory.
_LEAVES_TIMES_CLASSES = 200_000
_ROWS_AT_ONCE = 4096


class Limits(NamedTuple):
    """What keeps the forest quick on any amount of data."""

    clouds: int  # Of a split
    points: int  # In all the files that it learns from

    @classmethod
    def of(cls, kind: TaskKind) -> "Limits":
        if kind.scenes:
            return cls(100, 4_000_000)
        return cls(300 if kind.per_point else 2500, 20_000_000)


def in_turns(groups: Sequence[Hashable], *, shuffle: bool = True) -> list[int]:
    """All rows, in an order in which the groups take turns."""
    rows = np.random.default_rng(0).permutation(len(groups)) if shuffle else np.arange(len(groups))
    seen: dict[Hashable, int] = {}
    turns = {}
    for row in rows.tolist():
        turns[row] = seen[groups[row]] = seen.get(groups[row], 0) + 1
    return sorted(turns, key=turns.__getitem__)


def representatives(groups: Sequence[Hashable], most: int) -> dict[int, int]:
    """At most so many rows, each with how many of its group's it stands for."""
    chosen: dict[Hashable, list[int]] = {}
    for row in in_turns(groups)[:most]:
        chosen.setdefault(groups[row], []).append(row)
    weights = dict.fromkeys(sorted(row for rows in chosen.values() for row in rows), 0)
    for number, row in enumerate(sorted(range(len(groups)), key=lambda row: str(groups[row]))):
        if rows := chosen.get(groups[row]):
            weights[rows[number % len(rows)]] += 1
    return weights


class Forest:
    """Extremely randomised trees, which fit several times as fast as a plain random forest."""

    def __init__(self, table: Array, labels: Array, classes: int, trees: int = _TREES) -> None:
        from sklearn.ensemble import ExtraTreesClassifier  # Slow to import.

        present = len(np.unique(labels))
        if 2 * present > len(labels):  # It would warn that this looks like regression.
            table, labels = table.repeat(2, axis=0), labels.repeat(2)
        leaves = _LEAVES_TIMES_CLASSES // present
        self.classes, self.trees = (
            classes,
            ExtraTreesClassifier(
                trees, max_leaf_nodes=leaves if leaves < len(labels) else None, random_state=0
            ),
        )
        self.trees.fit(table, labels)

    def probabilities(self, table: Array) -> Array:
        """`[R, classes]`."""
        found = np.zeros((len(table), self.classes), np.float32)
        found[:, self.trees.classes_] = self.trees.predict_proba(table)
        return found


class Baseline:
    """Gathers clouds to learn from and clouds to answer, and counts the forest's answers.

    In segmentation it answers some points of each class in a cloud, which stand for the others.
    """

    def __init__(self, run: RunConfig, sight: Sight) -> None:
        self.run, self.sight, self.limits = run, sight, Limits.of(run.task.kind)

    def measure(self, sample: Sample, among: int) -> Measures | None:
        """For one of `among` clouds that are all to be measured."""
        ups = [self.sight.up] if self.sight.up else []
        return measure(sample, self.run, ups, math.ceil(_ROWS / among))

    def tally(
        self, lessons: Sequence[Measures], questions: Sequence[tuple[Measures, int]]
    ) -> Tally | None:
        """Each question comes with how many clouds it stands for. None if it cannot be fitted."""
        if not (lessons and questions):
            return None
        table, labels = stacked(lessons, self.sight)
        if len(np.unique(labels)) < 2:
            return None
        forest = Forest(table, labels, len(self.run.class_names))
        table = stacked([each for each, _ in questions], self.sight)[0]
        sizes = [len(each.labels) for each, _ in questions]
        allowed = self._allowed()
        categories = np.repeat([each.category or 0 for each, _ in questions], sizes)
        guesses = np.empty(len(table), np.int64)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            probabilities = forest.probabilities(table[rows])
            guesses[rows] = np.where(allowed[categories[rows]], probabilities, -1).argmax(axis=1)
        tally = self.run.task.create_tally()
        answers = np.split(guesses, np.cumsum(sizes)[:-1])
        for (question, weight), own in zip(questions, answers, strict=True):
            classes = np.flatnonzero(question.counts)
            truth = classes.repeat(question.counts[classes])
            spread = [np.resize(own[question.labels == n], question.counts[n]) for n in classes]
            pair = torch.from_numpy(truth), torch.from_numpy(np.concatenate(spread))
            for _ in range(weight):
                tally.add(*pair, question.category)
        return tally

    def _allowed(self) -> Array:
        """bool `[categories, classes]`: like the run, it answers only a category's own parts."""
        classes = range(len(self.run.class_names))
        kinds = self.run.parts.values() or [classes]
        return np.array([[label in parts for label in classes] for parts in kinds])

    def tally_splits(self, train: Split, held_out: Split) -> Tally | None:
        samples = list(within(train, self.limits))
        lessons = [found for each in samples if (found := self.measure(each, len(samples)))]
        weights = representatives(strata(held_out).tolist(), self.limits.clouds)
        questions = [
            (found, weight)
            for row, weight in weights.items()
            if (found := self.measure(held_out.samples[row], len(weights)))
        ]
        return self.tally(lessons, questions)


def within(split: Split, limits: Limits) -> Iterator[Sample]:
    """As many of each class as the limits allow."""
    points = 0
    for row in in_turns(strata(split).tolist())[: limits.clouds]:
        yield split.samples[row]
        points += min(len(split.samples[row].points), MOST_SCENE_POINTS)
        if points > limits.points:
            return


def stacked(measures: Sequence[Measures], sight: Sight) -> tuple[Array, Array]:
    """All their rows of features, and the labels."""
    return (
        np.concatenate([each.table(sight) for each in measures]),
        np.concatenate([each.labels for each in measures]),
    )
