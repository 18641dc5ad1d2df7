"""Intercepts calls of a network's submodules, without touching the network.

Hooks would be shared by threads and replicas, and gone by the time that a checkpoint runs a stage
again. So each call gets shallow copies of the watched modules and their parents, which share all
weights with the originals. A checkpoint keeps the copies that it was given.
"""

from collections.abc import Callable, Collection
from types import MethodType
from typing import Any

from torch import nn

# Called as `around(name, forward, *args, **kwargs)`, in place of a module's `forward`.
Around = Callable[..., Any]


def _idle_hook() -> dict[str, dict[Any, Any]]:
    """What a forward hook that does nothing adds to a module's attributes."""
    module = nn.Module()
    module.register_forward_hook(lambda *_: None)
    return {key: value for key, value in vars(module).items() if isinstance(value, dict) and value}


# Fused layers, such as `nn.TransformerEncoderLayer`, call their parts only if those have hooks.
_IDLE_HOOK = _idle_hook()


def _intercept(copy: nn.Module, layers: tuple[tuple[Around, str], ...]) -> None:
    """A copy keeps its layers and its plain `forward`, for a nested stand-in to copy in turn."""
    forward = copy.__dict__.get("plain_forward", copy.forward)
    copy.__dict__.update({"plain_forward": forward, "stand_in_layers": layers})
    for around, name in layers:
        forward = _wrapped(around, name, forward)
    copy.__dict__["forward"] = forward
    copy.__dict__.update({key: {**copy.__dict__[key], **_IDLE_HOOK[key]} for key in _IDLE_HOOK})


def _wrapped(around: Around, name: str, forward: Callable[..., Any]) -> Callable[..., Any]:
    """Not a `partial`: the compiler would start again for each new one."""

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(name, forward, *args, **kwargs)

    return wrapped


class StandIn:
    """A `network` for one call, in which `around` runs in place of the watched modules."""

    def __init__(self, network: nn.Module, watched: Collection[str], around: Around) -> None:
        targets = {network.get_submodule(name): name for name in watched}
        self.copies: dict[nn.Module, nn.Module] = {}
        self._copy_parents(network, targets)
        self.states = {}
        for module, copy in self.copies.items():
            state = nn.Module.__getstate__(module)
            copy.__dict__.update({key: self._redirected(value) for key, value in state.items()})
            layers = state.get("stand_in_layers", ())
            if module in targets:
                layers = (*layers, (around, targets[module]))
            if layers:
                _intercept(copy, layers)
            self.states[module] = dict(copy.__dict__)
        self.network = self.copies[network]

    def _copy_parents(self, module: nn.Module, targets: Collection[nn.Module]) -> bool:
        """Make a blank copy of each module that is or holds a target. Is this one of them?"""
        holding = [self._copy_parents(child, targets) for child in module.children()]
        if module in targets or any(holding):
            self.copies[module] = object.__new__(type(module))
        return module in self.copies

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
