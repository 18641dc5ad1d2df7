"""All that an interrupted run needs to go on, in one file that is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from ..errors import reading
from ..io.files import write_atomically
from ..runs.folder import saveable

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Position:
    """How far training has come. Random draws follow from the seed and the step."""

    step: int = 0
    seconds: float = 0.0
    # Of the unfinished epoch: the sum of losses, right labels and all labels.
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    history: list[dict[str, Any]] = field(default_factory=list)
    confusion: list[list[int]] | None = None  # The best epoch's confusion matrix


def save_checkpoint(
    folder: Path, model: nn.Module, optimisers: list[Optimizer], position: Position
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    metadata = {"position": json.dumps(asdict(position))}
    write_atomically(folder / CHECKPOINT, safetensors.torch.save(saveable(tensors), metadata))


def load_checkpoint(folder: Path, model: nn.Module, optimisers: list[Optimizer]) -> Position:
    weights: dict[str, Tensor] = {}
    states: list[dict[int, dict[str, Tensor]]] = [{} for _ in optimisers]
    with reading(path := folder / CHECKPOINT), safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 - it is no mapping
            owner, name = key.split("/", 1)
            if owner == "model":
                weights[name] = file.get_tensor(key)
            else:
                index, name = name.split("/")
                states[int(owner)].setdefault(int(index), {})[name] = file.get_tensor(key).clone()
        model.load_state_dict(weights)
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return Position(**json.loads(file.metadata()["position"]))
