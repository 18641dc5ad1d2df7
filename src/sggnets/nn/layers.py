"""Pointwise and per-edge layers that all networks share.

The functions that run layers read their weights, and fuse the steps. Where a layer or any part of
it is hooked, replaced or parametrised, they build its whole input and call it instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn

from .. import ops
from ..ops.edge_chain import Pooling
from ..ops.modules import is_stock, is_stock_norm
from ..ops.repeats import distinct_knn


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Fusable(nn.Module):
    """A module that runs `Dense` layers in turn."""

    def stock_layers(self) -> "list[Dense] | None":
        """Those layers, if their weights say all that calling the module would do."""
        raise NotImplementedError


def fusable_layers(modules: Iterable[nn.Module]) -> "list[Dense] | None":
    """The layers of modules that run in turn, which have one slope; None if they must be called."""
    layers: list[Dense] = []
    for module in modules:
        found = module.stock_layers() if isinstance(module, Fusable) else None
        if not found or (layers and found[0].slope != layers[0].slope):
            return None
        layers += found
    return layers


class Dense(Fusable):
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
        linear = self.linear
        if not is_stock(linear, Linear):
            return self.activate(linear(x))
        return ops.dense(x, linear.weight, linear.bias, self.norm, self.slope)

    def stock_layers(self) -> "list[Dense] | None":
        stock = is_stock(self, Dense) and is_stock(self.linear, Linear) and is_stock_norm(self.norm)
        return [self] if stock else None

    def activate(self, mapped: Tensor) -> Tensor:
        """The norm and activation, for a caller that has done the linear map its own way."""
        return ops.norm_pool(mapped, self.norm, self.slope, pool=False)[0]

    def on_edges(self, pooling: Pooling | None = None, skip: int = 0) -> ops.EdgeLayer:
        """As a layer of `ops.edge_chain`, without the first `skip` of its input channels."""
        linear = self.linear
        weight = linear.weight[:, skip:] if skip else linear.weight
        return ops.EdgeLayer(weight, linear.bias, self.norm, pooling)


class Chain(nn.Sequential, Fusable):
    """`Dense` layers through the given widths, the first of which is the input's."""

    def __init__(self, widths: Sequence[int], *, bias: bool = False, slope: float = 0.0) -> None:
        super().__init__(*(Dense(a, b, bias=bias, slope=slope) for a, b in pairwise(widths)))

    def stock_layers(self) -> list[Dense] | None:
        return fusable_layers(self) if is_stock(self, Chain) else None


def pool_rows(module: nn.Module, x: Tensor) -> Tensor:
    """The maximum of `module(x)` over the last dimension but one."""
    return with_maximum(module, x, keep=False)[1]


def with_maximum(module: nn.Module, x: Tensor, *, keep: bool = True) -> tuple[Tensor, Tensor]:
    """`module(x)`, which may be empty unless `keep`; and `pool_rows` of it, in the same pass."""
    layers = fusable_layers([module])
    if layers is None:
        x = module(x)
        return x, x.max(-2).values
    *hidden, last = layers
    for layer in hidden:
        x = layer(x)
    return ops.norm_pool(last.linear(x), last.norm, last.slope, keep=keep)


def pool_edges(
    modules: Sequence[nn.Module],
    edges: Tensor,
    values: Tensor | None = None,
    neighbours: Tensor | None = None,
    *,
    joining: int = 0,
    own: Tensor | None = None,
    counts: Tensor | None = None,
    pooling: Pooling = "max",
) -> Tensor:
    r"""Take edges through the modules, and pool them to their centres.

    The module `joining` reads [the neighbour's values, the edge]; or, given the centres' `own`
    values, [the neighbour's, their step from the centre's, the edge]. Values are mapped before
    the gather:

    .. math:: W [x_j, x_j - x_i, e_{ij}] = ((W_1 + W_2) x)_j - (W_2 x)_i + W_3 e_{ij}

    Shapes:
        edges `[B, M, K, E]`, values `[B, N, C]`, neighbours `[B, M, K]`, own `[B, M, C]`,
        counts `[B, M]` as in `ops.edge_chain` -> `[B, M, out]`
    """
    layers = fusable_layers(modules)
    if layers is None:
        for number, module in enumerate(modules):
            if number == joining and values is not None and neighbours is not None:
                others = ops.gather(values, neighbours)
                edges = join(others, None if own is None else others - own[:, :, None], edges)
            edges = module(edges)
        # An SGGConv pools by itself, and returns that after its edges.
        return edges[1] if isinstance(edges, tuple) else pool_neighbours(edges, pooling)

    terms, mapped, first = None, 0, len(fusable_layers(modules[:joining]) or [])
    if values is not None and neighbours is not None:
        weight, mapped = layers[first].linear.weight, values.shape[2]
        for_other, of_centre = weight[:, :mapped], None
        if own is not None:
            for_step, mapped = weight[:, mapped : 2 * mapped], 2 * mapped
            for_other, of_centre = for_other + for_step, ops.linear(own, -for_step)
        terms = ops.PointTerms(first, neighbours, ops.linear(values, for_other), of_centre)
    steps = [
        layer.on_edges(
            pooling if number == len(layers) - 1 else None, mapped if number == first else 0
        )
        for number, layer in enumerate(layers)
    ]
    return ops.edge_chain(edges, steps, layers[0].slope, terms, counts)


def pool_neighbours(edges: Tensor, pooling: Pooling) -> Tensor:
    return edges.max(-2).values if pooling == "max" else edges.sum(-2)


def apply_with_shared(module: nn.Module, shared: Tensor, values: Tensor) -> Tensor:
    """The module on [what a whole cloud shares, a point's values], the first part mapped once.

    Shapes:
        shared `[B, S]`, values `[B, N, C]` -> `[B, N, out]`
    """
    layers = fusable_layers([module])
    if layers is None:
        return module(join(shared[:, None].expand(-1, values.shape[1], -1), values))
    first, *others = layers
    weight, bias = first.linear.weight, first.linear.bias
    for_shared, for_values = weight.split([shared.shape[1], values.shape[2]], dim=1)
    x = first.activate(
        ops.linear(values, for_values) + ops.linear(shared, for_shared, bias)[:, None]
    )
    for layer in others:
        x = layer(x)
    return x


def interpolate(
    values: Tensor, coarse: Tensor, fine: Tensor, distinct: Tensor | None = None
) -> Tensor:
    """Carry values to finer points from their 3 nearest, weighted by inverse squared distance.

    Shapes:
        values `[B, M, C]`, coarse `[B, M, 3]`, fine `[B, N, 3]`, distinct `[B]`: how many of the
        coarse points count -> `[B, N, C]`
    """
    k = min(3, coarse.shape[1])
    nearest = (
        ops.knn(coarse, k, fine) if distinct is None else distinct_knn(coarse, distinct, k, fine)
    )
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
