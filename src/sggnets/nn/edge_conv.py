"""DGCNN's EdgeConv, factorised."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import ops
from ..ops._common import at_least_float32, check_points, full_precision
from ..ops.checks import as_neighbours, check_floats
from ..ops.modules import norm_vectors, track_statistics
from .layers import Chain, fusable_layers, join


class EdgeConv(nn.Module):
    r"""EdgeConv, from "Dynamic Graph CNN for Learning on Point Clouds" (Wang et al., 2019).

    .. math:: y_i = \max_j h([x_j - x_i, x_i]), \quad
        W [x_j - x_i, x_i] = W_1 x_j + (W_2 - W_1) x_i = u_j + v_i

    So the first map runs on points, not edges. If it is the only one, no edge tensor is built:
    the norm and activation are monotone, and the batch statistics follow from neighbour sums.

    Args:
        widths: The input's channels, then those of each layer of h.

    Shapes:
        x `[B, N, widths[0]]`, neighbours `[B, N, K]` -> `[B, N, widths[-1]]`
    """

    def __init__(self, widths: Sequence[int], *, slope: float = 0.2) -> None:
        super().__init__()
        self.chain = Chain([2 * widths[0], *widths[1:]], slope=slope)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        check_points(x, "x", channels=None)
        neighbours = as_neighbours(neighbours, x, x.shape[1])
        stock = fusable_layers([self.chain])
        if stock is None or stock[0].linear.bias is not None:
            own = x[:, :, None].expand(-1, -1, neighbours.shape[2], -1)
            return self.chain(join(ops.gather(x, neighbours) - own, own)).max(2).values

        first = stock[0]
        for_offset, for_centre = first.linear.weight.chunk(2, dim=1)
        check_floats("x", x, ("B", "N", for_offset.shape[1]), for_offset)
        if len(stock) > 1:
            u, v = ops.linear(x, for_offset), ops.linear(x, for_centre - for_offset)
            *hidden, last = stock[1:]
            layers = [first.on_edges(skip=2 * x.shape[2]), *(layer.on_edges() for layer in hidden)]
            nothing, terms = x.new_empty(*neighbours.shape, 0), ops.PointTerms(0, neighbours, u, v)
            return ops.edge_chain(nothing, [*layers, last.on_edges("max")], first.slope, terms)

        # Where the norm's scale is negative the smallest edge wins, so turn those channels over.
        norm = first.norm
        vectors = norm_vectors(norm, for_offset.shape[0], for_offset)
        assert vectors is not None
        sign = torch.where(norm.weight < 0, -1.0, 1.0).to(norm.weight.dtype)
        # Taking out the mean keeps the sums of squares below free of cancellation.
        pivot = x.detach().mean((0, 1)) if norm.training else None
        x = x if pivot is None else x - pivot
        u = at_least_float32(ops.linear(x, sign[:, None] * for_offset))
        v = at_least_float32(ops.linear(x, sign[:, None] * (for_centre - for_offset)))
        with full_precision(x):
            if pivot is None:
                mean, variance = sign * vectors.mean, vectors.variance
            else:
                mean, variance = _edge_moments(u, v, neighbours)
                true_mean = sign * mean + for_centre @ pivot.to(for_centre.dtype)
                track_statistics(norm, true_mean, variance, neighbours.numel())
            scale = sign * norm.weight * (variance + norm.eps).rsqrt()
            largest = ops.gather_reduce(u, neighbours, "max") + v
            return F.leaky_relu(
                torch.addcmul(norm.bias - mean * scale, largest, scale), first.slope
            )


def _edge_moments(u: Tensor, v: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and biased variance of u_j + v_i over all edges."""
    k, edges = neighbours.shape[2], neighbours.numel()
    targets = neighbours.flatten(1)
    in_degree = torch.zeros_like(u[..., 0]).scatter_add(1, targets, u.new_ones(targets.shape))
    in_degree, sums = in_degree.flatten(), ops.gather_reduce(u, neighbours, "sum")
    mean = (in_degree @ u.flatten(0, 1) + k * v.sum((0, 1))) / edges
    squares = in_degree @ (u * u).flatten(0, 1) + k * (v * v.add(sums, alpha=2 / k)).sum((0, 1))
    return mean, (squares / edges - mean * mean).clamp_min(0)
