"""The augmented batch of each training step, as a function of the seed and the step."""

import numpy as np
import torch

from ..data import augment
from ..data.corruptions import corrupt
from ..data.dataset import Batch, collate
from ..data.scenes import random_tile
from ..names import AXES
from ..pipeline.rotations import random_rotations
from .plan import Plan


def steps_per_epoch(plan: Plan, processes: int) -> int:
    """Batches are as equal as they can be, so no cloud is dropped and none is left over alone."""
    count = len(plan.items)
    return max(1, min(round(count / plan.config.batch_size), count // processes))


def draw_batch(plan: Plan, step: int, process: int, processes: int) -> Batch:
    """One process's share of a step's clouds."""
    steps, prepare = steps_per_epoch(plan, processes), plan.run.preprocessing
    epoch, turn = divmod(step, steps)
    rows = np.random.default_rng([plan.config.seed, epoch]).permutation(plan.items)[turn::steps]
    rows = np.resize(rows, max(len(rows), processes))[process::processes]
    samples = [plan.train.samples[row] for row in rows]
    if prepare.tile is None:
        return collate(samples)
    random = np.random.default_rng([plan.config.seed, step, process, 1])
    tiles = [random_tile(s, prepare.tile, prepare.columns, prepare.points, random) for s in samples]
    return collate(tiles, prepare.points)


def augmented(plan: Plan, batch: Batch) -> Batch:
    """Draws from PyTorch's global generator."""
    config, prepare = plan.config, plan.run.preprocessing
    up, normals = AXES.index(prepare.up), "normals" in prepare.features
    batch = augment.warp(batch, config.warp, up, normals)
    batch = augment.deform(batch, config.stretch or 0, bool(config.mirror), up, normals)
    batch = prepare.rotate(batch, random_rotations(len(batch.points), config.rotation, prepare.up))
    batch = augment.shuffle(prepare(corrupt(augment.thin(batch, config.thin), config.corrupt)))
    if batch.category is not None:
        hidden = (
            torch.rand(len(batch.category), device=batch.category.device) < config.hide_category
        )
        batch = batch._replace(category=batch.category.masked_fill(hidden, -1))
    return augment.displace(batch, config.scale, config.shift)
