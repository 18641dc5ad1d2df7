"""The Point Cloud Library's PCD."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...names import Array
from ..cloud import Cloud, Declared
from ..colours import channel_fields, range_by_type
from ..columns import split_named
from ..limits import check_count, check_room
from .lines import check_ended, filled_lines, read_columns

_HEADER_LIMIT = 2**20
_MAX_COLUMNS = 2**16
# The most that LZF expands, with a margin.
_LZF_RATIO = 100
_PADDING = "_"
_TYPES = {"F4", "F8", *(f"{kind}{size}" for kind in "IU" for size in (1, 2, 4, 8))}


@dataclass(frozen=True)
class Field:
    name: str
    dtype: np.dtype[Any]
    count: int

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def column_names(self) -> list[str]:
        if self.count == 1 or self.name == _PADDING:
            return [self.name] * self.count
        return [f"{self.name}__{index:04d}" for index in range(self.count)]


_Columns = Iterator[tuple[str, Array]]


@dataclass(frozen=True, eq=False)
class Pcd:
    """All that a PCD file holds, but for its padding.

    Attributes:
        lines: Those of its header, as written.
        columns: By the `column_names` of its fields. The floats of a text file are float64.
    """

    lines: list[str]
    encoding: str
    fields: list[Field]
    columns: dict[str, Array]


@np.errstate(all="ignore")
def parse_pcd(path: Path) -> Pcd:
    readers = {"ascii": _read_text, "binary": _read_binary, "binary_compressed": _read_compressed}
    readers["binaryscompressed"] = _read_compressed  # As some writers misspell it.
    with path.open("rb") as file:
        fields, points, encoding, lines = read_header(file)
        check_count(points)
        if not points:
            raise ValueError("it holds no points")
        if encoding not in readers:
            raise ValueError("expected its DATA to be ascii, binary or binary_compressed")
        found = readers[encoding](file, fields, points, path.stat().st_size - file.tell())
        columns = {name: column for name, column in found if name != _PADDING}
    return Pcd(lines, encoding, _unpadded(fields), columns)


@np.errstate(all="ignore")
def read_pcd(path: Path) -> Cloud:
    pcd = parse_pcd(path)
    columns = pcd.columns
    for field in pcd.fields:
        if field.name.lower() in ("rgb", "rgba") and field.dtype.itemsize == field.size == 4:
            packed = np.ascontiguousarray(columns.pop(field.name), field.dtype)
            columns |= channel_fields(packed.view(np.uint8).reshape(-1, 4)[:, 2::-1])
    return Cloud(*split_named(columns), declared=Declared(colour_range=range_by_type(columns)))


def read_header(file: BinaryIO) -> tuple[list[Field], int, str, list[str]]:
    """The fields, number of points, encoding and lines. Leaves the file at its first point."""
    lines = []
    entries: dict[str, list[str]] = {}
    while "DATA" not in entries:
        if not (line := file.readline(_HEADER_LIMIT)) or file.tell() > _HEADER_LIMIT:
            raise ValueError("expected a PCD header, which ends with a DATA line")
        lines.append(line.decode("utf-8-sig", errors="surrogateescape").strip())
        keyword, *words = lines[-1].split() or [""]
        entries[keyword.upper()] = words

    def numbers(keyword: str, count: int, default: int | None = None) -> list[int]:
        if keyword not in entries and default is not None:
            return [default] * count
        words = entries.get(keyword, [])
        if len(words) != count or not all(map(str.isdecimal, words)):
            raise ValueError(f"its header's {keyword} line is missing or malformed")
        return [int(word) for word in words]

    names, kinds = entries.get("FIELDS", []), entries.get("TYPE", [])
    sizes, counts = numbers("SIZE", len(names)), numbers("COUNT", len(names), default=1)
    types = [f"{kind.upper()}{size}" for kind, size in zip(kinds, sizes, strict=False)]
    if len(kinds) != len(names) or not set(types) <= _TYPES or not sum(counts):
        raise ValueError("its header's FIELDS, SIZE and TYPE lines do not describe numbers")
    check_count(sum(counts), "columns", _MAX_COLUMNS)
    if len(set(names) - {_PADDING}) < len(names) - names.count(_PADDING):
        raise ValueError("two of its fields have the same name")
    fields = [
        Field(name, np.dtype(f"<{code.lower()}"), count)
        for name, code, count in zip(names, types, counts, strict=True)
    ]
    if "POINTS" in entries:
        points = numbers("POINTS", 1)[0]
    else:
        points = numbers("WIDTH", 1)[0] * numbers("HEIGHT", 1, default=1)[0]
    return fields, points, "".join(entries["DATA"][:1]).lower(), lines


def _read_text(file: BinaryIO, fields: list[Field], points: int, room: int) -> _Columns:
    with filled_lines(file) as lines:
        first = list(islice(lines, 1))
        if len("".join(first).split()) < sum(field.count for field in fields):
            fields = _unpadded(fields)
        names = [name for field in fields for name in field.column_names]
        check_room(points, len(names), room)
        types = [field.dtype for field in fields for _ in range(field.count)]
        columns = read_columns(chain(first, lines), points, types, "points")
        check_ended(lines)
    return zip(names, columns, strict=True)


def _read_binary(file: BinaryIO, fields: list[Field], points: int, room: int) -> _Columns:
    """Point by point. PCL pads the end of the file."""
    size = sum(field.size for field in fields)
    check_room(points, size, room)
    records, start = np.fromfile(file, np.uint8, points * size).reshape(points, size), 0
    for field in fields:
        values = records[:, start : start + field.size].view(field.dtype)
        yield from zip(field.column_names, values.T, strict=True)
        start += field.size


def _read_compressed(file: BinaryIO, fields: list[Field], points: int, room: int) -> _Columns:
    """Field by field, in one block of LZF."""
    import lzf

    check_room(points, sum(field.size for field in _unpadded(fields)), _LZF_RATIO * (room - 8))
    packed_size, size = struct.unpack("<II", file.read(8))
    if size != points * sum(field.size for field in fields):
        fields = _unpadded(fields)
    if size != points * sum(field.size for field in fields) or size > _LZF_RATIO * packed_size:
        raise ValueError(f"it announces {points} points, and its compressed data has another size")
    if packed_size > room - 8:
        raise ValueError("its compressed data is cut short")
    try:
        data = lzf.decompress(file.read(packed_size), size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise ValueError("its compressed data is damaged")
    start = 0
    for field in fields:
        values = np.frombuffer(data, field.dtype, points * field.count, start)
        yield from zip(field.column_names, values.reshape(points, -1).T.copy(), strict=True)
        start += points * field.size


def _unpadded(fields: list[Field]) -> list[Field]:
    """Writers differ on whether text and compressed data hold the padding that a header lists."""
    return [field for field in fields if field.name != _PADDING]
