"""The baseline's score on the clouds that a run is tested on."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..data.identity import Index, signature
from ..errors import InputError
from ..names import Array
from ..tasks.scores import Tally
from .baseline import Baseline, in_turns, representatives
from .measures import Measures, Sight
from .questions import Questions, labelled
from .scoring import Question

# So many of a benchmark's scenes are read, since how many points they have shows only then.
_BENCHMARK_SCENES = 12


class Outcome(NamedTuple):
    tally: Tally
    facts: dict[str, Any]


class Comparison:
    """Notices the test clouds as they pass, so that none is read twice.

    Args:
        open_training: Gives the questions of some splits, of which so many clouds are enough.
    """

    def __init__(
        self, test: Questions, open_training: Callable[[tuple[str, ...], int], Questions]
    ) -> None:
        run = test.subject.config
        self.test, self.baseline = test, Baseline(run, Sight.of(run, test.subject.model))
        limit = self.baseline.limits.clouds
        splits = ("train",) if test.examples.split == "validation" else ("train", "validation")
        self.training: Questions | None
        try:
            self.training = open_training(
                splits, _BENCHMARK_SCENES if run.task.kind.scenes else limit
            )
        except InputError:  # Only a benchmark's test files may be there.
            self.training = None
        has_lessons = self.training is not None and bool(self.training.examples.readers)
        # Without splits, only the run's own clouds are known not to be tested.
        if test.examples.split == "all" and test.subject.trained_on is None:
            has_lessons = False
        groups = test.examples.groups
        # The run's own training clouds may be among them, and will not be noticed.
        is_mixed = test.examples.split == "all" and test.examples.name == run.data.get("name")
        unseen = len(groups) - run.data.get("train_clouds", 0) if is_mixed else 0
        unseen = unseen if unseen > 0 else max(len(groups), 1)
        self.weights = representatives(groups, limit * len(groups) // unseen) if has_lessons else {}
        self.expected = min(limit, unseen)
        self.noticed: list[tuple[int, Measures, Array]] = []

    def notice(self, question: Question) -> None:
        if question.row in self.weights:
            sample = labelled(question)
            if found := self.baseline.measure(sample, self.expected):
                self.noticed.append((question.row, found, signature(sample.points)))

    def outcome(self) -> Outcome | None:
        """The same in every process. None if there is nothing to learn from."""
        noticed = [each for own in self.test.processes.gather(self.noticed) for each in own]
        if not noticed:
            return None
        noticed.sort(key=lambda each: each[0])
        lessons = self._lessons(Index(np.stack([mark for _, _, mark in noticed])))
        questions = [(found, self.weights[row]) for row, found, _ in noticed]
        if (tally := self.baseline.tally(lessons, questions)) is None:
            return None
        sight, kind = self.baseline.sight, self.baseline.run.task.kind
        facts = {
            "method": "forest",
            "training_clouds": len(lessons),
            "sees_size": sight.size,
            "sees_up": sight.up is not None,
            "sampled": kind.per_point or len(self.weights) < len(self.test.examples.readers),
        }
        return Outcome(tally, facts)

    def _lessons(self, tested: Index) -> list[Measures]:
        """The clouds that the run was trained on; or if it knows other data, the training split."""
        assert self.training is not None
        examples, limits = self.training.examples, self.baseline.limits
        rows = in_turns(examples.groups)[: limits.clouds]
        known: list[Measures] = []
        others: list[Measures] = []
        points = 0
        for question, is_known in self.training.usable(rows):
            sample = labelled(question)
            among = min(len(rows), math.ceil(limits.points / len(sample.points)))
            is_tested = len(tested.matches(signature(sample.points))) > 0
            if not is_tested and (found := self.baseline.measure(sample, among)):
                (known if is_known else others).append(found)
                points += len(sample.points)
            if points > limits.points:
                break
        same_name = examples.name == self.baseline.run.data.get("name")
        is_own_data = len(known) > (0 if same_name else len(others))
        return known if is_own_data or self.test.examples.split == "all" else known + others
