"""Completes a pipeline from the training clouds: their number of points, size and tiles."""

from dataclasses import replace

import numpy as np

from ..names import MIN_POINTS, Array, Axis, Unit
from ..pipeline.batch import IGNORED
from ..pipeline.pipeline import Pipeline
from ..pipeline.tiles import Tiling
from ..tasks import TASK_CLASSES
from .dataset import Dataset, Split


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
) -> Pipeline:
    """The keywords are `TrainConfig`'s."""
    task, largest = TASK_CLASSES[dataset.task], max(len(sample.points) for sample in clouds.samples)
    points = points or max(MIN_POINTS, min(task.points, largest))
    pipeline = dataset.pipeline or Pipeline(
        0, dataset.features, up or dataset.up or "z", units=units
    )
    pipeline = replace(pipeline, points=points)
    if not (keep_scale or task.kind.scenes):
        return pipeline
    sizes = radii(clouds)
    pipeline = replace(pipeline, radii=(min(sizes), max(sizes)))
    if not task.kind.scenes:
        return replace(pipeline, unit_length=float(np.median(sizes)))
    tiling = Tiling(tile, upright) if tile else Tiling.choose(clouds.samples, points, upright)
    spacing = float(np.median([sample.spacing for sample in clouds.samples]))
    return replace(pipeline, unit_length=tiling.diameter, spacing=spacing or None, tiling=tiling)
