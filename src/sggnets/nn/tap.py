"""The plugin at one stage of a user's network."""

from typing import cast

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from .host.clouds import Clouds, in_row_order
from .host.layouts import from_rows
from .host.locate import Reading
from .host.nested import subscripts
from .sggconv import COMPONENTS, SGGConv, SGGOptions, SSGGConvMdl


class Tap(nn.Module):
    r"""Adds :math:`W \mathrm{SGG}(p)` to a stage's features, with W starting at zero."""

    def __init__(
        self, stage: str, reading: Reading, width: int, options: SGGOptions | None
    ) -> None:
        super().__init__()
        self.stage, self.reading = stage, reading
        self.sgg = SSGGConvMdl(width, options)
        self.projection = nn.Linear(self.sgg.out_channels, reading.channels, bias=False)
        nn.init.zeros_(self.projection.weight)

    def extra_repr(self) -> str:
        reading = self.reading
        text = (
            f"after {self.stage}: output{subscripts(reading.output)} in layout {reading.layout}, "
            f"{reading.channels} channels, points from {reading.points}"
        )
        return text if reading.batch is None else f"{text}, batch from {reading.batch}"

    def forward(self, features: Tensor, clouds: Clouds, whole: Clouds) -> Tensor:
        """`clouds` are the stage's points, and `whole` the network's."""
        origins = (whole if self.reading.from_input else clouds).centroids()
        if clouds.batch is None:
            # A strided sample would tie an exported graph to the example's remainder.
            points = clouds.points.clone(memory_format=torch.contiguous_format)
            described = self.sgg(points, origins)
        else:
            described = self._ragged(clouds, origins)
        added = from_rows(self.projection(described), features, self.reading.layout)
        return features + added.to(features.dtype)

    def _ragged(self, clouds: Clouds, origins: Tensor) -> Tensor:
        """Edges are described cloud by cloud; then batch norm sees all of them together."""
        members = clouds.members()
        parts = [
            self._edges(clouds.points[rows], origins[cloud]) for cloud, rows in members.items()
        ]
        layers = [layer for conv in self.sgg.convs for layer in cast(SGGConv, conv).on_edges()]
        return ops.edge_chain(in_row_order(parts, members)[None], layers)[0]

    def _edges(self, points: Tensor, origin: Tensor) -> Tensor:
        """`[N, k, components]`. A smaller cloud repeats its edges, which leaves their maximum."""
        options, size = self.sgg.options, len(points)
        if size <= options.k and options.aggregation == "sum":
            raise InputError(
                f"to sum over {options.k} neighbours, each cloud of a ragged batch needs "
                f"{options.k + 1} points; one has {size} at {self.stage}"
            )
        points = points.expand(max(size, 2), 3)  # A lone point is its own neighbour.
        k = min(options.k, len(points) - 1)
        edges = ops.spherical_descriptor(
            points[None], k, origin=origin[None], as_printed=options.as_printed
        )[0, :size]
        edges = edges[:, torch.arange(options.k, device=edges.device) % k]
        return edges[..., [COMPONENTS.index(name) for name in options.components]]
