"""Generated shapes, upright along z, for the demo."""

from collections.abc import Callable

import numpy as np
import trimesh
from trimesh import creation

from ..io.mesh import sample_surface
from ..names import Array
from ..pipeline.batch import Sample
from .dataset import Dataset, Split

Draw = Callable[[float, float], float]


def _box(size: tuple[float, float, float], centre: tuple[float, float, float]) -> trimesh.Trimesh:
    return creation.box(size).apply_translation(centre)


def _table(draw: Draw, width: tuple[float, float] = (1.2, 2.2)) -> list[trimesh.Trimesh]:
    x, y, height = draw(*width), draw(0.8, 1.2), draw(0.7, 1.1)
    corners = [(i * 0.45 * x, j * 0.45 * y, -height / 2) for i in (-1, 1) for j in (-1, 1)]
    return [_box((x, y, 0.06), (0, 0, 0)), *(_box((0.1, 0.1, height), at) for at in corners)]


def _chair(draw: Draw) -> list[trimesh.Trimesh]:
    seat, *legs = _table(draw, (0.8, 1.2))
    (x, y, _), height = seat.extents, draw(0.7, 1.3)
    return [seat, *legs, _box((x, 0.06, height), (0, y / 2, height / 2))]


def _bolt(draw: Draw) -> list[trimesh.Trimesh]:
    length = draw(2, 5)
    head = creation.cylinder(draw(0.8, 1), 0.6, sections=6).apply_translation((0, 0, length / 2))
    return [creation.cylinder(0.5, length), head]


def _bracket(draw: Draw) -> list[trimesh.Trimesh]:
    x, y, z = draw(1, 2), draw(0.6, 1.2), draw(0.8, 1.6)
    return [_box((x, y, 0.1), (x / 2, 0, 0)), _box((0.1, y, z), (0, 0, z / 2))]


_SHAPES: dict[str, Callable[[Draw], list[trimesh.Trimesh]]] = {
    "bolt": _bolt,
    "bracket": _bracket,
    "chair": _chair,
    "cone": lambda draw: [creation.cone(1, draw(1.5, 3))],
    "nut": lambda draw: [creation.annulus(draw(0.45, 0.6), 1, draw(0.6, 1), sections=6)],
    "pipe": lambda draw: [creation.annulus(draw(0.8, 0.9), 1, draw(4, 8))],
    "ring": lambda draw: [creation.torus(1, draw(0.15, 0.4), 24, 8)],
    "table": _table,
}


def make_shape(
    name: str, random: np.random.Generator, points: int = 1024
) -> tuple[trimesh.Trimesh, Array]:
    """A mesh with its own proportions, and points on it with a little noise."""
    mesh = trimesh.util.concatenate(_SHAPES[name](random.uniform))
    surface, _ = sample_surface(mesh.vertices, mesh.faces, {}, points)
    surface += random.normal(0, 0.003 * mesh.scale, surface.shape)
    return mesh, random.permutation(surface).astype(np.float32)


def generate(train: int, test: int, points: int = 1024, seed: int = 0) -> Dataset:
    """`train` and `test` shapes of each class."""
    random = np.random.default_rng(seed)

    def shape(label: int) -> Sample:
        _, surface = make_shape(list(_SHAPES)[label], random, points)
        return Sample(surface, None, np.array(label))

    splits = {
        name: Split([shape(label) for _ in range(count) for label in range(len(_SHAPES))])
        for name, count in (("train", train), ("test", test))
    }
    return Dataset("generated shapes", "classification", list(_SHAPES), splits, "z")
