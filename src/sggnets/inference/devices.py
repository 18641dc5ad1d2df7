"""Where networks run."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

import torch

from ..errors import InputError
from ..models import PointNetwork
from ..pipeline.pipeline import Pipeline

Device = str | torch.device | None
Output = TypeVar("Output")

CPU = torch.device("cpu")
# Points that a network must read to repay starting CUDA, or copying the network once it runs.
_WORTH_STARTING, _WORTH_COPYING = 2**19, 2**15
_chosen: ContextVar[Device] = ContextVar("device", default=None)


@contextmanager
def using_device(device: Device) -> Iterator[None]:
    """Inside this block, it is the device of whatever is given none."""
    token = _chosen.set(device)
    try:
        yield
    finally:
        _chosen.reset(token)


def is_automatic(device: Device) -> bool:
    return device is None and _chosen.get() is None


def fault_of(device: torch.device) -> str | None:
    """Why it cannot run our networks. An old card can be available and yet have no kernels."""
    try:
        square = torch.ones(2, 2, dtype=torch.float64, device=device)  # MPS lacks float64.
        (square @ square).sum().item()
    except Exception as error:  # Each backend has its own kind.
        return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    return None


def choose_device(device: Device = None, gpu: int | None = None) -> torch.device:
    """The device that was asked for; or else CUDA if it works, and else the CPU.

    Args:
        gpu: Which GPU "cuda" means, if not the current one.
    """
    name = _chosen.get() if device is None else device
    try:
        found = torch.device("cuda" if name is None else name)
    except (RuntimeError, TypeError):
        raise InputError(f"`device` must be such as cpu, cuda or cuda:1, got {name!r}") from None
    if found.type == "cpu":
        return CPU
    if found.type == "cuda" and not torch.cuda.is_available():
        fault: str | None = "PyTorch finds no GPU"
    else:
        if found == torch.device("cuda"):
            found = torch.device("cuda", torch.cuda.current_device() if gpu is None else gpu)
        fault = fault_of(found)
    if fault and name is not None:
        raise InputError(f"{name} cannot be used: {fault}; choose another `device`, such as cpu")
    return CPU if fault else found


def default_device() -> torch.device:
    return choose_device(None)


class Placement:
    """A job's network: on the CPU while the job is small, and then a copy on the GPU, if any."""

    def __init__(self, model: PointNetwork, pipeline: Pipeline, *, automatic: bool) -> None:
        self._original = self._model = model
        self._pipeline, self._settled, self._work = pipeline, not automatic, 0

    def apply(self, job: Callable[[PointNetwork], Output], clouds: int, points: int) -> Output:
        """If it is too much for a GPU that nobody asked for, the CPU takes over."""
        try:
            return job(self.model_for(clouds, points))
        except torch.OutOfMemoryError:
            if self._model is self._original:
                raise
        self._model = self._original
        return job(self._model)

    def model_for(self, clouds: int, points: int = _WORTH_STARTING) -> PointNetwork:
        """For some more clouds, with this many points in all. By default, scenes are large."""
        # Tiles overlap, so a scene's points are read several times.
        self._work += 4 * points if self._pipeline.tiling else clouds * self._pipeline.points
        enough = _WORTH_COPYING if torch.cuda.is_initialized() else _WORTH_STARTING
        if not self._settled and self._work >= enough:
            self._settled, device = True, default_device()
            if device != CPU and all(each.is_cpu for each in self._model.parameters()):
                # It may not fit, and not every user's network can be copied.
                with torch.inference_mode(False), suppress(RuntimeError, TypeError):
                    self._model = copy.deepcopy(self._model).to(device)
        return self._model


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # The environment may forbid it.
    return allowed and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def advising_on_memory(advice: str = "") -> Iterator[None]:
    """Turn running out of memory into one line. `advice` says how to need less."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        ways = advice or "close other programs that use it"
        raise InputError(f"the GPU ran out of memory; {ways}, or set `device` to cpu") from error
    except (MemoryError, RuntimeError) as error:
        # PyTorch has no class of error for the CPU's memory.
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        ways = advice or "close other programs, or split the input"
        raise InputError(f"the machine ran out of memory; {ways}") from error
