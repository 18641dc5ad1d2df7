"""Classify and segment 3D point clouds in any pose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from . import nn, ops, testing, transforms
    from .catalogue.building import build_catalogue
    from .catalogue.matching import load_catalogue
    from .data.loader import load_dataset
    from .inference.export import export
    from .inference.predictor import load
    from .io.reading import read_cloud
    from .models import create_model, list_models, register_model
    from .nn import attach, make_invariant
    from .ops import spherical_descriptor
    from .runs.importing import import_checkpoint
    from .tasks import Classification, Segmentation
    from .training.evaluation import evaluate
    from .training.inspection import inspect
    from .training.start import train

__version__ = "0.3.0"

__all__ = [
    "Classification",
    "InputError",
    "Segmentation",
    "attach",
    "build_catalogue",
    "create_model",
    "evaluate",
    "export",
    "import_checkpoint",
    "inspect",
    "list_models",
    "load",
    "load_catalogue",
    "load_dataset",
    "make_invariant",
    "nn",
    "ops",
    "read_cloud",
    "register_model",
    "spherical_descriptor",
    "testing",
    "train",
    "transforms",
]

# Imported on first use, so that `sgg --help` does not wait for PyTorch.
_HOMES = {
    "Classification": ".tasks",
    "Segmentation": ".tasks",
    "attach": ".nn",
    "build_catalogue": ".catalogue.building",
    "create_model": ".models",
    "evaluate": ".training.evaluation",
    "export": ".inference.export",
    "import_checkpoint": ".runs.importing",
    "inspect": ".training.inspection",
    "list_models": ".models",
    "load": ".inference.predictor",
    "load_catalogue": ".catalogue.matching",
    "load_dataset": ".data.loader",
    "make_invariant": ".nn",
    "read_cloud": ".io.reading",
    "register_model": ".models",
    "spherical_descriptor": ".ops",
    "train": ".training.start",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
