"""What `sgg doctor` finds out about a machine."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec

import numba
import torch
from llvmlite import binding

from .. import __version__
from ..ops.approval import set_approved
from ..ops.cache import cache_folder
from ..ops.trials import Trial, run_trials
from .devices import CPU, Device, choose_device, fault_of, has_bfloat16
from .warm_up import kernels_folder, warm_up

_WITHOUT_TRITON = "PyTorch's operators, with sampling on the CPU"


@dataclass(frozen=True)
class Diagnosis:
    """Of one device. `path` says what its operators run on from now on."""

    device: str
    hardware: str
    path: str
    trials: list[Trial] = field(default_factory=list)


def describe_install() -> dict[str, str]:
    return {
        "sggnets": __version__,
        "Python": f"{platform.python_version()} on {platform.system()}",
        "PyTorch": torch.__version__,
        "Numba": numba.__version__,
        "Kernels' cache": str(kernels_folder() or "none is writable: set NUMBA_CACHE_DIR"),
        "Data cache": str(cache_folder()),
        "Large jobs run on": str(choose_device()),
    }


def diagnose(device: Device = None) -> Iterator[Diagnosis]:
    """One device, or the CPU and every GPU. A GPU that passes uses Triton from then on."""
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    for each in [CPU, *gpus] if device is None else [choose_device(device)]:
        if each.type == "cuda":
            yield _of_gpu(each)
        else:
            yield _of_cpu() if each == CPU else Diagnosis(str(each), each.type, _WITHOUT_TRITON)


def _precision(device: torch.device) -> str:
    return "trains in bfloat16" if has_bfloat16(device) else "trains in float32"


def _of_cpu() -> Diagnosis:
    facts = [
        f"{platform.machine()} ({binding.get_host_cpu_name()})",
        torch.backends.cpu.get_cpu_capability(),
        f"threads: {torch.get_num_threads()}",
        _precision(CPU),
    ]
    trials = list(run_trials(CPU, triton=False))
    warm_up()
    return Diagnosis("cpu", ", ".join(facts), "Numba kernels", trials)


def _of_gpu(device: torch.device) -> Diagnosis:
    if fault := fault_of(device):
        return Diagnosis(str(device), f"it cannot be used: {fault}", "nothing")
    card = torch.cuda.get_device_properties(device)
    hardware = f"{card.name}, {card.total_memory / 2**30:.0f} GiB, {_precision(device)}"
    if not find_spec("triton"):
        return Diagnosis(str(device), hardware, f"{_WITHOUT_TRITON}: Triton is not installed")
    set_approved(device.index, False)  # A trial may end the process.
    trials = list(run_trials(device, triton=True, batch=32))
    passed = not any(trial.fault for trial in trials)
    set_approved(device.index, passed)
    return Diagnosis(str(device), hardware, "Triton kernels" if passed else _WITHOUT_TRITON, trials)
