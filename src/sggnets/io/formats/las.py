"""LAS and LAZ."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import reading
from ...names import Array
from ..cloud import Cloud, Declared
from ..limits import check_count, check_room, check_whole

EXACT_COORDINATES = ("exact_x", "exact_y", "exact_z")
_CHUNK = 1_000_000
# The records that describe a coordinate reference system.
_WKT, _GEO_KEYS, _GEO_DOUBLES = 2112, 34735, 34736


class Outline(NamedTuple):
    """What a header says of a file.

    Attributes:
        bounds: `[2, 2]`: the lowest x and y, and the highest.
        system: The same for files in one projected reference system, and None without one.
    """

    points: int
    bounds: Array
    declared: Declared
    system: str | None


def read_las(path: Path) -> Cloud:
    with _opened(path) as file:
        check_count(file.header.point_count)
        # Chunk by chunk, so that memory follows the points that are there and not the claim.
        return _cloud(np.concatenate(list(_records(path, file))), file.header)


def read_chunks(path: Path) -> Iterator[Cloud]:
    """A file of any size, as clouds of consecutive rows."""
    with reading(path), _opened(path) as file:
        for records in _records(path, file):
            yield replace(_cloud(records, file.header), source=str(path))


def read_outline(path: Path) -> Outline:
    with reading(path), _opened(path) as file:
        header = file.header
        bounds = np.array([header.mins[:2], header.maxs[:2]])
        declared, system = _declared_by_crs(header, bounds), None
        if declared.up and declared.metres:
            from .crs import system_name

            system = f"{system_name(*_crs_records(header))} in {np.round(declared.metres, 9)}"
        return Outline(header.point_count, bounds, declared, system)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import laspy

    _check_records(path)
    with laspy.open(path) as file:
        yield file


def _records(path: Path, file: Any) -> Iterator[Array]:
    from .laz import checked_backend

    promised, held = file.header.point_count, 0
    if not promised:
        raise ValueError("it holds no points")
    if file.header.are_points_compressed:
        file.laz_backend = checked_backend(path, file.header)
    for chunk in file.chunk_iterator(_CHUNK):
        held += len(chunk)
        yield chunk.array
    check_whole(promised, held)


@np.errstate(all="ignore")
def _cloud(array: Array, header: Any) -> Cloud:
    import laspy

    records = laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)
    rows = np.empty((len(array), 3))
    for axis, name in enumerate("xyz"):
        rows[:, axis] = records[name]
    names = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    columns = ((name, np.asarray(records[name])) for name in names)
    fields = {name: column for name, column in columns if column.ndim == 1}
    _restore_exact(rows, fields, header.scales)
    declared = replace(
        _declared_by_crs(header, rows), withheld=fields["withheld"] != 0, asprs_classes=True
    )
    return Cloud(rows, fields, declared=declared)


def _restore_exact(rows: Array, fields: dict[str, Array], steps: Array) -> None:
    """Take the coordinates that a labelled copy kept unrounded, unless the points have moved."""
    for axis, name in enumerate(EXACT_COORDINATES):
        if name in fields and (np.abs(fields[name] - rows[:, axis]) <= steps[axis]).all():
            rows[:, axis] = fields[name]


def _check_records(path: Path) -> None:
    """laspy would go on making empty records, billions of them, past the end of the file."""
    with path.open("rb") as file:
        head, size = file.read(247), path.stat().st_size
    if not head.startswith(b"LASF") or len(head) < 227:
        raise ValueError("expected a whole LAS header, which starts with LASF")
    check_room(int.from_bytes(head[100:104], "little"), 54, size, "header records")
    if head[25] >= 4:  # The minor version.
        check_room(int.from_bytes(head[243:247], "little"), 60, size, "extended records")


def _crs_records(header: Any) -> tuple[str, dict[int, float]]:
    records = {
        record.record_id: record.record_data_bytes()
        for record in [*header.vlrs, *(header.evlrs or [])]
        if record.user_id in ("LASF_Projection", "liblas")
    }
    wkt = records.get(_WKT, b"").split(b"\0")[0].decode(errors="replace").strip()
    return wkt, _geo_keys(records.get(_GEO_KEYS, b""), records.get(_GEO_DOUBLES, b""))


def _declared_by_crs(header: Any, rows: Array) -> Declared:
    wkt, keys = _crs_records(header)
    if not wkt and not keys:
        return Declared()
    from .crs import declared_by

    declared = declared_by(wkt, keys)
    # Some writers put WGS 84 on every file. No angle is this large, even in grads.
    if declared.degrees and np.median(np.abs(rows[:, :2]), axis=0).max() > 400:
        return Declared()
    return declared


def _geo_keys(directory: bytes, doubles: bytes) -> dict[int, float]:
    """The keys that hold a number: in the directory itself, or as an index into the doubles."""
    keys: dict[int, float] = {}
    for start in range(8, len(directory) - 7, 8):
        key, place, _, value = struct.unpack_from("<4H", directory, start)
        if place == 0:
            keys[key] = value
        elif place == _GEO_DOUBLES and 8 * value + 8 <= len(doubles):
            (number,) = struct.unpack_from("<d", doubles, 8 * value)
            if np.isfinite(number):
                keys[key] = number
    return keys
