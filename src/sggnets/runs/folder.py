"""Run folders: `config.json` and `model.safetensors` hold all that prediction needs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor

from ..errors import InputError, reading
from ..io.files import write_atomically
from ..models import PointNetwork, list_models
from ..models.registry import BUILT_IN, Factory, import_factory
from ..names import Array
from ..tasks.calibration import Calibration
from .config import RunConfig

CONFIG, WEIGHTS, TRAINED_ON = "config.json", "model.safetensors", "trained_on.safetensors"
SHIPPED = Path(__file__).parent.parent / "shipped"
# What the names of a calibration's tensors begin with, in the file of weights.
_CALIBRATION = "calibration/"

# A factory of the user's; or its name, `package.module:factory`; or a module that registers it.
NetworkCode = Factory | str | None


def seed_torch(*stream: int, device: torch.device | None = None) -> None:
    """Seed the CPU's generator and this device's, and no other."""
    seed = int(np.random.SeedSequence(stream).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def initial_draws(seed: int) -> Iterator[None]:
    """The random numbers that a run's network is built with. The caller's are left alone."""
    with torch.random.fork_rng(devices=[]):
        seed_torch(seed, 0)
        yield


def saveable(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies, since safetensors takes neither tied weights nor strided ones."""
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }


def _checksum(state: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode())
        digest.update(state[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_config(folder: Path, config: RunConfig) -> None:
    write_atomically(folder / CONFIG, (json.dumps(config.to_json(), indent=2) + "\n").encode())


def write_weights(
    folder: Path, state: dict[str, Tensor], calibration: Calibration | None = None
) -> None:
    """Their calibration and checksum are in the same file, so that all change in one step."""
    fitted = calibration.to_tensors() if calibration else {}
    state = saveable(state | {_CALIBRATION + name: tensor for name, tensor in fitted.items()})
    write_atomically(folder / WEIGHTS, safetensors.torch.save(state, {"sha256": _checksum(state)}))


def read_weights(folder: Path, config: RunConfig) -> tuple[dict[str, Tensor], Calibration | None]:
    with reading(path := folder / WEIGHTS), safe_open(path, "pt") as file:
        # Copied, so that the network does not change with the file.
        state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        stored = (file.metadata() or {}).get("sha256")
        if (config.checksummed or stored) and stored != _checksum(state):
            raise ValueError("its weights do not match their checksum, so it is damaged")
        names = [name for name in state if name.startswith(_CALIBRATION)]
        fitted = {name.removeprefix(_CALIBRATION): state.pop(name) for name in names}
        return state, Calibration.from_tensors(fitted) if fitted else None


def write_trained_on(folder: Path, signatures: Array) -> None:
    write_atomically(folder / TRAINED_ON, safetensors.numpy.save({"signatures": signatures}))


def read_trained_on(folder: Path) -> Array | None:
    if not (path := folder / TRAINED_ON).is_file():
        return None
    with reading(path):
        return safetensors.numpy.load_file(path)["signatures"]


def read_config(folder: Path) -> RunConfig:
    with reading(path := folder / CONFIG):
        return RunConfig.from_json(json.loads(path.read_bytes()))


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


def check_known(folder: Path, model: str, option: str) -> None:
    """A run only names its network: what is imported is for the user to say, with `option`."""
    if model not in list_models():
        code = model if ":" in model else "package.module:factory"
        raise InputError(
            f"{folder / CONFIG}: unknown model {model!r}. If that is code which you trust, "
            f'register it, or name it with `{option}="{code}"`'
        )


def check_architecture(folder: Path, config: RunConfig, model: PointNetwork) -> None:
    if config.architecture_version != model.architecture_version:
        raise InputError(
            f"{folder / CONFIG}: its weights are for version {config.architecture_version} of "
            f"{config.model}, and this is version {model.architecture_version}"
        )


def read_run(
    run: str | PathLike[str], network: NetworkCode = None
) -> tuple[RunConfig, PointNetwork]:
    """A run's description with its calibration, and its trained network in evaluation mode."""
    folder = find_run(run)
    config = read_config(folder)
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder}: it has no {WEIGHTS}; if training was cut short, resume it")
    model = _untrained(folder, config, network)
    check_architecture(folder, config, model)
    state, calibration = read_weights(folder, config)
    with reading(folder / WEIGHTS):
        if config.model in BUILT_IN:
            state = {
                n: each.float() if each.is_floating_point() else each for n, each in state.items()
            }
        try:
            model.load_state_dict(state, assign=config.model in BUILT_IN)
        except RuntimeError:
            raise ValueError(
                f"these are not the weights of the {config.model} in {CONFIG}"
            ) from None
        # A user's buffers may be masks of infinities.
        checked = state.values() if config.model in BUILT_IN else model.parameters()
        if not all(tensor.isfinite().all() for tensor in checked):
            raise ValueError("some of the weights are not finite")
    return replace(config, calibration=calibration), model.eval()


def _untrained(folder: Path, config: RunConfig, network: NetworkCode) -> PointNetwork:
    if config.model not in BUILT_IN:
        factory = import_factory(network) if isinstance(network, str) else network
        if factory is None:
            check_known(folder, config.model, "network")
        with initial_draws(config.training.get("seed", 0)):  # For what is drawn and not saved.
            return config.create_model(factory)
    if network is not None:
        raise InputError(f"{folder}: its network is sggnets' own {config.model}; drop `network`")
    try:
        with torch.device("meta"):  # No memory is taken, and no random number drawn.
            return config.create_model()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder / CONFIG}: {str(error).splitlines()[0]}") from None
