"""The content of OBJ, OFF and STL files."""

import re
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..formats import obj, stl
from ..formats.lines import read_ragged
from ..formats.off import parse_off
from ..notes import legend_notes
from ..ragged import Ragged
from .content import FACE, VERTEX, Content, Table, with_coordinates

_NORMAL = ("nx", "ny", "nz")
_OBJ_SETS = {"o": "object", "g": "group", "usemtl": "material", "s": "smoothing"}
# For each kind of statement that a corner can refer to: its place in "1/2/3", and its list.
_OBJ_CORNERS = {"vt": (1, "texcoord"), "vn": (2, "corner_normals")}


def mesh_content(cloud: Cloud) -> Content:
    """What the mesh was read as."""
    if (mesh := cloud.mesh) is None:
        return Content({VERTEX: with_coordinates(cloud.rows, cloud.fields)}, [], cloud.declared)
    corners = Ragged(mesh.faces.values.astype(np.int32), mesh.faces.lengths)
    tables: dict[str, Table] = {
        VERTEX: with_coordinates(mesh.vertices, mesh.vertex_fields),
        FACE: {"vertex_indices": corners, **mesh.face_fields},
    }
    return Content(tables, [], cloud.declared)


def obj_content(cloud: Cloud) -> Content:
    """Statements that have no place in a table, such as lines and curves, become notes."""
    content, text = mesh_content(cloud), obj.read_statements(Path(cloud.source))
    on_vertices, placed = content.tables[VERTEX], ["v", "f"]
    on_vertices |= _further(_numbers(obj.arguments(text, "v")), 3, on_vertices)
    legends = []
    for key, (place, name) in _OBJ_CORNERS.items():
        if not (lines := obj.arguments(text, key)):
            continue
        rows = _numbers(lines)
        values = _padded(rows, 0)
        if key == "vt" and not values[:, 2:].any():
            values = values[:, :2]
        if cloud.mesh is not None:
            content.tables[FACE][name] = _at_corners(text, key, place, values)
            placed.append(key)
        elif key == "vn" and values.shape == cloud.rows.shape:
            on_vertices |= dict(zip(_NORMAL, values.T, strict=True))
            placed.append(key)
    for key, name in _OBJ_SETS.items() if cloud.mesh else ():
        if titles := [line.strip() for line in obj.arguments(text, key)]:
            current = obj.count_before_faces(text, key) - 1
            content.tables[FACE][name], notes = numbered(titles, current, name)
            legends += notes
            placed.append(key)
    rest = re.sub(rf"\n[ \t]*(?:{'|'.join(placed)})[ \t][^#\n]*", "\n", text)
    content.notes.extend([line.strip() for line in re.findall(r"\S.*", rest)] + legends)
    return content


def off_content(cloud: Cloud) -> Content:
    path = Path(cloud.source)
    content, off = mesh_content(cloud), parse_off(path)
    content.tables[VERTEX] |= _further(off.on_vertices, 3, content.tables[VERTEX])
    if cloud.mesh is not None:
        used = 1 + cloud.mesh.faces.lengths
        content.tables[FACE] |= _further(off.on_faces, used, content.tables[FACE])
    content.notes.extend(
        [*re.findall("#.*", path.read_text("utf-8", "surrogateescape")), *off.rest]
    )
    return content


def stl_content(cloud: Cloud) -> Content:
    path, content = Path(cloud.source), mesh_content(cloud)
    assert cloud.mesh is not None
    on_faces, count = content.tables[FACE], len(cloud.mesh.faces)
    with path.open("rb") as file:
        head = file.read(2**12)
    if stl.is_text(head, path.stat().st_size - stl.HEADER_SIZE):
        text = path.read_text("utf-8", "surrogateescape")
        normals = _padded(_numbers(re.findall(r"(?im)^\s*facet\s+normal[ \t](.*)", text)), 0)
        _, *pieces = re.split(r"(?im)^[ \t]*solid\b(.*)", text)
        sizes = [len(re.findall(r"(?im)^\s*vertex\s", piece)) // 3 for piece in pieces[1::2]]
        titles = [title.strip() for title in pieces[::2]]
        if len(titles) > 1 and sum(sizes) == count:
            current = np.repeat(np.arange(len(sizes)), sizes)
            on_faces["solid"], notes = numbered(titles, current, "solid")
        else:
            notes = [f"solid {title}" for title in titles if title]
    else:
        triangles = np.fromfile(path, stl.TRIANGLE, count, offset=stl.HEADER_SIZE)
        content.tables[VERTEX] = with_coordinates(triangles["corners"].reshape(-1, 3), {})
        normals = triangles["normal"]
        if triangles["attributes"].any():
            on_faces["attributes"] = triangles["attributes"]
        title = head[:80].rstrip(b"\0 ").decode("latin-1").encode("unicode_escape").decode()
        notes = [title] if title else []
    if normals.shape == (count, 3):
        on_faces |= dict(zip(_NORMAL, normals.T, strict=True))
    content.notes.extend(notes)
    return content


def _numbers(lines: list[str]) -> Ragged:
    """Windows programs write what is not a number as -1.#IND or -nan(ind)."""
    cleaned = (
        re.sub(r"\S*[#(]\S*", "nan", line) if "#" in line or "(" in line else line for line in lines
    )
    return read_ragged(cleaned, len(lines), "rows")


def _padded(rows: Ragged, used: Array | int) -> Array:
    """`[N, L]`: the numbers of each row after its first `used`, then NaN."""
    left = rows.lengths - used
    there = np.arange(left.max(initial=0)) < left[:, None]
    table = np.full(there.shape, np.nan)
    table[there] = rows.values[np.add.outer(rows.starts + used, np.arange(there.shape[1]))[there]]
    return table


def _further(rows: Ragged, used: Array | int, known: Table) -> Table:
    """The numbers that follow in each row, unless a known column has them just as they are."""
    arrays = [column for column in known.values() if not isinstance(column, Ragged)]
    return {
        f"value{place}": column
        for place, column in enumerate(_padded(rows, used).T, 1)
        if not any(np.array_equal(column, other, equal_nan=True) for other in arrays)
    }


def _at_corners(text: str, key: str, place: int, values: Array) -> Ragged:
    """For each face, the values that its corners refer to; NaN for a corner that names none."""
    faces = [line.split() for line in obj.arguments(text, "f")]
    lengths = np.fromiter(map(len, faces), np.int64)
    stated = (f"{corner}//".split("/")[place] for face in faces for corner in face)
    numbers = np.fromiter((int(number or 0) for number in stated), np.int64)
    indices = obj.indices(text, key, numbers, lengths)
    found = values[indices.clip(0, len(values) - 1)]
    found[(indices < 0) | (indices >= len(values))] = np.nan
    return Ragged(found.reshape(-1), lengths * values.shape[1])


def numbered(titles: list[str], current: Array, field: str) -> tuple[Array, list[str]]:
    """A number for the title that each face stands under, or -1, and the legend of the numbers."""
    numbers = {title: number for number, title in enumerate(dict.fromkeys(titles))}
    column = np.array([*(numbers[title] for title in titles), -1], np.int32)[current]
    return column, legend_notes(dict(enumerate(numbers)), field)
