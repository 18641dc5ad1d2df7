"""Fitting the temperature."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from torch import Tensor

from ..names import Array

# The prior's deviations: of the logarithm of the temperature, and of its two slopes.
_PRIOR = np.array([1.0, 0.3, 0.03])
_MOST_DEVIATIONS = 3
_WIDEST_GAP = 1e3  # Between two logits; it stands for the infinite one of an impossible label.


class Answers(NamedTuple):
    probabilities: Tensor  # [A, C], the network's own
    hits: Tensor  # [A]: how right each counts as, from 0 to 1
    conditions: Tensor  # [A, 2]; see `Calibration.conditions`
    weights: Tensor  # [A]: beside the prior, as how many independent answers each counts


def fit_temperature(answers: Answers) -> Tensor:
    """`[3]`: the logarithm of the temperature and its two slopes, at their posterior's mode.

    Only the label's probability is fitted, since label smoothing bends the others differently.
    """
    probabilities, hits, conditions, weights = (part.double() for part in answers)
    logs = probabilities.log().sort(1, descending=True).values
    gaps = (logs[:, 1:] - logs[:, :1]).clamp_min(-_WIDEST_GAP).numpy()
    design = np.column_stack([np.ones(len(gaps)), conditions.numpy()]) * _PRIOR
    targets, shares = hits.numpy(), weights.numpy()

    def loss_and_gradient(deviations: Array) -> tuple[float, Array]:
        scaled = gaps * np.exp(-design @ deviations)[:, None]
        log_odds = -logsumexp(scaled, axis=1)
        losses = np.logaddexp(0, log_odds) - targets * log_odds
        slopes = (expit(log_odds) - targets) * (np.exp(scaled + log_odds[:, None]) * scaled).sum(1)
        loss = shares @ losses + deviations @ deviations / 2
        return loss, design.T @ (shares * slopes) + deviations

    bounds = [(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)] * len(_PRIOR)
    best = minimize(loss_and_gradient, np.zeros(len(_PRIOR)), jac=True, bounds=bounds)
    return torch.from_numpy(_PRIOR * best.x).float()
