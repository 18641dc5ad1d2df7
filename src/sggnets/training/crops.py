"""What a local network trains on: round crops of the scenes, side by side in one cloud."""

import numpy as np
import torch

from ..data.dataset import Split
from ..models.local import REACH
from ..names import MIN_POINTS, Array
from ..ops.poisson_disk import poisson_disk, samples_and_places
from ..pipeline.batch import Batch, Sample, collate
from ..pipeline.pipeline import Pipeline
from ..pipeline.scanning import SCENE_SCANNER, simulate_scans
from ..pipeline.tiles import sort_by_x
from .plan import Plan

# Denser places than this share of the resolution teach nothing more, and are thinned once.
_FINEST = 0.4
_CANDIDATES = 2048


def for_cropping(scenes: Split, pipeline: Pipeline) -> Split:
    """With the heights of the whole scene, which a crop could not tell."""
    assert pipeline.resolution is not None
    stored = []
    for scene in scenes.samples:
        scene = pipeline.whole_scene(scene)[0]
        owners = poisson_disk(torch.from_numpy(scene.points)[None], _FINEST * pipeline.resolution)
        stored.append(sort_by_x(scene.select(samples_and_places(owners[0])[0].numpy())))
    return Split(stored)


def _centre(scene: Sample, class_weights: Array, random: np.random.Generator) -> int:
    """A labelled point, if one is found; those of rare classes are likelier."""
    rows = random.integers(len(scene.points), size=_CANDIDATES)
    weights = np.append(class_weights, 1e-9)[scene.labels[rows]]
    return int(random.choice(rows, p=weights / weights.sum()))


def _draw_crop(scene: Sample, plan: Plan, random: np.random.Generator) -> Batch:
    """In a random order, and of a random density and size."""
    config, most, tiling = plan.config, plan.run.pipeline.points, plan.run.pipeline.tiling
    assert tiling is not None
    centre = _centre(scene, plan.class_weights, random)
    crop = tiling.random_tile(scene, len(scene.points), random, centre)
    rows = np.arange(len(crop.points))
    if len(rows) > most:
        distances = np.square(crop.points[:, : tiling.dimensions]).sum(axis=1)
        rows = np.sort(np.argpartition(distances, most)[:most])
    kept = round(len(rows) * (1 - config.thin * random.random() ** 2))
    crop = crop.select(rows[: max(MIN_POINTS, kept)])
    crop = crop._replace(points=crop.points * (1 + config.scale) ** random.uniform(-1, 1))
    batch = collate([crop], max(len(crop.points), MIN_POINTS))
    return simulate_scans(batch, SCENE_SCANNER, config.corrupt).batch if config.corrupt else batch


def draw_crops(scenes: list[Sample], plan: Plan, random: np.random.Generator) -> Batch:
    """One from each scene, out of the others' reach."""
    tiling, resolution = plan.run.pipeline.tiling, plan.run.pipeline.resolution
    assert tiling is not None
    assert resolution is not None
    crops = [_draw_crop(scene, plan, random) for scene in scenes]
    for number, crop in enumerate(crops):
        crop.points[..., 0] += number * 2 * (tiling.diameter + REACH * resolution)
    return Batch._make(
        None if parts[0] is None else torch.cat(parts, dim=1) for parts in zip(*crops, strict=True)
    )
