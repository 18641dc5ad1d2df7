"""The last step of training: fitting the temperature, and the threshold for unknown objects."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..models import PointNetwork
from ..names import Array
from ..nn.layers import evaluating
from ..pipeline.batch import Sample
from ..runs.config import RunConfig
from ..runs.folder import read_weights, write_weights
from ..tasks.base import device_of, sizes_read
from ..tasks.calibration import Calibration
from ..tasks.novelty import Evidence
from .cases import Cases, Examiner, part_of_scene, scanned, thinned
from .detection import FEWEST_FOR_THRESHOLD, Trial, Trials, fit_detector
from .non_objects import KINDS, make_non_object
from .processes import Processes
from .temperature import Answers, fit_temperature

Item = TypeVar("Item")

# The most clouds that are shown, which bounds the time.
_TRAINING_OBJECTS, _PLAIN, _CHANGED, _TRAINING_SCENES, _NON_OBJECTS = 3000, 1500, 400, 8, 12
_REPEATS = 3  # Of a cloud of a small set, each time changed in another way
_FEWEST_FOR_DETECTOR = 8  # Training clouds
# What an answer counts as. Neighbouring points err together, and so do the scans of one cloud.
_POINT_WEIGHT, _CHANGED_WEIGHT = 0.01, 0.1
# Over the clouds of a class, what the training clouds count as together. A network knows them too
# well, but without them the few scans of a tiny set would make it doubt everything.
_TRAINING_WEIGHT = 100
_DOUBT = 0.25  # However many objects are right, this much of one more is taken to be wrong.


class _Shown(NamedTuple):
    """Some objects as they are, as simulated scans, and thinned."""

    plain: Cases
    scans: Cases
    sparse: Cases
    sources: Tensor | None  # The training cloud of each changed one; None if they are new


def calibrate(
    folder: Path,
    model: PointNetwork,
    run: RunConfig,
    train: Sequence[Sample],
    validation: Sequence[Sample],
    processes: Processes | None = None,
) -> Calibration:
    """Fit a calibration to the weights in a run folder, and store it with them.

    Args:
        model: The run's network, which is given those weights.
        train, validation: Prepared clouds, as a `Dataset` has them. Training clouds stand in
            for validation clouds that are too few.
        processes: Those that all make this call, and share the work.
    """
    processes = processes or Processes(device_of(model))
    state, *_ = processes.gather(read_weights(folder, run)[0] if processes.is_first else None)
    model.load_state_dict(state)
    fit = _fit_to_scenes if run.task.kind.scenes else _fit_to_objects
    with evaluating(model):
        calibration = fit(Examiner(model, run, processes), train, validation)
    if processes.is_first:
        write_weights(folder, state, calibration)
    return calibration


def objects_shown(train: int, validation: int) -> int:
    """About how many clouds the network reads in calibrating, for splits of these sizes."""
    train, validation = min(train, _TRAINING_OBJECTS), min(validation, _PLAIN)
    sources = [validation, train] if validation < FEWEST_FOR_THRESHOLD else [validation]
    changed = sum(2 * min(_REPEATS * count, _CHANGED) for count in sources)
    return train + validation + changed + len(KINDS) * min(train, _NON_OBJECTS)


def _fit_to_scenes(
    examiner: Examiner, train: Sequence[Sample], validation: Sequence[Sample]
) -> Calibration:
    if validation:
        cases = examiner.ask(validation)
    else:
        cases = examiner.ask(_evenly(train, _TRAINING_SCENES), part_of_scene)
    count = len(cases.right)
    conditions, weights = torch.zeros(count, 2), torch.full((count,), _POINT_WEIGHT)
    fitted = fit_temperature(Answers(cases.probabilities, cases.right, conditions, weights))
    return Calibration(fitted[0], fitted[1:], torch.ones(()))


def _fit_to_objects(
    examiner: Examiner, train: Sequence[Sample], validation: Sequence[Sample]
) -> Calibration:
    pipeline, per_point = examiner.run.pipeline, examiner.run.task.kind.per_point
    classes = np.array([(each.category or 0) if per_point else each.labels for each in train])
    rows = _balanced(classes, _TRAINING_OBJECTS)
    train, classes = [train[row] for row in rows], classes[rows]
    validation, trained_on = _evenly(validation, _PLAIN), examiner.ask(train)
    shown = [_show(examiner, validation, None)] if validation else []
    if len(validation) < FEWEST_FOR_THRESHOLD:
        shown.append(_show(examiner, train, trained_on))

    usual_size = sizes_read(pipeline, train).quantile(0.1)
    calibration = plain = Calibration(torch.zeros(()), torch.zeros(2), usual_size)
    if len(train) >= _FEWEST_FOR_DETECTOR:
        detector = fit_detector(
            trained_on.of_objects.embeddings,
            torch.from_numpy(classes),
            Trials._make(zip(*(_trials(each, calibration) for each in shown), strict=True)),
            _non_objects(examiner, _evenly(train, _NON_OBJECTS)),
        )
        calibration = calibration._replace(detector=detector)

    # The novelty of a training cloud says nothing of a new one's.
    conditioned = calibration if len(validation) >= FEWEST_FOR_THRESHOLD else plain
    tables = []
    for each in shown:
        is_new = each.sources is None
        count = len(validation) if is_new else len(train) / len(np.unique(classes))
        doubt = 0.0 if per_point else _DOUBT / (count + 1)
        as_they_are = 1.0 if is_new else _TRAINING_WEIGHT / (count * len(train))
        ways = [
            (each.plain, as_they_are),
            (each.scans, _CHANGED_WEIGHT),
            (each.sparse, _CHANGED_WEIGHT),
        ]
        for cases, weight in ways:
            conditions = conditioned.conditions(cases.of_objects)[0][cases.clouds]
            # The points of an object say more than one answer, but far less than their number.
            weights = weight / torch.bincount(cases.clouds)[cases.clouds].sqrt()
            tables.append((cases.probabilities, cases.right * (1 - doubt), conditions, weights))
    fitted = fit_temperature(Answers._make(map(torch.cat, zip(*tables, strict=True))))
    return calibration._replace(log_temperature=fitted[0], slopes=fitted[1:])


def _show(examiner: Examiner, samples: Sequence[Sample], trained_on: Cases | None) -> _Shown:
    rows = _evenly([*range(len(samples))] * _REPEATS, _CHANGED)
    chosen = [samples[row] for row in rows]
    scans, sparse = examiner.ask(chosen, scanned), examiner.ask(chosen, thinned)
    if trained_on is None:
        return _Shown(examiner.ask(samples), scans, sparse, None)
    return _Shown(trained_on, scans, sparse, torch.tensor(rows))


def _trials(shown: _Shown, calibration: Calibration) -> tuple[Trial, Trial, Trial]:
    def trial(cases: Cases, sources: Tensor | None) -> Trial:
        return Trial(cases.of_objects, calibration.sparsity(cases.of_objects.sizes), sources)

    plain, scans, sparse, sources = shown
    themselves = None if sources is None else torch.arange(len(plain.of_objects.sizes))
    return trial(plain, themselves), trial(scans, sources), trial(sparse, sources)


def _non_objects(examiner: Examiner, like: Sequence[Sample]) -> list[Evidence]:
    return [
        examiner.ask(like, partial(make_non_object, kind, density)).of_objects
        for kind, density in KINDS
    ]


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    rows = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[row] for row in rows]


def _balanced(classes: Array, most: int) -> list[int]:
    """About `most` rows, in order of class. It is the common classes that lose some."""
    members = [np.flatnonzero(classes == each).tolist() for each in np.unique(classes)]
    share = max(_FEWEST_FOR_DETECTOR, most // len(members))
    return [row for rows in members for row in _evenly(rows, share)]
