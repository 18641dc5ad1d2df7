"""Pointwise and per-edge layers that all networks share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn

from .. import ops
from ..ops.edge_chain import Pooling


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
        return ops.dense(x, self.linear.weight, self.linear.bias, self.norm, self.slope)

    def activate(self, mapped: Tensor) -> Tensor:
        """The norm and activation, for a caller that has done the linear map its own way."""
        return ops.norm_pool(mapped, self.norm, self.slope, pool=False)[0]

    def pool(self, mapped: Tensor) -> Tensor:
        """The maximum of `activate(mapped)` over the last dimension but one."""
        return ops.norm_pool(mapped, self.norm, self.slope, keep=False)[1]

    def on_edges(self, pooling: Pooling | None = None, skip: int = 0) -> ops.EdgeLayer:
        """As a layer of `ops.edge_chain`, without the first `skip` of its input channels."""
        weight = self.linear.weight
        return ops.EdgeLayer(
            weight[:, skip:] if skip else weight, self.linear.bias, self.norm, pooling
        )


class Chain(nn.Sequential):
    """`Dense` layers through the given widths, the first of which is the input's."""

    def __init__(self, widths: Sequence[int], *, bias: bool = False, slope: float = 0.0) -> None:
        super().__init__(*(Dense(a, b, bias=bias, slope=slope) for a, b in pairwise(widths)))

    @property
    def layers(self) -> list[Dense]:
        return [layer for layer in self if isinstance(layer, Dense)]

    def pool(self, x: Tensor) -> Tensor:
        """The maximum of the chain's output over the last dimension but one."""
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x)
        return last.pool(last.linear(x))

    def finish(self, mapped: Tensor) -> Tensor:
        """Go on from the output of the first linear map."""
        first, *others = self.layers
        x = first.activate(mapped)
        for layer in others:
            x = layer(x)
        return x


def pool_edges(
    layers: Sequence[Dense],
    edges: Tensor,
    values: Tensor | None = None,
    neighbours: Tensor | None = None,
    *,
    joining: int = 0,
    own: Tensor | None = None,
    counts: Tensor | None = None,
    pooling: Pooling = "max",
) -> Tensor:
    r"""Take edges through the layers, which have one slope, and pool them to their centres.

    The layer `joining` reads [the neighbour's values, the edge]; or, given the centres' `own`
    values, [the neighbour's, their step from the centre's, the edge]. Values are mapped before
    the gather:

    .. math:: W [x_j, x_j - x_i, e_{ij}] = ((W_1 + W_2) x)_j - (W_2 x)_i + W_3 e_{ij}

    Shapes:
        edges `[B, M, K, E]`, values `[B, N, C]`, neighbours `[B, M, K]`, own `[B, M, C]`,
        counts `[B, M]` as in `ops.edge_chain` -> `[B, M, out]`
    """
    terms, mapped = None, 0
    if values is not None and neighbours is not None:
        weight, mapped = layers[joining].linear.weight, values.shape[2]
        for_other, of_centre = weight[:, :mapped], None
        if own is not None:
            for_step, mapped = weight[:, mapped : 2 * mapped], 2 * mapped
            for_other, of_centre = for_other + for_step, ops.linear(own, -for_step)
        terms = ops.PointTerms(joining, neighbours, ops.linear(values, for_other), of_centre)
    steps = [
        layer.on_edges(pooling if layer is layers[-1] else None, mapped * (number == joining))
        for number, layer in enumerate(layers)
    ]
    return ops.edge_chain(edges, steps, layers[0].slope, terms, counts)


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
    return ops.gather_blend(values, nearest, weights / weights.sum(2, keepdim=True))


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
