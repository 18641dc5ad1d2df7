"""PLY clouds and meshes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..colours import find_channels, range_by_type, splat_fields
from ..columns import split_named
from ..limits import MAX_FACES, check_count
from ..mesh import Mesh
from ..notes import read_declared
from ..ragged import Ragged
from .lines import as_declared
from .ply_body import Column, read_body
from .ply_header import Header, read_header


@dataclass(frozen=True, eq=False)
class Ply:
    """All that a PLY file holds.

    Attributes:
        tables: For each of the header's elements, a column for each of its properties: an array,
            or a `Ragged` for a list. They have the declared types in this machine's byte order,
            except that the floats of a text file are float64.
    """

    header: Header
    tables: list[list[Column]]

    def columns(self, element_name: str) -> dict[str, Column]:
        """An element's columns by name, without PCL's padding. Empty if it has no rows."""
        found = [
            (each.name, column)
            for element, table in zip(self.header.elements, self.tables, strict=True)
            if element.name == element_name and element.count
            for each, column in zip(element.properties, table, strict=True)
            if each.name != "_"
        ]
        if len(columns := dict(found)) < len(found):
            raise ValueError(f"two of its {element_name} properties have the same name")
        return columns


@np.errstate(all="ignore")
def parse_ply(path: Path) -> Ply:
    with path.open("rb") as file:
        header = read_header(file)
        for element in header.elements:
            if element.name == "vertex":
                check_count(element.count)
            check_count(element.count, f"{element.name} rows", MAX_FACES)
        return Ply(header, read_body(file, header, path.stat().st_size - file.tell()))


@np.errstate(all="ignore")
def read_ply(path: Path, samples: int) -> Cloud:
    ply = parse_ply(path)
    if not (on_vertices := ply.columns("vertex")):
        raise ValueError("it holds no points")
    vertices, fields = split_named(_scalars(on_vertices))
    on_faces = ply.columns("face")
    faces, face_fields = _corners(on_faces), _scalars(on_faces)
    if find_channels(fields):
        colour_range = range_by_type(fields)
    elif colours := splat_fields(fields):
        fields, colour_range = fields | colours, 1
    else:
        colour_range = range_by_type(face_fields)
    mesh = Mesh.from_faces(vertices, faces, fields, face_fields)
    declared = read_declared(ply.header.notes)
    return mesh.to_cloud(
        samples, replace(declared, colour_range=declared.colour_range or colour_range)
    )


def _scalars(columns: dict[str, Column]) -> dict[str, Array]:
    return {name: column for name, column in columns.items() if not isinstance(column, Ragged)}


def _corners(columns: dict[str, Column]) -> Ragged:
    """The faces' list of vertices. Another, such as of texture coordinates, may come first."""
    lists = {name: column for name, column in columns.items() if isinstance(column, Ragged)}
    if not lists:
        return Ragged.from_rows(np.empty((0, 3), np.int64))
    names = [name for name in lists if name in ("vertex_indices", "vertex_index")]
    if not names and len(lists) > 1:
        raise ValueError("its faces have several lists, and none is named vertex_indices")
    corners = lists[(names or list(lists))[0]]
    if corners.values.dtype.kind == "f":
        return Ragged(as_declared(corners.values, np.dtype(np.int64)), corners.lengths)
    return corners
