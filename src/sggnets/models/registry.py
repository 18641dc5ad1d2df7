"""Networks by name: ours, and those that users register."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from typing import Any, TypeVar

from torch import nn

from ..errors import InputError
from ..names import check_choice
from ..nn import SGGOptions
from .adapter import UserNetwork
from .base import ModelConfig, Plugin, PointNetwork
from .dgcnn import DGCNN
from .local import LocalNet
from .parot import PaRot
from .pointnet2 import PointNet2
from .riconvpp import RIConvPP
from .sggnet import SGGNet

Factory = Callable[..., nn.Module]
AnyFactory = TypeVar("AnyFactory", bound=Factory)

_BACKBONES: dict[str, Callable[..., PointNetwork]] = {
    "pointnet2": PointNet2,
    "dgcnn": DGCNN,
    "riconvpp": RIConvPP,
    "parot": PaRot,
}
_PLUGGED = {f"sgg-{name}": network for name, network in _BACKBONES.items()}
_OWN: dict[str, Callable[..., PointNetwork]] = {
    "sggnet": SGGNet,
    "sggnet-large": partial(SGGNet, width=192, blocks=2),
    "sggnet-local": LocalNet,
}
BUILT_IN = _BACKBONES | _PLUGGED | _OWN
_registered: dict[str, Factory] = {}

COMMON_OPTIONS = [field.name for field in fields(ModelConfig)]


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return [*BUILT_IN, *_registered]


def is_local(name: str) -> bool:
    return getattr(BUILT_IN.get(name), "whole_scenes", False)


def register_model(name: str) -> Callable[[AnyFactory], AnyFactory]:
    """Let `train`, `load` and `create_model` know a network of your own, in this process.

    It decorates a factory, such as a function or a module's class, which is called with the number
    of classes. Of the keywords `task`, `normals`, `num_features`, `num_categories`, `keep_scale`
    and `up`, and of the run's `model_options`, it gets those that it takes.

    Shapes:
        The factory's module is called with `[B, N, 3 + F]`, and returns logits: `[B, C]`, or
        `[B, N, C]` in segmentation.
    """
    if not isinstance(name, str):
        raise InputError('register_model takes a name, as in @register_model("mine")')
    if name in BUILT_IN:
        raise InputError(f"{name} is one of sggnets' own networks; choose another name")

    def register(factory: AnyFactory) -> AnyFactory:
        _registered[name] = factory
        return factory

    return register


def import_factory(code: str) -> Factory | None:
    """Import `package.module:factory`, and register the factory under that name.

    A bare module is imported for the models that it registers. This runs code, so it is only for
    names that the user gives, and never for those in a run folder.
    """
    module, _, attribute = code.partition(":")
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{code}: expected package.module:factory")
    try:
        imported = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{code}: cannot be imported: {error}") from None
    if not attribute:
        return None
    if not callable(factory := getattr(imported, attribute, None)):
        raise InputError(f"{code}: {module} has no function or class named {attribute}")
    return register_model(code)(factory)


def create_model(name: str, num_classes: int = 40, **options: Any) -> PointNetwork:
    """Build an untrained network.

    Args:
        name: One of `list_models()`.
        num_classes: Outputs for each cloud, or for each point in segmentation.
        **options: The fields of `ModelConfig`, such as `task` and `invariant`, and the network's
            own keywords. With the plugin, also `sgg_widths` (Table I's S, or M of each level) and
            the fields of `SGGOptions` with the prefix `sgg_`, such as `sgg_k`.
    """
    if name in _registered:
        return from_factory(_registered[name], num_classes, options)
    options = resolve_options(name, options)
    config = ModelConfig(num_classes, **{key: options.pop(key) for key in COMMON_OPTIONS[1:]})
    if name in _OWN:
        return _OWN[name](config, **options)
    plugin = None
    if name in _PLUGGED:
        given = {field.name: options.pop(f"sgg_{field.name}") for field in fields(SGGOptions)}
        plugin = Plugin(SGGOptions(**given), options.pop("sgg_widths"))
    return BUILT_IN[name](config, plugin, **options)


def resolve_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options with every default filled in, so that a run does not change when those do."""
    check_choice("model", name, list_models())
    defaults = {field.name: field.default for field in fields(ModelConfig)[1:]}
    if name in _registered:
        return defaults | options
    parameters = inspect.signature(BUILT_IN[name]).parameters.values()
    defaults |= {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    if name in _PLUGGED:
        defaults |= {f"sgg_{key}": value for key, value in asdict(SGGOptions()).items()}
        defaults["sgg_widths"] = None
    for option in options:
        check_choice(f"option of {name}", option, defaults)
    return defaults | options


def from_factory(factory: Factory, num_classes: int, options: dict[str, Any]) -> PointNetwork:
    """`create_model` for a user's factory."""
    common = {key: value for key, value in options.items() if key in COMMON_OPTIONS}
    config = ModelConfig(num_classes, **common)
    offered = asdict(config) | options
    del offered["num_classes"], offered["invariant"]  # The adapter sees to invariance.
    parameters = inspect.signature(factory).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for option in options:
            check_choice("model option", option, [*COMMON_OPTIONS, *parameters])
        offered = {key: value for key, value in offered.items() if key in parameters}
    if not isinstance(network := factory(num_classes, **offered), nn.Module):
        raise InputError(
            f"a model's factory must return an nn.Module, got {type(network).__name__}"
        )
    return UserNetwork(config, network)
