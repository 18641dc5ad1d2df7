"""Layers on the edges to each centre's neighbours, pooled to the centre."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..errors import InputError
from ._common import full_precision
from .checks import as_indices, check_floats, check_operand, check_range, check_slope, describe
from .dispatch import has_kernel
from .gather import gather
from .kernels import edge_chain as kernels
from .kernels.launch import launch
from .linear import linear
from .modules import NormVectors, norm_vectors, track_statistics
from .norm_pool import norm_pool

Pooling = Literal["max", "sum"]


class EdgeLayer(NamedTuple):
    """A linear map and a batch norm; `pooling` says how its output joins the result, if it does."""

    weight: Tensor
    bias: Tensor | None
    norm: nn.BatchNorm1d
    pooling: Pooling | None = None


class PointTerms(NamedTuple):
    """The share of a layer's linear map that was done on points, before the gather."""

    layer: int
    neighbours: Tensor  # [B, M, K]
    others: Tensor  # [B, N, C]: for each edge that ends at a point
    own: Tensor | None = None  # [B, M, C]: for each edge of a centre


def edge_chain(
    edges: Tensor,
    layers: Sequence[EdgeLayer],
    slope: float = 0.0,
    terms: PointTerms | None = None,
    counts: Tensor | None = None,
) -> Tensor:
    r"""Take each edge through the layers, and concatenate the outputs of those that pool.

    .. math:: e_{ij} \leftarrow \mathrm{LeakyReLU}(\mathrm{BN}(W e_{ij} + b \,[+\, u_j + v_i])),
        \quad y_i = \max_j e_{ij}

    The kernels work on tiles that stay in the cache. Inference builds no edge tensor, and training
    keeps one for each layer but the last.

    Args:
        edges: Their first features, of which there may be none.
        layers: The last must pool. Their norms are updated as if they had been called; if one
            is not a stock `BatchNorm1d`, they are called.
        slope: Of the activation below zero, from 0 to 1.
        terms: u and v.
        counts: A centre's edges after this many are copies of its first, and need no work.

    Shapes:
        edges `[B, M, K, E]`, counts `[B, M]` -> `[B, M, the pooled layers' channels]`
    """
    check_slope(slope)
    norms = [vectors for vectors in _checked_norms(edges, layers) if vectors is not None]
    if terms is not None:
        terms = _checked_terms(terms, edges, layers)
    if counts is not None:
        counts = as_indices("counts", counts, edges.shape[:2], edges)
        check_range("counts", counts, 1, edges.shape[2])
    dtype = layers[0].weight.dtype
    if (
        not has_kernel(edges)
        or dtype not in (torch.float32, torch.float64)
        or len(norms) < len(layers)
        or any(layer.pooling == "sum" for layer in layers)
    ):
        return edge_chain_twin(edges.to(dtype), layers, slope, terms)
    batch, size, k, _ = edges.shape
    rows = edges.to(dtype).flatten(0, 1)
    if counts is None or rows.requires_grad:  # The copies need their own gradients.
        counts = torch.full((batch * size,), k)
    else:
        counts = counts.flatten()
    joined = _Joined.of(terms, layers[0].weight)
    plain = not torch.is_grad_enabled() and not any(layer.norm.training for layer in layers)
    with full_precision(edges):
        arguments = rows, layers, norms, float(slope), joined, counts
        out = _evaluate(*arguments) if plain else _train(*arguments, batch)
    if dtype == torch.float32 and torch.is_autocast_enabled("cpu"):
        out = out.to(torch.get_autocast_dtype("cpu"))
    return out.view(batch, size, -1)


def edge_chain_twin(
    edges: Tensor, layers: Sequence[EdgeLayer], slope: float, terms: PointTerms | None
) -> Tensor:
    outputs = []
    for number, (weight, bias, norm, pooling) in enumerate(layers):
        added = None
        if terms is not None and number == terms.layer:
            added = gather(terms.others, terms.neighbours)
            added = added if terms.own is None else added + terms.own[:, :, None]
        if added is not None and weight.shape[1] == 0:
            mapped = added if bias is None else added + bias
        else:
            mapped = linear(edges, weight, bias, onto=added)
        edges, largest = norm_pool(mapped, norm, slope, pool=pooling == "max")
        if pooling:
            outputs.append(largest if pooling == "max" else edges.sum(2))
    return torch.cat(outputs, dim=2)


def _checked_norms(edges: Tensor, layers: Sequence[EdgeLayer]) -> list[NormVectors | None]:
    """Check that each layer fits the one before, and give what `norm_vectors` does for each."""
    featureless = isinstance(edges, Tensor) and edges.shape[3:] == (0,)
    check_floats("edges", edges, ("B", "M", "K", 0 if featureless else "E"))
    if not (isinstance(layers, (list, tuple)) and layers):
        raise InputError(f"layers must be a list of at least one EdgeLayer, got {describe(layers)}")
    norms, width = [], edges.shape[3]
    for layer in layers:
        if not (isinstance(layer, EdgeLayer) and layer.pooling in (None, "max", "sum")):
            raise InputError("each layer must be an EdgeLayer that pools by 'max', 'sum' or None")
        weight, first = layer.weight, layers[0].weight
        check_floats("a layer's weight", weight, ("C", width), edges)
        width = weight.shape[0]
        if layer.bias is not None:
            check_floats("a layer's bias", layer.bias, (width,), edges)
        if weight.dtype != first.dtype or (
            layer.bias is not None and layer.bias.dtype != first.dtype
        ):
            raise InputError(f"all weights and biases must be {first.dtype}, as the first is")
        norms.append(norm_vectors(layer.norm, width, weight))
    if layers[-1].pooling is None:
        raise InputError("the last layer must pool")
    return norms


def _checked_terms(terms: PointTerms, edges: Tensor, layers: Sequence[EdgeLayer]) -> PointTerms:
    if not (
        isinstance(terms, PointTerms)
        and isinstance(terms.layer, int)
        and 0 <= terms.layer < len(layers)
    ):
        raise InputError(f"terms must be PointTerms for a layer from 0 to {len(layers) - 1}")
    (batch, size, k, _), weight = edges.shape, layers[terms.layer].weight
    check_operand("the terms' others", terms.others, (batch, "N", weight.shape[0]), weight)
    if terms.own is not None:
        check_operand("the terms' own", terms.own, (batch, size, weight.shape[0]), weight)
    neighbours = as_indices("neighbours", terms.neighbours, (batch, size, k), edges)
    check_range("neighbours", neighbours, 0, terms.others.shape[1] - 1)
    return PointTerms(terms.layer, neighbours, terms.others, terms.own)


class _Joined(NamedTuple):
    """`PointTerms` as the kernels take them."""

    layer: int
    others: Tensor
    neighbours: Tensor
    own: Tensor

    @staticmethod
    def of(terms: PointTerms | None, like: Tensor) -> "_Joined":
        if terms is None:
            indices = torch.empty(0, 0, dtype=torch.int64)
            return _Joined(-1, like.new_empty(0, 0, 0), indices, like.new_empty(0, 0))
        own = like.new_empty(0, 0) if terms.own is None else terms.own.flatten(0, 1).to(like.dtype)
        return _Joined(
            terms.layer, terms.others.to(like.dtype), terms.neighbours.flatten(0, 1), own
        )


def _evaluate(
    rows: Tensor,
    layers: Sequence[EdgeLayer],
    norms: Sequence[NormVectors],
    slope: float,
    joined: _Joined,
    counts: Tensor,
) -> Tensor:
    layout, parameters = [], []
    for (weight, bias, _, pooling), vectors in zip(layers, norms, strict=True):
        layout.append((weight.shape[1], len(weight), bias is not None, pooling is not None))
        parameters += [weight.flatten(), *vectors]
        parameters += [] if bias is None else [bias]
    out = rows.new_empty(len(rows), sum(width * pooled for _, width, _, pooled in layout))
    packed = np.array(layout), np.array([layer.norm.eps for layer in layers]), torch.cat(parameters)
    arguments = rows, counts, *joined[1:], joined.layer, *packed, slope, out
    work = rows.shape[1] * sum((depth + 8) * width for depth, width, _, _ in layout) // 4
    launch(kernels.evaluate, *arguments, items=len(rows), work=work)
    return out


def _train(
    x: Tensor,
    layers: Sequence[EdgeLayer],
    norms: Sequence[NormVectors],
    slope: float,
    joined: _Joined,
    counts: Tensor,
    batch: int,
) -> Tensor:
    """Each layer hands on its edges before the norm, and the norm as a scale and a shift."""
    # Threads get equal numbers of shares, and no share has centres of two clouds.
    threads, count = torch.get_num_threads(), x.shape[0] * x.shape[1]
    pieces = batch * threads // math.gcd(batch, threads)
    shares = np.arange(pieces + 1) * len(x) // pieces
    affine, outputs = x.new_empty(0, 0), []
    for number, (weight, bias, norm, pooling) in enumerate(layers):
        terms = joined if number == joined.layer else _Joined.of(None, x)
        # Norm and activation are monotone, so the winner is known before the statistics are.
        signs = torch.where(norm.weight < 0, -1.0, 1.0).to(x.dtype)
        (width, depth), last = weight.shape, number == len(layers) - 1
        # Doing without z pays only for a layer that does not narrow, and has no centres' terms.
        keep = not last or (terms is joined and not (0 < depth <= width and len(terms.own) == 0))
        x, sums, extremes = _Layer.apply(
            x, affine, weight, *terms[1:], counts, signs, shares, slope, keep, bool(pooling)
        )
        offset = 0 if bias is None else bias
        if norm.training and count > 1:
            mean, squares = sums / count
            mean, variance = mean + offset, (squares - mean * mean).clamp_min(0)
            track_statistics(norm, mean, variance, count)
        else:
            mean, variance = norms[number].mean, norms[number].variance
        scale = norm.weight * (variance + norm.eps).rsqrt()
        affine = torch.stack([scale, norm.bias + (offset - mean) * scale]).to(x.dtype)
        if pooling:
            outputs.append(F.leaky_relu(affine[1].addcmul(extremes, affine[0]), slope))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)


class _Layer(torch.autograd.Function):
    """Activation, then linear map: gives z, the sums of z and of its square, and its extremes."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        affine: Tensor,
        weight: Tensor,
        others: Tensor,
        neighbours: Tensor,
        own: Tensor,
        counts: Tensor,
        signs: Tensor,
        shares: Any,
        slope: float,
        keep: bool,
        pool: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        (count, k, depth), width, pieces = x.shape, len(weight), len(shares) - 1
        z, extremes = x.new_empty(count * keep, k, width), x.new_empty(count * pool, width)
        sums = torch.zeros(pieces, 2, width, dtype=torch.float64)
        winners = torch.empty(extremes.shape, dtype=torch.int32)
        inputs = x, counts, others, neighbours, own, affine, slope, weight, signs, shares
        ctx.size = {"items": pieces, "work": count * k * (depth + 8) * width // (4 * pieces)}
        launch(kernels.forward, *inputs, z, sums, extremes, winners, **ctx.size)
        ctx.save_for_backward(x, counts, neighbours, affine, weight, z, winners, others)
        ctx.slope, ctx.shares, ctx.own_shape = slope, shares, own.shape
        ctx.set_materialize_grads(False)
        return z, sums.sum(0), extremes

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        """Through the sums, z gets the gradient c + D z, for a vector c and a diagonal D."""
        x, counts, neighbours, affine, weight, z, winners, others = ctx.saved_tensors
        grad_z, grad_sums, grad_extremes = grads
        pieces = len(ctx.shares) - 1
        drift = x.new_zeros(2, len(weight)) if grad_sums is None else grad_sums.to(x, copy=True)
        drift[1] *= 2
        if grad_extremes is None:
            grad_extremes = x.new_zeros(winners.shape)
        grad_x = x.new_empty(x.shape) if ctx.needs_input_grad[0] or len(affine) else x[:0]
        grad_affine, grad_own = x.new_zeros(pieces, *affine.shape), x.new_zeros(ctx.own_shape)

        def run(kernel: Any, given: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            inputs = x, counts, neighbours, affine, ctx.slope, weight, *given
            won = grad_extremes, winners, ctx.shares
            launch(kernel, *inputs, *won, grad_x, grad_affine, *outputs, **ctx.size)

        if len(z):
            products = x.new_empty(pieces, *weight.shape)
            spread = x.new_zeros(pieces, *others.shape[1:])
            given = z, z[:0] if grad_z is None else grad_z, drift
            run(kernels.backward, given, (products, spread, grad_own))
            grad_weight, grad_others = products.sum(0), _by_cloud(spread, len(others))
        else:
            grad_weight, grad_others = _gradients_without_z(run, weight, others, drift, pieces)
        found = grad_x, grad_affine.sum(0), grad_weight, grad_others, None, grad_own, *[None] * 6
        return tuple(
            g if need else None for g, need in zip(found, ctx.needs_input_grad, strict=True)
        )


def _by_cloud(shares: Tensor, clouds: int) -> Tensor:
    return shares.unflatten(0, (clouds, -1)).sum(1) if 0 < clouds < len(shares) else shares


def _gradients_without_z(
    run: Callable[..., None], weight: Tensor, others: Tensor, drift: Tensor, pieces: int
) -> tuple[Tensor, Tensor]:
    r"""Those of W and u, from products on edges that have the input's width alone.

    For :math:`z = W a + u_j`, with :math:`n_j` edges to point j, whose a add up to :math:`s_j`:

    .. math::
        \nabla a = W^T c + W^T D W a + W^T D u_j, \quad
        \nabla u_j = n_j (c + D u_j) + D W s_j, \\
        \nabla W = c \sum a^T + D W \sum a a^T + D \sum_j u_j s_j^T

    The gradients through the winning edges are added to these.
    """
    (width, depth), (clouds, size, _), (constant, slopes) = weight.shape, others.shape, drift
    pulled = slopes[:, None] * weight
    pulls = torch.cat([pulled.T @ weight, drift[:1] @ weight])
    moments, won_weight = (weight.new_empty(pieces, rows, depth) for rows in (depth + 1, width))
    point_sums, won_others = (weight.new_zeros(pieces, size, each) for each in (depth + 1, width))
    given = pulls, linear(others, pulled.T) if clouds else others
    run(kernels.backward_without_z, given, (moments, point_sums, won_weight, won_others))
    lower, total = moments.sum(0).split([depth, 1])
    gram = lower.tril() + lower.tril(-1).T
    grad_weight = pulled @ gram + constant[:, None] * total + won_weight.sum(0)
    if not clouds:
        return grad_weight, others
    sums, reached = _by_cloud(point_sums, clouds).split([depth, 1], dim=2)
    grad_weight += slopes[:, None] * (others.flatten(0, 1).T @ sums.flatten(0, 1))
    grad_others = linear(sums, pulled).addcmul_(reached, constant.addcmul(slopes, others))
    return grad_weight, grad_others.add_(_by_cloud(won_others, clouds))
