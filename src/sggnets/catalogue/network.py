"""The network that embeds a scan's descriptor near those of like views of the same part."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..inference.devices import CPU, Device, choose_device, is_automatic
from ..names import Array
from .descriptors import CHANNELS
from .views import Views

EMBEDDING = 64
_WIDTH = 256
_BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 256, 25, 60, 6000
LEARNING_RATE, FINE_TUNING_RATE, _TEMPERATURE = 3e-3, 5e-4, 0.05
# Added to the standardised descriptors, so that no view is learnt by heart.
_JITTER = 0.3
_LIKE_VIEWS = 6


def network_device(device: Device) -> torch.device:
    """The network is so small that it uses a GPU only when told to."""
    return CPU if is_automatic(device) else choose_device(device)


class Embedder(nn.Module):
    """Descriptors `[B, CHANNELS]` -> unit vectors `[B, EMBEDDING]`. It starts without weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(CHANNELS))
        self.register_buffer("deviation", torch.ones(CHANNELS))
        self.hidden = nn.utils.skip_init(nn.Linear, CHANNELS, _WIDTH)
        self.out = nn.utils.skip_init(nn.Linear, _WIDTH, EMBEDDING)

    def forward(self, descriptors: Tensor) -> Tensor:
        x = (descriptors - self.mean) / self.deviation
        return F.normalize(self.out(F.gelu(self.hidden(x))), dim=1)


def descriptors_at_size(descriptors: Array, size: float) -> Tensor:
    """Units are known, so the network sees how large a view is."""
    scaled = torch.tensor(descriptors, dtype=torch.float32)
    scaled[:, -1] += math.log(size)
    return scaled


def training_steps(views: int) -> int:
    return int(np.clip(_EPOCHS * views // _BATCH, _FEWEST_STEPS, _MOST_STEPS))


def new_embedder(descriptors: Tensor) -> Embedder:
    network, generator = Embedder(), torch.Generator().manual_seed(0)
    for layer in (network.hidden, network.out):
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5, generator=generator)
        nn.init.zeros_(layer.bias)
    network.mean = descriptors.mean(dim=0)
    network.deviation = descriptors.std(dim=0) + 0.01  # Some bins are nearly always empty.
    network.deviation[-1] = 0.1  # However widely the parts' sizes range, a tenth matters.
    return network


def like_views(views: Sequence[Views]) -> Tensor:
    """`[all views, K]`: for each, those of its part whose frames are nearest to its own."""
    found, first = [], 0
    for each in views:
        shapes = (each.axes * each.spreads[:, None]) @ each.axes.swapaxes(1, 2)
        frames = torch.tensor(np.c_[each.centres, shapes.reshape(-1, 9)])
        distances = torch.cdist(frames, frames).fill_diagonal_(torch.inf)
        found.append(first + distances.topk(_LIKE_VIEWS, largest=False).indices)
        first += len(frames)
    return torch.cat(found)


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    network: Embedder,
    descriptors: Tensor,
    like: Tensor,
    steps: int,
    rate: float,
    advance: Callable[[], None],
) -> None:
    """Contrastive learning (InfoNCE): each view must pick a like one out of a batch of others."""
    generator, device = torch.Generator().manual_seed(0), network.mean.device
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    targets = torch.arange(_BATCH, device=device)
    noise = _JITTER * torch.randn(8 * _BATCH, CHANNELS, generator=generator).to(device)
    for _ in range(steps):
        rows = torch.randint(len(descriptors), (_BATCH,), generator=generator)
        partners = like[rows, torch.randint(_LIKE_VIEWS, (_BATCH,), generator=generator)]
        batch = descriptors[torch.cat([rows, partners])].to(device)
        jitter = noise[torch.randint(len(noise), (len(batch),), generator=generator)]
        first, second = network(batch + jitter * network.deviation).chunk(2)
        optimiser.zero_grad()
        F.cross_entropy(first @ second.T / _TEMPERATURE, targets).backward()
        optimiser.step()
        schedule.step()
        advance()
