"""Run folders: `config.json` and `model.safetensors` hold all that prediction needs."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, cast

import safetensors.torch
import torch
from torch import Tensor

from ..data.preprocess import Preprocessing
from ..errors import InputError, reading
from ..models import PointNetwork, create_model
from ..names import AXES, FEATURE_CHANNELS, METRES, MOST_POINTS, Task
from .files import write_atomically

FORMAT_VERSION = 2
CONFIG, WEIGHTS = "config.json", "model.safetensors"
SHIPPED = Path(__file__).parent.parent / "shipped"


@dataclass(frozen=True)
class RunConfig:
    """The content of `config.json`.

    Attributes:
        model: The network's name.
        model_options: The other arguments of `create_model`.
        class_names: One for each output.
        preprocessing: How the network wants its clouds, with the up axis.
        parts: The labels of each category of object, in order of category number.
        training: The options that it was trained with, the seed among them.
        data: The name and size of the training data.
    """

    model: str
    model_options: dict[str, Any]
    class_names: list[str]
    preprocessing: Preprocessing
    parts: dict[str, list[int]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return cast(Task, self.model_options.get("task", "classification"))

    @property
    def possible_labels(self) -> dict[str, list[int]]:
        """`parts`; or without categories, one that has every label."""
        return self.parts or {"all": list(range(len(self.class_names)))}

    def create_model(self) -> PointNetwork:
        return create_model(self.model, len(self.class_names), **self.model_options)


def write_config(folder: Path, config: RunConfig) -> None:
    content = {"format_version": FORMAT_VERSION, **asdict(config)}
    write_atomically(folder / CONFIG, (json.dumps(content, indent=2) + "\n").encode())


def write_weights(folder: Path, state: dict[str, Tensor]) -> None:
    write_atomically(folder / WEIGHTS, safetensors.torch.save(state))


def read_config(folder: Path) -> RunConfig:
    with reading(path := folder / CONFIG):
        content = json.loads(path.read_bytes())
        version = content.pop("format_version", None)
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"this release reads run formats 1 to {FORMAT_VERSION}, and the file has {version}"
            )
        prepare = Preprocessing(**content.pop("preprocessing"))
        config = RunConfig(**content, preprocessing=prepare)
        if version == 1:
            _migrate_from_1(config)
        lengths = [prepare.scale, prepare.tile, *(prepare.radii or ())]
        if not (
            prepare.up in AXES
            and prepare.points in range(1, MOST_POINTS + 1)
            and prepare.units in (None, *METRES)
            and set(prepare.features) <= FEATURE_CHANNELS.keys()
            and all(length is None or length > 0 for length in lengths)
            and (prepare.tile is not None) == (config.task == "scene-segmentation")
            and all(
                isinstance(name, str)
                for name in [*config.class_names, *config.parts, *config.training]
            )
        ):
            raise ValueError("some of its values are damaged")
        return config


def _migrate_from_1(config: RunConfig) -> None:
    """Its `sggnet` segmenters have no context. Resuming and fine-tuning go by `training`."""
    if config.model.startswith("sggnet") and config.task == "part-segmentation":
        own = config.training.get("model_options") or {}
        config.training["model_options"] = own | {"context": False}
        config.model_options["context"] = False


def find_run(run: str | PathLike[str]) -> Path:
    """A run's folder, or that of the shipped model with this name."""
    folder, shipped = Path(run), sorted(path.parent.name for path in SHIPPED.glob(f"*/{CONFIG}"))
    if (folder / CONFIG).is_file():
        return folder
    if str(run) in shipped:
        return SHIPPED / str(run)
    cause = f"it has no {CONFIG}" if folder.is_dir() else "no such folder"
    raise InputError(
        f"{folder}: {cause}; expected a run folder or a shipped model ({', '.join(shipped)})"
    )


def read_run(run: str | PathLike[str]) -> tuple[RunConfig, PointNetwork]:
    """A run's configuration, and its trained network in evaluation mode."""
    folder = find_run(run)
    config = read_config(folder)
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder}: it has no {WEIGHTS}; if training was cut short, use --resume")
    try:
        with torch.device("meta"):  # No memory is taken, and no random number drawn.
            model = config.create_model()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder / CONFIG}: {str(error).splitlines()[0]}") from None
    with reading(path := folder / WEIGHTS):
        state, empty = safetensors.torch.load(path.read_bytes()), model.state_dict()
        if {name: each.shape for name, each in state.items()} != {
            name: each.shape for name, each in empty.items()
        }:
            raise ValueError(f"these are not the weights of the {config.model} in {CONFIG}")
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise ValueError("some of the weights are not finite")
        model.load_state_dict(
            {name: state[name].to(empty[name].dtype) for name in state}, assign=True
        )
    return config, model.eval()
