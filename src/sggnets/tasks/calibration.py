"""What is fitted once a network is trained, so that its confidence is a probability."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .novelty import Detector, Evidence, Gaussians

# Few true objects lie beyond, so nothing was learned of the temperature there.
_NOVELTIES = (-10.0, 5.0)


class Verdict(NamedTuple):
    """On some clouds. Either part is None if the run has nothing fitted for it."""

    temperatures: Tensor | None = None  # [B]
    novelties: Tensor | None = None  # [B]

    def of_cloud(self, row: int) -> tuple[Tensor | None, float | None]:
        temperature = None if self.temperatures is None else self.temperatures[row]
        return temperature, None if self.novelties is None else float(self.novelties[row])


class Calibration(NamedTuple):
    """A network is surer than it should be of sparse and odd objects, so those get their own
    temperature: its logarithm is linear in the sparsity and the novelty.
    """

    log_temperature: Tensor  # []: a scene's; or an object's whose sparsity and novelty are 0
    slopes: Tensor  # [2]
    usual_size: Tensor  # []: few training clouds had fewer points
    detector: Detector | None = None

    def sparsity(self, sizes: Tensor) -> Tensor:
        """How many times the points of a cloud of the usual size were halved."""
        return (self.usual_size / sizes).log2().clamp_min(0)

    def conditions(self, evidence: Evidence) -> tuple[Tensor, Tensor | None]:
        """`[B, 2]`, which `slopes` are for; and the novelties."""
        sparsity = self.sparsity(evidence.sizes)
        if self.detector is None:
            return torch.stack([sparsity, torch.zeros_like(sparsity)], dim=1), None
        novelties = self.detector.novelty(evidence, sparsity)
        return torch.stack([sparsity, novelties.clamp(*_NOVELTIES)], dim=1), novelties

    def judge(self, evidence: Evidence) -> Verdict:
        conditions, novelties = self.conditions(evidence)
        return Verdict((self.log_temperature + (conditions * self.slopes).sum(1)).exp(), novelties)

    def to_tensors(self) -> dict[str, Tensor]:
        named = self._asdict()
        if detector := named.pop("detector"):
            named |= detector._asdict()
            named |= named.pop("gaussians")._asdict()
        return named

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Calibration":
        def pick(names: tuple[str, ...]) -> list[Tensor]:
            return [tensors[name].float() for name in names]

        detector = None
        if "threshold" in tensors:
            gaussians = Gaussians(*pick(Gaussians._fields))
            detector = Detector._make([gaussians, *pick(Detector._fields[1:])])
        return cls._make([*pick(cls._fields[:-1]), detector])


def tempered(probabilities: Tensor, temperature: Tensor | None) -> Tensor:
    """As if their logits had been divided by it. Their order stays, and so do zeros."""
    if temperature is None:
        return probabilities
    return (probabilities.log() / temperature.to(probabilities.device)).softmax(-1)
