"""Completes a pipeline from the training clouds: their number of points, size and tiles."""

from dataclasses import replace

import numpy as np

from ..names import MIN_POINTS, Array, Axis, Unit
from ..pipeline.batch import IGNORED
from ..pipeline.pipeline import Pipeline
from ..pipeline.strays import median_spacing, spacings_and_keys
from ..pipeline.tiles import Tiling
from ..tasks import TASK_CLASSES
from .dataset import Dataset, Split

# A local network's resolution, as a share of the distance to a point's 8th neighbour.
_RESOLUTION = 0.6
# Its training crops: their diameter in multiples of that, and their most points.
_CROP, _CROP_POINTS = 64, 8192
_STRIP = 500_000


def radii(split: Split) -> list[float]:
    return [
        float(np.linalg.norm(sample.points - sample.points.mean(0), axis=1).max())
        for sample in split.samples
    ]


def label_counts(split: Split, classes: int) -> Array:
    """Of clouds, or in segmentation of points."""
    counts = np.zeros(classes, np.int64)
    for sample in split.samples:
        counts += np.bincount(sample.labels[sample.labels != IGNORED], minlength=classes)
    return counts


def _resolution(scenes: Split) -> float:
    """From the sparser points, since a scanner puts most of them on the ground beside it."""
    some = scenes.samples[:: 1 + len(scenes) // 8]
    # Scenes are sorted by x, so these are strips.
    strips = [
        scene.points[start : start + _STRIP]
        for scene in some
        for start in range(
            0, max(1, len(scene.points) - _STRIP // 2), max(_STRIP, len(scene.points) // 4)
        )
    ]
    spacings = np.concatenate([spacings_and_keys(strip)[0] for strip in strips])
    return float(f"{_RESOLUTION * np.quantile(spacings, 0.75):.2g}")


def fit_pipeline(
    dataset: Dataset,
    clouds: Split,
    *,
    points: int | None = None,
    up: Axis | None = None,
    units: Unit = "m",
    keep_scale: bool = False,
    upright: bool = True,
    tile: float | None = None,
    local: bool = False,
    resolution: float | None = None,
) -> Pipeline:
    """The keywords are `TrainConfig`'s; `local` says that the network reads scenes whole."""
    task, largest = TASK_CLASSES[dataset.task], max(len(sample.points) for sample in clouds.samples)
    local = local and task.kind.scenes
    points = points or (_CROP_POINTS if local else max(MIN_POINTS, min(task.points, largest)))
    pipeline = dataset.pipeline or Pipeline(
        0, dataset.features, up or dataset.up or "z", units=units
    )
    pipeline = replace(pipeline, points=points)
    if not (keep_scale or task.kind.scenes):
        return pipeline
    sizes = radii(clouds)
    pipeline = replace(pipeline, radii=(min(sizes), max(sizes)))
    if not task.kind.scenes:
        # Few clouds of very different sizes say little of how large the next may be.
        doubt = (max(sizes) / max(min(sizes), 1e-30)) ** (1.5 / len(sizes) ** 0.5)
        return replace(pipeline, unit_length=float(np.median(sizes)), size_doubt=doubt)
    spacing = float(
        np.median([each.spacing or median_spacing(each.points) for each in clouds.samples])
    )
    if local:
        length = resolution = resolution or _resolution(clouds)
        tiling = Tiling(tile or _CROP * resolution, upright)
    else:
        tiling = Tiling(tile, upright) if tile else Tiling.choose(clouds.samples, points, upright)
        length, resolution = tiling.diameter, None
    return replace(
        pipeline, unit_length=length, spacing=spacing, tiling=tiling, resolution=resolution
    )
