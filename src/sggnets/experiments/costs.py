"""What a network costs: parameters, operations and time."""

import timeit
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ..inference.devices import default_device
from ..models import create_model
from ..nn.layers import Dense

# The paper's counter charges this much for each output of a batch norm.
_NORM_OPERATIONS = 4


def ellipsoids(batch: int, size: int) -> torch.Tensor:
    """Random points to time networks on: real clouds lie on surfaces."""
    points = torch.randn(batch, size, 3, generator=torch.Generator().manual_seed(0))
    return nn.functional.normalize(points, dim=2) * torch.tensor([1.0, 0.7, 0.4])


def parameters(name: str, size: int) -> float:
    """In millions."""
    return sum(weight.numel() for weight in create_model(name).parameters()) / 1e6


def operations(name: str, size: int) -> float:
    """In billions, for a cloud, with every map done on its edges: as the paper counts, not as ours
    runs. Searches are left out, and PaRot has both passes of training.
    """
    model, total = create_model(name), 0

    def charge(module: nn.Module, each_row: int, rows: Callable[..., int]) -> None:
        def count(_: nn.Module, inputs: Any) -> None:
            nonlocal total
            total += each_row * rows(*inputs)

        module.register_forward_pre_hook(count)

    def cost(layer: Dense) -> int:
        return layer.linear.weight.numel() + _NORM_OPERATIONS * layer.norm.num_features

    for module in model.modules():
        if isinstance(module, Dense):
            charge(module.norm, cost(module), len)
        elif type(module) is nn.Linear:
            charge(module, module.out_features, torch.numel)
    with torch.no_grad():
        model(ellipsoids(2, size))
    return total / 2e9


def _best_seconds(step: Callable[[], torch.Tensor], repeats: int) -> float:
    # Reading a value makes a GPU finish.
    return min(timeit.repeat(lambda: step().detach().sum().item(), number=1, repeat=repeats))


def seconds(name: str, size: int) -> float:
    """To label a batch of 16, in float32."""
    device = default_device()
    model, points = create_model(name).to(device).eval(), ellipsoids(16, size).to(device)
    with torch.inference_mode():
        return _best_seconds(lambda: model(points), 4)
