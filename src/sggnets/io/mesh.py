"""A mesh as its file has it, and points on its surface."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..names import Array
from .cloud import Cloud, Declared, plain
from .colours import is_channel
from .ragged import Ragged, ranges

_Rows = tuple[Array, dict[str, Array]]


@dataclass(frozen=True, eq=False)
class Mesh:
    """A file's surface.

    Attributes:
        vertices: float64 `[V, 3]`, in the file's order.
        faces: `F` polygons, in the file's order, as lists of indices of vertices.
        triangles: `[T, 3]` indices of vertices: the faces cut up, in the order of sampling.
        triangle_faces: `[T]`: the face that each triangle is part of.
        vertex_fields: Columns by name, each `[V]`.
        face_fields: Columns by name, each `[F]`.
    """

    vertices: Array
    faces: Ragged
    triangles: Array
    triangle_faces: Array
    vertex_fields: dict[str, Array] = field(default_factory=dict)
    face_fields: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        corners, count = self.faces.values, len(self.vertices)
        if len(corners) and not 0 <= corners.min() <= corners.max() < count:
            raise ValueError(f"a face refers to a vertex that is not among its {count}")

    @classmethod
    def from_faces(
        cls,
        vertices: Array,
        faces: Ragged,
        vertex_fields: dict[str, Array] | None = None,
        face_fields: dict[str, Array] | None = None,
    ) -> "Mesh":
        return cls(vertices, faces, *triangulate(faces), vertex_fields or {}, face_fields or {})

    @cached_property
    @np.errstate(all="ignore")
    def face_centres(self) -> Array:
        """float64 `[F, 3]`: the mean of each face's corners; NaN for a face that has none."""
        count, lengths = len(self.faces), self.faces.lengths
        owners = np.repeat(np.arange(count), lengths)
        sums = [np.bincount(owners, axis[self.faces.values], count) for axis in self.vertices.T]
        return np.stack(sums, axis=1) / lengths[:, None]

    def with_field(self, name: str, values: ArrayLike) -> "Mesh":
        """With one more field, of one value a vertex or else a face. It replaces its namesakes."""
        column = np.asarray(values)
        on_vertices, on_faces = _without(self.vertex_fields, name), _without(self.face_fields, name)
        if column.shape == (len(self.vertices),):
            on_vertices[name] = column
        elif column.shape == (len(self.faces),):
            on_faces[name] = column
        else:
            found = " x ".join(map(str, column.shape or (1,)))
            raise ValueError(
                f"expected one value for each of the mesh's {len(self.vertices)} vertices "
                f"or {len(self.faces)} faces, and found {found}"
            )
        return replace(self, vertex_fields=on_vertices, face_fields=on_faces)

    @np.errstate(all="ignore")
    def sample(self, count: int) -> _Rows:
        """Points spread by area. They follow the order of the faces, so they turn with the mesh.

        Each point gets its triangle's normal, its face's fields and those of the nearest corner.
        """
        chosen, weights, normals = self._places(count)
        a, b, c = self.vertices[self.triangles[chosen]].transpose(1, 0, 2)
        points = a + weights[:, 1:2] * (b - a) + weights[:, 2:] * (c - a)
        corners = self.triangles[chosen, weights.argmax(axis=1)]
        fields = self._fields_at(corners, self.triangle_faces[chosen])
        return points, fields | dict(zip(("nx", "ny", "nz"), normals.T, strict=True))

    def sampled_faces(self, count: int) -> Array:
        """`[count]`: the face on which each of the points of `sample` lies."""
        return self.triangle_faces[self._places(count)[0]]

    @np.errstate(all="ignore")
    def _places(self, count: int) -> tuple[Array, Array, Array]:
        """For each point: its triangle, the weights of that one's corners, and its unit normal."""
        normals = _normals(self.vertices, self.triangles)
        areas = np.linalg.norm(normals, axis=1)
        if not areas.sum() > 0:
            raise ValueError("its faces have no area")
        random = np.random.default_rng(0)
        shares = (np.arange(count) + random.random(count)) / count
        covered = areas.cumsum()
        chosen = np.searchsorted(covered, shares * covered[-1], side="right")
        chosen = chosen.clip(max=len(areas) - 1)
        weights = random.dirichlet(np.ones(3), count)
        return chosen, weights, (normals[chosen] / areas[chosen, None]).astype(np.float32)

    def to_cloud(self, samples: int, declared: Declared) -> Cloud:
        """Points from its surface. Without faces, it is the cloud of its vertices."""
        if not len(self.vertices):
            raise ValueError("it holds no points")
        if not len(self.faces):
            return Cloud(self.vertices, self.vertex_fields, declared=declared)
        return Cloud(*self.sample(samples), declared=declared, mesh=self)

    def _fields_at(self, corners: Array, faces: Array) -> dict[str, Array]:
        """Of two fields with one name, the vertices' counts, unless it is a mere filler."""
        fields = {name: column[corners] for name, column in self.vertex_fields.items()}
        namesakes = {plain(name): column for name, column in self.vertex_fields.items()}
        for name, column in self.face_fields.items():
            other = namesakes.get(plain(name))
            # One constant channel does not make a colour a filler.
            if other is None or (not is_channel(name) and (other == other[0]).all()):
                fields = _without(fields, name) | {name: column[faces]}
        return fields


def sample_surface(vertices: Array, faces: Array, fields: dict[str, Array], count: int) -> _Rows:
    """`Mesh.sample`, for triangles `[F, 3]` and fields on the vertices."""
    return Mesh.from_faces(vertices, Ragged.from_rows(faces), fields).sample(count)


def triangulate(faces: Ragged) -> tuple[Array, Array]:
    """Triangles `[T, 3]`, and the face of each `[T]`. Under three corners make none.

    Their order decides the sampled points, which saved runs rely on: first the triangles, then
    one half of every quad, then the other halves, then a fan for each larger polygon.
    """
    lengths = faces.lengths
    if (lengths == 3).all():
        return faces.values.reshape(-1, 3), np.arange(len(faces))
    whole, quads, larger = (np.flatnonzero(m) for m in (lengths == 3, lengths == 4, lengths > 4))
    blades = lengths[larger] - 2
    second = ranges(np.ones_like(blades), blades)
    corners = np.concatenate(
        [
            np.tile([0, 1, 2], (len(whole) + len(quads), 1)),
            np.tile([2, 3, 0], (len(quads), 1)),
            np.stack([np.zeros_like(second), second, second + 1], axis=1),
        ]
    )
    owners = np.concatenate([whole, quads, quads, np.repeat(larger, blades)])
    return faces.values[faces.starts[owners, None] + corners], owners


def _normals(vertices: Array, triangles: Array) -> Array:
    """`[T, 3]`, twice as long as each triangle's area. In blocks, which stay in the cache."""
    normals, block = np.empty((len(triangles), 3)), 2**14
    for start in range(0, len(triangles), block):
        a, b, c = np.take(vertices, triangles[start : start + block].T, axis=0)
        normals[start : start + block] = np.cross(b - a, c - a)
    normals[~np.isfinite(normals)] = 0
    return normals


def _without(fields: dict[str, Array], name: str) -> dict[str, Array]:
    return {other: column for other, column in fields.items() if plain(other) != plain(name)}
