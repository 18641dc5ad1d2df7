"""Finds the clouds among a network's arguments, and moves them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...errors import InputError
from ...names import MIN_POINTS
from ...ops._common import check_points, full_precision
from .clouds import Clouds, in_row_order
from .nested import Path, float_tensors, replaced, tensors

_POINT_NAMES = ("pos", "xyz", "coord", "coords", "points")
_NORMAL_NAMES = ("normal", "normals")

# Dense clouds `[B, N, 3]` -> the moved clouds, and the rotations `[B, 3, 3]` in that move.
Move = Callable[[Tensor], tuple[Tensor, Tensor]]
# Three channels of an argument: its path, and the first of them.
Slot = tuple[Path, int]


class Wrapper(nn.Module):
    """A module that takes the same arguments as the `network` in it."""

    def __init__(self, network: nn.Module, channels_first: bool | None) -> None:
        super().__init__()
        self.network, self.training = network, network.training
        self.argument_names = argument_names(network)
        self.channels_first = known_layout(network) if channels_first is None else channels_first

    def inputs(self, points: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> "Inputs":
        """From `forward(points=..., *args, **kwargs)`, whose first name is for export's shapes."""
        if self.argument_names and self.argument_names[0] in kwargs and points is not ...:
            kwargs = {**kwargs, "points": points}
        elif points is not ...:
            args = (points, *args)
        return find_inputs(args, kwargs, self.argument_names, self.channels_first)


def argument_names(network: nn.Module) -> tuple[str, ...]:
    if isinstance(network, Wrapper):
        return network.argument_names
    try:
        parameters = inspect.signature(network.forward).parameters.values()
    except ValueError:  # A traced module has no signature.
        return ()
    return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)


def known_layout(network: nn.Module) -> bool | None:
    """Whether the network takes channels first, if a wrapper has settled that."""
    return network.channels_first if isinstance(network, Wrapper) else None


def layout_by_shape(points: Tensor) -> bool | None:
    """Whether `[B, ?, ?]` has its channels first, if only one reading is plausible."""
    _, first, last = points.shape
    if isinstance(first, int) != isinstance(last, int):  # In export, only the points vary.
        return isinstance(first, int)
    if first == last:
        return None
    if first == 3 and last > 3:
        return True
    if last == 3:
        return False
    if first >= 2 * last:
        return False
    if (first <= 12 and last >= MIN_POINTS) or (first < MIN_POINTS and last >= 256):
        return True
    return None


class Inputs(NamedTuple):
    """The arguments of one call, by name, and where the clouds are in them."""

    arguments: dict[Any, Any]
    positional: int
    points: Path
    batch: Path | None
    channels_first: bool

    def call(self, network: nn.Module) -> Any:
        items = list(self.arguments.items())
        args = [value for _, value in items[: self.positional]]
        return network(*args, **dict(items[self.positional :]))

    def with_tensors(self, changes: dict[Path, Tensor]) -> "Inputs":
        arguments = replaced(self.arguments, changes)
        return Inputs(arguments, self.positional, self.points, self.batch, self.channels_first)

    def rows(self, path: Path) -> Tensor:
        """A per-point argument, with its channels last."""
        tensor = tensors(self.arguments)[path]
        return tensor.mT if self._is_transposed(tensor) else tensor

    def with_rows(self, changes: dict[Path, Tensor]) -> "Inputs":
        """The reverse of `rows`."""
        given, restored = tensors(self.arguments), {}
        for path, rows in changes.items():
            tensor = rows.mT if self._is_transposed(given[path]) else rows
            restored[path] = tensor.to(given[path].dtype).contiguous()
        return self.with_tensors(restored)

    def _is_transposed(self, tensor: Tensor) -> bool:
        if tensor.ndim != 3:
            return False
        points = tensors(self.arguments)[self.points]
        if self.channels_first:
            return tensor.shape[2] == points.shape[2]
        return tensor.shape[1] != points.shape[1]

    def clouds(self) -> Clouds:
        points = self.rows(self.points)[..., :3]
        if points.ndim == 3:
            return Clouds(points)
        if self.batch is None:
            return Clouds(points, points.new_zeros(len(points), dtype=torch.int64))
        return Clouds(points, tensors(self.arguments)[self.batch].long())

    def per_point(self) -> list[Path]:
        """The floating-point arguments with a row for each point, the points included."""
        shape = self.rows(self.points).shape
        return [
            path
            for path, tensor in float_tensors(self.arguments).items()
            if tensor.ndim == len(shape) and self.rows(path).shape[:-1] == shape[:-1]
        ]

    def moved(self, move: Move, normals: bool) -> "Inputs":
        """With each cloud moved, and its normals turned."""
        clouds, normal_slots = self.clouds(), self._normal_slots(normals)
        members = None if clouds.batch is None else clouds.members()
        if members is None:
            points, rotations = move(clouds.points)
        else:
            moves = [move(clouds.points[rows][None]) for rows in members.values()]
            points = in_row_order([part[0] for part, _ in moves], members)
            rotations = in_row_order(
                [turn.expand(part.shape[1], 3, 3) for part, turn in moves], members
            )
        values = dict.fromkeys(self._copies((self.points, 0)), points)
        for path, start in normal_slots:
            vectors = self.rows(path)[..., start : start + 3].to(rotations.dtype)
            with full_precision(vectors):
                turned = vectors @ rotations if members is None else vectors[:, None] @ rotations
            values.update(dict.fromkeys(self._copies((path, start)), turned.view_as(vectors)))
        changes: dict[Path, Tensor] = {}
        for (path, start), value in values.items():
            rows = changes[path] if path in changes else self.rows(path)
            parts = rows[..., :start], value.to(rows.dtype), rows[..., start + 3 :]
            changes[path] = torch.cat([part for part in parts if part.shape[-1]], dim=-1)
        return self.with_rows(changes)

    def _normal_slots(self, normals: bool) -> list[Slot]:
        points = self.rows(self.points)
        if not normals and points.ndim == 3:
            return []
        others = [
            path
            for path in self.per_point()
            if path != self.points and self.rows(path).shape[-1] >= 3
        ]
        named = [(path, 0) for path in others if path[-1] in _NORMAL_NAMES]
        if not normals:
            return named
        if points.shape[-1] >= 6:
            return [(self.points, 3), *named]
        if named:
            return named
        copies = self._copies((self.points, 0))
        for path in others:
            start = 3 if (path, 0) in copies else 0
            if self.rows(path).shape[-1] >= start + 3:
                return [(path, start)]
        raise InputError("`normals` is set, but neither the points nor their features have any")

    def _copies(self, slot: Slot) -> list[Slot]:
        """A slot and those that repeat it, as PyG's `x` often repeats `pos` or `normal`."""
        path, start = slot
        given, original = tensors(self.arguments), self.rows(path)[..., start : start + 3]
        if original.ndim == 3:  # Dense calls are traced, and so cannot compare values.
            return [(other, start) for other, tensor in given.items() if tensor is given[path]]
        repeats = [
            (other, first)
            for other in self.per_point()
            for first in range(given[other].shape[1] - 2)
            if torch.equal(given[other][:, first : first + 3], original)
        ]
        return [slot, *repeats] if original.any() else [slot]


def find_inputs(
    args: Sequence[Any],
    kwargs: dict[str, Any],
    names: Sequence[str],
    channels_first: bool | None,
    keyword: str = "channels_first",
) -> Inputs:
    """Read a call such as `(points, ...)`, `(data)`, `(pos, batch)` or `(x, pos, batch)`.

    Args:
        names: Of the network's positional parameters.
        keyword: The option by which the user settles an unclear layout.
    """
    arguments: dict[Any, Any] = {
        names[place] if place < len(names) else place: value for place, value in enumerate(args)
    }
    arguments.update({name: kwargs[name] for name in names if name in kwargs})
    arguments.update(kwargs)
    path = _points_path(arguments)
    points = tensors(arguments)[path]
    if points.ndim == 2 and points.shape[0] > 0 and points.shape[1] >= 3:
        return Inputs(arguments, len(args), path, _batch_path(arguments, path), False)
    check_points(points, channels=None)
    shown = layout_by_shape(points)
    if channels_first is None and shown is None:
        raise InputError(
            f"points of shape {list(points.shape)} may have their channels first or last; "
            f"say which with `{keyword}`"
        )
    channels_first = bool(shown) if channels_first is None else channels_first
    size, channels = points.shape[1:][::-1] if channels_first else points.shape[1:]
    if channels < 3 or (shown not in (None, channels_first) and size == 3):
        expected = "[B, 3 + F, N]" if channels_first else "[B, N, 3 + F]"
        raise InputError(f"expected points of shape {expected}, got {list(points.shape)}")
    return Inputs(arguments, len(args), path, None, channels_first)


def _points_path(arguments: dict[Any, Any]) -> Path:
    given = float_tensors(arguments)
    if not given:
        kinds = [str(getattr(each, "dtype", type(each).__name__)) for each in arguments.values()]
        raise InputError(f"expected points as a floating-point tensor, got {', '.join(kinds)}")
    first = next(iter(given))
    triples = [path for path in given if given[path].ndim < 4 and has_size(given[path], (3,))]
    named = [path for path in given if path[-1] in _POINT_NAMES]
    if given[first].ndim == 3 and first in named:
        return first
    if named_triples := [path for path in named if path in triples]:
        return min(named_triples, key=lambda path: _POINT_NAMES.index(path[-1]))
    if given[first].ndim == 3:
        return first
    if named:
        return named[0]
    if len(triples) == 1 and len(triples[0]) == 1:
        return triples[0]
    shapes = ", ".join(str(list(tensor.shape)) for tensor in given.values())
    raise InputError(
        f"expected points of shape [B, N, 3 + F], or [P, 3] under the name pos; got {shapes}"
    )


def _batch_path(arguments: dict[Any, Any], points: Path) -> Path | None:
    given = tensors(arguments)
    size, beside = len(given[points]), points[:-1]
    vectors = [path for path in given if path[:-1] == beside and is_index_vector(given[path])]
    if (*beside, "batch") in given:
        vectors = [(*beside, "batch")]
    elif beside:  # In a `Data`, other vectors are labels.
        vectors = [path for path in vectors if path[-1] in ("ptr", "offset")]
    elif "batch" in arguments:
        vectors = []
    fitting = [
        path for path in vectors if is_index_vector(given[path]) and len(given[path]) == size
    ]
    # Under another name, only its order tells a batch vector from the points' labels.
    fitting = [path for path in fitting if path[-1] == "batch" or (given[path].diff() >= 0).all()]
    if vectors and len(fitting) != 1:
        raise InputError(
            f"expected one integer vector of length {size}, named batch, with each point's cloud"
        )
    return fitting[0] if fitting else None


def is_index_vector(tensor: Tensor) -> bool:
    return tensor.ndim == 1 and tensor.dtype in (torch.int32, torch.int64)


def has_size(tensor: Tensor, sizes: Sequence[int]) -> bool:
    """In a dimension after the first. Sizes that vary in export are left unconstrained."""
    return any(isinstance(size, int) and size in sizes for size in tensor.shape[1:])
