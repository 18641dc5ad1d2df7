"""Starting from a trained run."""

from typing import Any

import torch

from ..errors import InputError
from ..models import PointNetwork
from ..runs.folder import check_known, find_run, read_config, read_run
from .log import Log

_INHERITED = ("model", "invariant", "upright", "keep_scale", "features")


def with_inherited(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options, laid over those that decide which network the source has."""
    config = read_config(folder := find_run(source))
    check_known(folder, config.model, "model")
    training = config.training
    inherited = {
        name: training[name]
        for name in _INHERITED
        if name in training and options.get(name) is None
    }
    merged = (training.get("model_options") or {}) | (options.get("model_options") or {})
    return options | inherited | {"model_options": merged or None}


@torch.no_grad()
def start_from(source: str, model: PointNetwork, class_names: list[str], log: Log) -> None:
    """Copy each layer that has the same name and shape, and the outputs of the shared classes."""
    config, trained = read_run(source)
    if type(trained) is not type(model):
        raise InputError(f"{source}: its network is {config.model}, so no other can start from it")
    theirs = dict(trained.named_modules())
    for name, layer in model.named_modules():
        if name in theirs and layer is not model.output and not list(layer.children()):
            old, new = theirs[name].state_dict(), layer.state_dict()
            if {key: old[key].shape for key in old} == {key: new[key].shape for key in new}:
                layer.load_state_dict(old)
    if model.output is None or trained.output is None or config.task.name != model.config.task:
        return
    for own, other in zip(model.output.parameters(), trained.output.parameters(), strict=False):
        for row, name in enumerate(class_names):
            if name in config.class_names and own.shape[1:] == other.shape[1:]:
                own[row] = other[config.class_names.index(name)]
