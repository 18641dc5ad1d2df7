"""The plugin at one stage of a user's network."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from ..errors import InputError
from .host.clouds import Clouds, in_row_order
from .host.layouts import from_rows
from .host.locate import Call, Reading
from .host.nested import replaced, subscripts, tensors
from .sggconv import COMPONENTS, SGGOptions, SSGGConvMdl


class Tap(nn.Module):
    r"""Adds :math:`W \mathrm{SGG}(p)` to a stage's features, with W starting at zero."""

    def __init__(
        self, stage: str, readings: list[Reading], width: int, options: SGGOptions | None
    ) -> None:
        super().__init__()
        self.stage, self.readings = stage, readings  # The first that fits a call is used.
        self.sgg = SSGGConvMdl(width, options)
        self.projection = nn.Linear(self.sgg.out_channels, readings[0].channels, bias=False)
        nn.init.zeros_(self.projection.weight)

    def extra_repr(self) -> str:
        reading = self.readings[0]
        text = (
            f"after {self.stage}: output{subscripts(reading.output)} in layout {reading.layout}, "
            f"{reading.channels} channels, points from {reading.points}"
        )
        return text if reading.batch is None else f"{text}, batch from {reading.batch}"

    def forward(self, call: Call, output: Any) -> Any:
        """The stage's output, with the features added."""
        found = tensors(output)
        for reading in self.readings:
            if (features := found.get(reading.output)) is None:
                continue
            if (clouds := call.fetch(reading, self.stage, features)) is not None:
                origins = (call.clouds if reading.from_input else clouds).centroids()
                rows = self.projection(self._describe(clouds, origins))
                changed = features + from_rows(rows, features, reading.layout).to(features.dtype)
                return replaced(
                    output, {path: changed for path in found if found[path] is features}
                )
        raise InputError(
            f"this call does not fit what the example showed ({self.extra_repr()}); "
            "attach with an example like it, or name the stage's `points`"
        )

    def _describe(self, clouds: Clouds, origins: Tensor) -> Tensor:
        if clouds.batch is None:
            # A strided sample would tie an exported graph to the example's remainder.
            points = clouds.points.clone(memory_format=torch.contiguous_format)
            return self.sgg(points, origins)
        # Edges are described cloud by cloud; then batch norm sees all of them together.
        members = clouds.members()
        parts = [
            self._edges(clouds.points[rows], origins[cloud]) for cloud, rows in members.items()
        ]
        edges, outputs = in_row_order(parts, members)[None].to(self.projection.weight.dtype), []
        for conv in self.sgg.convs:
            edges, pooled = conv(edges)
            outputs.append(pooled[0])
        return torch.cat(outputs, dim=1)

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
            points[None],
            k,
            origin=origin[None],
            as_printed=options.as_printed,
            printed_pairing=options.printed_pairing,
        )[0, :size]
        edges = edges[:, torch.arange(options.k, device=edges.device) % k]
        return edges[..., [COMPONENTS.index(name) for name in options.components]]
