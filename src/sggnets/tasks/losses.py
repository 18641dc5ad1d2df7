"""What training minimises."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..pipeline.batch import IGNORED

# Points added to both sides of an IoU, so that a part that is rightly missing scores 1.
_SLACK = 4


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy with the share `smoothing` of each label on the other classes.

    It is zero, not NaN, if every label is ignored.
    """
    classes, labels = logits.shape[-1], labels.flatten()
    losses = F.cross_entropy(
        logits.float().reshape(-1, classes),
        labels,
        ignore_index=IGNORED,
        reduction="none",
        label_smoothing=smoothing * classes / (classes - 1),
    )
    shares = weights[labels].masked_fill(labels == IGNORED, 0)
    return (losses * shares).sum() / shares.sum().clamp_min(1e-12)


def iou_loss(logits: Tensor, labels: Tensor, parts: Tensor) -> Tensor:
    r"""One less the mean IoU of each cloud's parts, with probabilities in place of predictions.

    Cross-entropy counts points, so it neglects the small parts, which the score counts in full.

    .. math:: \mathrm{IoU} = \frac{4 + \sum_i p_i y_i}{4 + \sum_i (p_i + y_i - p_i y_i)}

    Shapes:
        logits `[B, N, C]`, labels `[B, N]`, parts `[B, P]`: the labels that each cloud can have,
        padded with `IGNORED`.
    """
    possible, known = parts != IGNORED, (labels != IGNORED)[:, None]
    own = logits.gather(2, parts.clamp_min(0)[:, None].expand(-1, labels.shape[1], -1))
    own = own.mT.contiguous().float().masked_fill(~possible[..., None], -torch.inf)
    shares = own.softmax(1).where(known, 0)
    truth = labels[:, None] == parts[..., None]
    both = shares.where(truth, 0).sum(2)
    misses = 1 - (both + _SLACK) / (shares.sum(2) + truth.sum(2) - both + _SLACK)
    return (misses.where(possible, 0).sum(1) / possible.sum(1)).mean()
