"""Whether rows of features belong to given points: nudge a point, and see which rows change."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Against rows that belong to random points. Such rows ever reach odds of x with a chance of 1 / x.
_ACCEPTING_ODDS, _REJECTING_ODDS = 1e4, 1e-3
_FEWEST_NUDGES = 12


class Sight(NamedTuple):
    """One cloud at one stage."""

    features: Tensor  # [M, C]
    points: Tensor  # [M, 3], as supposed


class Evidence:
    """A sequential test. If the points are right, a nudged point's own row is among those that
    change most; or, where pooling passes over that point, the rows of its neighbours are."""

    def __init__(self) -> None:
        self.log_odds = 0.0
        self.nudges = 0
        self.far_misses = 0
        self.near_misses = 0
        self.pointwise = True  # Whether each nudge changed exactly one row.

    def add(self, before: Sight, after: Sight, direction: Tensor, share: float) -> None:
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
        changes = (after.features - before.features).nan_to_num(0, 0, 0).norm(dim=1)[kept]
        self.pointwise &= int(changes.count_nonzero()) == 1
        if not changes.any():
            return
        if changes[own] > 0:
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
    def accepted(self) -> bool:
        if self.pointwise and self.near_misses + self.far_misses:
            return False
        return (
            self.nudges >= _FEWEST_NUDGES
            and self.log_odds >= math.log(_ACCEPTING_ODDS)
            and self.far_misses <= self.nudges / 10
        )

    @property
    def rejected(self) -> bool:
        return self.log_odds <= math.log(_REJECTING_ODDS)

    @property
    def strength(self) -> float:
        return self.log_odds / self.nudges


def radius(points: Tensor) -> float:
    """The root mean square distance of `[M, 3]` points from their centroid."""
    return float((points - points.mean(0)).square().sum(1).mean().sqrt())
