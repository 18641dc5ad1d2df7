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
# Noise takes no point this many tolerances off, so a few such neighbours are no chance.
_FAR, _FEWEST_FAR = 1.5, 3
_MEDIAN_OF_NORMAL = 0.6745
_MOST_MISFIT, _MOST_MISSING, _FEWEST_INLIERS = 0.003, 0.02, 0.7
_FEW_SUSPECTS = 2
_CLUMPED = 0.1  # The share of strays that lie together by chance
# A residual is clearly worse at this many times another, plus this share of the tolerance.
_WORSE, _NEGLIGIBLE = 1.1, 0.05


class Fit(NamedTuple):
    """Lengths are in the catalogue's units.

    Attributes:
        pose: From the scan to the part.
        tolerance: How far from the surface a point may be, and still fit.
        residual: The root mean square distance of the points that fit.
        inliers: The share of all points that fit.
        distances: `[M]`, for the scan's sample.
        suspects: bool `[M]`: the points that lie off the surface, as a close neighbour does.
        misfit: The share of the points that lie off it together with several neighbours. Unlike
            noise and strays, they are a shape that the part lacks.
        missing: The share of the part's side, as the camera would see it, that the scan lacks.
        hidden: As much of that as a shadow, or something in front of the part, explains.
    """

    pose: Array
    tolerance: float
    residual: float
    inliers: float
    distances: Array
    suspects: Array
    misfit: float
    missing: float
    hidden: float = 0.0

    @property
    def lies_on_part(self) -> bool:
        strays = max(1 - self.inliers - self.misfit, 0)
        return self.inliers >= _FEWEST_INLIERS and self.misfit <= _MOST_MISFIT + _CLUMPED * strays

    @property
    def is_flawless(self) -> bool:
        return (
            not self.misfit
            and self.suspects.sum() <= _FEW_SUSPECTS
            and self.missing < _MOST_MISSING / 3
        )

    def objection(self, occlusion: float) -> str | None:
        """Why this is not the part, if up to the share `occlusion` may be missing anywhere."""
        if not self.lies_on_part:
            return f"{max(self.misfit, 1 - self.inliers):.1%} of the scan lies off its surface"
        if self.missing > _MOST_MISSING + max(self.hidden, occlusion):
            return f"the scan lacks {self.missing:.0%} of the side that it shows"
        return None


def verify(scan: Scan, part: Part, pose: Array, tolerance: float | None) -> Fit:
    placed = moved(scan.sample, pose)
    offsets = part.surface.offsets(placed)
    distances = lengths(offsets)
    if tolerance is None:
        noise = min(_noise(scan, offsets), _MOST_NOISE * part.size)
        tolerance = math.hypot(_FINEST * part.size, _DEVIATIONS * noise)
    off, far_off = distances > tolerance, distances > _FAR * tolerance
    # A speck beside the part is clutter. Within its reach, it is a glimpse of a deeper surface.
    judged = scan.is_dense & (lengths(placed) < part.size / 2)
    judged[scan.kept] = True
    misfits = off[scan.neighbours].mean(axis=1) > 0.5
    misfits |= far_off & (far_off[scan.neighbours].sum(axis=1) >= _FEWEST_FAR)
    gaps = Gaps.of(scan, part, pose)
    fit = Fit(
        pose,
        tolerance,
        residual=tolerance if off.all() else math.sqrt(np.square(distances[~off]).mean()),
        inliers=float((~off).mean()),
        distances=distances,
        suspects=off & scan.is_dense & off[scan.neighbours[:, 1:3]].any(axis=1),
        misfit=float((misfits & judged).mean()),
        missing=gaps.share,
    )
    if fit.missing > _MOST_MISSING and fit.lies_on_part:
        # A stray that happens to lie on the part would pass for the scan's end.
        return fit._replace(hidden=gaps.hidden_share(placed[~off & scan.is_dense]))
    return fit


def objections(fits: Sequence[Fit], occlusion: float) -> list[str | None]:
    """For each of a scan's fits, the best first. One may pass alone, and yet be clearly worse."""
    found = [fit.objection(occlusion) for fit in fits]
    passing = [number for number, objection in enumerate(found) if objection is None]
    for number in passing[1:]:
        fit, best = fits[number], fits[passing[0]]
        is_looser = fit.residual > _WORSE * best.residual + _NEGLIGIBLE * best.tolerance
        if is_looser or fit.suspects.sum() > 2 * best.suspects.sum() + 2 * _FEW_SUSPECTS:
            found[number] = "another part fits more closely"
        elif best.missing <= _MOST_MISSING < fit.missing - best.missing - occlusion:
            found[number] = "another part fits with nothing hidden"
    return found


def _noise(scan: Scan, offsets: Array) -> float:
    """Neighbours share an error of shape or pose, so what they differ by is noise."""
    differences = lengths(offsets - offsets[scan.neighbours[:, -1]])
    return min(float(np.median(differences)) / _MEDIAN_OF_NORMAL / math.sqrt(2), 2 * scan.roughness)
