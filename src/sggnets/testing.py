"""A test for your own networks."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from .names import Axis
from .nn.invariant import turn_normals
from .nn.locate import float_tensors
from .pipeline.rotations import random_rotations

__all__ = ["assert_rotation_invariant"]

_TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-2}


@torch.no_grad()
def assert_rotation_invariant(
    network: nn.Module,
    points: Tensor | None = None,
    features: Tensor | None = None,
    *,
    normals: bool = False,
    up: Axis | None = None,
    translate: bool = True,
    channels_first: bool = False,
    dtype: torch.dtype = torch.float64,
    tolerance: float | None = None,
    trials: int = 3,
    seed: int = 0,
) -> None:
    """Raise `AssertionError` if turning and moving clouds changes a network's output.

    The change is measured against the spread of the outputs between clouds, so a network cannot
    pass by giving nearly the same for everything. A copy is tested, in evaluation mode.

    Args:
        network: Called as `network(points)`, or `network(points, features)`.
        points: `[B, N, 3]` with B of at least 2; by default, four random clouds of 256 points.
        features: `[B, N, F]`.
        normals: The first three features turn with the cloud.
        up: Turn only about this axis.
        translate: Also move the clouds.
        channels_first: Give the network `[B, 3, N]` and `[B, F, N]`.
        dtype: `torch.float32` for a network that cannot run in float64.
        tolerance: The allowed share of the spread: 1e-6, or 1e-2 in float32.
        trials: How many poses to try.
        seed: Of the clouds and the poses.
    """
    generator = torch.Generator().manual_seed(seed)
    network = deepcopy(network).eval().to(dtype)
    device = next(network.parameters(), torch.empty(0)).device
    if points is None:
        cube = torch.rand(4, 256, 3, generator=generator) ** 2 - 0.3
        points = cube * (0.4 + torch.rand(4, 1, 3, generator=generator))
    points = points.to(device, torch.float64)

    def run(cloud: Tensor, extra: Tensor | None) -> list[Tensor]:
        inputs = [each.to(device, dtype) for each in (cloud, extra) if each is not None]
        return float_tensors(
            network(*(each.mT.contiguous() if channels_first else each for each in inputs))
        )

    expected = run(points, features)
    per_cloud = [
        output.reshape(len(points), -1) for output in expected if output.numel() % len(points) == 0
    ]
    spread = max((float((each.amax(0) - each.amin(0)).max()) for each in per_cloud), default=0.0)
    if not spread > 0:
        raise AssertionError(
            "the output is not finite, or is the same for every cloud, so it shows nothing"
        )
    tolerance = _TOLERANCES[dtype] if tolerance is None else tolerance
    for _ in range(trials):
        rotations = random_rotations(len(points), "z" if up else "so3", up or "z", generator).to(
            device
        )
        shifts = (
            torch.randn(len(points), 1, 3, generator=generator).to(points)
            * points.std()
            * translate
        )
        turned = (
            turn_normals(features.to(points), rotations)
            if normals and features is not None
            else features
        )
        for before, after in zip(expected, run(points @ rotations + shifts, turned), strict=True):
            if not (change := float((after - before).abs().max()) / spread) <= tolerance:
                raise AssertionError(
                    f"a change of pose moved the output by {change:.2g} of its spread between "
                    f"clouds; the tolerance is {tolerance:g}"
                )
