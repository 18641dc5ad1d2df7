"""Intercepts calls of a network's submodules, without touching the network.

Hooks would be shared by threads and replicas, and gone by the time that a checkpoint runs a stage
again. So each call gets shallow copies of the watched modules and their parents, which share all
weights with the originals. A checkpoint keeps the copies that it was given.
"""

from collections.abc import Callable, Collection
from functools import partial
from types import MethodType
from typing import Any

from torch import nn

# Called as `around(name, forward, *args, **kwargs)`, in place of a module's `forward`.
Around = Callable[..., Any]


def parents(network: nn.Module, watched: Collection[str]) -> list[str]:
    """The names of the modules that are or contain a watched one, each module once."""
    targets = {network.get_submodule(name) for name in watched}
    return [
        name for name, module in network.named_modules() if not targets.isdisjoint(module.modules())
    ]


class StandIn:
    """A `network` for one call, in which `around` runs in place of the watched modules.

    Args:
        copied: What `parents` gives.
    """

    def __init__(
        self, network: nn.Module, watched: Collection[str], copied: Collection[str], around: Around
    ) -> None:
        originals = [network.get_submodule(name) for name in copied]
        self.copies = {module: object.__new__(type(module)) for module in originals}
        self.states = {}
        for module, copy in self.copies.items():
            state = nn.Module.__getstate__(module)
            self.states[module] = {key: self._redirected(value) for key, value in state.items()}
            copy.__dict__.update(self.states[module])
        for name in watched:
            module = network.get_submodule(name)
            copy = self.copies[module]
            forward = partial(around, name, copy.forward)
            copy.__dict__["forward"] = self.states[module]["forward"] = forward
        self.network = self.copies[network]

    def _redirected(self, value: Any) -> Any:
        """An attribute that refers to the copies instead; the same object, if it names none."""
        if isinstance(value, nn.Module):
            return self.copies.get(value, value)
        if isinstance(value, MethodType) and self._is_copied(value.__self__):
            return MethodType(value.__func__, self._redirected(value.__self__))
        if isinstance(value, dict) and any(self._is_copied(each) for each in value.values()):
            return {key: self._redirected(each) for key, each in value.items()}
        if type(value) in (list, tuple) and any(self._is_copied(each) for each in value):
            return type(value)([self._redirected(each) for each in value])
        return value

    def _is_copied(self, value: Any) -> bool:
        return isinstance(value, nn.Module) and value in self.copies

    def hand_back(self) -> None:
        """Give the originals what the call assigned to the copies, such as an auxiliary loss."""
        for module, copy in self.copies.items():
            before = self.states[module]
            for key, value in copy.__dict__.items():
                if key not in before or before[key] is not value:
                    module.__dict__[key] = value
