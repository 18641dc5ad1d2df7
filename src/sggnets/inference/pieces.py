"""Cuts a scene into pieces that each bring their surroundings, and that fit in memory.

A place is a point's two coordinates on the ground, in multiples of the pipeline's `context`.
"""

import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ..names import Array
from ..pipeline.pipeline import Pipeline, Prepared

# The most points that the network reads at once. Each takes up to 1,200 bytes.
PIECE_POINTS = 1_200_000
_FINEST_CELL, _MOST_CELLS = 0.25, 2**18
_FARTHEST = 2**28  # So that a cell's two numbers fit in one.
_GOLDEN = 0.6180339887498949


def as_places(coordinates: Array, context: float | Array) -> Array:
    return (coordinates / context).clip(-_FARTHEST, _FARTHEST)


class Grid(NamedTuple):
    """How many points each cell has. Empty cells are left out, and too many are made wider."""

    cells: Array = np.empty((0, 2), np.int64)
    counts: Array = np.empty(0, np.int64)
    width: float = _FINEST_CELL  # A power of 2, so that dividing by it is exact.

    @classmethod
    def of(cls, places: Array) -> "Grid":
        cells = np.floor(places / _FINEST_CELL).astype(np.int64)
        return cls.joined([cls(cells, np.ones(len(cells), np.int64))])

    @classmethod
    def joined(cls, grids: Sequence["Grid"]) -> "Grid":
        width = max(grid.width for grid in grids)
        cells = np.concatenate([grid.cells_at(width) for grid in grids])
        counts = np.concatenate([grid.counts for grid in grids])
        while True:
            keys, groups = np.unique(cells[:, 0] * 2**32 + cells[:, 1] + 2**31, return_inverse=True)
            cells = np.stack([keys // 2**32, keys % 2**32 - 2**31], axis=1)
            counts = np.bincount(groups, counts).astype(np.int64)
            if len(cells) <= _MOST_CELLS:
                return cls(cells, counts, width)
            cells, width = cells // 2, 2 * width

    def cells_at(self, width: float) -> Array:
        return self.cells // round(width / self.width)

    def select(self, chosen: Array) -> "Grid":
        return Grid(self.cells[chosen], self.counts[chosen], self.width)


class Piece(NamedTuple):
    """A box of places to label.

    Attributes:
        points: About how many the network reads for it.
        cells: How many of the box's cells have points.
        share, shares: Where even the smallest box has too many points about it, they are dealt
            into shares, each of which is a thinner scan of all that.
    """

    low: Array
    high: Array
    points: int
    cells: int
    share: int = 0
    shares: int = 1

    @property
    def reach(self) -> tuple[Array, Array]:
        return self.low - 1, self.high + 1

    def sees(self, places: Array, rows: Array) -> Array:
        seen = _within(places, *self.reach)
        if self.shares > 1:
            seen &= (rows * _GOLDEN % 1 * self.shares).astype(int) == self.share
        return seen

    def labels(self, places: Array) -> Array:
        """Which of the places that it sees."""
        return _within(places, self.low, self.high)


def _within(places: Array, low: Array, high: Array) -> Array:
    x, y = places.T
    return (x >= low[0]) & (x < high[0]) & (y >= low[1]) & (y < high[1])


def plan_pieces(own: Grid, lent: Sequence[Grid], limit: int) -> list[Piece]:
    """Pieces that label each of the `own` points once. The `lent` ones are only surroundings."""
    everything = Grid.joined([own, *lent])
    width = everything.width
    margin = math.ceil(1 / width)
    pieces: list[Piece] = []
    waiting = [(Grid(own.cells_at(width), own.counts, width), everything)]
    while waiting:
        own, about = waiting.pop()
        low, high = own.cells.min(axis=0), own.cells.max(axis=0) + 1
        about = about.select(_within(about.cells, low - margin, high + margin))
        points, side = int(about.counts.sum()), _beyond_gap(own, margin)
        if side is None and points > limit and (high - low).max() > margin:
            side = _beyond_middle(own)
        if side is not None:
            waiting += [(own.select(side), about), (own.select(~side), about)]
            continue
        shares = math.ceil(points / limit)
        piece = Piece(low * width, high * width, points // shares, len(own.cells), 0, shares)
        pieces += [piece._replace(share=share) for share in range(shares)]
    return pieces


def _beyond_gap(grid: Grid, margin: int) -> Array | None:
    """Parts that lie far apart go apart, or the smaller would be taken for the other's strays."""
    for column in grid.cells.T:
        taken = np.unique(column)
        gaps = np.diff(taken)
        if len(gaps) and gaps.max() > max(margin, np.ptp(taken) / 4):
            return column > taken[gaps.argmax()]
    return None


def _beyond_middle(grid: Grid) -> Array:
    """Halves the points, across the longer side."""
    column = grid.cells[:, np.ptp(grid.cells, axis=0).argmax()]
    taken, groups = np.unique(column, return_inverse=True)
    before = np.bincount(groups, grid.counts).cumsum()
    return column > taken[np.abs(before[:-1] - before[-1] / 2).argmin()]


def needs_pieces(prepared: Prepared, pipeline: Pipeline, limit: int) -> bool:
    return pipeline.context is not None and len(prepared.sample.points) > limit


def prepared_pieces(
    prepared: Prepared, pipeline: Pipeline, limit: int = PIECE_POINTS
) -> Iterator[tuple[Array | EllipsisType, Prepared]]:
    """The pieces of a cloud in memory, each with the cloud's points that it answers for."""
    if not needs_pieces(prepared, pipeline, limit):
        yield ..., prepared
        return
    assert pipeline.context is not None
    places = as_places(prepared.sample.points[:, :2], pipeline.context)
    numbers = np.arange(len(places), dtype=np.int32)
    for piece in plan_pieces(Grid.of(places), [], limit):
        is_seen = piece.sees(places, numbers)
        seen = np.flatnonzero(is_seen)
        # Points without a place, at -1, go with the piece of the last.
        rows = np.flatnonzero((is_seen & piece.labels(places))[prepared.places])
        if len(rows):
            own = prepared.places[rows]
            part = prepared._replace(
                sample=prepared.sample.select(seen),
                rows=prepared.rows[seen],
                places=np.where(own < 0, own, np.searchsorted(seen, own)),
                left_out=prepared.left_out[rows],
            )
            yield rows, part
