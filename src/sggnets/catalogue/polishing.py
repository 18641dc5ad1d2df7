"""The last corrections to a pose that is nearly right, on all of a part's discs."""

from functools import cached_property

import numpy as np

from ..names import Array
from .part import Part
from .poses import moved, pose_of
from .registration import Patches, align, settle
from .scan import Scan
from .starts import Starts
from .surface import lengths

_POINTS, _FEW_POINTS = 800, 192
# Points farther off than this many part sizes have no say: at first, and at last.
_FIRST_REACH, _LAST_REACH = 0.04, 0.02
_DEVIATIONS = 5
_MOST_PASSES, _SETTLED = 5, 0.0015  # The last is a movement, in part sizes.
# A scan can slide if under this share of it bars some direction, and over this share is in reach.
_FEW_BARRING, _MOSTLY = 0.04, 0.95
_NUDGES = (0.01, 0.02, 0.03)  # In part sizes


class Polisher:
    def __init__(self, scan: Scan, starts: Starts) -> None:
        self._scan, self._starts, self._points = scan, starts, scan.points[:_POINTS]

    @cached_property
    def _patches(self) -> Patches:
        return Patches.of(self._points)

    def polish(self, part: Part, pose: Array) -> Array:
        pose = align(self._patches, part.patches, pose, _FIRST_REACH * part.size, steps=4)
        return self._settle(part, pose)

    def nudge(self, part: Part, pose: Array, tolerance: float) -> Array:
        """Free a scan that has caught on the wrong one of two close layers."""
        shifts = np.multiply.outer(_NUDGES, part.size * np.hstack(part.boxes).T).reshape(-1, 3)
        shifts = np.concatenate([np.zeros((1, 3)), shifts])
        placed = moved(self._points[:_FEW_POINTS], pose) + shifts[:, None]
        distances = part.surface.distances(placed.reshape(-1, 3)).reshape(len(shifts), -1)
        shift = shifts[distances.clip(max=2 * tolerance).sum(axis=1).argmin()]
        pose = pose_of(np.eye(3), shift) @ pose
        return self._settle(part, self._starts.slide(part, pose, self._scan.probes, 4 * tolerance))

    def _settle(self, part: Part, pose: Array) -> Array:
        reach = max(_LAST_REACH * part.size, _DEVIATIONS * self._scan.roughness)
        if self._can_slide(part, pose, reach):
            pose = self._starts.slide(part, pose, self._scan.probes, 2 * reach)
        for _ in range(_MOST_PASSES):
            before, pose = pose, settle(self._points, self._patches, part.surface, pose, reach)
            if lengths(moved(self._scan.probes, pose - before)).max() < _SETTLED * part.size:
                break
        return pose

    def _can_slide(self, part: Part, pose: Array, reach: float) -> bool:
        distances, discs = part.surface.tree.query(moved(self._points[:_FEW_POINTS], pose))
        normals = part.surface.normals[discs]
        barring = np.linalg.eigvalsh(normals.T @ normals)[0] / len(discs)
        return bool(barring < _FEW_BARRING and np.mean(distances < reach) > _MOSTLY)
