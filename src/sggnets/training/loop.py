"""Starting and resuming a run."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from ..data.benchmarks.s3dis import AREAS
from ..data.dataset import Dataset
from ..data.identity import signatures
from ..data.layouts import load_dataset
from ..errors import InputError
from ..io.files import PARTIAL, write_atomically
from ..io.runs import CONFIG, WEIGHTS, RunConfig, read_config, write_config
from ..models import list_models
from ..names import check_choice
from .checkpoint import CHECKPOINT
from .config import TrainConfig, make_config, read_options
from .finetune import start_from, with_inherited
from .log import Log, best_epoch, read_history
from .plan import TRAINED_ON, Plan, make_plan, request_for
from .scoring import create_accelerator
from .trainer import Trainer, seed_torch


def train(
    data: str | PathLike[str] | Dataset,
    out: str | PathLike[str],
    *,
    config: str | PathLike[str] | None = None,
    resume: bool = False,
    accept_terms: bool = False,
    tensorboard: bool = False,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a network, and save it in a run folder. Nothing is chosen on the test split.

    Args:
        data: A benchmark's name, or a folder or archive.
        out: The run folder. It must be new or empty, unless the run is resumed.
        config: A TOML file of options, or a recipe's name. Keywords take precedence.
        resume: Go on with the run in `out`, with its own options, from where it stopped.
        accept_terms: Download a benchmark whose terms you have accepted.
        tensorboard: Also write TensorBoard logs.
        quiet: Report no epochs.
        **options: The fields of `TrainConfig`, such as `model` and `epochs`.

    Returns:
        The saved epoch's line of `metrics.jsonl`: the best on the validation split, or the last.
        With `hold_out="six-fold"`, that of each fold, by area.
    """
    folder = Path(out)
    options = (read_options(config) if config else {}) | options
    settings = make_config(options)
    if settings.hold_out == ("six-fold",):
        flags: dict[str, Any] = {
            "resume": resume,
            "accept_terms": accept_terms,
            "tensorboard": tensorboard,
            "quiet": quiet,
        }
        return {a: train(data, folder / a, **{**options, **flags, "hold_out": a}) for a in AREAS}

    earlier = read_config(folder) if resume and (folder / CONFIG).is_file() else None
    if earlier:
        settings = _resumed_options(
            folder, earlier, {name: asdict(settings)[name] for name in options}
        )
        if not (folder / CHECKPOINT).exists() and (folder / WEIGHTS).exists():
            if len(history := read_history(folder)) != settings.epochs:
                raise InputError(f"{folder}: it has weights but no {CHECKPOINT} to resume from")
            return best_epoch(history)
    elif folder.is_file() or any(not path.name.startswith(PARTIAL) for path in folder.glob("*")):
        advice = (
            "add --resume to go on with it, or choose" if (folder / CONFIG).exists() else "choose"
        )
        raise InputError(f"{folder}: it exists and is not empty; {advice} another --out")
    elif settings.finetune:
        settings = make_config(with_inherited(settings.finetune, options))
    check_choice("model", settings.model, list_models())

    accelerator = create_accelerator()
    log = Log(folder, talks=accelerator.is_main_process and not quiet, tensorboard=tensorboard)
    with accelerator.local_main_process_first():  # The others then find the cache filled.
        dataset = (
            data
            if isinstance(data, Dataset)
            else load_dataset(data, request_for(settings), accept_terms)
        )
    plan = make_plan(dataset, settings)
    if earlier and earlier.data["fingerprint"] != plan.run.data["fingerprint"]:
        raise InputError(
            f"{dataset.name}: this is not the data that the run in {folder} began with"
        )

    with torch.random.fork_rng(devices=[accelerator.device] * (accelerator.device.type == "cuda")):
        seed_torch(settings.seed, 0)
        model = plan.run.create_model()
        if settings.finetune and not (folder / CHECKPOINT).exists():
            start_from(settings.finetune, model, dataset.class_names)
        trainer = Trainer(plan, model, log, accelerator)
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            _open_run(folder, plan)
        log.say(_describe(plan))
        trainer.fit()
    return best_epoch(trainer.position.history)


def _resumed_options(folder: Path, earlier: RunConfig, given: dict[str, Any]) -> TrainConfig:
    for name, value in given.items():
        stored, value = earlier.training.get(name), json.loads(json.dumps(value))
        if isinstance(value, list) and isinstance(stored, list):
            stored, value = sorted(stored), sorted(value)
        if isinstance(value, dict) and isinstance(stored, dict):
            value = stored | value  # The run may have more, from fine-tuning or a migration.
        if value is not None and value != stored:
            raise InputError(
                f"{folder}: the run has {name} = {stored}, so it cannot resume with {value}"
            )
    return make_config(earlier.training)


def _open_run(folder: Path, plan: Plan) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(f"{PARTIAL}*"):
        leftover.unlink()
    write_config(folder, plan.run)
    content = safetensors.numpy.save({"signatures": signatures(plan.train)})
    write_atomically(folder / TRAINED_ON, content)


def _describe(plan: Plan) -> str:
    run, prepare = plan.run, plan.run.preprocessing
    text = (
        f"Training {run.model} for {run.task} on {run.data['name']}: "
        f"{len(run.class_names)} classes, {len(plan.train)} clouds, "
        f"and {len(plan.validation)} for validation."
    )
    if prepare.units:
        text += f" Lengths are taken to be in {prepare.units} (see --units)."
    return text + (f" Tiles are {prepare.tile:g} across." if prepare.tile else "")
