"""What matching a scan gives."""

from dataclasses import dataclass, fields
from typing import Any

from ..names import Array


@dataclass(frozen=True, eq=False)
class Candidate:
    """A part in its best pose on a scan. Lengths are in the scan's units.

    Attributes:
        part: Its file's name, without the suffix.
        pose: `[4, 4]`, rigid: from the part's coordinates, times `Match.scale`, to the scan's.
        residual: The root mean square distance to its surface, of the points that fit.
        inliers: The share of the scan's points that fit.
        tolerance: How far from the surface a point may be, and still fit.
        missing: The share of the part's visible side that the scan lacks.
        objection: Why it is not the scan's part, or None if it may be.
    """

    part: str
    pose: Array
    residual: float
    inliers: float
    tolerance: float
    missing: float
    objection: str | None

    def summary(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"pose": self.pose.tolist()}


@dataclass(frozen=True, eq=False)
class Match:
    """The part that a scan shows, if any.

    Attributes:
        candidates: The parts that came close, the best first.
        scale: The length of a catalogue's unit in the scan's units.
    """

    candidates: tuple[Candidate, ...]
    scale: float

    @property
    def best(self) -> Candidate | None:
        """The first candidate, unless it does not fit."""
        return None if self.candidates[0].objection else self.candidates[0]

    @property
    def part(self) -> str | None:
        """The part's name, or None if nothing fits. So are `pose`, `residual` and `inliers`."""
        return self.best.part if self.best else None

    @property
    def pose(self) -> Array | None:
        """`[4, 4]`, from the part's coordinates to the scan's."""
        return self.best.pose if self.best else None

    @property
    def residual(self) -> float | None:
        """The root mean square distance to the part, of the points that fit."""
        return self.best.residual if self.best else None

    @property
    def inliers(self) -> float | None:
        """The share of the scan's points that fit."""
        return self.best.inliers if self.best else None

    @property
    def runners_up(self) -> tuple[Candidate, ...]:
        """The candidates other than `best`."""
        return self.candidates[1:] if self.best else self.candidates

    @property
    def ambiguous(self) -> list[str]:
        """If this view cannot tell some parts apart, all of them, `part` first; else empty."""
        fitting = [each.part for each in self.candidates if not each.objection]
        return fitting if len(fitting) > 1 else []

    def summary(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        best = self.best.summary() if self.best else {}
        names = [field.name for field in fields(Candidate) if field.name != "objection"]
        return {name: best.get(name) for name in names} | {
            "scale": self.scale,
            "ambiguous": self.ambiguous,
            "runners_up": [each.summary() for each in self.runners_up],
        }
