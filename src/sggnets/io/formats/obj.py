"""Wavefront OBJ: a vertex for each `v` line and a face for each `f` line."""

import re
from pathlib import Path

import numpy as np

from ...names import Array
from ..colours import byte_fields
from ..limits import check_count
from ..mesh import Mesh, triangulate
from ..ragged import Ragged
from .lines import as_declared, coordinates, read_ragged


def read_obj(path: Path) -> Mesh:
    text = read_statements(path)
    vertex_lines, face_lines = arguments(text, "v"), arguments(text, "f")
    check_count(len(vertex_lines))
    rows = read_ragged(vertex_lines, len(vertex_lines), "vertices")
    vertices = coordinates(rows)
    fields = byte_fields(rows.columns(3, 3)) if len(rows) and rows.lengths.min() >= 6 else {}

    # A corner is "vertex/texture/normal", and only the first matters here.
    bare = re.sub(r"/\S*", "", "\n".join(face_lines)).split("\n")
    numbers = read_ragged(bare, len(face_lines), "faces")
    corners = as_declared(numbers.values, np.dtype(np.int64))
    faces = Ragged(indices(text, "v", corners, numbers.lengths), numbers.lengths)
    triangles, owners = triangulate(faces)
    order = _sampling_order(owners, faces.lengths, _materials(text), face_lines)
    return Mesh(vertices, faces, triangles[order], owners[order], fields)


def read_statements(path: Path) -> str:
    """The file's text, with each statement on one line and after a line break."""
    return "\n" + path.read_text("utf-8-sig", errors="surrogateescape").replace("\\\n", " ")


def arguments(text: str, key: str) -> list[str]:
    return re.findall(rf"\n[ \t]*{key}[ \t]([^#\n]*)", text)


def count_before_faces(text: str, key: str) -> Array:
    """`[F]`: how many statements of this kind stand above each face."""
    is_face = np.array(re.findall(rf"\n[ \t]*({key}|f)[ \t]", text), str) == "f"
    return (~is_face).cumsum()[is_face]


def indices(text: str, key: str, numbers: Array, lengths: Array) -> Array:
    """The corners' numbers, from 0. Negative ones count back from the last before their face."""
    if (numbers < 0).any():
        before = np.repeat(count_before_faces(text, key), lengths)
        numbers = np.where(numbers < 0, before + numbers + 1, numbers)
    return numbers - 1


def _materials(text: str) -> Array:
    """`[F]`: each face's material, numbered in the order of their first faces."""
    pieces = re.split(r"\n[ \t]*usemtl[ \t](.*)", text)
    numbers: dict[str, int] = {}
    materials, counts = [], []
    for name, piece in zip(["", *pieces[1::2]], pieces[::2], strict=True):
        if count := len(re.findall(r"\n[ \t]*f[ \t]", piece)):
            materials.append(numbers.setdefault(name.strip(), len(numbers)))
            counts.append(count)
    return np.repeat(np.array(materials, np.int64), np.array(counts, np.int64))


def _sampling_order(owners: Array, lengths: Array, materials: Array, lines: list[str]) -> Array:
    """The order in which trimesh has an OBJ's triangles. Saved runs rely on its sampled points.

    It takes the materials last to first. Within one, faces that are all written alike keep the
    order of `triangulate`, and others that of the file.
    """
    widths = lengths
    if (lengths == 4).any():
        widths = np.array([len(line.replace("/", " ").split()) for line in lines])
    _, firsts = np.unique(materials, return_index=True)
    differs = (widths != widths[firsts][materials]) | (lengths != lengths[firsts][materials])
    is_mixed = np.isin(materials, materials[differs])
    return np.lexsort((np.where(is_mixed[owners], owners, 0), -materials[owners]))
