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
# Shares of the expected surface: the most that may be hidden, and how much more than any cut
# along the part's axes an edge must explain.
_MOST_HIDDEN, _ASKEW = 0.5, 0.015
_CURVED = 0.25  # An edge that is not straight hides up to this much more.


class Gaps(NamedTuple):
    """The discs that a scan should have shown, `[G, 3]`, but does not; and how many it should."""

    points: Array
    expected: int

    @classmethod
    def of(cls, scan: Scan, part: Part, pose: Array, discs: int | None = None) -> "Gaps":
        points = part.outline.points[:discs]
        reach = _SPACINGS * scan.spacing + _SLACK * part.size
        placed = moved(points, np.linalg.inv(pose))
        covered = np.isfinite(scan.tree.query(placed, distance_upper_bound=reach)[0])
        expected = part.sight.expected(covered)
        return cls(points[expected & ~covered], max(int(expected.sum()), 1))

    @property
    def share(self) -> float:
        return len(self.points) / self.expected

    def hidden_share(self, seen: Array, part: Part) -> float:
        """How much of `share` something in front explains, given the `[N, 3]` points of the scan.

        An obstacle's edge crosses the part at any angle. Where the scan ends square to the part's
        axes, it more likely shows a shorter part, and none of it counts as hidden.
        """

        def beyond(outwards: Array) -> Array:
            return self.points @ outwards > (seen @ outwards).max(axis=0)

        behind_edge = beyond(directions().T).sum(axis=0).max() / self.expected
        boxes = (np.c_[axes, -axes] for axes in (np.eye(3), part.axes))
        outside_box = max(beyond(box).any(axis=1).sum() for box in boxes) / self.expected
        if behind_edge < outside_box + _ASKEW:
            return 0.0
        return min(float(behind_edge) * (1 + _CURVED), self.share, _MOST_HIDDEN)
