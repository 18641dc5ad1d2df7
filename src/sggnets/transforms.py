"""The rotation protocols and training's augmentations, for your own loop.

Each takes a cloud `[N, 3 + F]` or a batch `[B, N, 3 + F]`, and returns the same. It also takes an
item or a batch of `load_dataset`, whose features and labels then stay with their points. With
`normals`, the first three features are normals. All draw from PyTorch's global generator, once for
each cloud.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from .errors import InputError
from .names import AXES, Axis, Rotation, check_choice
from .pipeline import augment, corruptions, rotations, scanning
from .pipeline.batch import Batch
from .pipeline.rotations import random_rotations

__all__ = [
    "add_outliers",
    "jitter",
    "one_sided_view",
    "point_dropout",
    "random_rotations",
    "rotate",
    "scale_and_shift",
    "simulate_scan",
    "stretch",
    "warp",
]

Clouds = TypeVar("Clouds", Tensor, dict[str, Tensor])
_KEYS = ("points", "features", "label")


def _apply(clouds: Clouds, change: Callable[[Batch], Batch]) -> Clouds:
    if isinstance(clouds, Tensor):
        item = {"points": clouds[..., :3], "features": clouds[..., 3:]}
        item = _apply({key: part for key, part in item.items() if part.shape[-1]}, change)
        return torch.cat(list(item.values()), dim=-1)
    points = clouds["points"]
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or not points.is_floating_point():
        raise InputError(f"expected points of shape [N, 3] or [B, N, 3], got {list(points.shape)}")
    single = points.ndim == 2
    parts = {key: clouds[key][None] if single else clouds[key] for key in _KEYS if key in clouds}
    batch = change(Batch(parts["points"], parts.get("features"), parts.get("label")))
    changed = {key: part for key, part in zip(_KEYS, batch, strict=False) if part is not None}
    return clouds | {key: part[0] if single else part for key, part in changed.items()}


def _axis(up: Axis) -> int:
    check_choice("up axis", up, AXES)
    return AXES.index(up)


def rotate(
    clouds: Clouds,
    rotation: Rotation = "so3",
    *,
    up: Axis = "z",
    normals: bool = False,
    generator: torch.Generator | None = None,
) -> Clouds:
    """Turn uniformly: on SO(3) ("so3"), about the up axis ("z"), or not at all ("none")."""

    def change(batch: Batch) -> Batch:
        matrices = random_rotations(len(batch.points), rotation, up, generator)
        return rotations.rotate(batch, matrices, normals)

    return _apply(clouds, change)


def stretch(
    clouds: Clouds,
    most: float = 0.3,
    *,
    mirror: bool = False,
    up: Axis = "z",
    normals: bool = False,
) -> Clouds:
    """Scale each axis by up to 1 + `most`, either way. `mirror` flips half of the clouds."""
    return _apply(clouds, lambda batch: augment.stretch(batch, most, mirror, _axis(up), normals))


def warp(clouds: Clouds, most: float = 0.4, *, up: Axis = "z", normals: bool = False) -> Clouds:
    """Stretch each axis in some places and squeeze it in others, by up to the share `most`."""
    return _apply(clouds, lambda batch: augment.warp(batch, most, _axis(up), normals))


def scale_and_shift(clouds: Clouds, scale: float = 0.25, shift: float = 0.1) -> Clouds:
    """Scale by up to 1 + `scale`, either way, and move by up to `shift` along each axis."""
    return _apply(clouds, lambda batch: augment.scale_and_shift(batch, scale, shift))


def point_dropout(clouds: Clouds, most: float = 0.6) -> Clouds:
    """Drop up to the share `most` of the points. Repeats of the others take their places."""
    return _apply(clouds, lambda batch: augment.point_dropout(batch, most))


def jitter(clouds: Clouds, deviation: float = 0.01) -> Clouds:
    """Add Gaussian noise, whose deviation is a share of the cloud's radius."""
    return _apply(clouds, lambda batch: corruptions.add_noise(batch, deviation))


def add_outliers(clouds: Clouds, share: float = 0.01) -> Clouds:
    """Move a share of the points anywhere in the cloud's ball. Their labels become -1."""
    return _apply(clouds, lambda batch: corruptions.add_outliers(batch, share))


def one_sided_view(clouds: Clouds) -> Clouds:
    """Keep what is seen from a random direction. Repeats take the other points' places."""
    return _apply(clouds, lambda batch: scanning.one_sided(batch)[0])


def simulate_scan(
    clouds: Clouds, share: float = 1.0, *, up: Axis = "z", normals: bool = False
) -> Clouds:
    """Give a share of the clouds a scan's defects, as the option `corrupt` does in training."""

    def change(batch: Batch) -> Batch:
        scanner = scanning.OBJECT_SCANNER
        return scanning.simulate_scans(batch, scanner, share, up=_axis(up), normals=normals).batch

    return _apply(clouds, change)
