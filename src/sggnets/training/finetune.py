"""Starting from a trained run."""

from dataclasses import replace
from typing import Any

import torch

from ..errors import InputError
from ..models import PointNetwork
from ..models.adapter import UserNetwork
from ..models.registry import COMMON_OPTIONS
from ..models.transfer import copy_weights, options_for_widening
from ..names import METRES, TaskName, name_key
from ..runs.config import RunConfig
from ..runs.folder import check_known, find_run, read_config, read_run
from .config import TrainConfig
from .log import Log
from .plan import Plan

# Data whose own scale is within this factor of the source's is shown at the source's.
_SIMILAR_SCALE = 3


def with_inherited(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options, laid over those that decide which network the source has."""
    config = read_config(folder := find_run(source))
    check_known(folder, config.model, "model")
    inherited = {
        "model": config.model,
        "invariant": config.model_options.get("invariant", False),
        "upright": config.training.get("upright"),
        "keep_scale": config.model_options.get("keep_scale", False),
        "features": config.pipeline.features,
    }
    return options | {name: value for name, value in inherited.items() if options.get(name) is None}


def with_network_options(settings: TrainConfig, task: TaskName) -> TrainConfig:
    """The source's own keywords. For another task or network, only those that its user gave."""
    assert settings.finetune is not None
    source = read_config(find_run(settings.finetune))
    inherited = source.training.get("model_options") or {}
    if source.task.name == task and settings.model in (source.model, f"sgg-{source.model}"):
        inherited = {k: v for k, v in source.model_options.items() if k not in COMMON_OPTIONS}
    inherited = inherited | options_for_widening(source.model, str(settings.model))
    return replace(settings, model_options=inherited | (settings.model_options or {}) or None)


def at_source_scale(plan: Plan, given: TrainConfig) -> Plan:
    """A network that sees size has learned what a length of 1 is."""
    assert plan.config.finetune is not None
    source, own = read_config(find_run(plan.config.finetune)).pipeline, plan.run.pipeline
    if (
        given.resolution
        or not (source.unit_length and own.unit_length)
        or bool(source.tiling) != bool(own.tiling)
    ):
        return plan
    length = source.unit_length * METRES[source.units] / METRES[own.units]
    if not 1 / _SIMILAR_SCALE < length / own.unit_length < _SIMILAR_SCALE:
        return plan
    tiling = own.tiling
    if tiling and source.tiling and given.tile is None:
        tiling = replace(tiling, diameter=source.tiling.diameter * length / source.unit_length)
    resolution = own.resolution and length
    return plan.with_pipeline(
        replace(own, unit_length=length, tiling=tiling, resolution=resolution)
    )


@torch.no_grad()
def start_from(source: str, model: PointNetwork, run: RunConfig, log: Log) -> None:
    """Copy every layer that fits, and the outputs of the shared classes; say what is left."""
    config, trained = read_run(source)
    if type(trained) is not type(model):
        raise InputError(f"{source}: its network is {config.model}, so no other can start from it")
    if isinstance(model, UserNetwork) and isinstance(trained, UserNetwork):
        unfilled = model.copy_from(trained)
    else:
        unfilled = copy_weights(trained, model, same_classes=False)
    if unfilled:
        more = f", and {len(unfilled) - 5} more" if len(unfilled) > 5 else ""
        log.say(f"Layers that {source} has no weights for: {', '.join(unfilled[:5])}{more}.")
    if config.task.name == run.task.name:
        _copy_classes(trained, model, config.class_names, run.class_names)


def _copy_classes(
    trained: PointNetwork, model: PointNetwork, old_names: list[str], new_names: list[str]
) -> None:
    if model.output is None or trained.output is None:
        return
    rows = {name_key(name): row for row, name in enumerate(old_names)}
    for own, other in zip(model.output.parameters(), trained.output.parameters(), strict=False):
        for row, name in enumerate(map(name_key, new_names)):
            if name in rows and own.shape[1:] == other.shape[1:]:
                own[row] = other[rows[name]]
