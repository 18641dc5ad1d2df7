"""From a cloud of any size, place and units to a network's input; the same in every use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..errors import InputError
from ..io.cloud import Cloud
from ..names import Array, Axis, Feature, Unit
from ..nn.invariant import turn_normals
from ..ops.canonical import anchored_pose, outermost
from ..ops.dispatch import is_exporting
from .dataset import Batch

# Fewer points than this have no shape to speak of.
FEWEST_POINTS = 4
_MOST_CANDIDATES = 2**18


class Distinct(NamedTuple):
    points: Array  # float64 [D, 3], about their centroid
    rows: Array  # [D]: where each first stands in the cloud
    places: Array  # [N]: where each of the cloud's points stands among them


def row_keys(columns: Iterable[Array], size: int) -> Array:
    """One number for each row of up to three columns: far quicker to sort, and equal for equals."""
    keys = np.zeros(size)
    for column, weight in zip(columns, (1.0, np.pi, np.e**2), strict=False):
        keys += column * weight
    return keys


def distinct_points(cloud: Cloud) -> Distinct:
    """A cloud without its repeated points. One that has no shape is refused."""
    points = cloud.points
    keys = row_keys((column - column[:1] for column in points.T), len(points))
    order = np.argsort(keys)
    suspects = np.flatnonzero(np.diff(keys[order]) == 0)
    del keys
    places: Array = np.arange(len(points), dtype=np.int32)
    rows = places
    if len(suspects):
        tied = np.unique(order[np.concatenate([suspects, suspects + 1])])
        _, first, group = np.unique(points[tied], axis=0, return_index=True, return_inverse=True)
        places[tied] = tied[first][group]
        is_first = places == np.arange(len(points))
        rows, places = np.flatnonzero(is_first), is_first.cumsum(dtype=np.int32)[places] - 1
    if len(rows) < FEWEST_POINTS:
        cause = "it has no extent" if len(rows) == 1 else f"it has {len(rows)} distinct points"
        raise InputError(
            f"{cloud.source}: {cause}; expected at least {FEWEST_POINTS} distinct points"
        )
    centred = points.take(rows, axis=0).astype(np.float64, copy=False)
    centred -= [column.mean() for column in centred.T]
    if not 1e-30 < max(centred.max(), -centred.min()) < 1e30:
        raise InputError(f"{cloud.source}: its extent is not from 1e-30 to 1e30")
    if cloud.source.lower().endswith((".las", ".laz")) and _in_degrees(points):
        raise InputError(f"{cloud.source}: x and y look like degrees; project it to metres first")
    return Distinct(centred, rows, places)


def _in_degrees(points: Array) -> bool:
    """Longitude and latitude, with heights in metres, make a needle far from the origin."""
    place = np.abs(points[0, :2])
    if place[0] > 360 or place[1] > 90:
        return False
    extent = np.ptp(points, axis=0)
    return bool(50 * extent[:2].max() < min(extent[2], place.max()))


def take(batch: Batch, indices: Tensor) -> Batch:
    """The points at `[B, M]` indices, with their features and labels."""
    points, features, labels, category = batch
    return Batch(
        ops.gather(points, indices),
        None if features is None else ops.gather(features, indices),
        labels.gather(1, indices) if labels is not None and labels.ndim == 2 else labels,
        category,
    )


def even_sample(points: Tensor, count: int) -> Tensor:
    """`[B, count]` indices that cover each cloud evenly, whatever its pose and order.

    A smaller cloud gives all its points, over and over.
    """
    exporting = is_exporting()
    if not exporting and len(points) == 1 and points.shape[1] > _MOST_CANDIDATES:
        candidates = _scattered_rows(points[0])
        return candidates[even_sample(points[:, candidates], count)]
    posed = anchored_pose(points).points.float()
    size = points.shape[1]
    order = ops.farthest_points(posed, count if exporting else min(count, size), outermost(posed))
    return order[:, torch.arange(count, device=order.device) % order.new_full((1,), size)]


def _scattered_rows(points: Tensor) -> Tensor:
    """A subset that looks random but depends on the shape alone, to bound the cost of sampling."""
    posed = anchored_pose(points[None]).points[0]
    keys = (posed @ posed.new_tensor([311.0, -257.0, 199.0])).sin()
    return keys.topk(_MOST_CANDIDATES, sorted=False).indices


@dataclass(frozen=True)
class Preprocessing:
    """How a run's network wants its clouds.

    Attributes:
        points: How many points it reads.
        up: The axis that points up in its training data.
        features: What it reads beside the coordinates.
        scale: None to scale each cloud into the unit ball; else the length, in the training
            data's units, that becomes 1.
        units: Those of the training data, if the scale is kept.
        radii: The smallest and largest of the training objects, if the scale is kept.
        tile: In a scene, the diameter of the piece that it sees at once.
        columns: Whether those pieces are upright columns, and not balls.
    """

    points: int
    up: Axis
    features: Sequence[Feature] = ()
    scale: float | None = None
    units: Unit | None = None
    radii: Sequence[float] | None = None
    tile: float | None = None
    columns: bool = False

    def __call__(self, batch: Batch) -> Batch:
        if batch.points.shape[1] != self.points:
            batch = take(batch, even_sample(batch.points, self.points))
        return self.normalise(batch)

    def normalise(self, batch: Batch) -> Batch:
        origin = ops.centroid(batch.points)
        if self.columns:  # Heights count from the floor.
            origin[..., 2] = batch.points[..., 2].amin(1, keepdim=True)
        centred = batch.points - origin
        radius = centred.norm(dim=2, keepdim=True).amax(1, keepdim=True)
        scale = radius.where(radius > 0, 1) if self.scale is None else self.scale
        return batch._replace(points=(centred / scale).float())

    def rotate(self, batch: Batch, rotations: Tensor) -> Batch:
        """Turn the clouds and their normals by `[B, 3, 3]`."""
        rotations = rotations.to(batch.points.device)
        features = batch.features
        if "normals" in self.features:
            features = turn_normals(features, rotations)
        points = (batch.points.double() @ rotations).to(batch.points.dtype)
        return batch._replace(points=points, features=features)
