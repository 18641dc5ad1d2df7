"""Which names stand for coordinates, and what they say of their units."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..names import Array
from .cloud import LABEL_FIELDS, Declared, plain

Table = tuple[Array, dict[str, Array]]  # Coordinates, and the other fields.

ADVICE = "name the columns with `columns`, such as id,x,y,z"
_AFFIXES = ("pos", "position", "point", "pt", "p", "coord", "coordinate", "vertex", "world")
_HEIGHTS = ("z", "elevation", "elev", "ele", "height", "altitude", "alt", "h", "up", "u")
_LONGITUDES, _LATITUDES = ("longitude", "lon", "lng", "long"), ("latitude", "lat")
# The spellings of x, of y and of z that go together. The first that a table has are taken.
_COORDINATES: tuple[tuple[Sequence[str], ...], ...] = (
    (["x"], ["y"], ["z"]),
    *(([f"{word}x"], [f"{word}y"], [f"{word}z"]) for word in _AFFIXES),
    *(([f"x{word}"], [f"y{word}"], [f"z{word}"]) for word in _AFFIXES),
    (["points0"], ["points1"], ["points2"]),
    (["easting", "east", "e"], ["northing", "north", "n"], _HEIGHTS),
    (["rechtswert"], ["hochwert"], ["höhe", "hoehe", *_HEIGHTS]),
    (["x"], ["y"], _HEIGHTS[1:-3]),
    (_LONGITUDES, _LATITUDES, [*_HEIGHTS, "depth"]),
)
_METRES = {
    name: length
    for length, names in {
        1e-6: "um µm μm micron microns",
        1e-3: "mm millimetre millimetres millimeter millimeters",
        1e-2: "cm centimetre centimetres centimeter centimeters",
        1.0: "m metre metres meter meters",
        1e3: "km",
        0.0254: "in inch inches",
        0.3048: "ft foot feet ift",
        1200 / 3937: "usft ftus sft ussurveyfoot ussurveyfeet",
    }.items()
    for name in names.split()
}
_DEGREES = ("deg", "degree", "degrees", "dd", "°")
_UNIT = "|".join([*_METRES, *_DEGREES])
_TRAILING_UNIT = re.compile(rf"(.+?)(?:[\s_/.-]|\sin\s)({_UNIT})|([xyz])(mm|cm|m|ft)")


class NotACloud(InputError):
    """A table or text that holds something else than points, such as a list of prices."""


def _name_and_unit(name: str) -> tuple[str, str]:
    name = name.strip().lower()[:200]
    if bracketed := re.search(r"[(\[](.*)[)\]]", name):
        return plain(name), re.sub(r"[\s_.-]", "", bracketed[1])
    if trailing := _TRAILING_UNIT.fullmatch(name):
        return plain(trailing[1] or trailing[3]), trailing[2] or trailing[4]
    return plain(name), ""


def coordinate_columns(names: Sequence[str]) -> list[int] | None:
    """The places of x, y and z among these names, if they are there."""
    bare = [_name_and_unit(name)[0] for name in names]
    for spellings in _COORDINATES:
        found = [next((word for word in words if word in bare), "") for words in spellings]
        if all(found):
            return [_place(word, bare, names) for word in found]
    return None


def _place(word: str, bare: list[str], names: Sequence[str]) -> int:
    """Of x_mm and x, the one without a unit."""
    places = [index for index, each in enumerate(bare) if each == word]
    return next((index for index in places if plain(names[index]) == word), places[0])


def is_label_name(name: str) -> bool:
    return plain(name) in (*LABEL_FIELDS, "labels")


def has_coordinates(names: Sequence[str]) -> bool:
    return coordinate_columns(names) is not None


def find_coordinates(names: Sequence[str]) -> list[int]:
    """The places of x, y and z, which must be there, and only once."""
    if (axes := coordinate_columns(names)) is None:
        raise ValueError(no_coordinates(names))
    spelt = [plain(name) for name in names]
    if repeated := [names[axis] for axis in axes if spelt.count(spelt[axis]) > 1]:
        raise ValueError(f"it has several columns named {repeated[0]}; {ADVICE}")
    return axes


def no_coordinates(names: Sequence[str]) -> str:
    listed = " ".join(", ".join(names).split())
    listed = listed if len(listed) <= 80 else f"{listed[:77]}..."
    return f"none of its columns ({listed}) are x, y and z; {ADVICE}"


def declared_by(names: Sequence[str]) -> Declared:
    """What the names of x, y and z say: that they are degrees, or in some unit of length."""
    (x, x_unit), (y, y_unit), (_, z_unit) = map(_name_and_unit, names)
    if {x, y} <= {*_LONGITUDES, *_LATITUDES} and x_unit not in _METRES:
        return Declared(degrees=True, georeferenced=True)
    if x_unit in _DEGREES and y_unit in _DEGREES:
        return Declared(degrees=True)
    lengths = {_METRES[unit] for unit in (x_unit, y_unit) if unit in _METRES}
    if len(lengths) > 1:
        raise ValueError(f"its columns {names[0]} and {names[1]} have different units")
    if not lengths:
        return Declared()
    across = lengths.pop()
    return Declared(metres=(across, _METRES.get(z_unit, across)))


def stack_coordinates(names: Sequence[str], columns: Sequence[Array]) -> Array:
    for name, column in zip(names, columns, strict=True):
        if column.dtype.kind not in "iuf" or column.ndim != 1:
            raise ValueError(f"expected numbers in its column {name}")
    return np.stack(columns, axis=1, dtype=np.float64)


def split_named(columns: dict[str, Array]) -> Table:
    """Take the coordinates out of columns that have names."""
    names = list(columns)
    keys = [names[axis] for axis in find_coordinates(names)]
    rows = stack_coordinates(keys, [columns[key] for key in keys])
    return rows, {name: column for name, column in columns.items() if name not in keys}
