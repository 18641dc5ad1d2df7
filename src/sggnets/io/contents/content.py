"""A file's content as tables and comments."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...names import AXES, Array
from ..cloud import Cloud, Declared
from ..columns import find_coordinates
from ..ragged import Ragged

Column = Array | Ragged
Table = dict[str, Column]
VERTEX, FACE = "vertex", "face"
EXACT_IN_FLOAT = 2**53


class Unfit(ValueError):
    """A format cannot hold all of a file. The message says what it cannot."""


@dataclass(frozen=True, eq=False)
class Content:
    """All that a file holds.

    Attributes:
        tables: By PLY's names for its elements. That of the vertices has x, y and z.
        notes: Its comments, and whatever else it says of itself, as lines of text.
        lacks: What else it holds, which no copy can keep.
    """

    tables: dict[str, Table]
    notes: list[str] = field(default_factory=list)
    declared: Declared = field(default_factory=Declared)
    lacks: Sequence[str] = ()

    def __post_init__(self) -> None:
        try:
            find_coordinates(list(self.tables[VERTEX]))
        except ValueError:
            raise Unfit("one of its fields has the name of a coordinate") from None

    def flat_points(self) -> dict[str, Array]:
        """The vertices' columns, for a format that has one table with one value in each cell."""
        if others := [name for name in self.tables if name != VERTEX]:
            raise Unfit(f"it has a table of {others[0]} rows beside its points")
        return {name: single_values(name, each) for name, each in self.tables[VERTEX].items()}


def single_values(name: str, column: Column) -> Array:
    if isinstance(column, Ragged) or column.ndim > 1:
        raise Unfit(f"its field {name} has several values for each point")
    return column


def numbers(name: str, column: Array) -> Array:
    """A column in a type that C has."""
    if column.dtype.kind not in "biuf" or column.dtype.itemsize > 8:
        kind = "text" if column.dtype.kind in "SU" else f"values of type {column.dtype}"
        raise Unfit(f"its field {name} holds {kind}")
    if column.dtype.kind == "b":
        return column.view(np.uint8)
    return column.astype(np.float32) if column.dtype.char == "e" else column


def with_coordinates(rows: Array, fields: dict[str, Array]) -> Table:
    if fields.keys() & set(AXES):
        raise Unfit("one of its fields has the name of a coordinate")
    return {**dict(zip(AXES, rows.T, strict=True)), **fields}


def columns_of(cloud: Cloud) -> Table:
    """A cloud's coordinates and fields, in the order and the types of its table or array."""
    if np.dtype(cloud.coordinate_type).kind in "iu" and np.abs(cloud.rows).max() >= EXACT_IN_FLOAT:
        raise Unfit("its coordinates are integers of over 53 bits")
    columns = with_coordinates(cloud.rows.astype(cloud.coordinate_type, copy=False), cloud.fields)
    return {name: columns[name] for name in cloud.column_names if name} | columns


def cloud_content(cloud: Cloud) -> Content:
    """For a format that has nothing but columns."""
    return Content({VERTEX: columns_of(cloud)}, declared=cloud.declared)
