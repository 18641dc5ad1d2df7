"""Whether size or up would tell the classes apart, where the network is not to see them.

Forests with and without them are cross-validated on the training clouds, on the same folds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset, Split
from ..data.identity import copy_groups
from ..data.splits import deal_folds, strata
from ..models import PointNetwork
from ..names import AXES, Array, Axis
from ..runs.folder import initial_draws
from .baseline import Forest, Limits, stacked, within
from .config import TrainConfig
from .measures import Measures, Sight, measure
from .plan import Plan

_OBJECTS, _SHAPES_WITH_PARTS = Limits(800, 10**9), Limits(100, 10**9)
_MOST_ROWS, _FOLDS, _TREES, _FEWEST_CLOUDS = 3000, 4, 30, 8
# Advice takes a gain in mean class accuracy, of so much and of such a share of the errors; and a
# fall of the Brier score by `_SURE` standard errors. That score moves with every answer, so it
# shows a gain on fewer clouds. Useless features raise it, which makes chance findings rarer still.
_LEAST_GAIN, _LEAST_SHARE, _SURE, _LIKELY = 0.01, 0.1, 2.3, 1.5
# A score on fewer validation clouds than this has a standard error of several points.
_FEW_TO_VALIDATE = 50
_SUGGESTED_FOLDS = 5


class _Trial(NamedTuple):
    accuracy: float  # The mean over the classes
    losses: Array  # The Brier score of each group of copies

    def is_ahead(self, other: "_Trial", standard_errors: float) -> bool:
        falls = other.losses - self.losses
        return bool(falls.mean() > standard_errors * falls.std(ddof=1) / math.sqrt(len(falls)))

    def beats(self, other: "_Trial") -> bool:
        least = max(_LEAST_GAIN, _LEAST_SHARE * (1 - other.accuracy))
        return self.accuracy - other.accuracy >= least and self.is_ahead(other, _SURE)


def advise(dataset: Dataset, plan: Plan, given: TrainConfig) -> dict[str, Any] | None:
    """The `options` that would help, with the forest's mean class accuracy `without` and `with`.

    Benchmarks have their protocols, and scenes keep both size and up unless told otherwise.
    `given` has the options before the data filled any in.
    """
    if dataset.pipeline is None or plan.run.task.kind.scenes:
        return None
    with initial_draws(plan.config.seed):
        model = plan.run.create_model()
    present, usual = Sight.of(plan.run, model), plan.run.pipeline.network_up
    ups: list[Axis] = []
    if not present.up and given.upright is None and _can_be_upright(model):
        ups = [usual] if given.up else [usual, *(axis for axis in AXES if axis != usual)]
    if present.size and not ups:
        return None
    trials = _Trials.of(plan, [present.up] if present.up else ups)
    if trials is None or trials(present).accuracy > 1 - _LEAST_GAIN:
        return None
    better = _better_sight(trials, present, ups)
    if better == present:
        return None
    options: dict[str, Any] = {"keep_scale": True} if better.size != present.size else {}
    if better.up != present.up:
        options |= {"upright": True} if better.up == usual else {"upright": True, "up": better.up}
    scores = {"without": trials(present).accuracy, "with": trials(better).accuracy}
    return {"options": options, **scores}


def _can_be_upright(model: PointNetwork) -> bool:
    """The option acts on a canonical pose, which is also what frees a network from the order."""
    return model.invariant and model.order_free


def _better_sight(trials: "_Trials", present: Sight, ups: list[Axis]) -> Sight:
    """`present`, unless another surely beats it."""
    sized, upright = present._replace(size=True), present

    def loss(sight: Sight) -> float:
        return float(trials(sight).losses.mean())

    if ups:
        usual, *others = (present._replace(up=up) for up in ups)
        # In a fixed pose every axis tells something, so another must plainly tell more.
        rivals = [each for each in others if trials(each).is_ahead(trials(usual), _LIKELY)]
        upright = min(rivals, key=loss, default=usual)
    both, (single, lesser) = upright._replace(size=True), sorted([sized, upright], key=loss)
    # Features that need both repeat what either tells, so a slight lead alone proves nothing.
    each_adds = trials(both).beats(trials(single)) or (
        trials(both).is_ahead(trials(single), _LIKELY)
        and trials(lesser).is_ahead(trials(present), _LIKELY)
    )
    candidates = [both, single] if each_adds else [single]
    return next((each for each in candidates if trials(each).beats(trials(present))), present)


class _Trials:
    """Cross-validates a forest of any sight, once."""

    def __init__(self, measures: list[Measures], kinds: Array, groups: Array, classes: int) -> None:
        sizes = [len(each.labels) for each in measures]
        self.measures, self.classes = measures, classes
        self.rows = np.random.default_rng(0).permutation(sum(sizes))[:_MOST_ROWS]
        self.folds = deal_folds(kinds, groups, _FOLDS, 0).repeat(sizes)[self.rows]
        self.groups = np.unique(groups.repeat(sizes)[self.rows], return_inverse=True)[1]
        self.done: dict[Sight, _Trial] = {}

    @classmethod
    def of(cls, plan: Plan, ups: list[Axis]) -> "_Trials | None":
        """None if there are too few clouds to tell anything."""
        limits = _SHAPES_WITH_PARTS if plan.run.task.kind.per_point else _OBJECTS
        samples = list(within(plan.train, limits))
        rows = math.ceil(_MOST_ROWS / len(samples))
        pairs = [(each, found) for each in samples if (found := measure(each, plan.run, ups, rows))]
        if len(pairs) < _FEWEST_CLOUDS:
            return None
        split = Split([sample for sample, _ in pairs])
        groups = np.array(copy_groups(split.samples))
        if len(np.unique(groups)) < _FEWEST_CLOUDS:
            return None
        return cls([found for _, found in pairs], strata(split), groups, len(plan.run.class_names))

    def __call__(self, sight: Sight) -> _Trial:
        if sight not in self.done:
            self.done[sight] = self._cross_validate(sight)
        return self.done[sight]

    def _cross_validate(self, sight: Sight) -> _Trial:
        table, labels = (each[self.rows] for each in stacked(self.measures, sight))
        probabilities = np.empty((len(labels), self.classes))
        for fold in np.unique(self.folds):
            held = self.folds == fold
            forest = Forest(table[~held], labels[~held], self.classes, _TREES)
            probabilities[held] = forest.probabilities(table[held])
        right = probabilities.argmax(axis=1) == labels
        accuracy = np.mean([right[labels == label].mean() for label in np.unique(labels)])
        probabilities[np.arange(len(labels)), labels] -= 1
        losses = np.bincount(self.groups, np.square(probabilities).sum(axis=1))
        return _Trial(float(accuracy), losses / np.bincount(self.groups))


def is_small(dataset: Dataset, plan: Plan) -> bool:
    """Whether cross-validation is worth its time."""
    if dataset.pipeline is None or plan.run.task.kind.scenes:
        return False
    clouds = len(plan.train) + len(plan.validation)
    few = len(plan.validation) < _FEW_TO_VALIDATE and clouds < 10 * _FEW_TO_VALIDATE
    return few and clouds >= 2 * _SUGGESTED_FOLDS


def describe_advice(advice: dict[str, Any] | None, *, small: bool) -> list[str]:
    lines = [_sentence(advice)] if advice else []
    if small:
        lines.append(
            "A score on so few clouds is rough. For a surer one, cross-validate: "
            f"train with `folds={_SUGGESTED_FOLDS}`."
        )
    return lines


def _sentence(advice: dict[str, Any]) -> str:
    options = advice["options"]
    subject = {"keep_scale": "size", "upright": "the up axis"}
    conditions = {"keep_scale": "at their true size", "upright": "upright"}
    named = [name for name in subject if name in options]
    keywords = " ".join(
        f"`{name}=True`" if value is True else f'`{name}="{value}"`'
        for name, value in options.items()
    )
    subjects = " and ".join(subject[name] for name in named)
    verb, pronoun = ("separate", "them") if len(named) > 1 else ("separates", "it")
    return (
        f"Advice: {subjects} {verb} the classes, and the network will not see {pronoun}. "
        f"A quick forest gets {advice['with']:.0%} with {pronoun}, and {advice['without']:.0%} "
        f"without. If later clouds are also {' and '.join(conditions[name] for name in named)}, "
        f"add {keywords}."
    )
