"""The rows of a PLY file's elements, as text or binary."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from ...names import Array
from ..limits import check_room
from ..ragged import Ragged, ranges
from .lines import as_declared, check_ended, filled_lines, read_columns, read_ragged
from .ply_header import Element, Header, Property

Column = Array | Ragged


def read_body(file: BinaryIO, header: Header, size: int) -> list[list[Column]]:
    """For each element, a column for each property. `size` is the number of bytes left."""
    is_text = header.encoding == "ascii"
    for element in header.elements:
        least = sum(1 if is_text else _leading_type(each).itemsize for each in element.properties)
        check_room(element.count, least, size, _rows_of(element))
    if is_text:
        with filled_lines(file) as lines:
            tables = [_read_text(lines, element) for element in header.elements]
            check_ended(lines)
        return tables
    rest, tables = np.fromfile(file, np.uint8), []
    for element in header.elements:
        columns, used = _read_binary(rest, element)
        tables.append(columns)
        rest = rest[used:]
    # Anything but padding means that the header's counts or types are not those of the rows.
    if rest.tobytes().strip(b"\0\x1a \t\r\n"):
        raise ValueError(f"it holds {len(rest)} bytes more than its header announces")
    return tables


def _read_text(lines: Iterator[str], element: Element) -> list[Column]:
    properties, what = element.properties, _rows_of(element)
    if not properties:
        return []
    if all(each.length_type is None for each in properties):
        return [*read_columns(lines, element.count, [each.dtype for each in properties], what)]
    rows = read_ragged(lines, element.count, what)
    return _split_rows(
        element,
        rows.starts,
        rows.starts + rows.lengths,
        take=lambda places, dtype: as_declared(rows.values[places], dtype),
        width=lambda dtype: 1,
    )


def _read_binary(data: Array, element: Element) -> tuple[list[Column], int]:
    """The columns, and the number of bytes that they took."""
    if not element.properties:
        return [], 0
    if (alike := _read_alike(data, element)) is not None:
        return alike
    if all(each.length_type is None for each in element.properties):
        raise _cut_short(element)
    from .ply_rows import find_rows  # Importing Numba takes longer than reading most files.

    def take(places: Array, dtype: np.dtype[Any]) -> Array:
        at_every_byte = np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, strides=1)
        return _native(at_every_byte[places])

    if (bounds := find_rows(data, element)) is None:
        raise _cut_short(element)
    columns = _split_rows(element, bounds[:-1], bounds[1:], take, lambda dtype: dtype.itemsize)
    return columns, int(bounds[-1])


def _read_alike(data: Array, element: Element) -> tuple[list[Column], int] | None:
    """Read the rows as records, if all their lists are as long as those of the first row."""
    lengths, size = [], 0
    for each in element.properties:
        length = 1
        if each.length_type is not None:
            first = data[size : size + each.length_type.itemsize]
            size += each.length_type.itemsize
            is_there = element.count > 0 and size <= len(data)
            length = int(first.view(each.length_type)[0]) if is_there else 0
        lengths.append(length)
        size += length * each.dtype.itemsize
        if length < 0 or size * element.count > len(data):
            return None
    records, start = data[: size * element.count].reshape(element.count, size), 0
    columns: list[Column] = []
    for each, length in zip(element.properties, lengths, strict=True):
        if each.length_type is not None:
            stated = records[:, start : start + each.length_type.itemsize].view(each.length_type)
            if (stated != length).any():
                return None
            start += each.length_type.itemsize
        end = start + length * each.dtype.itemsize
        values = _native(records[:, start:end].view(each.dtype))
        columns.append(values[:, 0] if each.length_type is None else Ragged.from_rows(values))
        start = end
    return columns, records.size


def _split_rows(
    element: Element,
    starts: Array,
    ends: Array,
    take: Callable[[Array, np.dtype[Any]], Array],
    width: Callable[[np.dtype[Any]], int],
) -> list[Column]:
    """Step through all rows at once, property by property. A place is a number's or a byte's."""
    columns: list[Column] = []
    places = starts
    for each in element.properties:
        leading = _leading_type(each)
        if (ends - places < width(leading)).any():
            raise _cut_short(element)
        values = take(places, leading)
        places = places + width(leading)
        if each.length_type is None:
            columns.append(values)
            continue
        lengths, step = values.astype(np.int64), width(each.dtype)
        if ((lengths < 0) | (lengths > (ends - places) // step)).any():
            raise _cut_short(element)
        columns.append(Ragged(take(ranges(places, lengths, step), each.dtype), lengths))
        places = places + lengths * step
    return columns


def _leading_type(column: Property) -> np.dtype[Any]:
    return column.dtype if column.length_type is None else column.length_type


def _native(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _rows_of(element: Element) -> str:
    return f"{element.name} rows"


def _cut_short(element: Element) -> ValueError:
    return ValueError(f"its {_rows_of(element)} are cut short")
