"""Pointwise and per-edge layers that all networks share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn

from .. import ops


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Dense(nn.Module):
    r"""A linear map, batch norm and activation on the last dimension.

    .. math:: y = \mathrm{LeakyReLU}(\mathrm{BN}(W x + b))

    Args:
        slope: Of the activation below zero: 0 is ReLU, 1 is none.

    Shapes:
        `[..., in_channels]` -> `[..., out_channels]`
    """

    def __init__(
        self, in_channels: int, out_channels: int, *, bias: bool = False, slope: float = 0.0
    ) -> None:
        super().__init__()
        self.linear = Linear(in_channels, out_channels, bias=bias)
        self.norm = nn.BatchNorm1d(out_channels)
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(self.linear(x))

    def activate(self, mapped: Tensor) -> Tensor:
        """The norm and activation, for a caller that has done the linear map its own way."""
        return ops.norm_pool(mapped, self.norm, self.slope, pool=False)[0]

    def pool(self, mapped: Tensor) -> Tensor:
        """The maximum of `activate(mapped)` over the last dimension but one."""
        return ops.norm_pool(mapped, self.norm, self.slope, keep=False)[1]


class Chain(nn.Sequential):
    """`Dense` layers through the given widths, the first of which is the input's."""

    def __init__(self, widths: Sequence[int], *, bias: bool = False, slope: float = 0.0) -> None:
        super().__init__(*(Dense(a, b, bias=bias, slope=slope) for a, b in pairwise(widths)))

    @property
    def layers(self) -> list[Dense]:
        return [layer for layer in self if isinstance(layer, Dense)]

    def pool(self, x: Tensor) -> Tensor:
        """The maximum of the chain's output over the last dimension but one."""
        return self.finish(self.layers[0].linear(x))

    def finish(self, mapped: Tensor, *, pool: bool = True) -> Tensor:
        """Go on from the output of the first linear map."""
        layers = self.layers
        for layer, following in pairwise(layers):
            mapped = following.linear(layer.activate(mapped))
        return layers[-1].pool(mapped) if pool else layers[-1].activate(mapped)


def map_edges(
    linear: nn.Linear, values: Tensor | None, neighbours: Tensor, edges: Tensor
) -> Tensor:
    r"""A linear map of [a neighbour's values, the edge's own features], done before the gather.

    .. math:: W [x_j, e_{ij}] + b = (W_x x + b)_j + W_e e_{ij}

    Shapes:
        values `[B, N, C]`, neighbours `[B, M, K]`, edges `[B, M, K, E]` -> `[B, M, K, out]`
    """
    if values is None:
        return linear(edges)
    for_values, for_edges = linear.weight.split([values.shape[2], edges.shape[3]], dim=1)
    gathered = ops.gather(ops.linear(values, for_values, linear.bias), neighbours)
    return ops.linear(edges, for_edges, onto=gathered)


def map_with_shared(linear: nn.Linear, shared: Tensor, values: Tensor) -> Tensor:
    """A linear map of [what a whole cloud shares, a point's values], the first part done once.

    Shapes:
        shared `[B, S]`, values `[B, N, C]` -> `[B, N, out]`
    """
    for_shared, for_values = linear.weight.split([shared.shape[1], values.shape[2]], dim=1)
    return ops.linear(values, for_values) + ops.linear(shared, for_shared, linear.bias)[:, None]


def interpolate(values: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    """Carry values to finer points from their 3 nearest, weighted by inverse squared distance.

    Shapes:
        values `[B, M, C]`, coarse `[B, M, 3]`, fine `[B, N, 3]` -> `[B, N, C]`
    """
    nearest = ops.knn(coarse, min(3, coarse.shape[1]), fine)
    weights = 1 / ((ops.gather(coarse, nearest) - fine[:, :, None]).square().sum(3) + 1e-8)
    weights = (weights / weights.sum(2, keepdim=True)).to(values.dtype)
    return (ops.gather(values, nearest) * weights[..., None]).sum(2, dtype=values.dtype)


def join(*parts: Tensor | None) -> Tensor:
    """Concatenate along channels whichever parts are there."""
    present = [part for part in parts if part is not None]
    return present[0] if len(present) == 1 else torch.cat(present, dim=-1)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while; each submodule then gets its own mode back."""
    modes = {module: module.training for module in network.modules()}
    try:
        network.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training
