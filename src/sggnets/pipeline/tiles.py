"""Cutting scenes into tiles: at random for training, and overlapping for prediction."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from ..names import Array
from ..ops.frames import orient, principal_axes
from .batch import Sample
from .cleaning import row_keys

# The side of the cell that a tile labels, as a share of its diameter: the cell lies inside it.
_COLUMN_CELL, _BALL_CELL = 0.65, 0.55


class Tile(NamedTuple):
    seen: Array  # The rows that the network reads.
    labelled: Array  # The rows that take their labels from it.


def sort_by_x(scene: Sample) -> Sample:
    """How scenes are stored for training: centred, and so that a slab of one is a slice."""
    points = scene.points.astype(np.float64)
    points = (points - points.mean(axis=0)).astype(np.float32)
    return scene._replace(points=points).select(np.argsort(points[:, 0], kind="stable"))


@dataclass(frozen=True)
class Tiling:
    """Round tiles, which show a network nothing of the scene's heading. Scenes have z up.

    Attributes:
        diameter: Of a tile, in the training data's units.
        upright: Whether tiles are columns. Where no direction is up, they are balls.
    """

    diameter: float
    upright: bool = True

    @classmethod
    def choose(cls, scenes: Sequence[Sample], points: int, upright: bool) -> "Tiling":
        """Half a typical scene's height, or more if such a tile would hold fewer than `points`."""
        diameters = []
        for scene in scenes[:: max(1, len(scenes) // 16)]:
            extent = np.ptp(scene.points, axis=0)
            diameter = max(float(extent[2]) / 2, float(extent.max()) / 1000)
            while diameter < extent.max():
                tiles = cls(diameter, upright).count(scene.points)
                if len(scene.points) >= 0.5 * points * tiles:
                    break
                diameter *= 1.2
            diameters.append(diameter)
        return cls(float(f"{np.median(diameters):.2g}"), upright)

    @property
    def dimensions(self) -> int:
        """Of the grid on which tiles lie."""
        return 2 if self.upright else 3

    @property
    def cell_width(self) -> float:
        return self.diameter * (_COLUMN_CELL if self.upright else _BALL_CELL)

    def count(self, points: Array, width: float | None = None) -> int:
        """How many cells of this width, by default a tile's, hold points."""
        columns = points.T[: self.dimensions]
        cells = (np.floor(each / (width or self.diameter)).astype(np.float64) for each in columns)
        return len(np.unique(row_keys(cells, len(points))))

    def scene_axes(self, points: Array) -> Array:
        """The rotation to a scene's own axes. Tiles that are laid along those turn with it."""
        centred = torch.from_numpy(points).double().roll(1, dims=1)[None]  # Frames have up first.
        centred -= centred.mean(1, keepdim=True)
        axes = orient(principal_axes(centred, upright=self.upright), centred, upright=self.upright)
        return axes[0].roll((-1, -1), dims=(0, 1)).numpy()

    def random_tile(
        self, scene: Sample, size: int, random: np.random.Generator, row: int | None = None
    ) -> Sample:
        """At most `size` points about one, by default a random one, of a scene sorted by x."""
        row = int(random.integers(len(scene.points))) if row is None else row
        centre, radius = scene.points[row], self.diameter / 2
        # bisect reads a few values; searchsorted would first copy the whole strided column.
        first = bisect_left(scene.points[:, 0], centre[0] - radius)
        last = bisect_right(scene.points[:, 0], centre[0] + radius)
        offsets = (scene.points[first:last] - centre)[:, : self.dimensions]
        rows = first + np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) <= radius**2)
        tile = scene.select(random.choice(rows, min(size, len(rows)), replace=False))
        return tile._replace(points=tile.points - centre)

    def cover(self, points: Array, size: int) -> Iterator[Tile]:
        """Tiles of at most `size` points, whose cells hold every point once.

        Each tile's sample is the points that come first in an order drawn from their coordinates,
        so the order of the rows changes nothing.
        """
        width, axes = self.cell_width, self.dimensions
        lowest = points.min(axis=0)[:axes].astype(np.float64)
        counts = ((points.max(axis=0)[:axes] - lowest) / width).astype(np.int64) + 3
        strides = np.cumprod([1, *counts[:-1]])
        keys = np.zeros(len(points), np.int64)
        for axis in range(axes):  # A margin of one cell keeps neighbours from wrapping round.
            steps = ((points[:, axis] - lowest[axis]) / width).astype(np.int64)
            keys += (steps + 1) * strides[axis]
        order = np.argsort(keys, kind="stable")
        cells, starts = np.unique(keys[order], return_index=True)
        del keys, steps
        members = dict(zip(cells.tolist(), np.split(order, starts[1:]), strict=True))
        around = [int(np.dot(step, strides)) for step in product((-1, 0, 1), repeat=axes)]
        for cell, own in members.items():
            centre = lowest + (cell // strides % counts - 0.5) * width
            near = np.concatenate(
                [members[cell + step] for step in around if cell + step in members]
            )
            offsets = points[near, :axes] - centre
            near = near[np.einsum("ij,ij->i", offsets, offsets) <= (self.diameter / 2) ** 2]
            ranks = (points[near] @ (np.array([311.0, -257.0, 199.0]) / self.diameter)) % 1
            if len(near) > size:
                chosen = np.argpartition(ranks, size)[:size]
                near, ranks = near[chosen], ranks[chosen]
            yield Tile(near[np.argsort(ranks)], own)


def cut_out(scene: Sample, rows: Array) -> Sample:
    """Some points of a scene, about the first of them, so that float32 holds them well."""
    piece = scene.select(rows)
    return piece._replace(points=piece.points - piece.points[0])
