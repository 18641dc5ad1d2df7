"""Hand-made features of clouds and of points, grouped by what one must know to compute them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from ..models import PointNetwork
from ..names import AXES, Array, Axis
from ..ops.poisson_disk import poisson_disk, samples_and_places
from ..pipeline.batch import IGNORED, Sample
from ..pipeline.sampling import even_sample
from ..runs.config import RunConfig

_NEIGHBOURS, _PILLAR_NEIGHBOURS = 16, 32
_OBJECT_POINTS, _PART_LEVELS = 256, (512, 128, 32)
# The distances between a scene's samples at each level, in multiples of its resolution.
_SCENE_LEVELS = (0.5, 1.5, 4.5, 13.5)
# Of a larger scene, only some blocks are described.
MOST_SCENE_POINTS, _BLOCK_POINTS = 1_000_000, 100_000
_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TINY = 1e-6


class Sight(NamedTuple):
    """What a model knows of a cloud beside its shape."""

    size: bool = False
    up: Axis | None = None

    @classmethod
    def of(cls, run: RunConfig, model: PointNetwork) -> "Sight":
        in_any_pose = model.invariant or run.training.get("rotation") == "so3"
        upright = (model.invariant and model.up is not None) or not in_any_pose
        pipeline = run.pipeline
        return cls(pipeline.unit_length is not None, pipeline.network_up if upright else None)

    def covers(self, needed: "Sight") -> bool:
        return (self.size or not needed.size) and needed.up in (None, self.up)


SHAPE, SIZE = Sight(), Sight(size=True)
# For each sight, the features that need it: arrays with the same number of rows.
_Columns = dict[Sight, list[Array]]


class Measures(NamedTuple):
    """A row of features for one cloud, or one for each of some of its labelled points.

    Attributes:
        columns: float32 `[R, F]`, under the sight that they need.
        labels: `[R]`.
        counts: For each class, how many clouds or points its rows stand for.
    """

    columns: dict[Sight, Array]
    labels: Array
    counts: Array
    category: int | None

    def table(self, sight: Sight) -> Array:
        return np.hstack([each for needed, each in self.columns.items() if sight.covers(needed)])


def measure(sample: Sample, run: RunConfig, ups: Sequence[Axis], rows: int) -> Measures | None:
    """None if it has no label.

    Args:
        ups: The axes to take for up, each in turn.
        rows: In segmentation, about how many points to describe.
    """
    random, kind = np.random.default_rng(0), run.task.kind
    if not (sample.labels != IGNORED).any():
        return None
    counts = np.bincount(sample.labels[sample.labels != IGNORED], minlength=len(run.class_names))
    if kind.scenes and len(sample.points) > MOST_SCENE_POINTS:
        sample = _some_blocks(sample, random)
    # Normals turn with the cloud, and the geometry has them already.
    features = np.empty((len(sample.points), 0)) if sample.features is None else sample.features
    features = features[:, 3:] if run.pipeline.has_normals else features
    if kind.per_point:
        chosen = _some_of_each_class(sample.labels, rows, random)
        if kind.scenes:
            columns = _in_scene(sample.points, chosen, _resolution(run), ups, random)
        else:
            columns = _in_object(sample.points, chosen, ups)
        category = np.zeros((len(chosen), len(run.parts)))
        if sample.category is not None:
            category[:, sample.category] = 1
        columns[SHAPE] += [features[chosen], category]
        labels = sample.labels[chosen]
    else:
        chosen = _spread(sample.points, _OBJECT_POINTS)
        values = features[chosen]
        columns = _of_object(sample.points[chosen], ups)
        columns[SHAPE] += [values.mean(0), values.std(0)]
        columns = {sight: [np.hstack(each)[None]] for sight, each in columns.items()}
        labels = sample.labels[None]
    tables = {
        sight: np.nan_to_num(np.column_stack(each).astype(np.float32))
        for sight, each in columns.items()
    }
    return Measures(tables, labels, counts, sample.category)


def _some_blocks(scene: Sample, random: np.random.Generator) -> Sample:
    """Upright blocks at their full density, among which every class occurs."""
    across = math.ceil(math.sqrt(len(scene.points) / _BLOCK_POINTS))
    some = scene.points[random.integers(len(scene.points), size=10_000), :2]
    edges = np.quantile(some, np.arange(1, across) / across, axis=0)
    x, y = (np.searchsorted(edges[:, axis], scene.points[:, axis]) for axis in range(2))
    blocks, is_chosen = x * across + y, np.zeros(across**2, bool)
    seeds = _some_of_each_class(scene.labels, MOST_SCENE_POINTS // _BLOCK_POINTS // 2, random)
    is_chosen[blocks[seeds]] = True
    return scene.select(np.flatnonzero(is_chosen[blocks]))


def _resolution(run: RunConfig) -> float:
    pipeline = run.pipeline
    assert pipeline.tiling is not None
    return pipeline.resolution or pipeline.spacing or pipeline.tiling.diameter / 32


def _some_of_each_class(labels: Array, rows: int, random: np.random.Generator) -> Array:
    """In the order of the classes. Rare ones get more than their share, and none is left out."""
    counts = np.bincount(labels[labels != IGNORED])
    wanted = np.ceil(rows * np.sqrt(counts) / np.sqrt(counts).sum()).astype(int).clip(max=counts)
    by_class = np.argsort(labels, kind="stable")[len(labels) - counts.sum() :]
    members = np.split(by_class, counts.cumsum()[:-1])
    return np.concatenate(
        [random.choice(members[n], wanted[n], replace=False) for n in np.flatnonzero(counts)]
    )


def _spread(points: Array, count: int) -> Array:
    """Rows in farthest-point order, so that a stored part of a file gives the same as the whole."""
    return even_sample(torch.tensor(points)[None], min(count, len(points)))[0].numpy()


def _nearest(support: Array, queries: Array, count: int) -> Array:
    ranks = np.arange(1, 1 + min(count, len(support)))
    return KDTree(support, balanced_tree=False).query(queries, ranks)[1]


class _Ellipsoids(NamedTuple):
    """Of `[B, K, 3]` groups of points."""

    centres: Array  # [B, 3]
    spreads: Array  # [B, 3], ascending
    axes: Array  # [B, 3, 3], in columns

    @classmethod
    def of(cls, groups: Array) -> "_Ellipsoids":
        centres = groups.mean(axis=1)
        offsets = groups - centres[:, None]
        variances, axes = np.linalg.eigh(offsets.mT @ offsets / groups.shape[1])
        return cls(centres, np.sqrt(variances.clip(_TINY**2)), axes)

    @property
    def proportions(self) -> Array:
        return self.spreads[:, :2] / self.spreads[:, 1:]

    @property
    def normals(self) -> Array:
        return self.axes[..., 0]


def _in_unit_ball(points: Array) -> tuple[Array, Array, float]:
    """With the centre and the radius that they had."""
    centre = points.mean(axis=0, dtype=np.float64)
    radius = float(np.linalg.norm(points - centre, axis=1).max()) or 1.0
    return (points - centre) / radius, centre, radius


def _quantiles(values: Array) -> Array:
    return np.sort(values)[(_SHARES * len(values)).astype(int)]


def _of_object(points: Array, ups: Sequence[Axis]) -> _Columns:
    points, _, radius = _in_unit_ball(points)
    whole = _Ellipsoids.of(points[None])
    local = _Ellipsoids.of(points[_nearest(points, points, _NEIGHBOURS)])
    spreads, axes, distances = whole.spreads[0], whole.axes[0], np.linalg.norm(points, axis=1)
    standard = points @ axes / spreads.clip(1e-3)
    outward = (local.normals * points).sum(axis=1) / distances.clip(_TINY)
    surface = np.c_[local.spreads, local.proportions, abs(local.normals @ axes), abs(outward)]
    columns: _Columns = {
        SHAPE: [
            spreads,
            whole.proportions[0],
            _quantiles(distances),
            np.ptp(points @ axes, axis=0),
            abs((standard**3).mean(axis=0)),
            np.log1p((standard**4).mean(axis=0)),
            surface.mean(axis=0),
            surface.std(axis=0),
        ],
        SIZE: [np.log(radius * np.append(spreads.clip(1e-3), 1))],
    }
    for up in ups:
        axis = AXES.index(up)
        heights, widths = points[:, axis], np.linalg.norm(np.delete(points, axis, 1), axis=1)
        extents = np.array([np.ptp(heights), heights.std(), widths.max()]).clip(1e-3)
        level = abs(local.normals[:, axis])
        columns[Sight(False, up)] = [
            abs(axes[axis]),
            extents,
            _quantiles(heights) / extents[0],
            _quantiles(level),
            np.array([heights @ widths, heights @ level]) / (len(points) * extents[1]),
        ]
        columns[Sight(True, up)] = [np.log(radius * extents)]
    return columns


def _surroundings(
    support: Array, queries: Array, ups: Sequence[Axis], columns: _Columns
) -> _Ellipsoids:
    """Add what the nearest of the support say of each query, in the unit that both are given in."""
    near = _Ellipsoids.of(support[_nearest(support, queries, _NEIGHBOURS)])
    offsets = queries - near.centres
    off_plane = abs((offsets * near.normals).sum(axis=1))
    lengths = np.c_[near.spreads, off_plane, np.linalg.norm(offsets, axis=1)]
    columns[SHAPE] += [np.log(lengths + 1e-3), near.proportions]
    for up in ups:
        axis = AXES.index(up)
        columns[Sight(False, up)] += [abs(near.axes[:, axis]), np.arcsinh(offsets[:, axis])]
    return near


def _in_object(points: Array, rows: Array, ups: Sequence[Axis]) -> _Columns:
    support, centre, radius = _in_unit_ball(points[_spread(points, _PART_LEVELS[0])])
    queries, whole = (points[rows] - centre) / radius, _Ellipsoids.of(support[None])
    # An axis has no direction but that of the cloud's skewness.
    axes = whole.axes[0] * np.copysign(1, ((support @ whole.axes[0]) ** 3).sum(axis=0))
    places = queries @ axes
    columns: _Columns = {
        SHAPE: [
            places,
            abs(places),
            np.linalg.norm(queries, axis=1),
            whole.spreads.repeat(len(rows), axis=0),
        ],
        SIZE: [np.full(len(rows), np.log(radius))],
    }
    for up in ups:
        axis = AXES.index(up)
        heights, low, high = queries[:, axis], support[:, axis].min(), support[:, axis].max()
        widths = np.linalg.norm(np.delete(queries, axis, 1), axis=1)
        columns[Sight(False, up)] = [heights - low, high - heights, widths]
    for count in _PART_LEVELS:
        near = _surroundings(support[:count], queries, ups, columns)
        columns[SHAPE].append(abs(near.normals @ axes))
    return columns


def _in_scene(
    points: Array, rows: Array, resolution: float, ups: Sequence[Axis], random: np.random.Generator
) -> _Columns:
    """Scenes have z up, and keep their size."""
    points = points.astype(np.float64) / resolution
    queries, support = points[rows], points[random.permutation(len(points))]
    columns: _Columns = {SHAPE: [], **{Sight(False, up): [] for up in ups}}
    for level in _SCENE_LEVELS:
        owners = poisson_disk(torch.from_numpy(support)[None], level)[0]
        support = support[samples_and_places(owners)[0].numpy()]
        _surroundings(support, queries, ups, columns)
        for up in ups:
            pillars = support[_nearest(support[:, :2], queries[:, :2], _PILLAR_NEIGHBOURS), 2]
            rises = queries[:, 2:] - np.c_[pillars.min(axis=1), pillars.max(axis=1)]
            columns[Sight(False, up)].append(np.arcsinh(4 * rises))
    return columns
