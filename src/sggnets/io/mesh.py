"""Points on a mesh's surface."""

from dataclasses import dataclass

import numpy as np

from ..names import Array
from .columns import Table


@dataclass(frozen=True, eq=False)
class Mesh:
    """A file's surface.

    Attributes:
        vertices: float64 `[V, 3]`, in the file's order.
    """

    vertices: Array


def sample_surface(vertices: Array, faces: Array, fields: dict[str, Array], count: int) -> Table:
    """Points spread by area. They follow the order of the faces, so they turn with the mesh.

    Each point gets its face's normal, and the other fields of the face's nearest corner.
    """
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError(f"a face refers to a vertex that is not among its {len(vertices)}")
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
    areas = np.linalg.norm(normals, axis=1)
    if not areas.sum() > 0:
        raise ValueError("its faces have no area")
    random = np.random.default_rng(0)
    shares = (np.arange(count) + random.random(count)) / count
    chosen = np.searchsorted(areas.cumsum(), shares * areas.cumsum()[-1], side="right")
    chosen = chosen.clip(max=len(faces) - 1)
    weights = random.dirichlet(np.ones(3), count)
    points = a[chosen] + weights[:, 1:2] * (b - a)[chosen] + weights[:, 2:] * (c - a)[chosen]
    corners = faces[chosen, weights.argmax(axis=1)]
    unit = (normals[chosen] / areas[chosen, None]).astype(np.float32)
    sampled = {name: column[corners] for name, column in fields.items()}
    return points, sampled | dict(zip(("nx", "ny", "nz"), unit.T, strict=True))
