"""SGGConv (Eq. 7-9) and the two plugin modules (Table I)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from ..names import check_choice
from ..ops._common import check_points
from ..ops.descriptor import PAIRINGS, Pairing
from ..ops.edge_chain import Pooling
from ..ops.modules import is_stock
from .layers import Chain, Dense, Fusable, fusable_layers, join, pool_neighbours

COMPONENTS = ("d", "theta", "phi")


@dataclass(frozen=True)
class SGGOptions:
    """How the plugin reads the paper.

    Attributes:
        k: Neighbours of each point. A smaller cloud uses all its other points.
        components: Which of "d", "theta" and "phi" make an edge's first features.
        aggregation: "max" or "sum", in Eq. 9.
        depth: Linear maps in one SGGConv. 1 gives the paper's operation counts; Eq. 7-8 say 2.
        as_printed: Take Eq. 2-5 to the letter; see `spherical_descriptor`.
        printed_pairing: How `as_printed` pairs neighbours: by "angle" or by "distance".
    """

    k: int = 30
    components: Sequence[str] = COMPONENTS
    aggregation: Pooling = "max"
    depth: int = 1
    as_printed: bool = False
    printed_pairing: Pairing = "angle"

    def __post_init__(self) -> None:
        if self.k < 1 or not self.components:
            raise InputError("the plugin needs k >= 1 and at least one component")
        for component in self.components:
            check_choice("component", component, COMPONENTS)
        check_choice("pairing", self.printed_pairing, PAIRINGS)


class SGGConv(Fusable):
    r"""Spherical geometry graph convolution: update each edge, then aggregate them to the point.

    .. math:: e'_j = \mathrm{ReLU}(\mathrm{BN}(W e_j)), \quad v_i = \max_j e'_j

    Args:
        depth: How many times the update is applied, each with its own weights.
        aggregation: "max" or "sum".

    Shapes:
        edges `[B, N, K, in_channels]` -> edges `[B, N, K, out_channels]`,
        points `[B, N, out_channels]`
    """

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, aggregation: Pooling = "max"
    ) -> None:
        super().__init__()
        check_choice("aggregation", aggregation, ("max", "sum"))
        if min(in_channels, out_channels, depth) < 1:
            raise InputError("SGGConv needs channels and depth of at least 1")
        self.chain = Chain([in_channels, *[out_channels] * depth])
        self.aggregation = aggregation

    def forward(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        edges = self.chain(edges)
        return edges, pool_neighbours(edges, self.aggregation)

    def stock_layers(self) -> list[Dense] | None:
        return fusable_layers([self.chain]) if is_stock(self, SGGConv) else None


class _SGGStack(nn.Module):
    """SGGConvs in a row on the descriptor; each reads the unpooled edges of the one before."""

    def __init__(self, widths: Sequence[int], options: SGGOptions | None) -> None:
        super().__init__()
        self.options = options = options or SGGOptions()
        self.widths = tuple(widths)
        self.convs = nn.ModuleList(
            SGGConv(a, b, options.depth, options.aggregation)
            for a, b in pairwise([len(options.components), *widths])
        )

    def pooled_outputs(self, points: Tensor, origin: Tensor | None) -> Tensor:
        check_points(points)
        k = max(1, min(self.options.k, points.shape[1] - 1))
        edges = ops.spherical_descriptor(
            points,
            k,
            origin=origin,
            as_printed=self.options.as_printed,
            printed_pairing=self.options.printed_pairing,
        )
        if tuple(self.options.components) != COMPONENTS:
            edges = edges[..., [COMPONENTS.index(name) for name in self.options.components]]
        if fusable_layers(self.convs) is None:
            outputs = []
            for conv in self.convs:
                edges, pooled = conv(edges)
                outputs.append(pooled)
            return join(*outputs)
        layers = []
        for conv in cast(Sequence[SGGConv], self.convs):
            *hidden, last = cast(Sequence[Dense], conv.chain)
            layers += [*(layer.on_edges() for layer in hidden), last.on_edges(conv.aggregation)]
        return ops.edge_chain(edges, layers, last.slope)


class SSGGConvMdl(_SGGStack):
    """The paper's S-SGGConvMdl, for one level of a network that subsamples.

    Four SGGConvs of widths M, M, 2M and 2M, whose outputs are concatenated. Give the input cloud's
    centroid as `origin` when `points` is a sample of it.

    Shapes:
        points `[B, N, 3]`, origin `[B, 1, 3]` -> `[B, N, 6 * width]`
    """

    def __init__(self, width: int = 32, options: SGGOptions | None = None) -> None:
        super().__init__([width, width, 2 * width, 2 * width], options)
        self.out_channels = 6 * width

    def forward(self, points: Tensor, origin: Tensor | None = None) -> Tensor:
        return self.pooled_outputs(points, origin)


class MSGGConvMdl(_SGGStack):
    """The paper's M-SGGConvMdl, for a network that keeps its points: one output for each stage.

    The first `stages` of four SGGConvs of widths S, S, 2S and 4S.

    Shapes:
        points `[B, N, 3]`, origin `[B, 1, 3]` -> a list of `[B, N, widths[i]]`
    """

    def __init__(self, width: int = 32, options: SGGOptions | None = None, stages: int = 4) -> None:
        check_choice("number of stages", stages, (1, 2, 3, 4))
        super().__init__([width, width, 2 * width, 4 * width][:stages], options)

    def forward(self, points: Tensor, origin: Tensor | None = None) -> list[Tensor]:
        return list(self.pooled_outputs(points, origin).split(list(self.widths), dim=2))
