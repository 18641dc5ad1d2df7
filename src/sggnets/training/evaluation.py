"""Scoring a run, or a module that was trained elsewhere, under the rotation protocols."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ..data.benchmarks.s3dis import AREAS
from ..data.dataset import Dataset, Request
from ..data.examples import Example, Examples, open_examples
from ..data.folders import class_numbers, raise_together
from ..data.framing import fit_pipeline
from ..data.identity import TrainedOn
from ..data.labels import label_numbers
from ..data.sources import make_request, read_dataset
from ..errors import InputError
from ..inference.devices import Device, Placement, advising_on_memory, is_automatic
from ..inference.pieces import prepared_pieces
from ..io.classes import NEVER_CLASSIFIED
from ..io.cloud import label_name
from ..io.columns import NotACloud
from ..io.progress import progress_bar
from ..models import ModelConfig, PointNetwork
from ..models.adapter import UserNetwork
from ..names import ROTATIONS, Array, Axis, Rotation, Unit, check_choice
from ..nn.layers import evaluating
from ..pipeline.batch import IGNORED
from ..pipeline.pipeline import Conventions, Prepared
from ..runs.config import RunConfig
from ..runs.folder import CONFIG, NetworkCode, find_run, read_run, read_trained_on
from ..tasks.scores import Tally
from .config import make_config
from .plan import options_from_data
from .processes import Processes, join_processes
from .scoring import Question, draw_rotations, score

Data = str | PathLike[str] | Dataset
_UNKNOWN = -2
# What training decided once and for all.
_OF_THE_RUN = ("task", "features", "keep_scale", "tile")


class _Subject(NamedTuple):
    """What is scored."""

    config: RunConfig
    model: PointNetwork
    trained_on: TrainedOn | None = None


def evaluate(
    run: str | PathLike[str] | nn.Module,
    data: Data,
    *,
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
        run: A run folder, a shipped model's name, or the folder of a six-fold run. Or a module
            that was trained elsewhere, on clouds and classes as `load_dataset` gives them.
        data: A benchmark's name, or a folder or archive.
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
        that the network did not see) and `skipped` (tables without coordinates). `baseline` has
        the scores of always answering the commonest `class`.
    """
    for rotation in rotations or ():
        check_choice("rotation", rotation, ROTATIONS)
    make_config({"points": points})  # Checks the range.
    options = {name: value for name, value in options.items() if value is not None}
    of_the_run = {name: options.pop(name) for name in _OF_THE_RUN if name in options}
    request = make_request(options | {"up": up, "units": units, "points": points}, ("test",))
    stated = Conventions(request.columns, up, units, request.colour_range, request.intensity_range)
    tallies: dict[Rotation, Tally] = {}
    counts: Counter[str] = Counter()
    with join_processes(device, start_on_cpu=True) as processes, advising_on_memory():
        automatic = is_automatic(device) and processes.size == 1 and not isinstance(run, nn.Module)
        if isinstance(run, nn.Module):
            subjects = iter([_from_module(run, data, request, of_the_run, accept_terms)])
        elif of_the_run:
            raise InputError(f"`{min(of_the_run)}` is the run's own, and cannot be changed")
        else:
            subjects = _from_folder(run, network, points, processes.device)
        for subject in subjects:
            config = subject.config
            asked = _request_of(config, request)
            examples = open_examples(data, asked, config.pipeline, stated, accept_terms)
            # A run on a benchmark may have been told another up axis than the true one.
            own_data = [examples.name, examples.up] == [config.data.get(k) for k in ("name", "up")]
            data_up = up or (None if own_data and not config.pipeline.tiling else examples.up)
            source = _Questions(subject, examples, asked, replace(stated, up=data_up), processes)
            upright = subject.model.invariant and subject.model.up is not None
            protocols = rotations or (ROTATIONS[:2] if upright else ROTATIONS)
            matrices = draw_rotations(config, protocols, len(examples.readers), seed)
            placement = Placement(subject.model, config.pipeline, automatic=automatic)
            with evaluating(model := placement.model_for(len(examples.readers) * len(protocols))):
                found = score(model, config, source, matrices, processes)
            counts += source.totals()
            for name, tally in found.items():
                if tallies.setdefault(name, tally) is not tally:
                    tallies[name] = tallies[name].pooled_with(tally)
    return {
        "model": config.model,
        "task": config.task.name,
        "display_names": config.display_names,
        "trained_with": config.training.get("rotation"),
        "up": data_up or config.pipeline.up,
        "split": "held-out" if counts["trained on"] else examples.split,
        **{name: counts[name] for name in ("clouds", "strays", "skipped")},
        "baseline": tallies[protocols[0]].baseline(),
        **{name: tally.scores() for name, tally in tallies.items()},
    }


def _from_folder(
    run: str | PathLike[str], network: NetworkCode, points: int | None, device: torch.device
) -> Iterator[_Subject]:
    folds = [Path(run, area) for area in AREAS] if Path(run, AREAS[0], CONFIG).is_file() else [run]
    for fold in folds:
        config, model = read_run(fold, network)
        if points is not None:
            config = replace(config, pipeline=replace(config.pipeline, points=points))
        known = read_trained_on(find_run(fold))
        yield _Subject(config, model.to(device), None if known is None else TrainedOn(known))


def _from_module(
    module: nn.Module, data: Data, request: Request, given: dict[str, Any], accept_terms: bool
) -> _Subject:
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
        return _Subject(run, module)
    return _Subject(run, UserNetwork(ModelConfig(len(names), **options), module))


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


class _Questions:
    """One process's share of the examples, prepared as for prediction."""

    def __init__(
        self,
        subject: _Subject,
        examples: Examples,
        request: Request,
        stated: Conventions,
        processes: Processes,
    ) -> None:
        self.subject, self.examples, self.stated = subject, examples, stated
        self.processes = processes
        self.counts: Counter[str] = Counter()
        self.errors: list[str] = []
        config = subject.config
        self.numbers = label_numbers(
            config.class_names, config.pipeline, request, per_point=config.task.kind.per_point
        )

    def __iter__(self) -> Iterator[Question]:
        readers, processes = self.examples.readers, self.processes
        with progress_bar(processes.is_first) as bar:
            rows = range(processes.rank, len(readers), processes.size)
            for row in bar.track(rows, description="Testing"):
                try:
                    question = self._ask(row, readers[row]())
                except NotACloud:
                    self.counts["skipped"] += 1
                except InputError as error:
                    self.errors.append(str(error))
                else:
                    if question and not self.errors:  # After one, only further ones matter.
                        yield from self._in_pieces(question)

    def _in_pieces(self, question: Question) -> Iterator[Question]:
        for rows, piece in prepared_pieces(question.prepared, self.subject.config.pipeline):
            yield question._replace(prepared=piece, truth=question.truth[rows])

    def totals(self) -> Counter[str]:
        """Over all processes, each of which learns of the others' bad files."""
        raise_together([text for each in self.processes.gather(self.errors) for text in each])
        totals: Counter[str] = sum(self.processes.gather(self.counts), Counter())
        if not totals["clouds"]:
            cause = "it has no test clouds"
            if totals["trained on"]:
                cause = "the run was trained on all of these clouds; test it on others"
            raise InputError(f"{self.examples.name}: {cause}")
        return totals

    def _ask(self, row: int, example: Example) -> Question | None:
        config, _, trained_on = self.subject
        prepared = config.pipeline.prepare(example.cloud, self.stated)
        # A benchmark's test split is scored whole, as everyone else scores it.
        if trained_on and not self.examples.benchmark and trained_on.has(example.cloud, prepared):
            self.counts["trained on"] += 1
            return None
        truth = self._truth(example, prepared)
        category = config.task.category_number(example.category if config.parts else None)
        self.counts.update(clouds=1, strays=prepared.sample.strays)
        sample = prepared.sample._replace(category=category)
        return Question(row, prepared._replace(sample=sample), truth)

    def _truth(self, example: Example, prepared: Prepared) -> Array:
        """Numbered as the run numbers its classes."""
        config, cloud = self.subject.config, example.cloud
        truth = np.asarray(class_numbers(example.labels, self.numbers, _UNKNOWN))
        if truth.ndim:  # Noise is no class of the run's, since training left it out.
            truth[prepared.left_out & (truth == _UNKNOWN)] = IGNORED
            if (codes := cloud.asprs_classes) is not None and np.array_equal(codes, example.labels):
                truth[(codes == NEVER_CLASSIFIED) & (truth == _UNKNOWN)] = IGNORED
            if (marked := config.pipeline.marked_noise(cloud)) is not None:
                truth[marked] = IGNORED
        if (truth == _UNKNOWN).any():
            unknown = label_name(example.labels.item(int(truth.argmin())))
            raise InputError(
                f"{cloud.source}: the run has no class {unknown!r}; "
                f"it knows {', '.join(config.class_names)}"
            )
        return truth
