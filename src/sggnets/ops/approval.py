"""Which GPUs have passed `sgg doctor`, and so run the Triton kernels by default."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch

from .cache import cache_folder
from .sources import source_digest


def _record(index: int) -> Path:
    return cache_folder() / "gpus" / f"{torch.cuda.get_device_properties(index).uuid}.txt"


def _software() -> str:
    kernels = source_digest(Path(__file__).with_name("triton") / "__init__.py")
    triton = import_module("triton").__version__ if find_spec("triton") else None
    return f"torch {torch.__version__}, CUDA {torch.version.cuda}, Triton {triton}, {kernels}"


@cache
def is_approved(index: int) -> bool:
    """Whether this very GPU has passed, with today's libraries and kernels."""
    record = _record(index)
    return record.is_file() and record.read_text("utf-8") == _software()


def set_approved(index: int, passed: bool) -> None:
    record = _record(index)
    if passed:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(_software(), "utf-8")
    else:
        record.unlink(missing_ok=True)
    is_approved.cache_clear()
