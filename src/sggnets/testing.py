"""A test for your own networks."""

from typing import Any

import torch
from torch import Tensor, nn

from .errors import InputError
from .names import Axis
from .nn.host.inputs import Inputs, argument_names, find_inputs, known_layout
from .nn.host.nested import float_tensors, replaced, tensors
from .nn.host.scratch import scratch_copy, seeded
from .nn.invariant import Invariant
from .pipeline.rotations import random_rotations

__all__ = ["assert_rotation_invariant"]

_TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-2}
# In float32, rounding can swap two nearly tied neighbours. A failed pose is therefore tried on
# this many clouds shaken by a share of their size, which have other near ties but the same faults.
_RETRIES, _SHAKE = 3, 1e-3


@torch.no_grad()
def assert_rotation_invariant(
    network: nn.Module,
    points: Any = None,
    features: Any = None,
    *arguments: Any,
    normals: bool = False,
    up: Axis | None = None,
    translate: bool = True,
    channels_first: bool | None = None,
    dtype: torch.dtype | None = None,
    tolerance: float | None = None,
    trials: int = 3,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Raise `AssertionError` if turning and moving clouds changes a network's output.

    The change is measured against the spread of the outputs between clouds, so a network cannot
    pass by giving nearly the same for everything. A copy is tested, in evaluation mode, and what
    it draws at random is the same in every pose.

    Args:
        network: Called as `network(points, features, *arguments, **keywords)`, with those that
            are given. It may take whatever `make_invariant` allows.
        points: At least two clouds, or a tuple of all the arguments. By default, four random
            clouds of 256 points.
        features: The second argument, such as `[B, N, F]` or PyG's `batch`.
        normals: As in `make_invariant`, whose result needs no telling.
        up: Turn only about this axis.
        translate: Also move the clouds.
        channels_first: The network takes `[B, 3, N]` and `[B, F, N]`; points and features that
            have their channels last are transposed for it.
        dtype: By default float64, or float32 if the network runs only in that.
        tolerance: The allowed share of the spread: 1e-6, or 1e-2 in float32.
        trials: How many poses to try.
        seed: Of the clouds, the poses and the network's own random numbers.
    """
    if dtype not in (None, *_TOLERANCES) and tolerance is None:
        raise InputError(f"`dtype` {dtype} needs a `tolerance`")
    generator = torch.Generator().manual_seed(seed)
    normals = normals or (isinstance(network, Invariant) and network.pose.normals)
    further = [features, *arguments] if arguments or features is not None else []
    forms = _input_forms(network, points, further, keywords, channels_first, generator)
    copy, inputs, expected = _first_that_runs(network, forms, dtype, seed)
    spread = _spread(expected, len(inputs.clouds().members()))
    is_exact = copy.dtype == torch.float64 and all(each.dtype == copy.dtype for each in expected)
    if tolerance is None:
        tolerance = _TOLERANCES[torch.float64 if is_exact else torch.float32]

    def change(inputs: Inputs, before: list[Tensor], pose_seed: int) -> float:
        poses = torch.Generator().manual_seed(pose_seed)
        after = copy(inputs.moved(lambda cloud: _posed(cloud, up, translate, poses), normals))
        if [each.shape for each in before] != [each.shape for each in after]:
            return torch.inf
        gaps = [(a - b).where(a != b, 0).abs().max() for a, b in zip(before, after, strict=True)]
        return float(torch.stack(gaps).max()) / spread

    for _ in range(trials):
        pose_seed = int(torch.randint(2**31, (), generator=generator))
        if (first_change := change(inputs, expected, pose_seed)) <= tolerance:
            continue
        shaken = (_shaken(inputs, generator) for _ in range(0 if is_exact else _RETRIES))
        if not any(change(each, copy(each), pose_seed) <= tolerance for each in shaken):
            raise AssertionError(
                f"a change of pose moved the output by {first_change:.2g} of its spread between "
                f"clouds; the tolerance is {tolerance:g}"
            )


class _Rounded(nn.Module):
    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.dtype = network, dtype

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _cast((args, kwargs), self.dtype)
        return self.network(*args, **kwargs)


class _Copy:
    """The network in one precision, for inputs in float64. All its calls start from one state."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, seed: int) -> None:
        self.network, self.dtype, self.seed = scratch_copy(network).eval().to(dtype), dtype, seed

    def __call__(self, inputs: Inputs) -> list[Tensor]:
        network = scratch_copy(self.network)
        if isinstance(network, Invariant):  # Its pose takes float64, and so adds no rounding.
            network.network = _Rounded(network.network, self.dtype)
        else:
            network = _Rounded(network, self.dtype)
        with seeded(self.seed, inputs.clouds().points.device):
            return [each for each in float_tensors(inputs.call(network)).values() if each.numel()]


def _cast(value: Any, dtype: torch.dtype) -> Any:
    """Always a copy, since a network may change its arguments in place."""
    given = float_tensors(value)
    return replaced(value, {path: given[path].to(dtype, copy=True) for path in given})


def _input_forms(
    network: nn.Module,
    points: Any,
    further: list[Any],
    keywords: dict[str, Any],
    channels_first: bool | None,
    generator: torch.Generator,
) -> list[Inputs]:
    """The inputs as the network takes them. For our own clouds, each layout that it might take."""
    names, device = argument_names(network), next(network.parameters(), torch.empty(0)).device
    takes = known_layout(network) if channels_first is None else channels_first
    layouts = [takes]
    if points is None and not keywords.keys() & set(names[:1]):
        cube = torch.rand(4, 256, 3, generator=generator) ** 2 - 0.3
        points = cube * (0.4 + torch.rand(4, 1, 3, generator=generator))
        layouts = [False, True] if takes is None else layouts
    if isinstance(points, tuple):
        args = [*points, *further]
    else:
        args = [] if points is None and not further else [points, *further]
    given = tensors((args, keywords))
    moved = replaced((args, keywords), {path: given[path].to(device) for path in given})
    args, keywords = _cast(moved, torch.float64)
    if not (args and isinstance(args[0], Tensor) and args[0].ndim == 3 and args[0].shape[2] == 3):
        return [find_inputs(args, keywords, names, takes)]
    inputs = find_inputs(args, keywords, names, channels_first=False)
    changes = {path: inputs.rows(path).mT.contiguous() for path in inputs.per_point()}
    transposed = inputs.with_tensors(changes)._replace(channels_first=True)
    return [transposed if layout else inputs for layout in layouts]


def _first_that_runs(
    network: nn.Module, forms: list[Inputs], dtype: torch.dtype | None, seed: int
) -> tuple[_Copy, Inputs, list[Tensor]]:
    errors = []
    for precision in _TOLERANCES if dtype is None else (dtype,):
        copy = _Copy(network, precision, seed)
        for inputs in forms:
            try:
                return copy, inputs, copy(inputs)
            except Exception as error:  # A network may refuse a layout or a type in any way.
                errors.append(error)
    cause = errors[-len(forms)]
    cause.add_note("To test a network on other inputs, pass them after it.")
    raise cause


def _spread(outputs: list[Tensor], count: int) -> float:
    """Between clouds; or between rows, where those of all clouds come in one list."""
    squeezed = [each.squeeze(0) for each in outputs]
    tables = [each for each in squeezed if each.ndim and len(each) >= count > 1]
    spread = max((float((each.amax(0) - each.amin(0)).max()) for each in tables), default=0.0)
    if not 0 < spread < torch.inf:
        raise AssertionError(
            "the output is not finite, or is the same for every cloud, so it shows nothing"
        )
    return spread


def _posed(
    clouds: Tensor, up: Axis | None, translate: bool, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    rotations = random_rotations(len(clouds), "z" if up else "so3", up or "z", generator).to(clouds)
    turned = clouds @ rotations
    if translate:
        turned += clouds.std() * torch.randn(len(clouds), 1, 3, generator=generator).to(clouds)
    return turned, rotations


def _shaken(inputs: Inputs, generator: torch.Generator) -> Inputs:
    def shake(clouds: Tensor) -> tuple[Tensor, Tensor]:
        size = (clouds - clouds.mean(1, keepdim=True)).std()
        noise = torch.randn(clouds.shape, generator=generator).to(clouds)
        return clouds + _SHAKE * size * noise, torch.eye(3).to(clouds).expand(len(clouds), 3, 3)

    return inputs.moved(shake, normals=False)
