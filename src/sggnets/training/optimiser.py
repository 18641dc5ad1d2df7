"""Optimisers and schedules. A schedule is a function of the step, so it has no state to save."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..models import PointNetwork
from .config import TrainConfig

_WARM_UP = 0.1
_NORM_MOMENTUM = 0.1


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024), with steps the size of AdamW's.

    PyTorch's own always works in bfloat16, which is very slow on a processor without it.
    """

    def __init__(self, matrices: list[nn.Parameter], decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in (each for each in group["params"] if each.grad is not None):
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
            matrix = weight.grad.lerp(momentum, 0.95).flatten(1)  # A convolution's too.
            direction = _orthogonalise(matrix, self.dtype).reshape(weight.shape)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction, alpha=0.2 * group["lr"] * math.sqrt(max(matrix.shape)))


def _orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T, dtype).T
    x = (matrix / matrix.norm().clamp_min(1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def create_optimisers(
    model: PointNetwork, config: TrainConfig, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    weights, decay = list(model.parameters()), config.weight_decay
    if config.optimizer == "sgd":
        return [torch.optim.SGD(weights, momentum=0.9, weight_decay=decay)]
    if config.optimizer == "adam":
        return [torch.optim.Adam(weights, weight_decay=decay, fused=True)]
    matrices = [weight for weight in weights if weight.ndim > 1]
    # The output layer's rows are classes, which have no reason to be orthogonal.
    last = [each for each in model.output.parameters() if each.ndim > 1] if model.output else []
    plain = last if config.optimizer == "muon" else matrices
    hidden = [weight for weight in matrices if not any(weight is other for other in plain)]
    groups: list[dict[str, Any]] = [
        {"params": plain, "weight_decay": decay},
        {"params": [weight for weight in weights if weight.ndim < 2], "weight_decay": 0.0},
    ]
    return [
        torch.optim.AdamW(groups, fused=True),
        *([Muon(hidden, decay, dtype)] if hidden else []),
    ]


def learning_rate(config: TrainConfig, step: int, steps_per_epoch: int, epochs: int) -> float:
    epoch, top, bottom = step // steps_per_epoch, config.learning_rate, config.lowest_rate
    if config.schedule == "step":
        return max(top * config.step_factor ** (epoch // config.step_epochs), bottom)
    progress = epoch / epochs
    if config.schedule == "one-cycle":  # A linear rise, then the cosine.
        progress = (step + 0.5) / (steps_per_epoch * epochs)
        if progress < _WARM_UP:
            return top * progress / _WARM_UP
        progress = (progress - _WARM_UP) / (1 - _WARM_UP)
    return bottom + (top - bottom) * (1 + math.cos(math.pi * progress)) / 2


def norm_momentum(config: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """The first steps take a plain mean, so that a short run forgets the initial values."""
    halvings = step // steps_per_epoch // config.step_epochs if config.halve_norm_momentum else 0
    return max(_NORM_MOMENTUM * 0.5**halvings, 0.01, 1 / (step + 1))
