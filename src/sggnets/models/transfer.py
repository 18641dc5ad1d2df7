"""Starting one network from another's weights, also where the plugin has widened its layers."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ..names import MIN_POINTS
from ..nn import MSGGConvMdl, SSGGConvMdl
from ..nn.layers import evaluating
from .base import PointNetwork


def options_for_widening(source: str, target: str) -> dict[str, Any]:
    """What the model named `target` needs, beside `source`'s options, to start at its outputs."""
    return {"widened_graphs": False} if (source, target) == ("dgcnn", "sgg-dgcnn") else {}


@torch.no_grad()
def copy_weights(
    source: PointNetwork, target: PointNetwork, *, same_classes: bool = True
) -> list[str]:
    """Copy each layer that has the same name and fits.

    If only the target has the plugin, a layer that reads it gets the source's columns in their
    places, and zeros between. With `options_for_widening`, the outputs are then the source's.

    Args:
        same_classes: Whether the outputs mean the same. If not, or if their number or the task
            differs, `target.output` is left to the caller.

    Returns:
        The names of the target's layers that stay as they were, but for the plugin's own, and for
        an output layer that is left to the caller.
    """
    plugins, theirs = _plugins(target), dict(source.named_modules())
    added = _plugin_columns(target) if plugins and not _plugins(source) else {}
    optional = {layer for plugin in plugins for layer in plugin.modules()}
    outputs = [(each.config.task, each.config.num_classes) for each in (source, target)]
    left_out = None if same_classes and outputs[0] == outputs[1] else target.output
    unfilled = []
    for name, layer in target.named_modules():
        if layer is left_out or list(layer.children()) or not layer.state_dict():
            continue
        state = theirs[name].state_dict() if name in theirs else {}
        if not _fill(layer, state, added.get(layer)) and layer not in optional:
            unfilled.append(name)
    return unfilled


def _fill(layer: nn.Module, state: dict[str, Tensor], added: Tensor | None) -> bool:
    """Load the state if it fits the layer without its `added` columns."""
    shapes = {key: tensor.shape for key, tensor in layer.state_dict().items()}
    if added is not None:
        shapes["weight"] = torch.Size([shapes["weight"][0], int((~added).sum())])
    if shapes != {key: tensor.shape for key, tensor in state.items()}:
        return False
    if added is not None:
        widened = state["weight"].new_zeros(len(state["weight"]), len(added))
        widened[:, ~added] = state["weight"]
        state["weight"] = widened
    layer.load_state_dict(state)
    return True


def _plugins(network: nn.Module) -> list[nn.Module]:
    return [each for each in network.modules() if isinstance(each, MSGGConvMdl | SSGGConvMdl)]


def _plugin_columns(network: PointNetwork) -> dict[nn.Module, Tensor]:
    """For each linear map that reads the plugin's channels, a mask of them.

    The network shows them itself, so no table can fall out of step with it: for one small cloud,
    the plugin gives NaN, and each map notes where that arrives and takes it out.
    """
    columns: dict[nn.Module, Tensor] = {}

    def mark(_: nn.Module, __: Any, output: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        if isinstance(output, Tensor):
            return output * torch.nan
        return [stage * torch.nan for stage in output]

    def note(linear: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (x,) = inputs
        if (marked := x.isnan().flatten(0, -2).all(0)).any():
            columns[linear] = marked.cpu()
        return x.nan_to_num(0.0)

    channels, generator = network.config.feature_channels, torch.Generator().manual_seed(0)
    cloud = torch.rand(1, MIN_POINTS, 3 + channels, generator=generator, device="cpu")
    cloud = cloud.to(next(network.parameters()).device)
    with evaluating(network), ExitStack() as hooks:
        for plugin in _plugins(network):
            hooks.enter_context(plugin.register_forward_hook(mark))
        for module in network.modules():
            if isinstance(module, nn.Linear):
                hooks.enter_context(module.register_forward_pre_hook(note))
        network(cloud[..., :3], cloud[..., 3:] if channels else None)
    return columns
