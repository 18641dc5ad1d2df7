"""Whether a placed part explains a scan: all that the scan shows, and all that it does not."""

import math
from typing import NamedTuple

import numpy as np

from ..names import Array
from .part import Part
from .poses import moved
from .scan import Scan
from .surface import lengths

# In part sizes: the tolerance for a scan without noise, and the most noise that one may have.
_FINEST, _MOST_NOISE = 0.004, 0.015
_DEVIATIONS = 3
_MEDIAN_OF_NORMAL = 0.6745
# A disc counts as seen within this many of the scan's spacings, and this share of the size.
_SPACINGS, _SLACK = 1.2, 0.008
MOST_MISFIT, MOST_MISSING, _FEWEST_INLIERS = 0.004, 0.04, 0.7


class Fit(NamedTuple):
    """Lengths are in the catalogue's units.

    Attributes:
        pose: From the scan to the part.
        tolerance: How far from the surface a point may be, and still fit.
        residual: The root mean square distance of the points that fit.
        inliers: The share of all points that fit.
        misfits: bool `[N]`: the scan's points that lie off the surface together with their
            neighbours. Unlike noise and strays, they are a shape that the part lacks.
        missing: The share of the part's side, as the camera would see it, that the scan lacks.
    """

    pose: Array
    tolerance: float
    residual: float
    inliers: float
    misfits: Array
    missing: float

    @property
    def misfit(self) -> float:
        return float(self.misfits.mean())

    @property
    def is_flawless(self) -> bool:
        return self.misfit <= MOST_MISFIT / 4 and self.missing <= MOST_MISSING / 3

    def holds(self, occlusion: float) -> bool:
        return (
            self.inliers >= _FEWEST_INLIERS
            and self.misfit <= MOST_MISFIT
            and self.missing <= MOST_MISSING + occlusion
        )


def verify(scan: Scan, part: Part, pose: Array, tolerance: float | None) -> Fit:
    size, offsets = part.size, part.surface.offsets(moved(scan.sample, pose))
    everywhere, offsets = lengths(offsets), offsets[scan.kept]
    if tolerance is None:
        noise = min(_noise(scan, offsets), _MOST_NOISE * size)
        tolerance = math.hypot(_FINEST * size, _DEVIATIONS * noise)
    fitting = everywhere[everywhere <= tolerance]
    return Fit(
        pose,
        tolerance,
        float(np.sqrt(np.square(fitting).mean())) if len(fitting) else tolerance,
        len(fitting) / len(everywhere),
        (lengths(offsets) > tolerance)[scan.neighbours].mean(axis=1) > 0.5,
        missing_share(scan, part, pose),
    )


def _noise(scan: Scan, offsets: Array) -> float:
    """Neighbours share an error of shape or pose, so what they differ by is noise."""
    differences = lengths(offsets - offsets[scan.neighbours[:, -1]])
    return min(float(np.median(differences)) / _MEDIAN_OF_NORMAL / math.sqrt(2), 2 * scan.roughness)


def missing_share(scan: Scan, part: Part, pose: Array, discs: int | None = None) -> float:
    """This is what tells a short bolt from the head end of a long one."""
    placed = moved(part.outline.points[:discs], np.linalg.inv(pose))
    reach = _SPACINGS * scan.spacing + _SLACK * part.size
    covered = np.isfinite(scan.tree.query(placed, distance_upper_bound=reach)[0])
    expected = part.sight.expected(covered)
    return float((~covered[expected]).mean()) if expected.any() else 0.0
