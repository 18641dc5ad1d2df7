"""A part's surface as small discs, and the way from any point to it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from ..io.mesh import Mesh
from ..names import Array
from ..ops.poisson_disk import poisson_disk, samples_and_places

_RADIUS = 0.005
_FEWEST_DISCS, _MOST_DISCS = 12_000, 80_000
# How many discs of radius 1 a unit of area gets, and from how many random points each is chosen.
_DISCS_PER_AREA, _CANDIDATES = 0.55, 5
# Beside an edge, the nearest centres can be those of the other face.
_NEAREST = 4
_POINTS_PER_SEARCH = 2**16


@dataclass(frozen=True, eq=False)
class Surface:
    """Discs that overlap. Unlike triangles, their number is bounded, and no mesh is too untidy.

    Attributes:
        points: `[N, 3]`: their centres, in a random order.
        normals: `[N, 3]`, of either sign.
    """

    points: Array
    normals: Array
    radius: float

    @classmethod
    def of(cls, mesh: Mesh) -> "Surface":
        """Of a mesh of size 1."""
        mesh = replace(mesh, vertex_fields={}, face_fields={})
        covered = _DISCS_PER_AREA * mesh_area(mesh)
        count = int(np.clip(covered / _RADIUS**2, _FEWEST_DISCS, _MOST_DISCS))
        radius = math.sqrt(covered / count)
        points, fields = mesh.sample(_CANDIDATES * count)
        order = np.random.default_rng(0).permutation(len(points))
        points, normals = points[order], np.c_[fields["nx"], fields["ny"], fields["nz"]][order]
        # Lifted, the two sides of a thin wall do not compete for one disc.
        lifted = torch.from_numpy(points + radius / 2 * normals)
        kept = samples_and_places(poisson_disk(lifted[None], radius)[0])[0].numpy()
        return cls(points[kept], normals[kept], radius)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False, compact_nodes=False)

    def offsets(self, points: Array) -> Array:
        """`[N, 3]`: to each point, from the nearest place on the surface."""
        starts = range(0, len(points), _POINTS_PER_SEARCH)
        return np.concatenate([self._offsets(points[i : i + _POINTS_PER_SEARCH]) for i in starts])

    def distances(self, points: Array) -> Array:
        return lengths(self.offsets(points))

    def _offsets(self, points: Array) -> Array:
        discs = self.tree.query(points, _NEAREST)[1]
        normals = self.normals.take(discs, axis=0)
        offsets = points[:, None] - self.points.take(discs, axis=0)
        along = offsets - normals * np.einsum("nki,nki->nk", offsets, normals)[..., None]
        offsets -= along * (self.radius / lengths(along).clip(min=self.radius))[..., None]
        return offsets[np.arange(len(points)), lengths(offsets).argmin(axis=1)]


def mesh_area(mesh: Mesh) -> float:
    a, b, c = mesh.vertices[mesh.triangles.T]
    return float(lengths(np.cross(b - a, c - a)).sum() / 2)


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
