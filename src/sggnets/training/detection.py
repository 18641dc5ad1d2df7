"""Fitting the detector of objects that are none of the classes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..tasks.novelty import Detector, Evidence, Gaussians

# The shares of true objects that may be refused: as they are; thinned; and for resembling a kind
# of non-object.
_REFUSED, _IF_SPARSE, _AS_NON_OBJECTS = 0.05, 0.15, 0.005
# With fewer, more than `_REFUSED` of new objects would be odder than the oddest of them.
FEWEST_FOR_THRESHOLD = round(1 / _REFUSED) - 1
_RANK, _SHRINKAGE, _FOLDS = 64, 0.05, 4


class Trial(NamedTuple):
    """True objects, all shown in one way."""

    evidence: Evidence
    sparsity: Tensor
    # Which training cloud each is made from; None if they are new to the network.
    sources: Tensor | None


class Trials(NamedTuple):
    plain: Sequence[Trial]
    scans: Sequence[Trial]
    sparse: Sequence[Trial]


class _Measured(NamedTuple):
    measures: Tensor  # [B, 3]
    leads: Tensor  # [B, K]
    sparsity: Tensor  # [B]
    is_new: Tensor  # bool [B]


def fit_gaussians(embeddings: Tensor, classes: Tensor) -> Gaussians:
    embeddings, width = embeddings.double(), embeddings.shape[1]
    present, classes = classes.unique(return_inverse=True)
    centres = torch.stack([embeddings[classes == each].mean(0) for each in range(len(present))])
    offsets, mean = (embeddings - centres[classes]) / len(embeddings) ** 0.5, centres.mean(0)
    # The second is the same, and quicker for many clouds.
    if len(offsets) < width:
        _, deviations, axes = torch.linalg.svd(offsets, full_matrices=False)
        variances, axes = deviations[:_RANK] ** 2, axes[:_RANK].T
    else:
        variances, axes = torch.linalg.eigh(offsets.T @ offsets)
        variances, axes = variances.flip(0)[:_RANK].clamp_min(0), axes.flip(1)[:, :_RANK]
    total = offsets.square().sum()
    rest = (total - variances.sum()).clamp_min(0) / max(1, width - len(variances))
    # The second term is for classes whose clouds are all alike.
    floor = (_SHRINKAGE * total + 1e-4 * (centres - mean).square().sum(1).mean() + 1e-8) / width
    lengths = (1 - ((rest + floor) / (variances + floor)).sqrt()).clamp_min(0).sqrt()
    gaussians = Gaussians(mean, (rest + floor).sqrt(), axes * lengths, centres, centres)
    centres = gaussians.whiten(centres)
    between = torch.linalg.inv(centres @ centres.T + len(centres) * torch.eye(len(centres)))
    return Gaussians._make(each.float() for each in (*gaussians[:3], centres, between))


def fit_detector(
    embeddings: Tensor, classes: Tensor, trials: Trials, non_objects: Sequence[Evidence]
) -> Detector:
    """From the training clouds' embeddings, in order of class, and non-objects of each kind."""
    kinds = torch.stack([each.embeddings.mean(0) for each in non_objects])
    gaussians, folds = fit_gaussians(embeddings, classes), []
    if any(trial.sources is not None for trial in trials.plain):
        fold_of = torch.arange(len(classes)) % _FOLDS
        others = (fold_of != fold for fold in range(_FOLDS))
        folds = [fit_gaussians(embeddings[rows], classes[rows]) for rows in others]
    plain, scans, sparse = (_measure(each, gaussians, folds, kinds) for each in trials)

    spread = torch.cat([plain.measures, scans.measures]).std(0)
    weights = (1 / spread).where(spread > 1e-3, 0)
    scores = plain.measures @ weights
    threshold = _bound(scores, _REFUSED)
    if folds:  # The network knows its training clouds too well, and their scans less so.
        stand_ins = _bound(scans.measures @ weights, _REFUSED)
        threshold = torch.cat([threshold[None], stand_ins[None], scores[plain.is_new]]).max()
    threshold = threshold + 1e-3  # So that rounding refuses no copy of the cloud that set it.
    needed = ((sparse.measures @ weights - threshold) / sparse.sparsity)[sparse.sparsity > 0.5]
    allowance = _bound(needed, _IF_SPARSE).clamp_min(0) if len(needed) else torch.zeros(())

    centres = gaussians.whiten(kinds)
    own_leads = [
        gaussians.leads(gaussians.whiten(each.embeddings), centre[None]).median()
        for each, centre in zip(non_objects, centres, strict=True)
    ]
    true_leads = torch.cat([plain.leads, scans.leads, sparse.leads]).quantile(
        1 - _AS_NON_OBJECTS, dim=0
    )
    # A kind that a class resembles, as a pole does a line, gets a margin that none reaches.
    margins = true_leads.maximum(0.1 * torch.stack(own_leads)).clamp_min(1)
    return Detector(gaussians, weights, threshold, allowance, centres, margins)


def _measure(
    trials: Sequence[Trial], gaussians: Gaussians, folds: Sequence[Gaussians], kinds: Tensor
) -> _Measured:
    """A training cloud is measured by Gaussians that were fitted without it."""
    parts = []
    for evidence, sparsity, sources in trials:
        for number, fitted in enumerate([gaussians] if sources is None else folds):
            rows = slice(None) if sources is None else sources % _FOLDS == number
            whitened = fitted.whiten(evidence.embeddings[rows])
            measures = fitted.measures(whitened, evidence.energies[rows])
            leads = fitted.leads(whitened, fitted.whiten(kinds))
            is_new = torch.full((len(whitened),), sources is None)
            parts.append((measures, leads, sparsity[rows], is_new))
    return _Measured._make(map(torch.cat, zip(*parts, strict=True)))


def _bound(values: Tensor, share: float) -> Tensor:
    """What a further value exceeds with a chance of at most `share`; or the largest of too few."""
    rank = math.ceil((len(values) + 1) * (1 - share))
    return values.kthvalue(min(rank, len(values))).values
