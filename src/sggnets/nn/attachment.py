"""Adding SGG features to a network without editing it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch import nn

from ..errors import InputError
from ..names import check_choice
from .host.candidates import Hints
from .host.inputs import Wrapper, argument_names, find_inputs, known_layout
from .host.layouts import check_layout
from .host.locate import Call, PointsFunction
from .host.nested import Path
from .host.probing import Probe
from .host.scratch import keeping_generators
from .layers import evaluating
from .sggconv import SGGOptions
from .tap import Tap

Value = TypeVar("Value")
# One value for all stages, or values for some of them by name.
PerStage: TypeAlias = Value | Mapping[str, Value] | None


class Attached(Wrapper):
    """A network with SGG features added after some of its submodules; see `attach`."""

    def __init__(
        self,
        network: nn.Module,
        taps: Sequence[Tap],
        functions: dict[str, PointsFunction],
        channels_first: bool | None,
    ) -> None:
        super().__init__(network, channels_first)
        self.taps = nn.ModuleList(taps).train(network.training)
        self.after, self.functions = [tap.stage for tap in taps], functions
        sources = [source for tap in taps for each in tap.readings for source in each.sources()]
        self.watched = sorted({*self.after, *(source.module for source in sources)} - {""})
        self.selections = sorted({each.path[0] for each in sources if each.kind == "computed"})

    def forward(self, points: Any = ..., *args: Any, **kwargs: Any) -> Any:
        inputs = self.inputs(points, args, kwargs)
        call = Call(inputs, self.after, self._add_features, self.functions, self.selections)
        return call.run(self.network, inputs, self.watched)

    def _add_features(self, call: Call, stage: str, output: Any) -> Any:
        return self.taps[self.after.index(stage)](call, output)


def attach(
    network: nn.Module,
    after: str | Sequence[str],
    example: Any,
    *,
    width: int = 16,
    options: SGGOptions | None = None,
    output: PerStage[int | str | Path] = None,
    layout: PerStage[str] = None,
    points: PerStage[str | PointsFunction] = None,
    channels_first: bool | None = None,
    input_channels_first: bool | None = None,
) -> Attached:
    """Add the plugin's features to the outputs of some of a network's submodules.

    Each gets an `SSGGConvMdl` on its own points, and a projection that starts at zero: so the
    result computes just what the network did, until it is trained. It shares the network's
    parameters, and leaves the network itself and the random generators as they were.

    Which output holds a stage's features, their layout and their points are inferred from the
    example, and verified by running copies of the network on it, reordered and nudged.
    Printing the result shows them. `output`, `layout` and `points` say them instead, each as one
    value for all stages, or as a dict by stage.

    Args:
        network: Called as `network(points, ...)`, with `[B, N, 3 + F]` or `[B, 3 + F, N]`; or as
            in PyG, with `(data)`, `(pos, batch)` or `(x, pos, batch)`.
        after: The submodules' names, as `named_modules` gives them.
        example: A small batch, or a tuple of all the arguments.
        width: M of each module, which makes 6 M features.
        options: How the plugin reads the paper.
        output: The index or key of the features in what the stage returns; a tuple, if nested.
        layout: A letter for each of their dimensions: B for clouds, N for points, C for channels
            and K for neighbours. Without a B, the N counts through all clouds.
        points: "input"; or the name of a submodule that takes or returns the stage's points; or
            a function of (the input's coordinates, the stage's arguments, its output) that gives
            them, with their batch vector if they are ragged. Named points are taken on trust.
        channels_first: Consider only layouts that have, or have not, the channels second.
        input_channels_first: The layout of the network's input, if its shape leaves that open.

    Raises:
        InputError: If something cannot be verified. The message says which keyword to give.
    """
    hints = _hints(network, after, output, layout, points, channels_first)
    if input_channels_first is None:
        input_channels_first = known_layout(network)
    arguments = example if isinstance(example, tuple) else (example,)
    inputs = find_inputs(
        arguments, {}, argument_names(network), input_channels_first, "input_channels_first"
    )
    clouds = inputs.clouds()
    if not clouds.points.isfinite().all():
        raise InputError("the example's coordinates must be finite")
    with keeping_generators(clouds.points.device), torch.inference_mode(False):
        if any(map(nn.parameter.is_lazy, network.parameters())):
            with torch.no_grad(), evaluating(network):  # Their first call gives them a shape.
                inputs.call(network)
        probe, taps = Probe(network, inputs, hints), []
        for name, readings in probe.readings().items():
            like = probe.features[name]
            tap = Tap(name, readings, width, options)
            taps.append(tap.to(like.device, torch.promote_types(like.dtype, torch.float32)))
    is_dense = clouds.batch is None
    return Attached(network, taps, probe.functions, inputs.channels_first if is_dense else None)


def _hints(
    network: nn.Module,
    after: str | Sequence[str],
    output: PerStage[int | str | Path],
    layout: PerStage[str],
    points: PerStage[str | PointsFunction],
    channels_first: bool | None,
) -> dict[str, Hints]:
    stages = [after] if isinstance(after, str) else list(after)
    known = [name for name, _ in network.named_modules(remove_duplicate=False) if name]
    for stage in stages:
        check_choice("submodule", stage, known)
    if not stages or len(set(map(network.get_submodule, stages))) < len(stages):
        raise InputError(f"expected the names of one or more different submodules, got {stages}")

    def by_stage(keyword: str, value: Any) -> dict[str, Any]:
        values = dict(value) if isinstance(value, Mapping) else dict.fromkeys(stages, value)
        for stage in values:
            check_choice(f"stage in `{keyword}`", stage, stages)
        return {stage: each for stage, each in values.items() if each is not None}

    paths = {
        stage: path if isinstance(path, tuple) else (path,)
        for stage, path in by_stage("output", output).items()
    }
    layouts, sources = by_stage("layout", layout), by_stage("points", points)
    for each in layouts.values():
        check_layout(each)
    for source in sources.values():
        if not callable(source):
            check_choice("source of `points`", source, ["input", *known])
    return {
        stage: Hints(paths.get(stage), layouts.get(stage), sources.get(stage), channels_first)
        for stage in stages
    }
