"""From the stored views that are most like a scan, to the parts that fit it best.

Each step keeps fewer poses and spends more on each, so the catalogue's size hardly matters.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..names import Array
from .gaps import Gaps
from .part import Part
from .poses import moved
from .registration import Patches, align, settle
from .scan import Scan
from .starts import Guesses, Starts
from .surface import lengths
from .verification import Fit, verify

_FIRST_PROBES, _DESCENT_PROBES, _SETTLED_POINTS = 48, 96, 800
_DESCENDED = 400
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


_ALIGN, _VERIFY = Step(24, 6, 0.12), Step(5, 2, 0.06)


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
        self._taken: dict[tuple[Step, int], list[Array]] = {}
        self._lowest = np.inf

    def run(self, parts: Array, views: Array) -> list[Found]:
        """The best fit of each part that came close, the best first."""
        probes = self._scan.points[self._scan.probes]
        starts = self._starts.from_views(parts, views, probes[:_FIRST_PROBES])
        found = self._refine(starts.best(_DESCENDED), probes)
        if not found[0].fit.is_flawless:
            # Once more, with a greater say for what the best pose leaves unexplained.
            misfits = self._scan.points[found[0].fit.misfits][: _FIRST_PROBES // 4]
            probes = np.concatenate([misfits, probes])
            first = probes[:_FIRST_PROBES]
            groups = [self._starts.from_views(parts, views, first).best(_DESCENDED)]
            for _, part, fit in found[:2]:
                groups.append(self._starts.from_pose(part, fit.pose, first).best(_DESCENDED // 8))
            found += self._refine(Guesses.join(groups), probes)
        return _best_of_each_part(found)

    def _refine(self, starts: Guesses, probes: Array) -> list[Found]:
        starts = self._starts.rescore(
            self._starts.descend(starts, probes[:_DESCENT_PROBES]), probes
        )
        starts = starts.take(starts.costs < starts.costs.min() + 0.012 * self._scan.radius)
        patches, aligned = Patches.of(probes), []
        for number, pose in self._choose(_ALIGN, starts):
            part = self._parts(number)
            pose = align(patches, part.patches, pose, reach=0.06 * part.size, steps=3)
            distances = part.outline.distances(moved(probes, pose)) / (0.1 * self._scan.radius)
            cost = np.square(distances.clip(max=1)).mean()
            if cost < self._lowest + 0.02:
                cost += _MISSING_WEIGHT * Gaps.of(self._scan, part, pose, _QUICK_DISCS).share
                self._lowest = min(self._lowest, cost)
                aligned.append((number, pose, cost))
        if not aligned:
            return []
        guesses = Guesses(*map(np.array, zip(*aligned, strict=True)))
        guesses = guesses.take(guesses.costs < self._lowest + 0.008)
        return _best_of_each_part(self._verified(*each) for each in self._choose(_VERIFY, guesses))

    @cached_property
    def _patches(self) -> Patches:
        return Patches.of(self._scan.points[:_SETTLED_POINTS])

    def _verified(self, number: int, pose: Array) -> Found:
        part, points = self._parts(number), self._scan.points[:_SETTLED_POINTS]
        pose = align(self._patches, part.patches, pose, reach=0.04 * part.size, steps=4)
        pose = settle(points, self._patches, part.surface, pose, reach=0.02 * part.size)
        fit = verify(self._scan, part, pose, self._tolerance)
        cost = fit.misfit + _MISSING_WEIGHT * fit.missing + fit.residual / self._scan.radius
        return Found(cost, number, fit)

    def _choose(self, step: Step, guesses: Guesses) -> Iterator[tuple[int, Array]]:
        """The best few that differ from one another, and from those that the step has had."""
        guesses, counts = guesses.best(len(guesses.costs)), Counter[int]()
        corners = moved(self._scan.points[self._scan.probes[:4]], guesses.poses) / self._scan.radius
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
