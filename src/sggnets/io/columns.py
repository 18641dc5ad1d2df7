"""Finds the coordinates among a table's columns, or says that it cannot."""

from collections.abc import Sequence

import numpy as np

from ..names import Array
from .cloud import plain

Table = tuple[Array, dict[str, Array]]  # Coordinates, and the other fields.

_COORDINATES = (
    ("x", "y", "z"),
    *((f"{word}x", f"{word}y", f"{word}z") for word in ("pos", "position", "point", "coord")),
    *((f"x{word}", f"y{word}", f"z{word}") for word in ("m", "mm", "pos", "coord", "coordinate")),
    *(("easting", "northing", word) for word in ("elevation", "height", "altitude", "z")),
    ("points0", "points1", "points2"),
)
_ADVICE = "name the columns in order, such as --columns id,x,y,z"


def split_named(columns: dict[str, Array]) -> Table:
    """Take the coordinates out of columns that have names."""
    names = [plain(name) for name in columns]
    axes = next((axes for axes in _COORDINATES if set(axes) <= set(names)), None)
    if axes is None:
        raise ValueError(f"none of its columns ({', '.join(columns)}) are x, y and z; {_ADVICE}")
    if any(names.count(axis) > 1 for axis in axes):
        raise ValueError(f"it has several columns for one coordinate; {_ADVICE}")
    keys = [list(columns)[names.index(axis)] for axis in axes]
    if words := [key for key in keys if columns[key].dtype.kind not in "iuf"]:
        raise ValueError(f"expected numbers in its column {words[0]}")
    rows = np.stack([columns[key] for key in keys], axis=1, dtype=np.float64)
    return rows, {name: column for name, column in columns.items() if name not in keys}


def has_coordinates(names: Sequence[str]) -> bool:
    return any(set(axes) <= {plain(name) for name in names} for axes in _COORDINATES)


def name_columns(
    columns: Sequence[Array], header: Sequence[str] | None, given: Sequence[str] | None
) -> dict[str, Array]:
    """Name columns as the user says, else as the header does, else by what they hold."""
    if given and len(given) > len(columns):
        raise ValueError(f"{len(given)} columns were named, and it has {len(columns)}")
    numeric = [index for index, column in enumerate(columns) if column.dtype.kind in "iuf"]
    names = list(given or header or _guess(columns, numeric))
    if (
        not given
        and len(numeric) == 3
        and not {"x", "y", "z"} & set(map(plain, names))
        and not has_coordinates(names)
    ):
        for index, axis in zip(numeric, "xyz", strict=True):
            names[index] = axis
    names += [""] * (len(columns) - len(names))
    named: dict[str, Array] = {}
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if name in named and plain(name) in ("x", "y", "z"):
            raise ValueError(f"it has several columns named {name}; {_ADVICE}")
        named[name if plain(name) and name not in named else f"column{number}"] = column
    return named


def _whole(column: Array) -> bool:
    return bool((column == np.round(column))[np.isfinite(column)].all())


def _guess(columns: Sequence[Array], numeric: list[int]) -> list[str]:
    """x, y and z come first; then three unit-length columns are normals, three bytes a colour."""
    if len(numeric) < 3:
        raise ValueError(f"expected at least 3 columns of numbers, found {len(numeric)}")
    first, *others = (columns[index] for index in numeric[:4])
    if len(others) == 3 and len(first) > 2 and _whole(first):
        counts_up = bool((np.diff(first) > 0).all())
        if counts_up or (first.min() < first.max() and not any(map(_whole, others))):
            raise ValueError(f"its first column could be x, or a number or label; {_ADVICE}")
    names = [""] * len(columns)
    for index, axis in zip(numeric, "xyz", strict=False):
        names[index] = axis
    rest = numeric[3:]
    if len(rest) == 4 and not _unit_length(columns, rest[:3]):
        return names  # Intensity then colour, or colour then a label: only the user knows.
    while len(rest) >= 3:
        triple, rest = rest[:3], rest[3:]
        if _unit_length(columns, triple) and "nx" not in names:
            found = "nx", "ny", "nz"
        elif all(
            _whole(c) and c.min() >= 0 and c.max() <= 255 for c in (columns[i] for i in triple)
        ):
            found = "red", "green", "blue"
        else:
            break
        for index, name in zip(triple, found, strict=True):
            names[index] = name
    return names


def _unit_length(columns: Sequence[Array], triple: list[int]) -> bool:
    lengths = np.linalg.norm([columns[index][:1000] for index in triple], axis=0)
    return bool((np.abs(lengths - 1) < 0.01).mean() > 0.5)
