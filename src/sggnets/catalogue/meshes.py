"""The folder of meshes that a catalogue is built from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, reading
from ..io.listing import is_visible
from ..io.mesh import Mesh
from ..io.reading import read_cloud
from ..names import METRES, Array, Unit, name_key
from .surface import mesh_area

SUFFIXES = (".stl", ".obj", ".off", ".ply", ".glb", ".step", ".stp")
# What a part may measure, in metres; and how many times the smallest the largest may be.
_SMALLEST, _LARGEST, _WIDEST_RANGE = 0.0005, 10.0, 300
_LEAST_AREA = 1e-4  # Of a part of size 1. A wire a ten-thousandth as thick has more.


class Extent(NamedTuple):
    """A mesh's box, in its own units."""

    centre: Array
    size: float  # The diagonal
    metres: float | None  # The length of a unit, if the file says

    def to_array(self) -> Array:
        return np.array([*self.centre, self.size, self.metres or 0])

    @classmethod
    def from_array(cls, array: Array) -> "Extent":
        return cls(array[:3], float(array[3]), float(array[4]) or None)

    def factor(self, units: Unit | None) -> float:
        return self.metres / METRES[units] if self.metres and units else 1.0


def list_meshes(folder: Path) -> tuple[list[Path], list[Path]]:
    """A flat folder's meshes, and whatever else it holds."""
    if not folder.is_dir():
        raise InputError(f"{folder}: expected a folder with one mesh or STEP file for each part")
    with reading(folder):
        inside = sorted(filter(is_visible, folder.iterdir()))
    meshes: dict[str, Path] = {}
    others = []
    for path in inside:
        if path.suffix.lower() not in SUFFIXES or path.is_dir():
            others.append(path)
        elif (first := meshes.setdefault(name_key(path.stem), path)) != path:
            raise InputError(f"{folder}: {first.name} and {path.name} name one part; keep only one")
    if not meshes:
        raise InputError(f"{folder}: it holds no meshes; expected files in {' '.join(SUFFIXES)}")
    return list(meshes.values()), others


def read_part(path: Path) -> tuple[Mesh, Extent]:
    """The mesh, centred and of size 1; and where it was."""
    cloud = read_cloud(path, samples=1)
    if (mesh := cloud.mesh) is None:
        raise InputError(f"{path}: it has points but no faces; expected a mesh")
    used = np.zeros(len(mesh.vertices), bool)
    used[mesh.triangles] = True
    if not np.isfinite(corners := mesh.vertices[used]).all():
        raise InputError(f"{path}: some of its faces have corners that are not finite")
    low, high = corners.min(axis=0), corners.max(axis=0)
    metres = cloud.declared.metres[0] if cloud.declared.metres else None
    extent = Extent((low + high) / 2, float(np.linalg.norm(high - low)), metres)
    mesh = replace(mesh, vertices=(mesh.vertices - extent.centre) / extent.size)
    if not mesh_area(mesh) > _LEAST_AREA:
        raise InputError(f"{path}: its faces have next to no area, for how far apart they lie")
    return mesh, extent


def choose_units(extents: Mapping[Path, Extent], units: Unit | None) -> Unit | None:
    """The catalogue's units. Sizes that only wrong units explain are refused."""
    silent = [path for path, extent in extents.items() if not extent.metres]
    if units is None and len(silent) < len(extents):
        if silent:
            raise InputError(f"{silent[0]}: unlike other parts, it has no units; give `units`")
        units = "m"
    sizes = {path: extent.size * extent.factor(units) for path, extent in extents.items()}
    for path in silent if units else ():
        if units and not _SMALLEST <= sizes[path] * METRES[units] <= _LARGEST:
            raise InputError(
                f"{path}: it would be {sizes[path]:.3g} {units} across, and parts are from "
                f"{1000 * _SMALLEST:g} mm to {_LARGEST:g} m; check `units`"
            )
    small, large = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if sizes[large] > _WIDEST_RANGE * sizes[small] and {small, large} & set(silent):
        raise InputError(
            f"{large}: it is {sizes[large] / sizes[small]:,.0f} times as large as {small.name}; "
            "save all parts in the same units"
        )
    return units
