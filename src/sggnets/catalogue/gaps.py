"""The surface that a scan lacks. It is all that tells a short bolt from a piece of a long one."""

from typing import NamedTuple

import numpy as np

from ..names import Array
from .part import Part
from .poses import moved
from .scan import Scan
from .visibility import directions

# A disc counts as seen within this many of the scan's spacings, and this share of the part's size.
_SPACINGS, _SLACK = 1.2, 0.008
_STEP = 0.02  # In part sizes: a rise that can cast a shadow
# Shares of the expected surface: the most that may be in shadow, or behind an obstacle; and how
# much more than any cut along the part's axes the obstacle's edge must explain.
_MOST_SHADED, _MOST_OCCLUDED, _ASKEW = 0.3, 0.5, 0.01
_CURVED = 0.25  # An edge that is not straight hides up to this much more.
_FINE_DIRECTIONS, _NEARBY = 4096, 128
_SIDEWAYS = 0.15  # The cosine, with the line of sight, of directions across the view


class Gaps(NamedTuple):
    """What a scan should have shown of a part, but does not.

    Attributes:
        discs: `[G]`: rows of the part's outline.
        expected: How many discs it should have shown in all.
        camera: `[3]`: the direction from the part to the camera.
    """

    part: Part
    discs: Array
    expected: int
    camera: Array

    @classmethod
    def of(cls, scan: Scan, part: Part, pose: Array, discs: int | None = None) -> "Gaps":
        reach = _SPACINGS * scan.spacing + _SLACK * part.size
        placed = moved(part.outline.points[:discs], np.linalg.inv(pose))
        covered = np.isfinite(scan.tree.query(placed, distance_upper_bound=reach)[0])
        expected, camera = part.sight.expected(covered)
        return cls(part, np.flatnonzero(expected & ~covered), max(int(expected.sum()), 1), camera)

    @property
    def share(self) -> float:
        return len(self.discs) / self.expected

    def hidden_share(self, seen: Array) -> float:
        """How much of `share` a shadow or an obstacle explains, given the `[N, 3]` points seen."""
        shaded = self._shaded(seen)
        in_shadow = min(float(shaded.sum()) / self.expected, _MOST_SHADED)
        return in_shadow + self._replace(discs=self.discs[~shaded])._occluded_share(seen)

    def _shaded(self, seen: Array) -> Array:
        """bool `[G]`. Sensors lose what lies in hollows and behind steps, inside the silhouette."""
        outline = self.part.outline
        points, normals = outline.points[self.discs], outline.normals[self.discs]
        normals = normals * np.sign(normals @ self.camera)[:, None]
        rises = (seen @ normals.T).max(axis=0) - (points * normals).sum(axis=1)
        sideways = directions()[np.abs(directions() @ self.camera) < _SIDEWAYS]
        return (rises > _STEP * self.part.size) & ~self._beyond(seen, sideways.T).any(axis=1)

    def _occluded_share(self, seen: Array) -> float:
        """An obstacle's edge crosses the part at any angle.

        Where the scan ends square to the part's axes, it more likely shows a shorter part.
        """
        roughly = directions()[self._beyond(seen, directions().T).sum(axis=0).argmax()]
        nearby = directions(_FINE_DIRECTIONS)
        nearby = nearby[np.argsort(-nearby @ roughly)[:_NEARBY]]
        behind_edge = self._beyond(seen, nearby.T).sum(axis=0).max() / self.expected
        outside_box = max(self._beyond(seen, box).any(axis=1).sum() for box in self.part.boxes)
        if behind_edge < outside_box / self.expected + _ASKEW:
            return 0.0
        return min(float(behind_edge) * (1 + _CURVED), self.share, _MOST_OCCLUDED)

    def _beyond(self, seen: Array, outwards: Array) -> Array:
        """bool `[G, D]`: which discs lie past the whole scan, in each of `[3, D]` directions."""
        return self.part.outline.points[self.discs] @ outwards > (seen @ outwards).max(axis=0)
