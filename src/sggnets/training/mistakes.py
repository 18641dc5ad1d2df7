"""Which clouds a run gets wrong, noted while it is scored."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..names import Array, Rotation
from ..pictures.solid import MOST_POINTS
from ..pictures.view import View
from ..pictures.views import view_cloud
from ..tasks.base import Answer
from ..tasks.scores import OverlapTally
from .questions import Questions
from .scoring import Question

TOP, _MOST_CONFUSIONS = 3, 20
# Pictures of a scene take a second each.
_MOST_SCENES, _MOST_OBJECTS = 6, 12


class WrongClass(NamedTuple):
    file: str
    truth: int
    top: list[tuple[int, float]]  # The likeliest classes, with their probabilities
    true_probability: float
    known: bool
    view: Callable[[], View] | None = None  # It reads the file again, since few of them are drawn.


class WrongPoints(NamedTuple):
    file: str
    points: int  # Those that have a true label
    wrong: int
    miou: float  # Over the classes that the file has
    # The commonest: a true class, the answer, and how often. One past the last class is no label.
    confusions: list[tuple[int, int, int]]
    view: View | None = None


@dataclass
class _Cloud:
    """A cloud whose pieces are still coming."""

    row: int
    name: str
    size: int
    tally: OverlapTally
    drawn: list[tuple[Array, Array, Array]] = field(default_factory=list)


class Mistakes:
    """Those of one run, under one protocol."""

    def __init__(self, test: Questions, protocol: Rotation) -> None:
        self.test, self.protocol, self.run = test, protocol, test.subject.config
        self.sizes: dict[int, int] = {}
        self.classes: list[tuple[int, WrongClass]] = []
        self.worst: list[WrongPoints] = []
        self.others: list[WrongPoints] = []
        self.open: _Cloud | None = None

    def notice(self, question: Question) -> None:
        self.sizes[question.row] = len(question.prepared.places)

    def add(self, protocol: Rotation, question: Question, answer: Answer, labels: Tensor) -> None:
        if protocol != self.protocol:
            return
        if self.run.task.kind.per_point:
            self._add_piece(question, labels)
        elif (truth := int(question.truth)) != int(labels):
            assert answer.probabilities is not None
            shares = answer.probabilities.numpy()
            top = [(int(n), float(shares[n])) for n in np.argsort(-shares, kind="stable")[:TOP]]
            found = WrongClass(self._name(question), truth, top, float(shares[truth]), answer.known)
            self.classes.append((question.row, found))

    def _name(self, question: Question) -> str:
        """A benchmark's shapes may have no files of their own, and go by their numbers."""
        name = question.prepared.sample.name
        return f"{name} #{question.row}" if name == self.test.examples.name else name

    def _add_piece(self, question: Question, labels: Tensor) -> None:
        row, prepared, truth = question
        if self.open is None or self.open.row != row:
            self._close()
            tally = OverlapTally(self.run.class_names)
            self.open = _Cloud(row, self._name(question), self.sizes.pop(row), tally)
        self.open.tally.add(torch.from_numpy(truth), labels)
        draws = np.random.default_rng(row).random(len(truth), np.float32)
        kept = (draws < MOST_POINTS / self.open.size) & (prepared.places >= 0)
        points = prepared.sample.points[prepared.places[kept]]
        self.open.drawn.append((points, labels.numpy()[kept], truth[kept]))

    def _close(self) -> None:
        cloud, self.open = self.open, None
        if cloud is None:
            return
        counts = cloud.tally.confusion_matrix.numpy()
        if not (confusions := commonest_confusions(counts)):
            return
        wrong, miou = sum(count for _, _, count in confusions), cloud.tally.scores()["miou"]
        found = WrongPoints(
            cloud.name, int(counts.sum()), wrong, miou, confusions[:_MOST_CONFUSIONS]
        )
        found = found._replace(view=self._labelled_view(cloud))
        self.worst = worst_first([*self.worst, found], self.run.task.kind.scenes)
        if self.worst[-1].view is None:
            self.others.append(self.worst.pop())

    def _labelled_view(self, cloud: _Cloud) -> View:
        points, labels, truth = map(np.concatenate, zip(*cloud.drawn, strict=True))
        pipeline, scene = self.run.pipeline, self.run.task.kind.scenes
        names = list(self.run.display_names.values())
        return View(
            points,
            labels=labels,
            class_names=names,
            up=pipeline.network_up,
            predicted=True,
            truth=truth,
            truth_names=names,
            unit=pipeline.units if scene else None,
            scene=scene,
        )

    def _plain_view(self, row: int) -> View:
        cloud, pipeline = self.test.examples.readers[row]().cloud, self.run.pipeline
        declared = cloud.declared.up if pipeline.follow_declared_up else None
        view = view_cloud(cloud, "", self.test.stated.up or declared or pipeline.up)
        return view._replace(scene=False)

    def gathered(self) -> tuple[list[WrongClass], list[WrongPoints]]:
        """Of all processes."""
        self._close()
        classes: list[WrongClass] = []
        points: list[WrongPoints] = []
        own = self.classes, self.worst + self.others
        for of_classes, of_points in self.test.processes.gather(own):
            classes += [
                found._replace(view=partial(self._plain_view, row)) for row, found in of_classes
            ]
            points += of_points
        return classes, points


def worst_first(files: list[WrongPoints], scenes: bool) -> list[WrongPoints]:
    """By their share of wrong points. Only the first few keep their views."""
    most = _MOST_SCENES if scenes else _MOST_OBJECTS
    files = sorted(files, key=lambda each: (-each.wrong / each.points, each.file))
    return files[:most] + [each._replace(view=None) if each.view else each for each in files[most:]]


def commonest_confusions(counts: Array) -> list[tuple[int, int, int]]:
    """The true class, the answer and the count of each cell off a confusion matrix's diagonal."""
    cells = [(int(row), int(column)) for row, column in np.argwhere(counts) if row != column]
    ranked = Counter({cell: int(counts[cell]) for cell in cells}).most_common()
    return [(*cell, count) for cell, count in ranked]
