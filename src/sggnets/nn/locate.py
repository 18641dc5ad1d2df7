"""Works out, in a stranger's network, which points a tensor of features belongs to."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class Located(NamedTuple):
    points: Tensor  # [B, M, 3]
    from_input: bool  # Whether they are among the input's, so that its centroid applies.


def float_tensors(tree: Any) -> list[Tensor]:
    return [
        leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.is_floating_point()
    ]


def as_points(tensor: Tensor, batch: int, count: int) -> Tensor | None:
    """`[B, count, 3]` from that shape, `[B, 3, count]` or `[B * count, 3]`, with any extra 1s."""
    if tensor.ndim == 4:
        tensor = tensor.squeeze(3).squeeze(2)
    if tensor.shape in ((batch, count, 3), (batch * count, 3)):
        return tensor.reshape(batch, count, 3)
    return tensor.mT if tensor.shape == (batch, 3, count) else None


class Recorder(TorchFunctionMode):
    """Keeps every tensor that could be coordinates, for a network that never returns its own."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.is_floating_point() and 3 in result.shape[1:]:
            self.tensors.append(result)
        return result


def locate(
    cloud: Tensor, count: int, returned: list[Tensor], given: list[Tensor], recorded: list[Tensor]
) -> Located | None:
    """The `count` points of a stage, from the most to the least direct evidence.

    Args:
        cloud: The network's input, `[B, N, 3]`.
        returned: What the stage returned beside its features.
        given: Its arguments.
        recorded: Everything seen so far, oldest first.
    """

    def shaped(tensors: Iterable[Tensor]) -> list[Tensor]:
        candidates = (as_points(tensor, len(cloud), count) for tensor in tensors)
        return [points for points in candidates if points is not None]

    def among_input(points: Tensor) -> bool:
        probes = points[0, :: max(1, count // 4), None].to(cloud.dtype)
        return bool((probes == cloud[0]).all(2).any(1).all())

    whole = [cloud] if count == cloud.shape[1] else []
    for points in [*shaped(returned), *shaped(given), *whole, *shaped(reversed(recorded))]:
        if points is cloud or among_input(points):
            return Located(points, True)
    moved = shaped(returned) or shaped(given)
    return Located(moved[0], False) if moved else None


def channel_dimension(stage: nn.Module, features: Tensor) -> int | None:
    """1 or 2, for `[B, ?, ?]` features, as far as the stage's last linear layer shows it."""
    for layer in reversed(list(stage.modules())):
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            fitting = [dim for dim in (1, 2) if features.shape[dim] == len(layer.weight)]
            if len(fitting) == 2:  # A linear layer's channels lie side by side in memory.
                packed = 1 if features.stride(1) < features.stride(2) else 2
                return packed if isinstance(layer, nn.Linear) else 3 - packed
            return fitting[0] if fitting else None
    return None
