"""The stored views that are most like a scan, by the network's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..errors import reading
from ..inference.devices import CPU
from ..names import Array
from .folder import Index, read_arrays, write_arrays
from .network import (
    FINE_TUNING_RATE,
    LEARNING_RATE,
    Embedder,
    descriptors_at_size,
    fit,
    like_views,
    new_embedder,
)
from .scan import Scan
from .views import Views

_SHORTLIST = 1536


@dataclass(frozen=True, eq=False)
class Shortlister:
    """The network, and what it makes of each part's views.

    Attributes:
        embeddings: `[parts, views, E]`.
        radii: The least and the greatest of any view.
    """

    network: Embedder
    embeddings: torch.Tensor
    radii: Array

    @classmethod
    def learn(
        cls,
        views: Sequence[Views],
        sizes: Sequence[float],
        steps: int,
        network: Embedder | None,
        device: torch.device,
        advance: Callable[[], None],
    ) -> "Shortlister":
        """Train a new network for some steps, or go on with an earlier one."""
        scaled = zip((each.descriptors for each in views), sizes, strict=True)
        descriptors = torch.cat([descriptors_at_size(*each) for each in scaled])
        rate = FINE_TUNING_RATE if network else LEARNING_RATE
        network = network or new_embedder(descriptors)
        if steps:
            fit(network.to(device), descriptors, like_views(views), steps, rate, advance)
        with torch.no_grad():
            embeddings = torch.stack([*map(network.cpu(), descriptors.chunk(len(views)))])
        return cls(network, embeddings, torch.stack(descriptors[:, -1].aminmax()).exp().numpy())

    @classmethod
    def read(cls, folder: Path, index: Index, device: torch.device = CPU) -> "Shortlister":
        arrays, network = read_arrays(folder, index.network), Embedder()
        with reading(folder):
            if len(arrays["embeddings"]) != len(index.parts):
                raise ValueError("its index and its network have different parts")
            weights = {name: torch.tensor(arrays[name]) for name in network.state_dict()}
            network.load_state_dict(weights)
            embeddings, radii = torch.tensor(arrays["embeddings"]).float(), arrays["radii"]
        return cls(network.to(device), embeddings.to(device), radii)

    def write(self, folder: Path) -> str:
        """Returns its key."""
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        others = {"embeddings": self.embeddings.half().numpy(), "radii": self.radii}
        return write_arrays(folder, weights | others)

    @torch.no_grad()
    def nearest(self, scan: Scan, without: int | None = None) -> tuple[Array, Array]:
        """The numbers of the parts and of their views, the nearest first."""
        descriptor = descriptors_at_size(scan.described.descriptors.numpy(), scan.radius)
        likeness = self.embeddings @ self.network(descriptor.to(self.embeddings.device))[0]
        if without is not None:
            likeness[without] = -torch.inf
        rows = likeness.flatten().topk(min(_SHORTLIST, int(likeness.isfinite().sum()))).indices
        return np.divmod(rows.cpu().numpy(), likeness.shape[1])
