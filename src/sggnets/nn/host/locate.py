"""Where a stage's points are, and fetching them from there in each call, without a search."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .clouds import Clouds
from .inputs import Inputs, has_size, is_index_vector
from .layouts import count_rows, size
from .nested import Path, subscripts, tensors
from .stand_ins import StandIn

# The user's own rule: (the input's coordinates, the stage's arguments, its output) -> its points.
PointsFunction = Callable[[Tensor, tuple[Any, ...], Any], Any]

# The functions that select or rearrange values. Only these can pass on the input's points.
SELECTIONS = frozenset(
    {"__getitem__", "gather", "index_select", "take_along_dim", "narrow", "flip", "roll", "cat"}
    | {"stack", "reshape", "view", "flatten", "unflatten", "squeeze", "permute", "transpose"}
    | {"contiguous", "clone"}
)


# The compiler cannot read a function's own name.
_NAMES = {
    getattr(home, name): name
    for name in SELECTIONS
    for home in (Tensor, torch)
    if hasattr(home, name)
}


class Source(NamedTuple):
    """A tensor that occurs in each call of the network."""

    kind: Literal["input", "returned", "given", "function", "computed"]
    module: str = ""
    # To the tensor. If it is computed: the function, its result's signature, and how many more
    # such results come before the module returns.
    path: Path = ()

    def __str__(self) -> str:
        if self.kind == "computed":
            return f"the result of a call of {self.path[0]}"
        return {
            "input": "the input",
            "function": "the given function",
            "returned": f"{self.module}'s output{subscripts(self.path)}",
            "given": f"{self.module}'s arguments{subscripts(self.path)}",
        }[self.kind]


INPUT_POINTS, INPUT_BATCH = Source("input", "", ("points",)), Source("input", "", ("batch",))


class Reading(NamedTuple):
    """How to read a stage: which output holds the features, how, and of which points."""

    output: Path
    layout: str
    channels: int
    points: Source
    points_channels_first: bool
    batch: Source | None
    from_input: bool  # Whether the points are among the input's, so that its centroid applies.

    def sources(self) -> list[Source]:
        return [self.points] if self.batch is None else [self.points, self.batch]


class _Recorder(TorchFunctionMode):
    """Keeps what could be coordinates, for a network in which no module passes on its own."""

    def __init__(self, functions: Collection[str], widths: tuple[int, ...]) -> None:
        super().__init__()
        self.functions, self.widths, self.active = functions, widths, False
        self.results: list[tuple[str, str, Tensor]] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.unflatten:  # In here, the compiler cannot follow the method.
            function = torch.unflatten
        result = function(*args, **(kwargs or {}))
        if self.active and isinstance(result, Tensor):
            name = _NAMES.get(function, "")
            if name in self.functions and (signature := _signature(result, self.widths)):
                self.results.append((name, signature, result.detach()))
        return result


def _signature(tensor: Tensor, widths: tuple[int, ...]) -> str | None:
    """What a tensor could be, in words that hold for any number of clouds and points."""
    if is_index_vector(tensor):
        return "batch"
    if not tensor.is_floating_point() or not has_size(tensor, widths):
        return None
    if tensor.ndim == 2:
        return "flat"
    if tensor.ndim == 3 and not has_size(tensor, (1,)):  # Sampling loops make those in any number.
        last = tensor.shape[2]
        return "last" if isinstance(last, int) and last in widths else "first"
    return None


class Call:
    """One call of a network, with the coordinates that have passed through it so far.

    Args:
        stages: The names of the modules whose outputs go through `on_stage(call, name, output)`.
        selections: Functions whose results to keep.
    """

    def __init__(
        self,
        inputs: Inputs,
        stages: Collection[str],
        on_stage: Callable[["Call", str, Any], Any],
        functions: dict[str, PointsFunction],
        selections: Collection[str] = (),
    ) -> None:
        self.clouds = inputs.clouds()
        self.stages, self.on_stage, self.functions = stages, on_stage, functions
        self.widths = 3, inputs.rows(inputs.points).shape[-1]
        self.recorder = _Recorder(selections, self.widths) if selections else None
        self.seen = {INPUT_POINTS: self.clouds.points.detach()}
        if self.clouds.batch is not None:
            self.seen[INPUT_BATCH] = self.clouds.batch
        self.times_called: dict[str, int] = {}

    def run(self, network: nn.Module, inputs: Inputs, watched: Collection[str]) -> Any:
        stand_in = StandIn(network, watched, self._around)
        self._record(True)
        with nullcontext() if self.recorder is None else self.recorder:
            output = inputs.call(stand_in.network)
        self._record(False)
        if self.recorder is not None:
            self.recorder.results = []
        stand_in.hand_back()
        return output

    def _record(self, active: bool) -> bool:
        """Returns whether it was recording."""
        if self.recorder is None:
            return False
        before, self.recorder.active = self.recorder.active, active
        return before

    def _around(self, name: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._note("given", name, {**dict(enumerate(args)), **kwargs})
        output = forward(*args, **kwargs)
        recording = self._record(False)  # What follows is not the network's own work.
        self.times_called[name] = self.times_called.get(name, 0) + 1
        if name in self.functions:
            self._note("function", name, self.functions[name](self.clouds.points, args, output))
        self._note("returned", name, output)
        if name in self.stages:
            output = self.on_stage(self, name, output)
        self._record(recording)
        return output

    def _note(self, kind: Any, name: str, value: Any) -> None:
        for path, tensor in tensors(value).items():
            if is_index_vector(tensor) or (
                tensor.is_floating_point() and has_size(tensor, self.widths)
            ):
                self.seen[Source(kind, name, path)] = tensor.detach()

    def computed(self, stage: str, rows: int) -> dict[Source, Tensor]:
        """The recorded results, the latest first."""
        found: dict[Source, Tensor] = {}
        later: dict[tuple[str, str], int] = {}
        for function, signature, tensor in self.recorder.results[::-1] if self.recorder else ():
            # Flat tensors are often made cloud by cloud, so only those that fit are counted.
            if tensor.ndim == 3 or tensor.shape[0] == rows:
                count = later.get((function, signature), 0)
                found[Source("computed", stage, (function, signature, count))] = tensor
                later[function, signature] = count + 1
        return found

    def fetch(self, reading: Reading, stage: str, features: Tensor) -> Clouds | None:
        """The points of a stage that has just returned, if they are there and fit its features."""
        if features.ndim != len(reading.layout):
            return None
        if size(features, reading.layout, "C") != reading.channels:
            return None
        sources = reading.sources()
        if any(source.kind == "computed" for source in sources):
            # When a checkpoint runs the stage again, nothing is recorded, and these stay.
            computed = self.computed(stage, count_rows(features, reading.layout))
            self.seen.update({each: computed[each] for each in sources if each in computed})
        if any(source not in self.seen for source in sources):
            return None
        batch = None if reading.batch is None else self.seen[reading.batch]
        return self.fitted(self.seen[reading.points], batch, reading, features)

    def fitted(
        self, points: Tensor, batch: Tensor | None, reading: Reading, features: Tensor
    ) -> Clouds | None:
        """Tensors as the clouds of some features, if their shapes allow that."""
        rows = count_rows(features, reading.layout)
        if points.ndim == 4:
            points = points.squeeze(3).squeeze(2)
        if points.ndim == 3 and reading.points_channels_first:
            points = points.mT
        if points.ndim not in (2, 3) or points.shape[-1] not in self.widths:
            return None
        points = points[..., :3]
        if points.numel() != 3 * rows:
            return None
        if batch is not None:
            return Clouds(points.reshape(-1, 3), batch.long()) if len(batch) == rows else None
        if self.clouds.batch is None:
            count = self.clouds.points.shape[0]
        elif points.ndim == 3:
            count = int(self.clouds.batch.max()) + 1
        else:
            return None
        if points.ndim == 2 and rows % count == 0:
            points = points.reshape(count, -1, 3)
        if size(features, reading.layout, "B") not in (count, 1):
            return None
        return Clouds(points) if points.ndim == 3 and points.shape[0] == count else None
