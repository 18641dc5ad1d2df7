"""A LAS or LAZ file of any size, read once onto disk, from where pieces of it are taken."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.cloud import FEATURE_FIELDS, Cloud, Declared, smallest_range
from ..io.formats.las import read_chunks
from ..io.spill import Spill
from ..names import AXES, METRES, Array
from ..pipeline.features import raw
from ..pipeline.pipeline import Conventions, Pipeline
from .pieces import Grid, Piece, as_places

# So many points, from all over a file, decide its ranges of colour and intensity.
_SAMPLE = 100_000
_STRIP = 4  # The width of the strips in which points are stored, in places.


@dataclass(frozen=True)
class Ground:
    """Gives a file's points their places."""

    axes: list[int]
    context: Array  # Along each of them, in the file's units

    def places(self, points: Array) -> Array:
        return as_places(points[:, self.axes], self.context)


def ground_of(declared: Declared, pipeline: Pipeline, stated: Conventions) -> Ground:
    assert pipeline.context is not None
    up = stated.up or (declared.up if pipeline.follow_declared_up else None) or pipeline.up
    axes = [number for number, axis in enumerate(AXES) if axis != up]
    across, upward = declared.metres or [METRES[stated.units or pipeline.units]] * 2
    context = pipeline.context * METRES[pipeline.units] / np.array([across, across, upward])
    return Ground(axes, context[axes])


@dataclass(frozen=True)
class Scan:
    """The points of a file that the network may see, with their features and rows.

    Attributes:
        declared: What holds for each piece of it. Ranges are settled, so that none is doubted.
        rows: How many the file has.
        noise: How many of them it marks as noise or withheld.
    """

    source: str
    declared: Declared
    ground: Ground
    spill: Spill
    grid: Grid
    rows: int
    noise: int
    brightest: float

    def seen_by(self, piece: Piece) -> Array:
        parts = [np.empty(0, self.spill.dtype)]
        for block in self.spill.blocks(*piece.reach):
            parts.append(block[piece.sees(self.ground.places(block["point"]), block["row"])])
        records = np.concatenate(parts)
        for name in set(FEATURE_FIELDS["colour"]) & set(records.dtype.names or ()):
            records[name] /= np.float32(self.brightest)
        return records


def as_cloud(records: Array, source: str, declared: Declared) -> Cloud:
    fields = {name: records[name] for name in (records.dtype.names or ())[2:]}
    return Cloud(np.ascontiguousarray(records["point"]), fields, source, declared)


def read_scan(path: Path, size: int, store: Path, pipeline: Pipeline, stated: Conventions) -> Scan:
    """Stream a file of `size` points into the file `store`, and check its features as a whole."""
    names = [name for feature in pipeline.features for name in FEATURE_FIELDS[feature]]
    dtype = [("point", "f8", 3), ("row", "i8"), *((name, "f4") for name in names)]
    spill, grid, rows, noise, samples = Spill(store, dtype, 2), Grid(), 0, 0, []
    for cloud in read_chunks(path):
        if not rows:
            declared = replace(cloud.declared, withheld=None, asprs_classes=False)
            ground = ground_of(declared, pipeline, stated)
        records = np.empty(len(cloud.points), spill.dtype)
        records["point"], records["row"] = cloud.points, rows + np.flatnonzero(cloud.valid)
        for feature in pipeline.features:
            for name, column in zip(FEATURE_FIELDS[feature], raw(cloud, feature).T, strict=True):
                records[name] = column
        if (marked := pipeline.marked_noise(cloud)) is not None and marked.any():
            records, noise = records[~marked], noise + int(np.count_nonzero(marked))
        rows += len(cloud.rows)
        samples.append(records[:: 1 + size // _SAMPLE].copy())
        places = ground.places(records["point"])
        grid = Grid.joined([grid, Grid.of(places)])
        strips, along = np.floor(places / [_STRIP, grid.width]).astype(np.int64).T
        order = np.argsort(strips * 2**32 + along, kind="stable")
        spill.append(records.take(order), places[order])
    if not len(grid.cells):
        raise InputError(f"{path}: it has no usable points")
    sample = as_cloud(np.concatenate(samples), str(path), declared)
    pipeline.read_features(sample, np.arange(len(sample.points)), sample.points, stated)
    brightest, intensities = _ranges(sample, pipeline, stated)
    declared = replace(declared, colour_range=1.0, intensity_range=intensities, is_piece=True)
    return Scan(str(path), declared, ground, spill, grid, rows, noise, brightest)


def _ranges(
    sample: Cloud, pipeline: Pipeline, stated: Conventions
) -> tuple[float, tuple[float, float] | None]:
    """Those that the whole file is read with. LAS declares neither, and has whole numbers."""
    colours, usual = sample.raw_colours, pipeline.intensity
    given = pipeline.colour_range if "colour" in pipeline.stated_ranges else None
    brightest = stated.colour_range or given or (1 if colours is None else smallest_range(colours))
    return brightest, (0, stated.intensity_range or usual.high - usual.low) if usual else None
