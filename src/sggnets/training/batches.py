"""The augmented batch of each training step, as a function of the seed and the step."""

import numpy as np
import torch

from ..names import AXES
from ..ops.repeats import once_each
from ..pipeline import augment
from ..pipeline.batch import Batch, collate
from ..pipeline.rotations import random_rotations, rotate
from ..pipeline.scanning import OBJECT_SCANNER, SCENE_SCANNER, simulate_scans, sparsify
from .crops import draw_crops
from .plan import Plan


def steps_per_epoch(plan: Plan, processes: int) -> int:
    """Batches are as equal as they can be, so no cloud is dropped and none is left over alone."""
    count = len(plan.items)
    return max(1, min(round(count / plan.config.batch_size), count // processes))


def draw_batch(plan: Plan, step: int, process: int, processes: int) -> Batch:
    """One process's share of a step's clouds."""
    steps, pipeline = steps_per_epoch(plan, processes), plan.run.pipeline
    epoch, turn = divmod(step, steps)
    rows = np.random.default_rng([plan.config.seed, epoch]).permutation(plan.items)[turn::steps]
    rows = np.resize(rows, max(len(rows), processes))[process::processes]
    samples = [plan.train.samples[row] for row in rows]
    if pipeline.tiling is None:
        return collate(samples)
    random = np.random.default_rng([plan.config.seed, step, process, 1])
    if pipeline.resolution:
        return draw_crops(samples, plan, random)
    tiles = [pipeline.tiling.random_tile(scene, pipeline.points, random) for scene in samples]
    return collate(tiles, pipeline.points)


def augmented(plan: Plan, batch: Batch) -> Batch:
    """Draws from PyTorch's global generator."""
    config, pipeline = plan.config, plan.run.pipeline
    up, normals = pipeline.network_up, pipeline.has_normals
    batch = augment.warp(batch, config.warp, AXES.index(up), normals)
    batch = augment.stretch(
        batch, config.stretch or 0, bool(config.mirror), AXES.index(up), normals
    )
    turns = random_rotations(len(batch.points), config.rotation, up)
    batch = rotate(batch, turns, normals)
    if pipeline.resolution:  # The crops have their density, size and order already.
        return batch._replace(points=batch.points / pipeline.resolution)
    batch = augment.point_dropout(batch, config.thin)
    if config.corrupt or config.sparse:  # In the data's own axes, which floors and walls follow.
        batch = rotate(_scanned(plan, rotate(batch, turns.mT, normals)), turns, normals)
    batch = augment.shuffle(pipeline.normalise(pipeline.sample(batch)))
    if batch.category is not None:
        hidden = (
            torch.rand(len(batch.category), device=batch.category.device) < config.hide_category
        )
        batch = batch._replace(category=batch.category.masked_fill(hidden, -1))
    return augment.scale_and_shift(batch, config.scale, config.shift)


def _scanned(plan: Plan, batch: Batch) -> Batch:
    config, pipeline = plan.config, plan.run.pipeline
    scans = simulate_scans(
        batch,
        SCENE_SCANNER if pipeline.tiling else OBJECT_SCANNER,
        config.corrupt,
        counted=once_each(batch.points),
        up=AXES.index(pipeline.network_up),
        normals=pipeline.has_normals,
    )
    return sparsify(scans.batch, scans.sizes, config.sparse)
