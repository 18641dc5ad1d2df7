"""A scan as a vector that does not depend on its pose, and as a frame that moves with it."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import ops
from ..ops.eigen import eigenvectors

MOST_POINTS = 768
_SAMPLES = 128
# A point is left out if this neighbour is this many times as far as the usual one.
_RANK, _SPARSE = 4, 2.7
# Lengths are in units of the scan's radius: the root mean square distance from its centre.
_PATCH, _LONGEST_PAIR = 0.3, 3.0
_DISTANCES, _SLOPES, _TWISTS, _FINE_DISTANCES = 8, 4, 3, 32
_PAIR_BINS = _DISTANCES * _SLOPES * (_SLOPES + 1) // 2 * _TWISTS
CHANNELS = _PAIR_BINS + _FINE_DISTANCES + 2 * _DISTANCES + _DISTANCES * _SLOPES + 16


class Described(NamedTuple):
    descriptors: Tensor  # [B, CHANNELS]. The last is the logarithm of the radius.
    centres: Tensor  # [B, 3]
    axes: Tensor  # [B, 3, 3]: rotations whose columns are the principal axes, the longest first
    samples: Tensor  # [B, S, 3]: spread evenly, about the centres and along the axes


def describe(points: Tensor) -> Described:
    """Histograms over the pairs of an even sample of each of `[B, N, 3]` scans."""
    samples = _even_samples(points)
    centres = samples.mean(dim=1, keepdim=True)
    axes = _principal_axes((samples - centres).mT @ (samples - centres))
    samples, points = (samples - centres) @ axes, (points - centres) @ axes
    radii = samples.square().sum(2).mean(1).sqrt().clamp_min(1e-12)[:, None, None]
    unit = samples / radii
    normals = _normals(unit, points / radii)
    parts = [*_pair_histograms(unit, normals), *_moments(unit, normals), radii[:, 0].log()]
    return Described(torch.cat(parts, dim=1), centres[:, 0], axes, samples)


def _even_samples(points: Tensor) -> Tensor:
    """Farthest-point sampling would take the strays first, so they move to the densest place."""
    farthest = ops.knn(points, _RANK, exclude_self=True)[..., -1:].expand_as(points)
    spacings = (points.gather(1, farthest) - points).norm(dim=2, keepdim=True)
    densest = points.gather(1, spacings.argmin(1, keepdim=True).expand(-1, -1, 3))
    points = points.where(spacings <= _SPARSE * spacings.median(1, keepdim=True).values, densest)
    chosen = ops.farthest_points(points, min(_SAMPLES, 3 * points.shape[1] // 4))
    return points.gather(1, chosen[..., None].expand(-1, -1, 3))


def _principal_axes(covariances: Tensor) -> Tensor:
    first, second, _ = eigenvectors(covariances).float().unbind(-1)
    return torch.stack([first, second, torch.linalg.cross(first, second)], dim=-1)


def _normals(samples: Tensor, points: Tensor) -> Tensor:
    """From patches of one size, so that they do not follow the scan's resolution."""
    weights = torch.cdist(samples, points).div_(_PATCH).square_().neg_().add_(1).clamp_(min=1e-9)
    products = (points[..., None] * points[..., None, :]).flatten(2)
    sums = weights @ torch.cat([points, products], dim=2) / weights.sum(2, keepdim=True)
    means = sums[..., :3]
    covariances = sums[..., 3:].unflatten(2, (3, 3)) - means[..., None] * means[..., None, :]
    return eigenvectors(covariances)[..., 2].float()


def _pair_histograms(points: Tensor, normals: Tensor) -> list[Tensor]:
    """Of point pair features (Drost et al., 2010), in forms that ignore the normals' signs."""
    count = points.shape[1]
    rows, columns = torch.triu_indices(count, count, 1)
    upper, lower = rows * count + columns, columns * count + rows

    def of_pairs(matrix: Tensor, places: Tensor = upper) -> Tensor:
        return matrix.flatten(1).index_select(1, places)

    distances = of_pairs(torch.cdist(points, points)).clamp_min(1e-6)
    heights = normals @ points.mT - (normals * points).sum(2, keepdim=True)
    first, second = of_pairs(heights) / distances, of_pairs(heights, lower) / distances
    cosines = of_pairs(normals @ normals.mT)
    moments = torch.linalg.cross(points, normals) @ normals.mT
    handedness = of_pairs(moments + moments.mT) / distances * cosines  # A mirror reverses it.

    reach = _bins(distances / _LONGEST_PAIR, _DISTANCES)
    slopes = _bins(first.abs(), _SLOPES), _bins(second.abs(), _SLOPES)
    steeper, flatter = torch.maximum(*slopes), torch.minimum(*slopes)
    angles = (steeper * (steeper + 1) / 2 + flatter) * _TWISTS + _bins(cosines.square(), _TWISTS)
    return [
        _histogram(angles * _DISTANCES + reach, _PAIR_BINS).sqrt(),
        _histogram(_bins(distances / _LONGEST_PAIR, _FINE_DISTANCES), _FINE_DISTANCES).sqrt(),
        _histogram(reach, _DISTANCES, handedness),
        _histogram(reach, _DISTANCES, first * second * cosines),
    ]


def _moments(points: Tensor, normals: Tensor) -> list[Tensor]:
    radii = points.norm(dim=2).clamp_min(1e-6)
    slopes = _bins((points * normals).sum(2).abs() / radii, _SLOPES)
    return [
        _histogram(_bins(radii / 2, _DISTANCES) * _SLOPES + slopes, _DISTANCES * _SLOPES).sqrt(),
        points.square().mean(1).sqrt(),
        (points.square().mT @ points).flatten(1).abs() / points.shape[1],
        normals.square().mean(1),
    ]


def _bins(shares: Tensor, count: int) -> Tensor:
    return (shares * count).floor_().clamp_(max=count - 1)


def _histogram(bins: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    weights = torch.ones_like(bins) if weights is None else weights
    return bins.new_zeros(len(bins), count).scatter_add_(1, bins.long(), weights) / bins.shape[1]
