"""How unlike the training objects an object is."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Evidence(NamedTuple):
    """What a network made of some objects, beside their probabilities."""

    embeddings: Tensor  # [B, D]
    energies: Tensor  # [B]: minus the logarithm of the sum of the logits' exponentials
    sizes: Tensor  # [B]: how many different points it read

    @classmethod
    def of(cls, features: Tensor, logits: Tensor, sizes: Tensor) -> "Evidence":
        """From what the head read and gave, for each cloud or each of its points."""
        energies = -logits.float().logsumexp(-1)
        if features.ndim == 3:
            features = torch.cat([features.mean(1), features.amax(1)], dim=1)
            energies = energies.mean(1)
        # A user's network gives only logits, some of which it may have masked.
        features = features.float().where(features.isfinite(), 0)
        return cls(F.normalize(features, dim=1), energies, sizes)

    def select(self, rows: Tensor | slice) -> "Evidence":
        return Evidence._make(part[rows] for part in self)


class Gaussians(NamedTuple):
    """One for each class's embeddings. They share a covariance: low rank, plus a sphere."""

    mean: Tensor  # [D]
    deviation: Tensor  # []: the sphere's
    axes: Tensor  # [D, R]: the wider directions, of the lengths that `whiten` needs
    centres: Tensor  # [C, D], whitened
    between: Tensor  # [C, C]: the inverse of (centres centres' + C I)

    def whiten(self, embeddings: Tensor) -> Tensor:
        offsets = (embeddings - self.mean) / self.deviation
        return offsets - offsets @ self.axes @ self.axes.T

    def measures(self, whitened: Tensor, energies: Tensor) -> Tensor:
        """`[B, 3]`, each of which is larger for foreign objects, and errs on other ones.

        They are the logarithm of the squared Mahalanobis distance to the nearest class; that
        distance less the one under a single Gaussian of all classes; and the energy.
        """
        nearest = squared_distances(whitened, self.centres).amin(1)
        products = whitened @ self.centres.T
        to_all = whitened.square().sum(1) - (products @ self.between * products).sum(1)
        return torch.stack([(1 + nearest).log(), nearest - to_all, energies], dim=1)

    def leads(self, whitened: Tensor, others: Tensor) -> Tensor:
        """`[B, K]`: how much nearer each of `[K, D]` other centres is than the nearest class."""
        nearest = squared_distances(whitened, self.centres).amin(1, keepdim=True)
        return nearest - squared_distances(whitened, others)


class Detector(NamedTuple):
    """Gives each object its novelty. Above 0, it is none of the classes."""

    gaussians: Gaussians
    weights: Tensor  # [3], of the measures
    threshold: Tensor  # []
    allowance: Tensor  # []: what the threshold rises by for each unit of sparsity
    non_objects: Tensor  # [K, D]: the whitened centre of each kind
    margins: Tensor  # [K]: an object may be nearer to one than to any class by this much

    def novelty(self, evidence: Evidence, sparsity: Tensor) -> Tensor:
        whitened = self.gaussians.whiten(evidence.embeddings)
        scores = (self.gaussians.measures(whitened, evidence.energies) * self.weights).sum(1)
        scores = scores - self.threshold - self.allowance * sparsity
        excess = (self.gaussians.leads(whitened, self.non_objects) / self.margins).amax(1) - 1
        return scores.maximum(excess).where(excess > 0, scores)


def squared_distances(vectors: Tensor, centres: Tensor) -> Tensor:
    """`[B, D]`, `[C, D]` -> `[B, C]`."""
    lengths = vectors.square().sum(1, keepdim=True) + centres.square().sum(1)
    return (lengths - 2 * vectors @ centres.T).clamp_min(0)
