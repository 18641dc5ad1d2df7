"""A user's own module, behind the interface of the registry's networks."""

import inspect
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..names import Axis
from ..nn import Attached, Invariant
from ..nn.layers import evaluating
from .base import Backbone, ModelConfig


class UserNetwork(Backbone):
    """Calls `network(points)` with `[B, N, 3 + F]`, the features following the coordinates.

    If its `forward` has a parameter named `category`, that gets one-hot `[B, num_categories]`,
    zero where the category is unknown. It returns the logits, alone or first in a tuple.
    """

    built_in = False

    def __init__(self, config: ModelConfig, network: nn.Module) -> None:
        super().__init__(config)
        self.network, self.head = network, nn.Sequential()
        *_, innermost = self._wrappers()
        self.takes_category = "category" in inspect.signature(innermost.forward).parameters
        self.architecture_version = getattr(innermost, "architecture_version", 1)
        self.training = self.pose.training = network.training

    def _wrappers(self) -> Iterator[nn.Module]:
        """The network, and whatever `make_invariant` and `attach` have wrapped inside it."""
        yield (module := self.network)
        while isinstance(module, Invariant | Attached):
            yield (module := module.network)

    @property
    def invariant(self) -> bool:
        return self.config.invariant or isinstance(self.network, Invariant)

    @property
    def up(self) -> Axis | None:
        if self.config.invariant or not isinstance(self.network, Invariant):
            return self.config.up
        return self.network.up

    @property
    def output(self) -> nn.Module | None:
        *_, innermost = self._wrappers()
        for layer in reversed(list(innermost.modules())):
            maps = isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d)
            if maps and len(layer.weight) == self.config.num_classes:  # type: ignore[arg-type]
                return layer
        return None

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters(), torch.empty(0)).dtype

    def try_on(self, size: int) -> None:
        """It also gives lazy layers their shapes."""
        device = next(self.parameters(), torch.empty(0)).device
        inputs = torch.rand(2, size, 3 + self.config.feature_channels, device=device) - 0.5
        with torch.no_grad(), evaluating(self):
            self(inputs[..., :3], inputs[..., 3:])

    def copy_from(self, other: "UserNetwork") -> list[str]:
        """Take the tensors that have the same name and shape, but for the last layer's; also where
        only one of the two is wrapped. Returns the names of the innermost module's others.
        """
        (*_, inner), (*_, other_inner) = self._wrappers(), other._wrappers()
        last = {id(weight) for weight in self.output.parameters()} if self.output else set()
        for target, source in ((self, other), (inner, other_inner)):
            theirs, unfilled = source.state_dict(), []
            for name, tensor in target.state_dict(keep_vars=True).items():
                if id(tensor) in last:
                    continue
                if name in theirs and theirs[name].shape == tensor.shape:
                    tensor.detach().copy_(theirs[name])
                else:
                    unfilled.append(name)
        return unfilled

    def embed(self, points: Tensor, features: Tensor | None = None) -> Tensor:
        raise InputError("a network of your own gives only its logits, so it has no embedding")

    def trunk(self, points: Tensor, features: Tensor | None, category: Tensor) -> Tensor:
        inputs = points if features is None else torch.cat([points, features], dim=2)
        logits = self.network(inputs, **({"category": category} if self.takes_category else {}))
        logits = logits[0] if isinstance(logits, tuple | list) else logits
        rows = points.shape[:2] if self.config.kind.per_point else points.shape[:1]
        expected = (*rows, self.config.num_classes)
        if not isinstance(logits, Tensor) or logits.shape != expected:
            got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(
                f"for {self.config.task} of {list(inputs.shape)}, the network must return logits "
                f"of shape {list(expected)}, and it returned {got}"
            )
        return logits
