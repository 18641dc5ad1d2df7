"""Adding SGG features to a network without editing it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from .. import ops
from ..errors import InputError
from ..names import check_choice
from ..ops._common import check_points
from .layers import evaluating
from .locate import Located, Recorder, channel_dimension, float_tensors, locate
from .sggconv import SGGOptions, SSGGConvMdl


class _Call(NamedTuple):
    """One call of a stage, with its output split into the features and the rest."""

    cloud: Tensor
    features: Tensor
    returned: list[Tensor]
    given: list[Tensor]
    recorded: list[Tensor]

    def find_points(self, channels: int) -> Located | None:
        """Supposing that dimension `channels` of the features holds the channels."""
        count = self.features.numel() // (len(self.cloud) * self.features.shape[channels])
        return locate(self.cloud, count, self.returned, self.given, self.recorded)


class _Tap(nn.Module):
    r"""Adds :math:`W \mathrm{SGG}(p)` to a stage's features, with W starting at zero."""

    def __init__(
        self, features: Tensor, channels: int, width: int, options: SGGOptions | None
    ) -> None:
        super().__init__()
        self.channels = channels
        self.sgg = SSGGConvMdl(width, options)
        self.projection = nn.Linear(self.sgg.out_channels, features.shape[channels], bias=False)
        nn.init.zeros_(self.projection.weight)
        self.to(features.device, torch.promote_types(features.dtype, torch.float32))

    def forward(self, call: _Call) -> Tensor:
        if (found := call.find_points(self.channels)) is None:
            raise InputError("a stage's points, which the example showed, are missing in this call")
        added = self.projection(
            self.sgg(found.points, ops.centroid(call.cloud) if found.from_input else None)
        )
        added = added.mT if self.channels == 1 and call.features.ndim > 2 else added
        return call.features + added.reshape(call.features.shape).to(call.features.dtype)


class Attached(nn.Module):
    """A network with SGG features added after some of its submodules; see `attach`."""

    def __init__(
        self, network: nn.Module, after: Sequence[str], input_channels_first: bool
    ) -> None:
        super().__init__()
        self.network, self.after = network, list(after)
        self.input_channels_first = input_channels_first
        self.taps = nn.ModuleList()
        self.records = False  # Whether some stage's points must be caught on their way.

    def forward(self, points: Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.intercepted(
            lambda number, call: self.taps[number](call), points, *args, **kwargs
        )

    def intercepted(
        self, change: Callable[[int, _Call], Tensor], points: Tensor, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run the network with each stage's features changed. No hook outlasts the call."""
        check_points(points, channels=None)
        cloud, recorder = (points.mT if self.input_channels_first else points)[..., :3], Recorder()

        def hook(number: int, _: nn.Module, given: Any, named: Any, output: Any) -> Any:
            if not (tensors := float_tensors(output)):
                raise InputError(f"{self.after[number]} returns no tensor of features")
            features = max(tensors, key=Tensor.numel)
            others, seen = [t for t in tensors if t is not features], len(recorder.tensors)
            changed = change(
                number,
                _Call(cloud, features, others, float_tensors([given, named]), recorder.tensors[:]),
            )
            del recorder.tensors[seen:]  # What the plugin computed is not the network's.
            return tree_map(lambda leaf: changed if leaf is features else leaf, output)

        with ExitStack() as stack:
            for number, name in enumerate(self.after):
                stage = self.network.get_submodule(name)
                stack.enter_context(
                    stage.register_forward_hook(partial(hook, number), with_kwargs=True)
                )
            if self.records:
                stack.enter_context(recorder)
            return self.network(points, *args, **kwargs)


def attach(
    network: nn.Module,
    after: str | Sequence[str],
    example: Tensor | tuple[Any, ...],
    *,
    width: int = 16,
    options: SGGOptions | None = None,
    channels_first: bool | None = None,
) -> Attached:
    """Add the plugin's features to the outputs of some of a network's submodules.

    Each gets an `SSGGConvMdl` on its own points, and a projection that starts at zero: so the
    result computes just what the network did, until it is trained. It shares the network's
    parameters, and leaves the network itself as it was.

    A submodule may return `[B, M, C]`, `[B, C, M]` or `[B * M, C]`, alone or as the largest tensor
    of a tuple, list or dict. If it subsamples, its points are looked for among what it returns,
    its arguments, and the tensors that the network has picked from its input.

    Args:
        network: Called as `network(points, ...)`, with `[B, N, 3 + F]` or `[B, 3 + F, N]`.
        after: The submodules' names, as `named_modules` gives them.
        example: A batch of points, or a tuple of all the arguments, which shows the shapes.
        width: M of each module, which makes 6 M features.
        options: How the plugin reads the paper.
        channels_first: The layout of the submodules' outputs, if the example leaves it open.
    """
    names = [after] if isinstance(after, str) else list(after)
    if not names or len(set(names)) < len(names):
        raise InputError(f"expected the names of one or more different submodules, got {names}")
    for name in names:
        check_choice(
            "submodule",
            name,
            [key for key, _ in network.named_modules(remove_duplicate=False) if key],
        )
    arguments = example if isinstance(example, tuple) else (example,)
    check_points(arguments[0], "example", channels=None)
    attached = Attached(network, names, arguments[0].shape[1] < arguments[0].shape[2])
    calls: dict[int, _Call] = {}

    def note(number: int, call: _Call) -> Tensor:
        calls[number] = call
        return call.features

    attached.records = True
    with torch.no_grad(), evaluating(network):
        attached.intercepted(note, *arguments)
    attached.records = False
    for number, name in enumerate(names):
        if number not in calls:
            raise InputError(f"the network never calls {name}")
        call = calls[number]
        channels = _channels(name, network.get_submodule(name), call, channels_first)
        found, direct = call.find_points(channels), call._replace(recorded=[]).find_points(channels)
        assert found is not None
        attached.records |= direct is None or direct.from_input != found.from_input
        attached.taps.append(_Tap(call.features, channels, width, options).train(network.training))
    attached.training = network.training
    return attached


def _channels(name: str, stage: nn.Module, call: _Call, channels_first: bool | None) -> int:
    """The dimension of a stage's features that holds the channels."""
    features, batch = call.features, len(call.cloud)
    if features.ndim == 2 and len(features) % batch == 0 and len(features) > batch:
        possible = [1]
    elif features.ndim == 3 and len(features) == batch:
        known = channel_dimension(stage, features) if channels_first is None else 2 - channels_first
        possible = [known] if known else [1, 2]
    elif features.ndim == 4 and len(features) == batch and 1 in features.shape[2:]:
        possible = [1]
    else:
        raise InputError(f"{name} returns {list(features.shape)}; expected features for each point")
    possible = [dim for dim in possible if call.find_points(dim)]
    if not possible:
        raise InputError(
            f"the points of {name}, which returns {list(features.shape)}, were not found; "
            "let it return their coordinates too"
        )
    if len(possible) > 1:
        raise InputError(
            f"{name} returns {list(features.shape)}; give channels_first=True or False"
        )
    return possible[0]
