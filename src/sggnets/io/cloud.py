"""A file's points and fields, and what its fields mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ..names import Array, Axis

if TYPE_CHECKING:
    from .mesh import Mesh

_NORMALS = (("nx", "ny", "nz"), ("normalx", "normaly", "normalz"))
COLOUR_FIELDS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffusered", "diffusegreen", "diffuseblue"),
)
_INTENSITY = (("intensity",), ("reflectance",), ("i",))
_RETURNS = (("returnnumber", "numberofreturns"), ("returnnumber", "returncount"))
# What an array's columns are called, for each feature that is read from the file.
FEATURE_FIELDS = {
    "normals": _NORMALS[0],
    "colour": COLOUR_FIELDS[0],
    "intensity": _INTENSITY[0],
    "returns": ("return_number", "number_of_returns"),
    "position": (),
}
# In the order in which they are preferred.
LABEL_FIELDS = ("label", "class", "classification", "semantic", "segment", "seg", "part", "pid")


def plain(name: str) -> str:
    """A field's name without case, punctuation, a unit in brackets or CloudCompare's prefix."""
    name = re.sub(r"[(\[].*[)\]]", "", name.lower())
    return re.sub(r"[\W_]", "", name).removeprefix("scalar")


def _singular(name: str) -> str:
    return "label" if name == "labels" else name


def smallest_range(colours: Array) -> float:
    """1, 255 or 65535. A few values past the top, as filters and HDR leave, do not decide it."""
    for brightest, allowed in ((1.0, 2.0), (255.0, 300.0)):
        if np.count_nonzero(colours > allowed) <= 0.01 * colours.size:
            whole = np.array_equal(colours, colours.round())
            if not whole or colours.max(initial=0) <= brightest:
                return brightest
    return 65535.0


def label_name(value: object) -> str:
    """A label's value as text, the same whether a file holds 3 or 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True, eq=False)
class Declared:
    """What a file, or its format, says of its own values. None means that it does not say.

    Attributes:
        metres: The length of one unit of x and y, and that of one unit of z.
        degrees: x and y are angles, as longitude and latitude are.
        georeferenced: It lies in a coordinate reference system of the earth.
        up: The axis that points up.
        colour_range: The value of a colour channel at its brightest.
        intensity_range: The lowest and the highest intensity that it can hold.
        withheld: bool `[T]`: the rows that it marks as withheld or invalid.
        asprs_classes: Its `classification` field is meant to hold LAS's class codes.
        is_piece: It is a piece of a scene whose values were checked as a whole.
    """

    metres: tuple[float, float] | None = None
    degrees: bool = False
    georeferenced: bool = False
    up: Axis | None = None
    colour_range: float | None = None
    intensity_range: tuple[float, float] | None = None
    withheld: Array | None = None
    asprs_classes: bool = False
    is_piece: bool = False


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud. `points` and the other properties leave out rows that are not finite.

    Attributes:
        rows: float64 `[T, 3]`: the coordinates of every row of the file, in its order.
        fields: The file's other columns by name, each `[T]`.
        source: What error messages call the cloud.
        declared: What the file says of its units, up axis and ranges.
        mesh: The mesh whose surface the rows were drawn from, if the file holds one.
        column_names: For a table or array, what each of its columns became: x, y, z, a field's
            name, or nothing.
        coordinate_type: The type in which an array has its coordinates.
    """

    rows: Array
    fields: dict[str, Array] = field(default_factory=dict)
    source: str = "the cloud"
    declared: Declared = field(default_factory=Declared)
    mesh: "Mesh | None" = None
    column_names: Sequence[str] = ()
    coordinate_type: DTypeLike = np.float64

    @cached_property
    def valid(self) -> Array:
        """bool `[T]`: the rows that make `points`."""
        x, y, z = np.isfinite(self.rows).T
        return x & y & z

    @cached_property
    def points(self) -> Array:
        """float64 `[N, 3]`, in the file's coordinates."""
        return self._kept(self.rows)

    @property
    def normals(self) -> Array | None:
        """float32 `[N, 3]` of unit length, or zero where a normal is missing."""
        if (normals := self._columns(_NORMALS)) is None:
            return None
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)

    @property
    def raw_colours(self) -> Array | None:
        """float32 `[N, 3]`, as the file has them."""
        return self._columns(COLOUR_FIELDS)

    @property
    def colours(self) -> Array | None:
        """float32 `[N, 3]` from 0 to 1, whether the file has that range, 8 bits or 16."""
        if (colours := self.raw_colours) is None:
            return None
        brightest = self.declared.colour_range or smallest_range(colours)
        return (colours / np.float32(brightest)).clip(0, 1)

    @property
    def raw_intensity(self) -> Array | None:
        """float32 `[N, 1]`, as the file has it."""
        return self._columns(_INTENSITY)

    @property
    def returns(self) -> Array | None:
        """float32 `[N, 2]`: which of its pulse's returns each point is, and how many there are."""
        return self._columns(_RETURNS)

    @property
    def withheld(self) -> Array | None:
        """bool `[N]`, if the file marks points as withheld or invalid."""
        return None if self.declared.withheld is None else self._kept(self.declared.withheld)

    @property
    def asprs_classes(self) -> Array | None:
        """`[N]`, if the file has LAS's class codes."""
        return self.labels("classification") if self.declared.asprs_classes else None

    @property
    def label_fields(self) -> list[str]:
        """Those of `LABEL_FIELDS` that it has."""
        named = self._by_plain_name()
        return [name for name in LABEL_FIELDS if name in named]

    def labels(self, name: str | None = None) -> Array | None:
        """The field with this name; by default the first named like a label that varies."""
        named = self._by_plain_name()
        if name is None:
            found = self.label_fields
            varying = (each for each in found if (named[each] != named[each][0]).any())
            name = next(varying, found[0] if found else "")
        field = self.fields.get(name, named.get(_singular(plain(name))))
        return self._kept(field) if name and field is not None else None

    def resampled(self, count: int) -> "Cloud":
        """Another number of points from its mesh."""
        assert self.mesh is not None
        rows, fields = self.mesh.sample(count)
        return replace(self, rows=rows, fields=fields)

    def with_mesh_field(self, name: str, values: Array) -> "Cloud":
        """With a field that has one value for each vertex, or each face, of its mesh."""
        assert self.mesh is not None
        return replace(self, mesh=self.mesh.with_field(name, values)).resampled(len(self.rows))

    def _kept(self, column: Array) -> Array:
        return column if self.valid.all() else column[self.valid]

    def _by_plain_name(self) -> dict[str, Array]:
        return {_singular(plain(name)): column for name, column in self.fields.items()}

    def _columns(self, spellings: Sequence[Sequence[str]]) -> Array | None:
        named = self._by_plain_name()
        for names in spellings:
            if all(name in named and named[name].dtype.kind in "iuf" for name in names):
                columns = np.stack(
                    [self._kept(named[name]) for name in names],
                    1,
                    dtype=np.float32,
                    casting="unsafe",
                )
                return np.nan_to_num(columns, copy=False, posinf=0, neginf=0)
        return None
