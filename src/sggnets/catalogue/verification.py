"""Whether a placed part explains a scan: all that the scan shows, and all that it does not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..names import Array
from .gaps import Gaps
from .part import Part
from .poses import moved
from .scan import Scan
from .surface import lengths

# In part sizes: the tolerance for a scan without noise, and the most noise that one may have.
_FINEST, _MOST_NOISE = 0.004, 0.015
_DEVIATIONS = 3
_MEDIAN_OF_NORMAL = 0.6745
_MOST_MISFIT, _MOST_MISSING, _FEWEST_INLIERS = 0.004, 0.03, 0.7
# A residual is clearly worse at this many times another, plus this share of the tolerance.
_WORSE, _NEGLIGIBLE = 1.1, 0.05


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
        hidden: As much of that as something in front of the part explains.
    """

    pose: Array
    tolerance: float
    residual: float
    inliers: float
    misfits: Array
    missing: float
    hidden: float

    @property
    def misfit(self) -> float:
        return float(self.misfits.mean())

    @property
    def is_flawless(self) -> bool:
        return self.misfit <= _MOST_MISFIT / 4 and self.missing <= _MOST_MISSING / 3

    def objection(self, occlusion: float) -> str | None:
        """Why this is not the part, if up to the share `occlusion` may be missing anywhere."""
        if self.misfit > _MOST_MISFIT or self.inliers < _FEWEST_INLIERS:
            return f"{max(self.misfit, 1 - self.inliers):.1%} of the scan lies off its surface"
        if self.missing > _MOST_MISSING + max(self.hidden, occlusion):
            return f"the scan lacks {self.missing:.0%} of the side that it shows"
        return None


def verify(scan: Scan, part: Part, pose: Array, tolerance: float | None) -> Fit:
    placed = moved(scan.sample, pose)
    offsets = part.surface.offsets(placed)
    distances = lengths(offsets)
    if tolerance is None:
        noise = min(_noise(scan, offsets[scan.kept]), _MOST_NOISE * part.size)
        tolerance = math.hypot(_FINEST * part.size, _DEVIATIONS * noise)
    fitting = distances <= tolerance
    residual = math.sqrt(np.square(distances[fitting]).mean()) if fitting.any() else tolerance
    misfits = (~fitting[scan.kept])[scan.neighbours].mean(axis=1) > 0.5
    gaps, hidden = Gaps.of(scan, part, pose), 0.0
    if gaps.share > _MOST_MISSING and misfits.mean() <= _MOST_MISFIT and fitting[scan.kept].any():
        hidden = gaps.hidden_share(placed[scan.kept[fitting[scan.kept]]], part)
    return Fit(pose, tolerance, residual, float(fitting.mean()), misfits, gaps.share, hidden)


def objections(fits: Sequence[Fit], occlusion: float) -> list[str | None]:
    """For each of a scan's fits, the best first. One may pass alone, and yet be clearly worse."""
    found = [fit.objection(occlusion) for fit in fits]
    passing = [number for number, objection in enumerate(found) if objection is None]
    for number in passing[1:]:
        fit, best = fits[number], fits[passing[0]]
        if fit.residual > _WORSE * best.residual + _NEGLIGIBLE * best.tolerance:
            found[number] = "another part fits more closely"
    return found


def _noise(scan: Scan, offsets: Array) -> float:
    """Neighbours share an error of shape or pose, so what they differ by is noise."""
    differences = lengths(offsets - offsets[scan.neighbours[:, -1]])
    return min(float(np.median(differences)) / _MEDIAN_OF_NORMAL / math.sqrt(2), 2 * scan.roughness)
