"""Scoring a run, or a module that was trained elsewhere, under the rotation protocols."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from ..data.dataset import Dataset, Request
from ..data.examples import Examples, open_examples
from ..data.framing import fit_pipeline
from ..data.identity import TrainedOn
from ..data.sources import make_request, read_dataset
from ..errors import InputError
from ..inference.devices import Device, Placement, advising_on_memory, is_automatic
from ..models import ModelConfig, PointNetwork
from ..models.adapter import UserNetwork
from ..names import PROTOCOL_NAMES, ROTATIONS, SCORE_NAMES, Axis, Rotation, Unit, check_choice
from ..nn.layers import evaluating
from ..pipeline.pipeline import Conventions
from ..runs.config import RunConfig
from ..runs.folder import CONFIG, NetworkCode, find_run, read_run, read_trained_on
from ..tasks.scores import Tally
from .comparison import Comparison, Outcome
from .config import make_config
from .error_report import check_place, write_report
from .folds import over_folds, read_held_out, read_scheme
from .mistakes import Mistakes, WrongClass, WrongPoints
from .plan import options_from_data
from .processes import Processes, join_processes
from .questions import Questions, Subject
from .scoring import Question, draw_rotations, score

Data = str | PathLike[str] | Dataset
# What training decided once and for all.
_OF_THE_RUN = ("task", "features", "keep_scale", "tile")


class _Exam(NamedTuple):
    """What every run that is scored has in common; see `evaluate`."""

    data: Data
    request: Request
    stated: Conventions
    accept_terms: bool
    rotations: Sequence[Rotation] | None
    seed: int
    processes: Processes
    automatic_device: bool
    with_forest: bool
    with_mistakes: bool


class _Scored(NamedTuple):
    """One run's results."""

    config: RunConfig
    fold: str | None
    data_name: str
    split: str
    up: Axis
    counts: Counter[str]
    tallies: dict[Rotation, Tally]
    forest: Outcome | None
    mistakes: tuple[list[WrongClass], list[WrongPoints]]


def evaluate(
    run: str | PathLike[str] | nn.Module,
    data: Data,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    forest: bool = True,
    rotations: Sequence[Rotation] | None = ROTATIONS,
    up: Axis | None = None,
    units: Unit | None = None,
    points: int | None = None,
    seed: int = 0,
    accept_terms: bool = False,
    network: NetworkCode = None,
    device: Device = None,
    **options: Any,
) -> dict[str, Any]:
    """Score the answers that `predict` gives on a test split, for every point of it.

    In a user's folder, only clouds that the run was not trained on count.

    Args:
        run: A run folder, a shipped model's name, or a folder of folds. Or a module
            that was trained elsewhere, on clouds and classes as `load_dataset` gives them.
            Each fold of a cross-validation is scored on the training clouds that it held out.
        data: A benchmark's name, or a folder or archive.
        out: A folder for the errors under the first protocol: errors.html, errors.csv,
            confusion.png and confusion.csv.
        overwrite: Replace those files if they exist.
        forest: Fit the baseline, which takes some seconds.
        rotations: The protocols to test under: "none", "z" (about the up axis) and "so3".
            None leaves "so3" out for a model that is invariant only about the up axis.
        up: The data's up axis, if it is neither a benchmark's own nor the run's.
        units: Those of files that declare none, if the model keeps scale and knows others.
        points: How many the network reads, if not as many as in training.
        seed: Of the rotations. The same seed gives the same answer.
        accept_terms: Download a benchmark whose terms you have accepted.
        network: The code of a network of your own, as for `load`.
        device: Where a run is scored, as for `load`. A module stays where it is.
        **options: Training's options for the data where this data differs, such as `columns` and
            `label_field`. For a module, any of `load_dataset`'s.

    Returns:
        The scores of each protocol under its name, from 0 to 1; and `model`, `task`,
        `display_names` (of the classes),
        `trained_with` (its training protocol, if known), `up`, `split`, `clouds`, `strays` (points
        that the network did not see) and `skipped` (tables without coordinates). `commonest` has
        the scores of always answering the commonest `class`. `baseline` has those of a forest on
        hand-made features; or if the data has no training clouds, it is `commonest`. Its `method`
        says which. For folds, the counts are pooled, and there are also each one's scores in
        `folds`, their `mean`, and their standard deviation in `spread`.
    """
    for rotation in rotations or ():
        check_choice("rotation", rotation, ROTATIONS)
    make_config({"points": points})  # Checks the range.
    options = {name: value for name, value in options.items() if value is not None}
    of_the_run = {name: options.pop(name) for name in _OF_THE_RUN if name in options}
    request = make_request(options | {"up": up, "units": units, "points": points}, ("test",))
    stated = Conventions(request.columns, up, units, request.colour_range, request.intensity_range)
    if out is not None:
        check_place(Path(out), data, overwrite)
    with join_processes(device, start_on_cpu=True) as processes, advising_on_memory():
        automatic = is_automatic(device) and processes.size == 1 and not isinstance(run, nn.Module)
        if isinstance(run, nn.Module):
            subjects = iter([_from_module(run, data, request, of_the_run, accept_terms)])
        elif of_the_run:
            raise InputError(f"`{min(of_the_run)}` is the run's own, and cannot be changed")
        else:
            subjects = _from_folder(Path(run), network, points, processes.device)
        wanted = automatic, forest, out is not None
        exam = _Exam(data, request, stated, accept_terms, rotations, seed, processes, *wanted)
        runs = [_score(subject, exam) for subject in subjects]
    result = _result(runs)
    if out is not None and processes.is_first:
        _report(Path(out), runs, result)
    return result


def _score(subject: Subject, exam: _Exam) -> _Scored:
    config, stated = subject.config, exam.stated
    request = _request_of(config, exam.request)
    if subject.held_out:  # These were read in the run's units, however unusual their size.
        stated = replace(stated, units=stated.units or config.pipeline.units)

    def questions(splits: tuple[str, ...], enough: int | None = None) -> Questions:
        asked = replace(request, enough=enough)
        found = open_examples(exam.data, asked, config.pipeline, stated, exam.accept_terms, splits)
        own = replace(stated, up=stated.up or _up_of(found, config))
        return Questions(subject, found, request, own, exam.processes)

    test = questions(("train", "validation") if subject.held_out else ())
    upright = subject.model.invariant and subject.model.up is not None
    protocols = exam.rotations or (ROTATIONS[:2] if upright else ROTATIONS)
    comparison = Comparison(test, questions) if exam.with_forest else None
    mistakes = Mistakes(test, protocols[0]) if exam.with_mistakes else None

    def notice(question: Question) -> None:
        for each in (comparison, mistakes):
            if each:
                each.notice(question)

    size, watch = len(test.examples.readers), mistakes.add if mistakes else None
    matrices = draw_rotations(config, protocols, size, exam.seed)
    placement = Placement(subject.model, config.pipeline, automatic=exam.automatic_device)
    with evaluating(model := placement.model_for(size * len(protocols))):
        tallies = score(model, config, test.unseen(notice), matrices, exam.processes, watch=watch)
    counts = test.totals()
    split = "held-out" if counts["trained on"] else test.examples.split
    return _Scored(
        config,
        subject.fold,
        test.examples.name,
        "cross-validation" if subject.held_out else split,
        test.stated.up or config.pipeline.up,
        counts,
        tallies,
        comparison.outcome() if comparison else None,
        mistakes.gathered() if mistakes else ([], []),
    )


def _up_of(examples: Examples, run: RunConfig) -> Axis | None:
    """A run on a benchmark may have been told another up axis than the true one."""
    own_data = [examples.name, examples.up] == [run.data.get(key) for key in ("name", "up")]
    return None if own_data and not run.pipeline.tiling else examples.up


def _pooled(tallies: Sequence[Tally]) -> Tally:
    return reduce(lambda first, second: first.pooled_with(second), tallies)


def _scores(runs: Sequence[_Scored], with_forest: bool) -> dict[str, Any]:
    """Of each protocol and both baselines, from the runs' pooled counts."""
    tallies = {name: _pooled([each.tallies[name] for each in runs]) for name in runs[0].tallies}
    baseline = commonest = next(iter(tallies.values())).baseline() | {"method": "commonest"}
    if with_forest:
        forests = [each.forest for each in runs if each.forest]
        baseline = forests[0].facts | _pooled([each.tally for each in forests]).scores()
    scores = {str(name): tally.scores() for name, tally in tallies.items()}
    return {"baseline": baseline, "commonest": commonest, **scores}


def _result(runs: Sequence[_Scored]) -> dict[str, Any]:
    first, with_forest = runs[0], all(each.forest for each in runs)
    counts: Counter[str] = sum((each.counts for each in runs), Counter())
    result = {
        "model": first.config.model,
        "task": first.config.task.name,
        "display_names": first.config.display_names,
        "trained_with": first.config.training.get("rotation"),
        "up": first.up,
        "split": first.split,
        **{name: counts[name] for name in ("clouds", "strays")},
        "skipped": first.counts["skipped"],  # Every fold meets the same files.
        **_scores(runs, with_forest),
    }
    if first.fold is None:
        return result
    folds = {str(each.fold): _scores([each], with_forest) for each in runs}
    return result | over_folds(folds, first.config.task.headlines)


def _report(out: Path, runs: Sequence[_Scored], result: dict[str, Any]) -> None:
    first, protocol = runs[0], next(iter(runs[0].tallies))
    scores = ", ".join(
        f"{SCORE_NAMES[key]} {score:.1%}"
        for key in first.config.task.headlines
        if (score := result[protocol][key]) is not None
    )
    heading = (
        f"Errors of {first.config.model} on {first.data_name}",
        f"{result['clouds']:,} clouds of the {first.split} split, "
        f"with rotation {PROTOCOL_NAMES[protocol]}: {scores}.",
    )
    counts = _pooled([each.tallies[protocol] for each in runs]).confusion_matrix.numpy()
    classes = [wrong for each in runs for wrong in each.mistakes[0]]
    points = [wrong for each in runs for wrong in each.mistakes[1]]
    write_report(out, first.config, heading, counts, (classes, points))


def _from_folder(
    run: Path, network: NetworkCode, points: int | None, device: torch.device
) -> Iterator[Subject]:
    scheme = read_scheme(run)
    if scheme and not (run / scheme.names[-1] / CONFIG).is_file():
        raise InputError(f"{run}: not all of its folds are trained; resume it")
    names: Sequence[str | None] = scheme.names if scheme else [None]
    for name in names:
        folder = run / name if name else run
        config, model = read_run(folder, network)
        if points is not None:
            config = replace(config, pipeline=replace(config.pipeline, points=points))
        known = read_trained_on(find_run(folder))
        held_out = TrainedOn(read_held_out(run, name)) if name and scheme and scheme.folds else None
        trained_on = None if known is None else TrainedOn(known)
        yield Subject(config, model.to(device), trained_on, name, held_out)


def _from_module(
    module: nn.Module, data: Data, request: Request, given: dict[str, Any], accept_terms: bool
) -> Subject:
    """The pipeline and the classes are those that training would take from the data."""
    if isinstance(module, PointNetwork):
        given = {"task": module.config.task, "keep_scale": module.config.keep_scale} | given
    config = make_config(given)
    request = replace(request, splits=("train", "test"), task=config.task, features=config.features)
    dataset = data if isinstance(data, Dataset) else read_dataset(data, request, accept_terms)
    pipeline = fit_pipeline(
        dataset,
        dataset.splits.get("train") or next(iter(dataset.splits.values())),
        points=request.points,
        up=request.up,
        units=request.units,
        keep_scale=config.keep_scale,
        tile=config.tile,
    )
    options, names = options_from_data(dataset, pipeline), dataset.class_names
    run = RunConfig(type(module).__name__, options, names, pipeline, dataset.parts)
    if isinstance(module, PointNetwork):
        return Subject(run, module)
    return Subject(run, UserNetwork(ModelConfig(len(names), **options), module))


def _request_of(run: RunConfig, given: Request) -> Request:
    """The run's own choice of test data, unless the caller gives another."""
    return replace(
        given,
        task=run.task.name,
        features=tuple(run.pipeline.features),
        points=run.pipeline.points,
        up=None,
        subset=given.subset or run.data.get("subset"),
        hold_out=given.hold_out or run.data.get("hold_out"),
        ignore_labels=given.ignore_labels or run.data.get("ignore_labels"),
    )
