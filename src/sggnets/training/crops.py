"""What a local network trains on: round crops of the scenes, side by side in one cloud."""

import numpy as np
import torch

from ..data.dataset import Split
from ..models.local import REACH
from ..ops.poisson_disk import poisson_disk, samples_and_places
from ..pipeline.batch import Batch, Sample, collate
from ..pipeline.pipeline import Pipeline
from ..pipeline.tiles import sort_by_x

# Denser places than this share of the resolution teach nothing more, and are thinned once.
_FINEST = 0.4


def for_cropping(scenes: Split, pipeline: Pipeline) -> Split:
    """With the heights of the whole scene, which a crop could not tell."""
    assert pipeline.resolution is not None
    stored = []
    for scene in scenes.samples:
        scene = pipeline.whole_scene(scene)[0]
        owners = poisson_disk(torch.from_numpy(scene.points)[None], _FINEST * pipeline.resolution)
        stored.append(sort_by_x(scene.select(samples_and_places(owners[0])[0].numpy())))
    return Split(stored)


def draw_crops(
    scenes: list[Sample], pipeline: Pipeline, thin: float, scale: float, random: np.random.Generator
) -> Batch:
    """One from each scene, in a random order and of a random density, out of the others' reach."""
    tiling, crops = pipeline.tiling, []
    assert tiling is not None
    assert pipeline.resolution is not None
    for number, scene in enumerate(scenes):
        crop = tiling.random_tile(scene, len(scene.points), random)
        rows = np.arange(len(crop.points))  # They come shuffled.
        if len(rows) > pipeline.points:
            distances = np.square(crop.points[:, : tiling.dimensions]).sum(axis=1)
            rows = np.sort(np.argpartition(distances, pipeline.points)[: pipeline.points])
        crop = crop.select(rows[: max(32, round(len(rows) * (1 - thin * random.random() ** 2)))])
        points = crop.points * (1 + scale) ** random.uniform(-1, 1)
        points[:, 0] += number * 2 * (tiling.diameter + REACH * pipeline.resolution)
        crops.append(crop._replace(points=points))
    points, features, labels = (
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(*(crop[:3] for crop in crops), strict=True)
    )
    assert points is not None
    assert labels is not None
    return collate([Sample(points, features, labels)], max(len(points), 32))
