"""Networks by name."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from ..names import check_choice
from ..nn import SGGOptions
from .base import ModelConfig, Plugin, PointNetwork
from .dgcnn import DGCNN
from .parot import PaRot
from .pointnet2 import PointNet2
from .riconvpp import RIConvPP
from .sggnet import SGGNet

_BACKBONES: dict[str, Callable[..., PointNetwork]] = {
    "pointnet2": PointNet2,
    "dgcnn": DGCNN,
    "riconvpp": RIConvPP,
    "parot": PaRot,
}
_OWN: dict[str, Callable[..., PointNetwork]] = {
    "sggnet": SGGNet,
    "sggnet-large": partial(SGGNet, width=192, blocks=2),
}


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return [*_BACKBONES, *(f"sgg-{name}" for name in _BACKBONES), *_OWN]


def create_model(name: str, num_classes: int = 40, **options: Any) -> PointNetwork:
    """Build an untrained network.

    Args:
        name: One of `list_models()`.
        num_classes: Outputs for each cloud, or for each point in segmentation.
        **options: The fields of `ModelConfig`, such as `task` and `invariant`, and the network's
            own keywords. With the plugin, also `sgg_widths` (Table I's S, or M of each level) and
            the fields of `SGGOptions` with the prefix `sgg_`, such as `sgg_k`.
    """
    check_choice("model", name, list_models())
    network = _OWN.get(name) or _BACKBONES[name.removeprefix("sgg-")]
    common = [field.name for field in fields(ModelConfig)]
    parameters = inspect.signature(network).parameters.values()
    own = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    plugged = name.startswith("sgg-")
    sgg = [f"sgg_{field.name}" for field in fields(SGGOptions)] if plugged else []
    for option in options:
        check_choice(f"option of {name}", option, [*common, *own, *sgg, *["sgg_widths"] * plugged])

    def given(names: list[str]) -> dict[str, Any]:
        return {key.removeprefix("sgg_"): options[key] for key in names if key in options}

    config = ModelConfig(num_classes, **given(common))
    if name in _OWN:
        return network(config, **given(own))
    plugin = Plugin(SGGOptions(**given(sgg)), options.get("sgg_widths")) if plugged else None
    return network(config, plugin, **given(own))
