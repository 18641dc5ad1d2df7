"""A file's points and fields, and what its fields mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..names import Array, Axis, Feature

if TYPE_CHECKING:
    from .mesh import Mesh

_NORMALS = (("nx", "ny", "nz"), ("normalx", "normaly", "normalz"))
_COLOURS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffusered", "diffusegreen", "diffuseblue"),
)
_INTENSITY = (("intensity",), ("reflectance",), ("i",))
_LABELS = (
    "label",
    "labels",
    "class",
    "classification",
    "semantic",
    "segment",
    "seg",
    "part",
    "pid",
)


def plain(name: str) -> str:
    """A field's name without case, punctuation, a unit in brackets or CloudCompare's prefix."""
    name = re.sub(r"[(\[].*[)\]]", "", name.lower())
    return re.sub(r"[\W_]", "", name).removeprefix("scalar")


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
    """

    metres: tuple[float, float] | None = None
    degrees: bool = False
    georeferenced: bool = False
    up: Axis | None = None
    colour_range: float | None = None
    intensity_range: tuple[float, float] | None = None
    withheld: Array | None = None
    asprs_classes: bool = False


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud. `points` and the other properties leave out rows that are not finite.

    Attributes:
        rows: float64 `[T, 3]`: the coordinates of every row of the file, in its order.
        fields: The file's other columns by name, each `[T]`.
        source: What error messages call the cloud.
        declared: What the file says of its units, up axis and ranges.
        mesh: The mesh whose surface the rows were drawn from, if the file holds one.
    """

    rows: Array
    fields: dict[str, Array] = field(default_factory=dict)
    source: str = "the cloud"
    declared: Declared = field(default_factory=Declared)
    mesh: "Mesh | None" = None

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
    def colours(self) -> Array | None:
        """float32 `[N, 3]` from 0 to 1, whether the file has that range, 8 bits or 16."""
        if (colours := self._columns(_COLOURS)) is None:
            return None
        top = colours.max(initial=0)
        return colours / np.float32(1 if top <= 1 else 255 if top <= 255 else 65535)

    def labels(self, name: str | None = None) -> Array | None:
        """The field with this name; by default the one named like a label, if there is one."""
        named = self._by_plain_name()
        if name is None:
            found = [each for each in _LABELS if each in named]
            varying = (each for each in found if (named[each] != named[each][0]).any())
            name = next(varying, found[0] if found else "")
        return self._kept(named[plain(name)]) if name and plain(name) in named else None

    def features(self, names: Sequence[Feature]) -> Array | None:
        """float32 `[N, F]`: the named features side by side, as networks read them."""
        columns = []
        for name in names:
            if (column := self._feature(name)) is None:
                raise InputError(f"{self.source}: it has no {name}, which the model reads")
            columns.append(column)
        return np.concatenate(columns, axis=1) if columns else None

    def _feature(self, name: Feature) -> Array | None:
        if name == "position":
            lowest, extent = self.points.min(axis=0), np.ptp(self.points, axis=0)
            return ((self.points - lowest) / extent.clip(1e-12)).astype(np.float32)
        if name == "intensity":  # Scanners' ranges differ, so it is measured against its mean.
            values = self._columns(_INTENSITY)
            return values if values is None else values / np.abs(values).mean().clip(1e-12)
        return self.normals if name == "normals" else self.colours

    def _kept(self, column: Array) -> Array:
        return column if self.valid.all() else column[self.valid]

    def _by_plain_name(self) -> dict[str, Array]:
        return {plain(name): column for name, column in self.fields.items()}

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
