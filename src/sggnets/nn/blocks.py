"""`sggnet`'s residual blocks. Each mixes a level's points and then their channels."""

import torch
from torch import Tensor, nn

from .. import ops
from ..ops._common import masked_mean
from .layers import Dense

_HEADS, _HEAD_WIDTH = 4, 24


class Residual(nn.Module):
    r"""Starts as the identity.

    .. math:: x_i \mathrel{+}= m_i, \quad x_i \mathrel{+}= h(x_i)

    Args:
        mix: The layer that gives m.
        drop_path: How often training leaves a branch out, for each cloud.
    """

    def __init__(self, mix: Dense, width: int, drop_path: float) -> None:
        super().__init__()
        self.mix = mix
        self.widen, self.narrow = Dense(width, 2 * width), Dense(2 * width, width, slope=1.0)
        self.drop_path = drop_path
        for last in (self.mix, self.narrow):
            nn.init.zeros_(last.norm.weight)

    def update(self, x: Tensor, mixture: Tensor) -> Tensor:
        x = self._add(x, mixture)
        return self._add(x, self.narrow(self.widen(x)))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if not self.training:
            return x + branch
        return x.addcmul(
            branch, nn.functional.dropout(torch.ones_like(x[:, :1, :1]), self.drop_path)
        )


class LargestStep(Dense):
    """`Dense`, with the largest step to a neighbour taken between the map and the norm."""

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:  # type: ignore[override]
        mapped = self.linear(x)
        return self.activate(ops.gather_reduce(mapped, neighbours) - mapped)


class NeighbourBlock(Residual):
    r"""Mixes neighbours without an edge tensor.

    .. math:: m_i = \mathrm{BN}(\max_j W (x_j - x_i))

    Shapes:
        x `[B, N, C]`, neighbours `[B, N, K]` -> `[B, N, C]`
    """

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__(LargestStep(width, width, slope=1.0), width, drop_path)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return self.update(x, self.mix(x, neighbours))


class SideAttention(Residual):
    r"""Attention that knows which points lie on a point's own side of each axis.

    An axis has no direction, so position p and its side s, from -1 to 1, enter only as products of
    two, which flipping the axis leaves alone. A point can thus ask for its own or the far end of
    the shape, and learns where the answer came from.

    .. math::
        a_{ij} = \operatorname{softmax}_j(q_i^T k_j / \sqrt d + r_i^T (s_i \odot s_j)), \quad
        m_i = \mathrm{BN}(W \sum_j a_{ij} [v_j, 2 (p_j - p_i) \odot s_i, s_j \odot s_i])

    Shapes:
        x `[B, N, C]`, points `[B, N, 3]` on the cloud's axes, counted bool `[B, N]`: the points
        that can be attended to -> `[B, N, C]`
    """

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__(Dense(_HEADS * (_HEAD_WIDTH + 6), width, slope=1.0), width, drop_path)
        self.project = Dense(width, _HEADS * (3 * _HEAD_WIDTH + 3), slope=1.0)

    def forward(self, x: Tensor, points: Tensor, counted: Tensor) -> Tensor:
        heads = self.project(x).unflatten(2, (_HEADS, -1)).transpose(1, 2)
        query, key, value, reach = heads.split([*[_HEAD_WIDTH] * 3, 3], dim=3)
        spread = masked_mean(points.square(), counted).sqrt().clamp_min(0.05)
        place, side = (
            each.to(heads.dtype)[:, None].expand_as(reach)
            for each in (points, (3 * points / spread).tanh())
        )
        asked = torch.cat([query / _HEAD_WIDTH**0.5, reach * side], dim=3)
        matches = asked @ torch.cat([key, side], dim=3).mT
        shares = matches.masked_fill(~counted[:, None, None], -torch.inf).softmax(3)
        found = shares @ torch.cat([value, place, side], dim=3)
        value, there, their_side = found.split([_HEAD_WIDTH, 3, 3], dim=3)
        answer = torch.cat([value, 2 * (there - place) * side, their_side * side], dim=3)
        return self.update(x, self.mix(answer.transpose(1, 2).flatten(2)))
