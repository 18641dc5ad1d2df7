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
    text = "\n" + path.read_text("utf-8-sig", errors="replace").replace("\\\n", " ")
    vertex_lines, face_lines = (re.findall(rf"\n[ \t]*{key}[ \t]([^#\n]*)", text) for key in "vf")
    check_count(len(vertex_lines))
    rows = read_ragged(vertex_lines, len(vertex_lines), "vertices")
    vertices = coordinates(rows)
    fields = byte_fields(rows.columns(3, 3)) if len(rows) and rows.lengths.min() >= 6 else {}

    # A corner is "vertex/texture/normal", and only the first matters here.
    bare = re.sub(r"/\S*", "", "\n".join(face_lines)).split("\n")
    numbers = read_ragged(bare, len(face_lines), "faces")
    corners = as_declared(numbers.values, np.dtype(np.int64))
    if (corners < 0).any():  # These count back from the last vertex before their face.
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])[ \t]", text)) == "v"
        before = np.repeat(is_vertex.cumsum()[~is_vertex], numbers.lengths)
        corners = np.where(corners < 0, before + corners + 1, corners)
    faces = Ragged(corners - 1, numbers.lengths)
    triangles, owners = triangulate(faces)
    order = _sampling_order(owners, faces.lengths, _materials(text), face_lines)
    return Mesh(vertices, faces, triangles[order], owners[order], fields)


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
