"""STL, which gives each triangle three vertices of its own."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...names import Array
from ..limits import check_count, check_room, check_whole
from ..mesh import Mesh
from ..ragged import Ragged
from .lines import coordinates, read_ragged

HEADER_SIZE = 84
TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read_stl(path: Path) -> Mesh:
    with path.open("rb") as file:
        head, room = file.read(2**12), path.stat().st_size - HEADER_SIZE
        count = int.from_bytes(head[80:HEADER_SIZE], "little")
        if is_text(head, room):
            vertices = _read_text(path)
        elif room < 0 or (head.isascii() and b"\0" not in head):
            raise ValueError("expected the triangles of an STL file, as text or binary")
        else:
            vertices = _read_binary(file, count, room)
    return Mesh.from_faces(vertices, Ragged.from_rows(np.arange(len(vertices)).reshape(-1, 3)))


def is_text(head: bytes, room: int) -> bool:
    """Binary files often start with "solid" too. Text, taken as a count, asks for gigabytes."""
    count = int.from_bytes(head[80:HEADER_SIZE], "little")
    return count * TRIANGLE.itemsize > room and bool(re.search(rb"(?i)facet\s|endsolid", head))


def _read_binary(file: BinaryIO, count: int, room: int) -> Array:
    check_count(3 * count, "vertices")
    check_room(count, TRIANGLE.itemsize, room, "triangles")
    file.seek(HEADER_SIZE)
    triangles = np.fromfile(file, TRIANGLE, count)
    # Bytes after the triangles are padding, unless they look like more triangles.
    if room % TRIANGLE.itemsize == 0 and len(set(file.read(2**12))) > 2:
        check_whole(count, room // TRIANGLE.itemsize, "triangles")
    return triangles["corners"].astype(np.float64).reshape(-1, 3)


def _read_text(path: Path) -> Array:
    # Without the solids' names, which can be any words.
    text = re.sub("solid.*", "solid", path.read_text("latin-1").lower())
    lines = re.findall(r"vertex[ \t](.*)", text)
    check_count(len(lines), "vertices")
    if text.rfind("endsolid") < text.rfind("vertex"):
        raise ValueError("it is cut short: expected endsolid after its last triangle")
    if len(lines) % 3:
        raise ValueError("expected three vertices for each of its facets")
    return coordinates(read_ragged(lines, len(lines), "vertices"))
