"""A scan, made ready for the search: thinned, cleaned, centred and described."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from .. import ops
from ..errors import InputError
from ..io.cloud import Cloud
from ..names import Array
from ..pipeline.cleaning import clean, distinct_rows
from ..pipeline.strays import no_data_rows
from .descriptors import MOST_POINTS, Described, describe
from .surface import lengths

# Fewer points than these fit too many parts.
_FEWEST_POINTS, _MOST_POINTS, _PROBES = 100, 2500, 192
_SPARSE = 2.5  # Times the usual spacing
_NEIGHBOURS, _PATCH = 7, 14


@dataclass(frozen=True, eq=False)
class Scan:
    """Lengths are in the catalogue's units.

    Attributes:
        sample: `[M, 3]`: some of the cloud's distinct points, strays among them, about `origin`.
        kept: `[N]`: the rows that are no strays. Their order is random.
    """

    sample: Array
    kept: Array
    origin: Array

    @classmethod
    def of(cls, cloud: Cloud, scale: float) -> "Scan":
        """`scale` is the length of a catalogue's unit in the cloud's."""
        left_out = no_data_rows(cloud.points)
        if cloud.withheld is not None:
            left_out |= cloud.withheld
        rows = np.flatnonzero(~left_out)
        rows = rows[distinct_rows(cloud.points[rows])[0]]
        rows = np.random.default_rng(0).choice(rows, min(len(rows), _MOST_POINTS), replace=False)
        if len(rows) >= _FEWEST_POINTS:
            some = Cloud(cloud.points[rows], source=cloud.source, declared=cloud.declared)
            sample, kept = some.points / scale, clean(some, np.ones(3), None, scene=False).rows
            if len(kept) >= _FEWEST_POINTS:
                origin = sample[kept].mean(axis=0)
                return cls(sample - origin, kept, origin)
        raise InputError(f"{cloud.source}: it has under {_FEWEST_POINTS} distinct, usable points")

    @cached_property
    def points(self) -> Array:
        return self.sample[self.kept]

    @cached_property
    def radius(self) -> float:
        """The root mean square distance from the centre."""
        return float(np.sqrt(np.square(self.points).sum(axis=1).mean()))

    def _tensor(self, points: Array) -> torch.Tensor:
        return torch.from_numpy(points / self.radius).float()[None]

    @cached_property
    def described(self) -> Described:
        """In units of `radius`."""
        return describe(self._tensor(self.points[:MOST_POINTS]))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    @cached_property
    def _patches(self) -> Array:
        return ops.knn(self._tensor(self.sample), _PATCH)[0].numpy()

    @property
    def neighbours(self) -> Array:
        """`[M, K]`: for each of the sample's points, its row and those of the nearest others."""
        return self._patches[:, :_NEIGHBOURS]

    @cached_property
    def _spacings(self) -> Array:
        return lengths(self.sample[self.neighbours[:, -1]] - self.sample)

    @cached_property
    def spacing(self) -> float:
        """The usual distance to the last of the `neighbours`."""
        return float(np.median(self._spacings[self.kept]))

    @property
    def is_dense(self) -> Array:
        """bool `[M]`."""
        return self._spacings <= _SPARSE * self.spacing

    @cached_property
    def roughness(self) -> float:
        """The usual deviation of a few neighbours from their plane: noise, and some curvature."""
        patches = self.sample[self._patches[self.kept[:_PROBES]]]
        patches -= patches.mean(axis=1, keepdims=True)
        squares = np.linalg.eigvalsh(patches.swapaxes(1, 2) @ patches)[:, 0].clip(min=0)
        return float(np.sqrt(np.median(squares) / (_PATCH - 3)))

    @cached_property
    def probes(self) -> Array:
        """Some of the points, spread evenly, as any first few of them are."""
        rows = ops.farthest_points(self._tensor(self.points), min(_PROBES, len(self.points)))
        return self.points[rows[0].numpy()]
