"""Cutting scenes into tiles: at random for training, and overlapping for prediction.

A tile is an upright round column, or a ball where no direction is up. Being round, it shows a
network nothing of the scene's heading.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ..names import Array, Axis
from ..pipeline.rotations import change_up, turned
from .dataset import Sample, Split
from .preprocess import row_keys

# The side of the cell that a tile labels, as a share of its diameter: the cell lies inside it.
_COLUMN_CELL, _BALL_CELL = 0.65, 0.55


def as_scene(sample: Sample, up: Axis, normals: bool) -> Sample:
    """Turn a scene to have z up, and sort it by x, so that a slab of it is a slice."""
    sample = turned(sample, change_up(up, "z").numpy(), normals)
    points = (sample.points - sample.points.mean(axis=0)).astype(np.float32)
    order = np.argsort(points[:, 0], kind="stable")
    features = None if sample.features is None else sample.features[order]
    return sample._replace(points=points[order], features=features, labels=sample.labels[order])


def cell_width(tile: float, columns: bool) -> float:
    return tile * (_COLUMN_CELL if columns else _BALL_CELL)


def occupied_cells(points: Array, width: float, columns: bool) -> int:
    cells = (np.floor(column / width).astype(np.float64) for column in points.T[: 3 - columns])
    return len(np.unique(row_keys(cells, len(points))))


def choose_tile(scenes: Split, points: int, columns: bool) -> float:
    """Half a typical scene's height, or more if such a tile would hold fewer than `points`."""
    tiles = []
    for scene in scenes.samples[:: max(1, len(scenes) // 16)]:
        extent = np.ptp(scene.points, axis=0)
        tile = max(float(extent[2]) / 2, float(extent.max()) / 1000)
        while tile < extent.max() and len(scene.points) < 0.5 * points * occupied_cells(
            scene.points, tile, columns
        ):
            tile *= 1.2
        tiles.append(tile)
    return float(f"{np.median(tiles):.2g}")


def random_tile(
    scene: Sample, tile: float, columns: bool, points: int, random: np.random.Generator
) -> Sample:
    """At most `points` points about a random one. A sparse place gives few, and no retry."""
    centre = scene.points[random.integers(len(scene.points))]
    # bisect reads a few values; searchsorted would first copy the whole strided column.
    first = bisect_left(scene.points[:, 0], centre[0] - tile / 2)
    last = bisect_right(scene.points[:, 0], centre[0] + tile / 2)
    offsets = (scene.points[first:last] - centre)[:, : 3 - columns]
    rows = first + np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) <= (tile / 2) ** 2)
    rows = random.choice(rows, min(points, len(rows)), replace=False)
    features = None if scene.features is None else scene.features[rows]
    return Sample(scene.points[rows] - centre, features, scene.labels[rows])


class Tile(NamedTuple):
    seen: Array  # The rows that the network reads.
    labelled: Array  # The rows that take their labels from it.


def covering_tiles(points: Array, tile: float, columns: bool, size: int) -> Iterator[Tile]:
    """Tiles of at most `size` points, whose cells hold every point once.

    Each tile's sample is the points that come first in an order drawn from their coordinates, so
    the order of the rows changes nothing.
    """
    width, axes = cell_width(tile, columns), 3 - columns
    lowest = points.min(axis=0)[:axes].astype(np.float64)
    counts = ((points.max(axis=0)[:axes] - lowest) / width).astype(np.int64) + 3
    strides = np.cumprod([1, *counts[:-1]])
    keys = np.zeros(len(points), np.int64)
    for axis in range(axes):  # A margin of one cell keeps neighbours from wrapping round.
        keys += (((points[:, axis] - lowest[axis]) / width).astype(np.int64) + 1) * strides[axis]
    order = np.argsort(keys, kind="stable")
    cells, starts = np.unique(keys[order], return_index=True)
    del keys
    members = dict(zip(cells.tolist(), np.split(order, starts[1:]), strict=True))
    steps = [int(np.dot(step, strides)) for step in product((-1, 0, 1), repeat=axes)]
    for cell, own in members.items():
        centre = lowest + (cell // strides % counts - 0.5) * width
        near = np.concatenate([members[cell + step] for step in steps if cell + step in members])
        offsets = points[near, :axes] - centre
        near = near[np.einsum("ij,ij->i", offsets, offsets) <= (tile / 2) ** 2]
        ranks = (points[near] @ (np.array([311.0, -257.0, 199.0]) / tile)) % 1
        if len(near) > size:
            chosen = np.argpartition(ranks, size)[:size]
            near, ranks = near[chosen], ranks[chosen]
        yield Tile(near[np.argsort(ranks)], own)
