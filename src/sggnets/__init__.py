"""Classify and segment 3D point clouds in any pose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from . import nn, ops, testing
    from .inference.export import export
    from .inference.predictor import load
    from .io.reading import read_cloud
    from .models import create_model, list_models
    from .nn import attach, make_invariant
    from .ops import spherical_descriptor
    from .training.evaluation import evaluate
    from .training.loop import train

__version__ = "0.2.0"

__all__ = [
    "InputError",
    "attach",
    "create_model",
    "evaluate",
    "export",
    "list_models",
    "load",
    "make_invariant",
    "nn",
    "ops",
    "read_cloud",
    "spherical_descriptor",
    "testing",
    "train",
]

# Imported on first use, so that `sgg --help` does not wait for PyTorch.
_HOMES = {
    "attach": ".nn",
    "create_model": ".models",
    "evaluate": ".training.evaluation",
    "export": ".inference.export",
    "list_models": ".models",
    "load": ".inference.predictor",
    "make_invariant": ".nn",
    "read_cloud": ".io.reading",
    "spherical_descriptor": ".ops",
    "train": ".training.loop",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
