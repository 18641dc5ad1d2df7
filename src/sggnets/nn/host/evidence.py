"""Whether rows of features belong to given points, from how they answer changes of the input."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Against rows that belong to random points. Such rows ever reach odds of x with a chance of 1 / x.
_ACCEPTING_ODDS, _REJECTING_ODDS = 1e4, 1e-3
_FEWEST_NUDGES, _FEWEST_REORDERED_ROWS = 12, 32


class Sight(NamedTuple):
    """One cloud at one stage."""

    features: Tensor  # [M, C]
    points: Tensor  # [M, 3], as supposed


class Evidence:
    """Either of two tests can show that the points are right.

    If the rows follow their points into a new order, that is proof. A stage that samples, or
    depends on order, needs a sequential test instead: a nudged point's own row is among those
    that change most, or, where pooling passes over that point, the rows of its neighbours are.
    """

    def __init__(self) -> None:
        self.follows_order = True
        self.reordered_rows = 0
        self.log_odds = 0.0
        self.nudges = 0
        self.far_misses = 0
        self.near_misses = 0
        self.pointwise = True  # Whether each nudge changed exactly one row.

    def add_reordering(self, before: Sight, after: Sight) -> None:
        (points, old), (same, new) = (
            sight.points.unique(dim=0, return_inverse=True) for sight in (before, after)
        )
        is_comparable = before.features.shape == after.features.shape and len(old) > 2
        if not (is_comparable and len(points) == len(old) and torch.equal(points, same)):
            self.follows_order = False
        elif moved := int((old != new).sum()):
            by_point = after.features[new.argsort()] - before.features[old.argsort()]
            by_row = after.features - before.features
            self.follows_order &= bool(by_point.norm() < 0.01 * by_row.norm())
            self.reordered_rows += moved

    def add_nudge(self, before: Sight, after: Sight, direction: Tensor, share: float) -> None:
        """Weigh a nudge along a unit `direction`, by a `share` of the input's radius."""
        if before.features.shape != after.features.shape or len(before.points) < 2:
            return
        steps = after.points - before.points
        lengths = steps.norm(dim=1)
        # A nudge can tip a sampler into choosing other points, whose rows show nothing.
        kept = lengths <= 10 * share * radius(before.points)
        if kept.sum() < 0.9 * len(kept):
            return
        steps, lengths, points = steps[kept], lengths[kept], before.points[kept]
        own = int(lengths.argmax())
        stands_out = lengths[own] > 3 * lengths.median()
        if not (stands_out and steps[own] @ direction > 0.9 * lengths[own]):
            return
        shifts = (after.features - before.features).nan_to_num(0, 0, 0)[kept]
        if shifts.any(1).all() and len(shifts) > 2:  # Attention and norms move all rows alike.
            shifts = shifts - shifts.median(0).values
        changes = shifts.norm(dim=1)
        self.pointwise &= int(changes.count_nonzero()) == 1
        if not changes.any():
            return
        if changes[own] > 0.01 * changes.max():
            rank = int((changes >= changes[own]).sum())
        else:
            distances = (points - points[own]).norm(dim=1)
            rank = int((distances <= distances[changes.argmax()]).sum())
            if rank > max(8, len(points) / 3):
                self.far_misses += 1
            else:
                self.near_misses += 1
        # With the right points, the chance of a rank is taken to fall as 1 / rank.
        total = float((1 / torch.arange(1, len(points) + 1)).sum())
        self.log_odds += math.log(len(points) / (rank * total))
        self.nudges += 1

    @property
    def proven(self) -> bool:
        return self.follows_order and self.reordered_rows >= _FEWEST_REORDERED_ROWS

    @property
    def accepted(self) -> bool:
        if self.proven:
            return True
        if self.pointwise and self.near_misses + self.far_misses:
            return False
        return (
            self.nudges >= _FEWEST_NUDGES
            and self.log_odds >= math.log(_ACCEPTING_ODDS)
            and self.far_misses <= self.nudges / 10
        )

    @property
    def rejected(self) -> bool:
        is_promising = self.follows_order and self.reordered_rows > 0
        return self.log_odds <= math.log(_REJECTING_ODDS) and not is_promising

    @property
    def strength(self) -> float:
        return math.inf if self.proven else self.log_odds / self.nudges


def radius(points: Tensor) -> float:
    """The root mean square distance of `[M, 3]` points from their centroid."""
    return float((points - points.mean(0)).square().sum(1).mean().sqrt())
