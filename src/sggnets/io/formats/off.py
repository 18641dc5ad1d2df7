"""OFF meshes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...names import Array
from ..colours import byte_fields
from ..limits import MAX_FACES, check_count
from ..mesh import Mesh
from ..ragged import Ragged, ranges
from .lines import as_declared, check_ended, coordinates, read_ragged

# Letters before OFF announce texture coordinates, colours and normals. ModelNet's files have
# their counts right after it.
_HEADER = re.compile(r"(?:ST)?(C?)(N?)OFF\s*(\d+)[ \t]+(\d+).*")


class Off(NamedTuple):
    """The numbers of each vertex and of each face, and the lines that follow them."""

    has_colours: bool
    has_normals: bool
    on_vertices: Ragged
    on_faces: Ragged
    rest: Iterator[str]


def parse_off(path: Path) -> Off:
    text = re.sub("#.*", "", path.read_text("latin-1"))
    if not (header := _HEADER.search(text, endpos=2**16)):
        raise ValueError("expected the word OFF, then the numbers of vertices and faces")
    has_colours, has_normals, vertex_count, face_count = header.groups()
    check_count(int(vertex_count))
    check_count(int(face_count), "faces", MAX_FACES)
    lines = filter(str.strip, text[header.end() :].split("\n"))
    on_vertices = read_ragged(lines, int(vertex_count), "vertices")
    on_faces = read_ragged(lines, int(face_count), "faces")
    return Off(bool(has_colours), bool(has_normals), on_vertices, on_faces, lines)


def read_off(path: Path) -> Mesh:
    has_colours, has_normals, on_vertices, on_faces, rest = parse_off(path)
    if not len(on_faces):  # Edges may follow faces, but here more rows can only be more points.
        check_ended(rest)

    vertices, fields, used = coordinates(on_vertices), {}, 3
    if has_normals and (on_vertices.lengths >= 6).all():
        fields, used = dict(zip(("nx", "ny", "nz"), on_vertices.columns(3, 3).T, strict=True)), 6
    if has_colours:
        fields |= _colours(on_vertices, used)
    lengths = _integers(on_faces.values[on_faces.starts])
    if ((lengths < 0) | (lengths >= on_faces.lengths)).any():
        raise ValueError("one of its faces is cut short")
    corners = _integers(on_faces.values[ranges(on_faces.starts + 1, lengths)])
    face_fields = _colours(on_faces, 1 + lengths)
    return Mesh.from_faces(vertices, Ragged(corners, lengths), fields, face_fields)


def _colours(rows: Ragged, used: Array | int) -> dict[str, Array]:
    """The colours that follow the first `used` numbers, if every row has one."""
    if not len(rows) or (rows.lengths < used + 3).any():
        return {}
    return byte_fields(rows.columns(used, 3))


def _integers(values: Array) -> Array:
    return as_declared(values, np.dtype(np.int64))
