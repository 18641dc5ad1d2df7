"""Runs each kernel beside its twin on the hardware at hand: do they agree, and how fast?"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .ball_query import ball_query
from .components import connected_components
from .descriptor import edge_descriptor
from .dispatch import TRITON_NEIGHBOURS, TRITON_POINTS, use_triton, use_twins
from .edge_chain import EdgeLayer, edge_chain
from .farthest_points import farthest_points
from .gather import gather_blend, gather_reduce
from .knn import knn
from .linear import dense
from .local_descriptor import local_descriptor
from .norm_pool import norm_pool
from .poisson_disk import poisson_disk
from .repeats import once_each
from .ring_features import near_moments, ring_features
from .shape_features import describe_edges, describe_shape

Case = Callable[[], Tensor | tuple[Tensor, ...]]

_CHANNELS, _K = 64, 20


class Trial(NamedTuple):
    operator: str
    fault: str | None  # None if they agree
    seconds: float | None = None
    twin_seconds: float | None = None


class _Inputs:
    """Whole numbers tie everywhere and add up exactly, so that indices must be equal."""

    def __init__(self, device: torch.device, batch: int, size: int) -> None:
        self.device, self._random = device, torch.Generator().manual_seed(0)
        self.lattice, self.points = self.whole(12, batch, size, 3), self.real(batch, size, 3)
        self.values = self.real(batch, size, _CHANNELS)
        self.neighbours = self.whole(size, batch, size, _K).long()
        with use_twins():
            self.nearest = knn(self.points, _K, exclude_self=True)

    def whole(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self._random).float().to(self.device)

    def real(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random).to(self.device)


def _with_gradient(function: Callable[[Tensor], Tensor], values: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        values = values.detach().requires_grad_()
        out = function(values)
        return out.detach(), torch.autograd.grad(out, values, out.detach().cos())[0]


def _shared_cases(given: _Inputs) -> dict[str, Case]:
    """Those that have a Triton kernel too."""
    lattice, points, values = given.lattice, given.points, given.values
    largest = partial(gather_reduce, neighbours=given.neighbours, reduce="max")
    total = partial(gather_reduce, neighbours=given.neighbours, reduce="sum")
    return {
        "knn": lambda: knn(lattice, _K, exclude_self=True),
        "knn, few queries": lambda: knn(points, 3, points[:, :9] / 2),
        "ball_query": lambda: ball_query(lattice, 2.5, 32, lattice[:, ::3] + 1),
        "farthest_points": lambda: farthest_points(lattice, lattice.shape[1] // 2),
        "edge_descriptor": lambda: edge_descriptor(points, given.nearest, points),
        "gather_reduce, max": lambda: _with_gradient(largest, values),
        "gather_reduce, sum": lambda: _with_gradient(total, values),
    }


def _gpu_cases(given: _Inputs) -> dict[str, Case]:
    """The largest blocks, which a small GPU may have no room for; and half precision."""
    cloud, large = given.points[:1], given.real(1, TRITON_POINTS, 3)
    with use_twins():
        wide = knn(cloud, TRITON_NEIGHBOURS)
    return {
        "knn, most neighbours": lambda: knn(cloud, TRITON_NEIGHBOURS),
        "edge_descriptor, most neighbours": lambda: edge_descriptor(cloud, wide, cloud),
        "farthest_points, most points": lambda: farthest_points(large, 64),
        "gather_reduce, bfloat16": lambda: gather_reduce(given.values.bfloat16(), given.neighbours),
    }


def _cpu_cases(given: _Inputs) -> dict[str, Case]:
    points, values, nearest = given.points, given.values, given.nearest
    features, weights = given.whole(4, *values.shape), given.real(*nearest.shape)
    edges, weight = given.real(*nearest.shape, _CHANNELS), given.real(_CHANNELS, _CHANNELS) / 8
    axes = nn.functional.normalize(given.real(*points.shape), dim=2)
    learning, fixed = nn.BatchNorm1d(_CHANNELS), nn.BatchNorm1d(_CHANNELS).eval()

    def chain(norm: nn.BatchNorm1d, edges: Tensor) -> Tensor:
        layer = EdgeLayer(weight, None, norm)
        return edge_chain(edges, [layer, layer._replace(pooling="max")], 0.2)

    def shape() -> tuple[Tensor, Tensor]:
        found = describe_shape(points, points.shape[1] // 2, None, False)
        neighbours = knn(found.points, _K, exclude_self=True)
        return found.features, describe_edges(found, neighbours, 0.3)

    blend = partial(gather_blend, neighbours=nearest, weights=weights)
    return {
        "knn, features": lambda: knn(features, _K),
        "connected_components": lambda: connected_components(nearest[..., :2]),
        "once_each": lambda: once_each(given.lattice).sum(1),
        "gather_blend": lambda: _with_gradient(blend, values),
        "dense": lambda: dense(values, weight, None, fixed),
        "norm_pool": lambda: _with_gradient(lambda x: norm_pool(x, learning)[1], edges),
        "edge_chain": lambda: chain(fixed, edges),
        "edge_chain, training": lambda: _with_gradient(partial(chain, learning), edges),
        "near_moments": lambda: near_moments(points, points, nearest),
        "ring_features": lambda: ring_features(points, axes, points, axes, nearest)[0],
        "describe_shape": shape,
        "local_descriptor": lambda: local_descriptor(points, points, nearest, 0.3, upright=True),
        "poisson_disk": lambda: poisson_disk(given.lattice[:1].double(), 1.5),
    }


def run_trials(
    device: torch.device, *, triton: bool, batch: int = 4, size: int = 1000
) -> Iterator[Trial]:
    """Of the Triton kernels, or else of the Numba ones, which are compiled if need be."""
    given = _Inputs(device, batch, size)
    cases = _shared_cases(given)
    if not triton:
        cases |= _cpu_cases(given)
    elif device.type == "cuda":
        cases |= _gpu_cases(given)
    for name, case in cases.items():
        try:
            expected, twin_seconds = _timed(case, use_twins(), device)
            actual, seconds = _timed(case, use_triton() if triton else nullcontext(), device)
        except Exception as error:  # A compiler or a driver can raise anything.
            yield Trial(name, f"{type(error).__name__}: {error}".strip().splitlines()[0][:200])
        else:
            agree = all(map(_agree, actual, expected))
            yield Trial(name, None if agree else "it differs from its twin", seconds, twin_seconds)


def _timed(
    case: Case, backend: AbstractContextManager[None], device: torch.device
) -> tuple[tuple[Tensor, ...], float]:
    """Of the second call: the first may compile."""
    with backend, torch.no_grad():
        for _ in range(2):
            began, results = time.perf_counter(), case()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
    return results if isinstance(results, tuple) else (results,), time.perf_counter() - began


def _agree(actual: Tensor, expected: Tensor) -> bool:
    if actual.shape != expected.shape or not expected.is_floating_point():
        return torch.equal(actual, expected)
    # Rounding can hand a nearly tied maximum or angle to another neighbour, but only seldom.
    close = actual.isclose(expected, rtol=1e-3, atol=1e-3)
    return bool(actual.isfinite().all() and close.float().mean() >= 0.9995)
