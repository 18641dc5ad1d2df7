"""Looking at a cloud three times, each time with another of its own axes taken for up.

Most of what invariance costs is not knowing which way is up. A cloud's own axes come by falling
variance, so up is the first for a wardrobe and the last for a bed. With one set of weights for all
three guesses, what is learned of one shape's legs or top holds for the others too.

The guesses lie along the batch, as `[3 B, ...]`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import ops
from ..ops._common import full_precision
from ..ops.host import send
from .layers import Dense, Linear

# The guess comes first, and the other two keep their order.
_ORDERS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))
GUESSES = len(_ORDERS)


class Guesses(nn.Module):
    """Features as they are under each guess.

    Args:
        triples: Where each run of three channels begins that has one for each axis.
        handed: The channels that change sign in a mirror, as they do when two axes swap.

    Shapes:
        `[B, ..., channels]` -> `[3 B, ..., channels]`
    """

    def __init__(self, channels: int, triples: Sequence[int], handed: Sequence[int] = ()) -> None:
        super().__init__()
        with torch.device("cpu"):  # They are no weights, so loading would not fill them in.
            columns = torch.arange(channels).repeat(GUESSES, 1)
            for start in triples:
                columns[:, start : start + 3] = start + torch.tensor(_ORDERS)
            self.permutations = torch.eye(channels)[columns]
            self.permutations[1, list(handed)] *= -1

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):  # A product is several times quicker than indexing such short rows.
            others = send(self.permutations[1:].to(x.dtype), x.device)
            return torch.cat([x, *(ops.linear(x, each) for each in others.unbind())])


def for_each_guess(x: Tensor) -> Tensor:
    """What is the same under all, `[B, ...]` -> `[3 B, ...]`."""
    return torch.cat([x] * GUESSES)


class Exchange(nn.Module):
    r"""Tells each guess what the others found at the same point.

    .. math:: x_g \mathrel{+}= W \operatorname{mean}_h x_h

    Shapes:
        `[3 B, N, C]` -> `[3 B, N, C]`
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        guesses = x.unflatten(0, (GUESSES, -1))
        return (guesses + self.linear(guesses.mean(0))).flatten(0, 1)


class Verdict(nn.Module):
    r"""Weighs the guesses by how convincing each looks. No label says which is right.

    .. math:: z_g = h(x_g), \quad y = \sum_g \operatorname{softmax}_g(w^T z_g) \, z_g

    Shapes:
        `[3 B, in_channels]` -> `[B, out_channels]`
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels)
        self.merit = nn.Linear(out_channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        guesses = self.dense(x).unflatten(0, (GUESSES, -1))
        return (guesses * self.merit(guesses).softmax(0)).sum(0)
