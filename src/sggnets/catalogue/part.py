"""All that a catalogue knows of one part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch

from .. import ops
from ..errors import InputError
from ..names import Array
from .field import Field, distance_grid
from .folder import Index, read_arrays
from .poses import pose_of
from .registration import Patches
from .surface import Surface, lengths
from .views import Views, simulate_views
from .visibility import Sight, sight_table

_OUTLINE = 4096
_PARTS_IN_MEMORY = 256
_ARRAYS = {"discs", "radius", "outline", "grid", *Sight._fields, *Views._fields}
_STEPS = 2**15  # Coordinates and normals are stored in 16 bits.


def part_arrays(surface: Surface) -> dict[str, Array]:
    """What is stored of a part of size 1. It depends on no other part, and on no units."""
    table = sight_table(surface)
    outside = np.flatnonzero(table.any(axis=(0, 1)))
    points = torch.from_numpy(surface.points[outside]).float()[None]
    outline = outside[ops.farthest_points(points, min(_OUTLINE, len(outside)))[0].numpy()]
    sight = Sight.of(table[..., outline], surface.points[outline], surface.normals[outline])
    views = simulate_views(surface.points[outline], surface.normals[outline])
    return {
        "discs": np.rint(np.c_[surface.points, surface.normals / 2] * _STEPS).astype(np.int16),
        "radius": np.array([surface.radius]),
        "outline": outline.astype(np.int32),
        "grid": distance_grid(surface.points[outside]),
        **sight._asdict(),
        **views._replace(descriptors=views.descriptors.astype(np.float16))._asdict(),
    }


@dataclass(frozen=True, eq=False)
class Part:
    """A part at its true size, centred on its box. What a search needs is made on first use."""

    arrays: dict[str, Array]
    size: float

    @property
    def field(self) -> Field:
        return Field(self.arrays["grid"], self.size)

    @property
    def sight(self) -> Sight:
        return Sight(*(self.arrays[name] for name in Sight._fields))

    @cached_property
    def frames(self) -> Array:
        """`[V, 4, 4]`: from each view's principal axes to the part."""
        views = Views.from_arrays(self.arrays)
        return pose_of(views.axes, self.size * views.centres)

    @cached_property
    def surface(self) -> Surface:
        return self._surface(self.arrays["discs"], float(self.arrays["radius"][0]))

    @cached_property
    def outline(self) -> Surface:
        """Fewer and larger discs, of the outside alone. Any first few are spread evenly too."""
        discs = self.arrays["discs"][self.arrays["outline"]]
        # Each was the farthest from those before it, so the last tells the widest gap.
        gap = lengths(discs[:-1, :3] - discs[-1, :3].astype(float)).min()
        return self._surface(discs, max(gap, 1) / _STEPS)

    @cached_property
    def axes(self) -> Array:
        """`[3, 3]`, whose columns are the principal axes."""
        return np.linalg.eigh(np.cov(self.outline.points.T))[1]

    @property
    def boxes(self) -> tuple[Array, Array]:
        """For its own axes and its principal ones: `[3, 6]`, the normals of a box's faces."""
        return np.c_[np.eye(3), -np.eye(3)], np.c_[self.axes, -self.axes]

    @cached_property
    def patches(self) -> Patches:
        return Patches.of(self.outline.points)

    def _surface(self, discs: Array, radius: float) -> Surface:
        points, normals = discs[:, :3] * (self.size / _STEPS), discs[:, 3:] * np.float32(2 / _STEPS)
        return Surface(points, normals, self.size * radius)


def part_reader(folder: Path, index: Index) -> Callable[[int], Part]:
    """Gives a part by its number. It reads each when it is first needed, and keeps the latest."""
    folder = folder.absolute()

    @lru_cache(_PARTS_IN_MEMORY)
    def read(number: int) -> Part:
        entry = index.parts[number]
        arrays = read_arrays(folder, entry.key)
        if not arrays.keys() >= _ARRAYS or not arrays["grid"].size:
            raise InputError(f"{folder}: the file of {entry.name} holds no part")
        return Part(arrays, entry.size)

    return read
