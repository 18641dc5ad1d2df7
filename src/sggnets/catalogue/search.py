"""From the stored views that are most like a scan, to the parts that fit it best.

Each step keeps fewer poses and spends more on each, so the catalogue's size hardly matters.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..names import Array
from .gaps import Gaps
from .part import Part
from .polishing import Polisher
from .poses import moved
from .registration import Patches, align
from .scan import Scan
from .starts import Guesses, Starts
from .surface import lengths
from .verification import Fit, verify

_FIRST_PROBES, _DESCENT_PROBES = 48, 96
_FIRST_VIEWS, _DESCENDED = 384, 400
_FAR = 0.1  # In scan radii. A point that is farther off costs no more.
# By how much a guess may be worse than the best: in the field, in scan radii; and once aligned.
_FIELD_MARGIN, _ROUGH_MARGIN = 0.012, 0.008
_REACH = 0.06  # In part sizes
_NEARLY = 0.3  # A fit with a smaller share of misfits is worth another try.
_MOST_NUDGES, _PROGRESS = 3, 0.8
_QUICK_DISCS = 1024
# What a share of missing surface costs, beside the same share of points that are far off.
_MISSING_WEIGHT = 0.1


class Step(NamedTuple):
    """Which guesses a step takes up.

    Attributes:
        same: Two poses are one if they put the scan within this many of its radii.
    """

    most: int
    most_of_a_part: int
    same: float


_ALIGN, _VERIFY = Step(32, 5, 0.12), Step(8, 2, 0.06)


class Found(NamedTuple):
    cost: float
    part: int
    fit: Fit


class Search:
    """One scan's search. `parts` gives a part by its number."""

    def __init__(
        self, scan: Scan, parts: Callable[[int], Part], tolerance: float | None = None
    ) -> None:
        self._scan, self._parts, self._tolerance = scan, parts, tolerance
        self._starts = Starts(scan, parts)
        self._polisher = Polisher(scan, self._starts)
        self._taken: dict[tuple[Step, int], list[Array]] = {}

    def run(self, parts: Array, views: Array) -> list[Found]:
        """From the nearest views, in order: the best fit of each part that came close."""
        probes, nearest = self._scan.probes, slice(_FIRST_VIEWS)
        starts = self._starts.from_views(parts[nearest], views[nearest], probes[:_FIRST_PROBES])
        found = self._refine(starts.best(_DESCENDED), probes, [])
        if found[0].fit.is_flawless:
            return found
        # Once more, with more views, and a greater say for what the best pose leaves unexplained.
        unexplained = self._scan.sample[found[0].fit.suspects][: _FIRST_PROBES // 4]
        probes = np.concatenate([unexplained, probes])
        first = probes[:_FIRST_PROBES]
        groups = [self._starts.from_views(parts, views, first).best(_DESCENDED)]
        for _, part, fit in found[:2]:
            groups.append(self._starts.from_pose(part, fit.pose, first).best(_DESCENDED // 8))
        found = self._refine(Guesses.join(groups), probes, found)
        for _ in range(_MOST_NUDGES):
            cost, number, fit = found[0]
            if not 0 < fit.misfit < _NEARLY:
                break
            pose = self._polisher.nudge(self._parts(number), fit.pose, fit.tolerance)
            found = _best_of_each_part([*found, self._verified(number, pose)])
            if found[0].cost > _PROGRESS * cost:
                break
        return found

    def _refine(self, starts: Guesses, probes: Array, found: list[Found]) -> list[Found]:
        starts = self._starts.descend(starts, probes[:_DESCENT_PROBES])
        starts = self._starts.rescore(starts, probes)
        starts = starts.take(starts.costs < starts.costs.min() + _FIELD_MARGIN * self._scan.radius)
        patches, aligned, lowest = Patches.of(probes), [], np.inf
        for _, number, fit in found[:1]:
            lowest = self._rough_cost(number, fit.pose, probes, lowest)
        for number, pose in self._choose(_ALIGN, starts):
            part = self._parts(number)
            pose = align(patches, part.patches, pose, _REACH * part.size, steps=3)
            aligned.append((number, pose, cost := self._rough_cost(number, pose, probes, lowest)))
            lowest = min(lowest, cost)
        if close := [each for each in aligned if each[2] < lowest + _ROUGH_MARGIN]:
            guesses = Guesses(*map(np.array, zip(*close, strict=True)))
            for number, pose in self._choose(_VERIFY, guesses):
                pose = self._polisher.polish(self._parts(number), pose)
                found = [*found, self._verified(number, pose)]
        return _best_of_each_part(found)

    def _rough_cost(self, number: int, pose: Array, probes: Array, lowest: float) -> float:
        part = self._parts(number)
        # The fine surface shows details, but takes time to prepare.
        surface = part.surface if (_VERIFY, number) in self._taken else part.outline
        cost = self._cost_of(surface.distances(moved(probes, pose)))
        if cost < lowest + _ROUGH_MARGIN:
            cost += _MISSING_WEIGHT * Gaps.of(self._scan, part, pose, _QUICK_DISCS).share
        return float(cost)

    def _cost_of(self, distances: Array) -> Array:
        return np.square((distances / (_FAR * self._scan.radius)).clip(max=1)).mean(axis=-1)

    def _verified(self, number: int, pose: Array) -> Found:
        fit = verify(self._scan, self._parts(number), pose, self._tolerance)
        cost = fit.misfit + _MISSING_WEIGHT * fit.missing + self._cost_of(fit.distances)
        return Found(float(cost), number, fit)

    def _choose(self, step: Step, guesses: Guesses) -> Iterator[tuple[int, Array]]:
        """The best few that differ from one another, and from those that the step has had."""
        guesses, counts = guesses.take(np.argsort(guesses.costs)), Counter[int]()
        corners = moved(self._scan.probes[:4], guesses.poses) / self._scan.radius
        for number, pose, placed in zip(
            guesses.parts.tolist(), guesses.poses, corners, strict=True
        ):
            if counts[number] == step.most_of_a_part:
                continue
            taken = self._taken.setdefault((step, number), [])
            if taken and lengths(np.array(taken) - placed).max(axis=1).min() < step.same:
                continue
            taken.append(placed)
            counts[number] += 1
            yield number, pose
            if counts.total() == step.most:
                return


def _best_of_each_part(found: Iterable[Found]) -> list[Found]:
    best: dict[int, Found] = {}
    for each in sorted(found, key=lambda each: each.cost):
        best.setdefault(each.part, each)
    return list(best.values())
