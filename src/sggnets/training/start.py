"""Starting and resuming a run."""

import json
from contextlib import ExitStack
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..data.dataset import Dataset, Request
from ..data.identity import TrainedOn, signatures
from ..data.sources import read_dataset
from ..errors import InputError
from ..inference.devices import Device
from ..io.files import PARTIAL
from ..models import PointNetwork, list_models
from ..models.registry import import_factory
from ..names import SCORE_NAMES, check_choice
from ..runs.config import RunConfig
from ..runs.folder import (
    CONFIG,
    WEIGHTS,
    check_architecture,
    check_known,
    initial_draws,
    read_config,
    read_trained_on,
    write_config,
    write_trained_on,
)
from ..runs.lock import is_empty, locked
from .advice import advise, describe_advice, is_small
from .baseline import Baseline
from .checkpoint import CHECKPOINT
from .config import TrainConfig, make_config, read_options
from .crops import for_cropping
from .evaluation import evaluate
from .finetune import at_source_scale, start_from, with_inherited, with_network_options
from .folds import Scheme, check_free, choose_scheme, deal, for_dataset, recorded
from .inspection import describe, summarise
from .log import Log, best_epoch, read_history
from .loop import Trainer
from .measures import Sight
from .plan import Plan, make_plan, request_for, with_recipe
from .processes import Processes, join_processes


class _Manner(NamedTuple):
    """`train`'s keywords that have no bearing on the result."""

    resume: bool
    accept_terms: bool
    tensorboard: bool
    quiet: bool
    device: Device
    compile: bool


def train(
    data: str | PathLike[str] | Dataset,
    out: str | PathLike[str],
    *,
    config: str | PathLike[str] | None = None,
    folds: int | None = None,
    resume: bool = False,
    accept_terms: bool = False,
    tensorboard: bool = False,
    quiet: bool = False,
    device: Device = None,
    compile: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a network, and save it in a run folder. Nothing is chosen on the test split.

    Args:
        data: A benchmark's name, or a folder or archive.
        out: The run folder. It must be new or empty, unless the run is resumed.
        config: A TOML file of options, or a recipe's name. Keywords take precedence.
        folds: Cross-validate: deal the training clouds into so many folds, and train a run
            without each, in a sub-folder of `out`.
        resume: Go on with the run in `out`, with its own options, from where it stopped.
        accept_terms: Download a benchmark whose terms you have accepted.
        tensorboard: Also write TensorBoard logs.
        quiet: Report neither the data, advice, the epochs nor the baseline.
        device: Such as "cpu" or "cuda:1". By default a GPU, if one works.
        compile: Train through `torch.compile`. It is for long runs on a GPU.
        **options: The fields of `TrainConfig`, such as `model` and `epochs`. `model` may be a
            registered name, or "package.module:factory", which is imported.

    Returns:
        The saved epoch's line of `metrics.jsonl`: the best on the validation split, or the last.
        With `hold_out="six-fold"`, that of each fold, by area. With `folds`, what `evaluate`
        gives for `out`, under the protocol of training.
    """
    folder = Path(out)
    options = (read_options(config) if config else {}) | options
    manner = _Manner(resume, accept_terms, tensorboard, quiet, device, compile)
    if ":" in (make_config(options).model or ""):
        import_factory(options["model"])
    if scheme := choose_scheme(folder, folds, options, resume):
        return _train_folds(data, folder, scheme, manner)
    return _train_one(data, folder, options, manner)


def _train_folds(
    data: str | PathLike[str] | Dataset, folder: Path, scheme: Scheme, manner: _Manner
) -> dict[str, Any]:
    with join_processes(manner.device) as processes:
        check_free(folder, manner.resume)
        log = Log(folder, talks=processes.is_first and not manner.quiet)
        dealt = {}
        if scheme.folds:
            source = make_config(scheme.options).finetune
            settings = make_config(
                with_inherited(source, scheme.options) if source else scheme.options
            )
            dataset = _read(data, request_for(settings), manner, processes)
            scheme, dealt = for_dataset(scheme, dataset, folder), deal(dataset, scheme)
        best = {}
        with recorded(folder, scheme, {name: each[1] for name, each in dealt.items()}, processes):
            for number, name in enumerate(scheme.names, 1):
                log.say(f"Fold {number} of {len(scheme.names)}.")
                own_data = dealt[name][0] if dealt else data
                options = scheme.options if dealt else scheme.options | {"hold_out": name}
                best[name] = _train_one(own_data, folder / name, options, manner, fold=number)
        if not dealt:
            return best
        processes.wait()  # The last weights are written.
        protocol = read_config(folder / scheme.names[0]).training["rotation"]
        return evaluate(folder, data, rotations=[protocol], device=manner.device)


def _read(
    data: str | PathLike[str] | Dataset, request: Request, manner: _Manner, processes: Processes
) -> Dataset:
    with processes.first_on_each_machine():
        if isinstance(data, Dataset):
            return data
        return read_dataset(data, request, manner.accept_terms)


def _train_one(
    data: str | PathLike[str] | Dataset,
    folder: Path,
    options: dict[str, Any],
    manner: _Manner,
    fold: int | None = None,
) -> dict[str, Any]:
    """Of several folds, only the first describes the data; the baseline comes with their scores."""
    with join_processes(manner.device) as processes, ExitStack() as stack:
        if processes.is_first:
            stack.enter_context(locked(folder))
        earlier = read_config(folder) if manner.resume and (folder / CONFIG).is_file() else None
        settings = _resumed(folder, earlier, options) if earlier else _new(folder, options)
        if earlier and not (folder / CHECKPOINT).exists() and (folder / WEIGHTS).exists():
            if len(history := read_history(folder)) != settings.epochs:
                raise InputError(f"{folder}: it has weights but no {CHECKPOINT} to resume from")
            return best_epoch(history)

        talks = processes.is_first and not manner.quiet
        log = Log(folder, talks=talks, tensorboard=manner.tensorboard)
        request = replace(request_for(settings), pipeline=earlier.pipeline if earlier else None)
        dataset = _read(data, request, manner, processes)
        if not earlier:
            settings = with_recipe(settings, options, dataset.task)
        begins_from_source = settings.finetune and not earlier
        if begins_from_source:
            settings = with_network_options(settings, dataset.task)
        plan = make_plan(dataset, settings, earlier)
        if begins_from_source:
            plan = at_source_scale(plan, settings)
        if earlier:
            _check_same_data(folder, earlier, plan)
            plan = plan._replace(run=earlier)
        if talks and fold in (None, 1):
            log.say(*describe(summarise(dataset, plan)))
            if not earlier:
                small = fold is None and is_small(dataset, plan)
                log.say(*describe_advice(advise(dataset, plan, settings), small=small))
        log.say(f"Training {plan.run.model}.")
        model = _initial_network(plan, log)
        best = _fit(plan, model, log, processes, is_new=earlier is None, compile=manner.compile)
        if talks and fold is None and plan.validation:
            _say_baseline(plan, model, best, log)
        return best


def _say_baseline(plan: Plan, model: PointNetwork, best: dict[str, Any], log: Log) -> None:
    baseline = Baseline(plan.run, Sight.of(plan.run, model))
    tally = baseline.tally_splits(plan.train, plan.validation)
    if tally and (score := tally.scores()[plan.metric]) is not None:
        log.say(
            f"Validation {SCORE_NAMES[plan.metric]}: {best['validation']:.1%}. "
            f"The baseline, a forest on hand-made features, gets {score:.1%}."
        )


def _new(folder: Path, options: dict[str, Any]) -> TrainConfig:
    if not is_empty(folder):
        advice = "add `resume=True` to go on with it, or " if (folder / CONFIG).exists() else ""
        raise InputError(f"{folder}: it exists and is not empty; {advice}choose another `out`")
    if source := make_config(options).finetune:
        options = with_inherited(source, options)
    settings = make_config(options)
    check_choice("model", settings.model or "sggnet", list_models())
    return settings


def _resumed(folder: Path, earlier: RunConfig, options: dict[str, Any]) -> TrainConfig:
    given = asdict(make_config(options))
    for name in options:
        stored, value = earlier.training.get(name), json.loads(json.dumps(given[name]))
        if isinstance(value, list) and isinstance(stored, list):
            stored, value = sorted(stored), sorted(value)
        if isinstance(value, dict) and isinstance(stored, dict):
            value = stored | value  # The run may have more, from fine-tuning or a migration.
        if name == "model" and ":" in (value or "") and stored in list_models():
            continue  # Importing the code has registered the run's model.
        if value is not None and value != stored:
            raise InputError(
                f"{folder}: the run has {name} = {stored}, so it cannot resume with {value}"
            )
    check_known(folder, earlier.model, "model")
    return make_config(earlier.training)


def _check_same_data(folder: Path, earlier: RunConfig, plan: Plan) -> None:
    if earlier.data["fingerprint"] is not None:
        same = earlier.data["fingerprint"] == plan.run.data["fingerprint"]
    else:
        known = read_trained_on(folder)
        same = earlier.class_names == plan.run.class_names and (
            known is None or TrainedOn(known).has_most(plan.train.samples, earlier.pipeline)
        )
    if not same:
        name = plan.run.data["name"]
        raise InputError(f"{name}: this is not the data that the run in {folder} began with")


def _initial_network(plan: Plan, log: Log) -> PointNetwork:
    with initial_draws(plan.config.seed):
        model = plan.run.create_model()
        model.try_on(plan.run.pipeline.points)
    if plan.config.finetune and not (log.folder / CHECKPOINT).exists():
        start_from(plan.config.finetune, model, plan.run, log)
    return model


def _fit(
    plan: Plan, model: PointNetwork, log: Log, processes: Processes, *, is_new: bool, compile: bool
) -> dict[str, Any]:
    folder = log.folder
    if not is_new:
        check_architecture(folder, plan.run, model)
    marks = signatures(plan.train.samples)[0]
    if plan.run.pipeline.resolution:
        plan = plan._replace(train=for_cropping(plan.train, plan.run.pipeline))
    trainer = Trainer(plan, model, log, processes, compile=compile)
    processes.wait()  # All have found the folder as it was.
    if processes.is_first:
        for leftover in folder.glob(f"{PARTIAL}*"):
            leftover.unlink()
        if is_new:
            write_config(folder, plan.run.describing(model))
        if read_trained_on(folder) is None:
            write_trained_on(folder, marks)
    on_gpu = [processes.device] if processes.device.type == "cuda" else []
    with torch.random.fork_rng(devices=on_gpu), torch.enable_grad():
        trainer.fit()
    return best_epoch(trainer.position.history)
