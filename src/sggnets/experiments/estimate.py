"""How long runs will take: a little of their own training and testing, timed and scaled up."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple, TypeVar

import torch

from ..data.dataset import Dataset, Request, Split
from ..data.identity import signatures
from ..data.sources import read_dataset
from ..errors import InputError
from ..models import PointNetwork
from ..pipeline.batch import Sample
from ..runs.folder import initial_draws
from ..tasks.base import clouds_per_batch
from ..training.calibration import objects_shown
from ..training.config import TrainConfig, make_config
from ..training.log import Log
from ..training.loop import Trainer
from ..training.plan import Plan, make_plan, request_for
from ..training.processes import Processes, join_processes
from .catalogue import BENCHMARKS, Cell
from .stand_ins import stand_in
from .store import Store

Value = TypeVar("Value")

# Steps are timed until there are this many, or they have taken this long.
_STEPS, _SECONDS = 5, 2.0


class Estimate(NamedTuple):
    runs: int  # That are unfinished
    seconds: float
    not_downloaded: list[str]  # Benchmarks whose published sizes were taken


@dataclass
class _Work:
    """What is left of runs that differ only in seed and rotation, and so cost the same."""

    cell: Cell
    config: TrainConfig
    epochs: dict[Path, int] = field(default_factory=dict)  # By run folder
    tests: dict[Path, Cell] = field(default_factory=dict)  # By file of scores

    @property
    def requests(self) -> tuple[Request, Request]:
        return request_for(self.config), request_for(self.config, ("test",))


class _Data(NamedTuple):
    """A benchmark as training reads it and as testing does, and how long each reading takes."""

    train: Dataset
    test: Dataset
    train_seconds: float = 0.0
    test_seconds: float = 0.0


def estimate(store: Store, cells: Iterable[Cell], seeds: Iterable[int]) -> Estimate:
    """Data that the runs could not use is refused. Nothing is downloaded, and no run is changed."""
    left = _work_left(store, cells, list(seeds))
    on_disk: dict[tuple[str, Request, Request], list[_Work]] = {}
    absent = [work for work in left if not store.has_data(work.cell)]
    for work in left:
        if store.has_data(work.cell):
            on_disk.setdefault((store.place(work.cell), *work.requests), []).append(work)

    seconds = 0.0
    with join_processes() as processes:
        # Bad data shows before anything is timed, and the cache is filled, as runs will find it.
        with processes.first_on_each_machine():
            for source in on_disk:
                _read(*source)
        for source, works in on_disk.items():
            data = _read(*source)
            seconds += sum(_seconds(store, work, data, processes) for work in works)
        seconds += sum(_published_seconds(store, work, processes) for work in absent)
    runs = sum(len(work.epochs) for work in left)
    return Estimate(runs, seconds, sorted({work.cell.data for work in absent}))


def _work_left(store: Store, cells: Iterable[Cell], seeds: list[int]) -> list[_Work]:
    found: dict[str, _Work] = {}
    for cell in cells:
        for seed in seeds:
            scores = store.scores_file(cell, seed)
            if scores is None or scores.exists():
                continue
            options = store.options(cell, seed)
            key = json.dumps([cell.data, options | {"seed": 0, "rotation": ""}], sort_keys=True)
            work = found.setdefault(key, _Work(cell, make_config(options)))
            work.tests[scores] = cell
            if epochs := store.epochs_left(cell, seed):
                work.epochs[store.run_folder(cell, seed)] = epochs
    return list(found.values())


def _timed(call: Callable[[], Value]) -> tuple[Value, float]:
    began = perf_counter()
    return call(), perf_counter() - began


def _read(place: str, for_training: Request, for_testing: Request) -> _Data:
    test, test_seconds = _timed(partial(read_dataset, place, for_testing))
    if not test.splits.get("test"):
        raise InputError(f"{place}: it has no test clouds")
    train, train_seconds = _timed(partial(read_dataset, place, for_training))
    if not train.splits.get("train"):
        raise InputError(f"{place}: it has no training clouds")
    return _Data(train, test, train_seconds, test_seconds)


def _published_seconds(store: Store, work: _Work, processes: Processes) -> float:
    benchmark, config = BENCHMARKS[work.cell.data], work.config
    dataset = stand_in(benchmark.task, config)
    train, test = (size / len(dataset.splits["test"]) for size in benchmark.clouds[config.subset])
    whole = replace(work, config=replace(config, fraction=1, validation=0))
    return _seconds(store, whole, _Data(dataset, dataset), processes, train * config.fraction, test)


def _seconds(
    store: Store,
    work: _Work,
    data: _Data,
    processes: Processes,
    train_scale: float = 1.0,
    test_scale: float = 1.0,
) -> float:
    """The real splits are `train_scale` and `test_scale` times as large as those of `data`."""
    plan, planning = _timed(partial(make_plan, data.train, work.config))
    with initial_draws(0):
        model = plan.run.create_model().to(processes.device)
    seconds = 0.0
    if work.epochs:
        start = data.train_seconds + planning + _timed(partial(signatures, plan.train.samples))[1]
        on_gpu = [processes.device] if processes.device.type == "cuda" else []
        with TemporaryDirectory() as folder, torch.random.fork_rng(on_gpu), torch.enable_grad():
            trainer = _TimedTrainer(plan, model, Log(Path(folder), talks=False), processes)
            steps = trainer.step_seconds() * trainer.steps_per_epoch * train_scale
            epoch = steps + trainer.closing_seconds()
        seconds += sum(start + epochs * epoch for epochs in work.epochs.values())

    each: dict[tuple[int | None, bool], float] = {}
    for cell in work.tests.values():
        if (kind := (cell.keep, cell.noise > 0)) not in each:
            each[kind] = _test_seconds(store, cell, plan, model, data.test) * test_scale
        seconds += data.test_seconds + each[kind]
    if not plan.run.task.kind.scenes:  # A run ends by calibrating, which is much like a test.
        shown = objects_shown(round(len(plan.train) * train_scale), len(plan.validation))
        tests = shown / (len(data.test.splits["test"]) * test_scale)
        seconds += len(work.epochs) * tests * max(each.values())
    return seconds


class _TimedTrainer(Trainer):
    def step_seconds(self) -> float:
        self._step()  # The first loads kernels and takes memory.
        times: list[float] = []
        # All processes must take the same number of steps.
        while len(times) < _STEPS and max(self.processes.gather(sum(times))) < _SECONDS:
            self.position.step += 1
            times.append(_timed(self._step)[1])
        return median(times)

    def closing_seconds(self) -> float:
        """Of validating and saving, after each epoch."""
        return _timed(self._end_epoch)[1] + _timed(self._save)[1]


def _test_seconds(
    store: Store, cell: Cell, plan: Plan, model: PointNetwork, dataset: Dataset
) -> float:
    """From a batch of the objects, or from the scene of median size."""
    pipeline = plan.run.pipeline

    def size(sample: Sample) -> int:
        return pipeline.tiling.count(sample.points) if pipeline.tiling else 1

    def seconds(samples: list[Sample]) -> float:
        few = replace(dataset, splits={"test": Split(samples)})
        return _timed(partial(store.test, model, cell, few, tile=plan.config.tile))[1]

    samples = sorted(dataset.splits["test"].samples, key=size)
    count = 1 if pipeline.tiling else clouds_per_batch(pipeline)
    stride = max(len(samples) // count, 1)
    chosen = samples[stride // 2 :: stride][:count]
    seconds(samples[:1] if pipeline.tiling else chosen)  # Loads kernels and takes memory.
    return seconds(chosen) * sum(map(size, samples)) / sum(map(size, chosen))
