"""The simulated scans of a part, which the network learns from and poses start from."""

import threading
from typing import NamedTuple

import numpy as np
import torch

from ..names import Array
from ..pipeline.batch import Batch
from ..pipeline.scanning import Scanner, simulate_scans
from .descriptors import MOST_POINTS, describe

VIEWS = 512
_AT_ONCE = 32
_SCANNER = Scanner(
    view=0.97,
    occlusion=0.35,
    grazing=0.35,
    background=0,
    noise=0.8,
    most_noise=0.015,
    outliers=0.3,
    most_outliers=0.03,
)
_FEWEST_POINTS = 192
_drawing = threading.Lock()  # The simulator draws from PyTorch's global generator.


class Views(NamedTuple):
    descriptors: Array  # [V, C]
    centres: Array  # [V, 3]
    axes: Array  # [V, 3, 3]
    spreads: Array  # [V, 3]: the standard deviation along each axis

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Views":
        return cls(*(arrays[name] for name in cls._fields))


def simulate_views(points: Array, normals: Array) -> Views:
    """From `[N, 3]` points that are spread evenly over the part."""
    discs, found = torch.tensor(np.stack([points, normals]), dtype=torch.float32), []
    resolutions = np.geomspace(_FEWEST_POINTS, 2 * MOST_POINTS, VIEWS // _AT_ONCE).astype(int)
    with _drawing, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for resolution in resolutions.clip(max=MOST_POINTS):
            shuffled = discs[:, None, torch.randperm(len(points))].expand(-1, _AT_ONCE, -1, -1)
            scans = simulate_scans(Batch(*shuffled), _SCANNER, normals=True)
            # Repeats would pass for dense places, so no scan may have many.
            count = min(int(resolution), int(scans.sizes.float().quantile(0.1)))
            *described, samples = describe(scans.batch.points[:, :count].contiguous())
            found.append([*described, samples.std(dim=1)])
    return Views(*(torch.cat(column).numpy() for column in zip(*found, strict=True)))
