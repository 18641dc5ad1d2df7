"""Any content as binary PLY."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...names import Array
from ..contents.content import EXACT_IN_FLOAT, Column, Content, Unfit, numbers, single_values
from ..notes import CONFIDENCE, LONGEST_NOTE, PREDICTION, declared_notes
from ..ragged import Ragged, ranges
from .predictions import Predictions, chunks

ADDED_PROPERTIES = [f"property int {PREDICTION}", f"property float {CONFIDENCE}"]
_TYPES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_MOST_NOTES = 2**23  # In bytes; half of the longest header that is read.


class _Property(NamedTuple):
    name: str
    column: Column
    dtype: np.dtype[Any]
    length_type: np.dtype[Any] | None = None

    def declaration(self) -> str:
        kind = _TYPES[self.dtype.str[1:]]
        if self.length_type is not None:
            kind = f"list {_TYPES[self.length_type.str[1:]]} {kind}"
        return f"property {kind} {self.name}"

    def pieces(self, rows: slice) -> Iterator[Ragged | Array]:
        """The bytes of these rows: `[N, size]`, or lists of them."""
        if not isinstance(self.column, Ragged):
            yield as_bytes(self.column[rows], self.dtype)
            return
        assert self.length_type is not None
        lengths, first = self.column.lengths[rows], self.column.starts[rows.start]
        values = as_bytes(self.column.values[first : first + lengths.sum()], self.dtype)
        yield as_bytes(lengths, self.length_type)
        if (lengths == lengths[0]).all():
            yield values.reshape(len(lengths), -1)
        else:
            yield Ragged(values.reshape(-1), lengths * self.dtype.itemsize)


def as_bytes(values: Array, dtype: np.dtype[Any]) -> Array:
    """uint8 `[N, size]`."""
    return np.ascontiguousarray(values, dtype).view(np.uint8).reshape(-1, dtype.itemsize)


def ply_writer(content: Content) -> Callable[[Path, Predictions], None]:
    elements = {
        title: [_property(name, column) for name, column in table.items()]
        for title, table in content.tables.items()
    }
    notes = declared_notes(content.declared) + content.notes
    comments = [piece for note in notes for piece in _comment_lines(note)]
    if sum(map(len, comments)) > _MOST_NOTES:
        raise Unfit("it has too many comments or records for a header")
    return partial(_write, elements, comments)


def _comment_lines(note: str) -> list[str]:
    step = LONGEST_NOTE if note.isascii() else LONGEST_NOTE // 4
    note = re.sub(r"[\0\r\n]", " ", note)
    return [f"comment {note[start : start + step]}" for start in range(0, len(note), step)]


def _property(name: str, column: Column) -> _Property:
    if not re.fullmatch(r"[!-~]{1,255}", name) or name == "_":
        raise Unfit(f"PLY cannot spell the name of its field {name}")
    if isinstance(column, Ragged):
        length_type = np.dtype("u1" if column.lengths.max(initial=0) < 256 else "<i4")
        return _Property(name, column, _type(name, column.values), length_type)
    return _Property(name, column, _type(name, single_values(name, column)))


def _type(name: str, column: Array) -> np.dtype[Any]:
    """PLY has no integers of 64 bits, so those take the first type that holds their values."""
    if (code := numbers(name, column).dtype.str[1:]) in _TYPES:
        return np.dtype(f"<{code}")
    low, high = int(column.min(initial=0)), int(column.max(initial=0))
    for code in ("<i4", "<u4"):
        if np.iinfo(code).min <= low and high <= np.iinfo(code).max:
            return np.dtype(code)
    if max(-low, high) > EXACT_IN_FLOAT:
        raise Unfit(f"its field {name} holds integers of over 53 bits")
    return np.dtype("<f8")


def _write(
    elements: dict[str, list[_Property]], comments: list[str], path: Path, predictions: Predictions
) -> None:
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {note}" for note in predictions.legend] + comments
    added = predictions.by_table
    for title, properties in elements.items():
        header.append(f"element {title} {len(properties[0].column)}")
        header += [each.declaration() for each in properties]
        if title in added:
            added[title].check_length(len(properties[0].column))
            header += ADDED_PROPERTIES
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode(errors="surrogateescape"))
        for title, properties in elements.items():
            for rows in chunks(len(properties[0].column)):
                pieces = [piece for each in properties for piece in each.pieces(rows)]
                if title in added:
                    pieces.append(added[title].packed(rows))
                file.write(_side_by_side(pieces).data)


def _side_by_side(pieces: list[Ragged | Array]) -> Array:
    arrays = [piece for piece in pieces if not isinstance(piece, Ragged)]
    if len(arrays) == len(pieces):
        return np.ascontiguousarray(np.hstack(arrays))
    lists = [piece if isinstance(piece, Ragged) else Ragged.from_rows(piece) for piece in pieces]
    sizes = np.sum([each.lengths for each in lists], axis=0)
    data, places = np.empty(sizes.sum(), np.uint8), sizes.cumsum() - sizes
    for each in lists:
        data[ranges(places, each.lengths)] = each.values
        places = places + each.lengths
    return data
