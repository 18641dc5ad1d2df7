"""First guesses at a scan's pose on a part: many, and cheap to try in the part's field."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..names import Array
from .field import as_columns
from .part import Part
from .poses import distinct_rotations, moved, pose_of, spins
from .scan import Scan

_CROWDING = 0.005
_TRIES = np.r_[np.zeros((1, 6)), np.eye(6), -np.eye(6)]
_SLIDES = (0.1, 0.06, 0.04)
_TURNS, _TURNS_A_VIEW = 96, 3
# Each step of the descent: its length in radians or scan radii, and the share of guesses it keeps.
_STEPS = ((0.12, 1), (0.12, 0.8), (0.08, 0.7), (0.06, 0.7), (0.04, 0.8), (0.03, 1), (0.02, 1))


class Guesses(NamedTuple):
    parts: Array  # [G]: their numbers
    poses: Array  # [G, 4, 4]: from the scan to the part
    costs: Array  # [G]

    @classmethod
    def join(cls, groups: list["Guesses"]) -> "Guesses":
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def take(self, rows: Array) -> "Guesses":
        return Guesses(*(column[rows] for column in self))

    def best(self, count: int) -> "Guesses":
        """A part's many good guesses, as a symmetric one has, must not crowd out another's few."""
        order = np.lexsort([self.costs, self.parts])
        ranks = np.arange(len(order)) - np.searchsorted(self.parts[order], self.parts[order])
        return self.take(order[np.argsort(self.costs[order] * (1 + _CROWDING * ranks))[:count]])


@cache
def _turns(steps: int, at_random: int) -> Array:
    """The symmetries that parts and views commonly have, and some other rotations."""
    others = Rotation.random(at_random, np.random.default_rng(0)).as_matrix()
    cube = Rotation.create_group("O").as_matrix()
    return distinct_rotations(np.concatenate([spins(steps), cube, others]))


def _by_part(numbers: Array) -> Iterator[tuple[int, Array]]:
    return ((number, np.flatnonzero(numbers == number)) for number in np.unique(numbers).tolist())


def _downhill(costs: Array) -> Array:
    """From the `[G, 13]` costs of `_TRIES`: the `[G, 6]` steps, each of at most one try."""
    here, ahead, behind = np.split(costs, [1, 7], axis=1)
    slopes = behind - ahead
    curves = np.maximum(2 * (ahead + behind - 2 * here), np.abs(slopes))
    return slopes / np.where(curves, curves, 1)


class Starts:
    """Makes and improves guesses for one scan. Their cost is the mean distance of some probes."""

    def __init__(self, scan: Scan, parts: Callable[[int], Part]) -> None:
        self._parts, self._radius = parts, scan.radius
        _, centre, self._axes, samples = (each[0].double().numpy() for each in scan.described)
        # The signs of principal axes are arbitrary, and so are any two along which it spreads
        # alike. So a view of the same side may have any frame that keeps the scan's ellipsoid.
        shape, turns = np.diag(samples.std(axis=0)), _turns(24, 600)
        changes = np.linalg.norm(turns @ shape @ turns.swapaxes(1, 2) - shape, axis=(1, 2))
        rotations = turns[np.argsort(changes)[:_TURNS]] @ self._axes.T
        self._frames = pose_of(rotations, -rotations @ centre * scan.radius)

    def from_views(self, parts: Array, views: Array, probes: Array) -> Guesses:
        """Lay the scan's frames on those of stored views."""
        columns = as_columns(moved(probes, self._frames))
        stored, costs = np.empty((len(views), 4, 4)), np.empty((len(views), _TURNS))
        for number, rows in _by_part(parts):
            part = self._parts(number)
            stored[rows] = part.frames[views[rows]]
            costs[rows] = part.field.costs(stored[rows], columns)
        best = np.argpartition(costs, _TURNS_A_VIEW, axis=1)[:, :_TURNS_A_VIEW]
        poses = (stored[:, None] @ self._frames[best]).reshape(-1, 4, 4)
        lowest = np.take_along_axis(costs, best, axis=1).ravel()
        return Guesses(parts.repeat(_TURNS_A_VIEW), poses, lowest)

    def from_pose(self, number: int, pose: Array, probes: Array) -> Guesses:
        """Turn a placed scan about the part's axes, since it may be symmetric but for a detail."""
        part, turns = self._parts(number), _turns(48, 1)
        centre = part.outline.points.mean(axis=0)
        principal = part.axes @ turns @ part.axes.T
        about_both = [pose_of(turns, np.zeros(3)), pose_of(principal, centre - principal @ centre)]
        poses = np.concatenate(about_both) @ pose
        costs = part.field.costs(poses, as_columns(probes[None]))[:, 0]
        return Guesses(np.full(len(poses), number), poses, costs)

    def descend(self, guesses: Guesses, probes: Array) -> Guesses:
        """Try a step each way along and about each axis, and go where the parabolas are lowest."""
        for length, share in _STEPS:
            costs = self._costs(guesses, moved(probes, self._motions(length * _TRIES)))
            poses = guesses.poses @ self._motions(length * _downhill(costs))
            guesses = Guesses(guesses.parts, poses, costs.min(axis=1))
            guesses = guesses.best(round(share * len(poses)))
        return guesses

    def slide(self, part: Part, pose: Array, probes: Array, reach: float) -> Array:
        """The same descent on the true surface, for a scan that only its rim holds in place.

        ICP hardly moves such a scan, since all its other points are content where they are.
        """
        for length in _SLIDES:
            placed = moved(probes, pose @ self._motions(length * _TRIES))
            distances = part.surface.distances(placed.reshape(-1, 3)).reshape(1, len(_TRIES), -1)
            costs = np.square(distances.clip(max=reach)).sum(axis=2)
            pose = pose @ self._motions(length * _downhill(costs))[0]
        return pose

    def rescore(self, guesses: Guesses, probes: Array) -> Guesses:
        return guesses._replace(costs=self._costs(guesses, probes[None])[:, 0])

    def _motions(self, steps: Array) -> Array:
        turns, shifts = steps[:, :3] @ self._axes.T, steps[:, 3:] @ self._axes.T
        return pose_of(Rotation.from_rotvec(turns).as_matrix(), shifts * self._radius / 2)

    def _costs(self, guesses: Guesses, clouds: Array) -> Array:
        columns, costs = as_columns(clouds), np.empty((len(guesses.parts), len(clouds)))
        for number, rows in _by_part(guesses.parts):
            costs[rows] = self._parts(number).field.costs(guesses.poses[rows], columns)
        return costs
