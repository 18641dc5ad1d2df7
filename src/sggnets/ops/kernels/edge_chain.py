"""Kernels of `edge_chain`. An empty array stands for an absent one.

Edges are `[R, K, C]`, of which centre r uses the first `counts[r]`. The edges of a few centres at
a time are packed into a tile. `others` is `[B, N, C]`, `neighbours` `[R, K]` and `own` `[R, C]`.
"""

import numpy as np

from .launch import Array, inner, kernel
from .product import add_outer_products, multiply, new_tile, transpose
from .simd import LANES, add_to, full, lane_numbers, leaky, load, maximum, padded, store, where

_TILE = 96


@inner
def _pack(
    x: Array, counts: Array, affine: Array, slope: float, tile: Array, start: int, stop: int
) -> tuple[int, int]:
    """Fill the tile with activated edges from centre `start` on; return the next one, and rows."""
    _, k, channels = x.shape
    rows = 0
    while start < stop and rows + counts[start] <= len(tile):
        for slot in range(counts[start]):
            for first in range(0, channels, LANES):
                left = channels - first
                value = load(x, (start * k + slot) * channels + first, left)
                if affine.size:
                    value = value * load(affine, first, left) + load(affine, channels + first, left)
                    value = leaky(value, slope)
                store(tile, (rows + slot) * tile.shape[1] + first, LANES, value)
        rows += counts[start]
        start += 1
    return start, rows


@inner
def _join(
    tile: Array,
    counts: Array,
    others: Array,
    neighbours: Array,
    own: Array,
    k: int,
    start: int,
    stop: int,
) -> None:
    """Add to each edge of the tile its neighbour's and its centre's terms.

    Unless `k` is 0, a centre's first edge also gets those of the copies that fill it up to `k`.
    """
    clouds, size, channels = others.shape
    at = 0
    for centre in range(start, stop):
        base = centre // (len(counts) // clouds) * size
        for slot in range(counts[centre]):
            source = (base + neighbours[centre, slot]) * channels
            copies = 1 if slot or not k else k - counts[centre] + 1
            for first in range(0, channels, LANES):
                term = load(others, source + first, channels - first)
                if own.size:
                    term += load(own, centre * channels + first, channels - first)
                add_to(tile, at + first, LANES, term * copies)
            at += tile.shape[1]


@inner
def _transposed(weight: Array) -> Array:
    out = new_tile(weight, padded(weight.shape[1]), weight.shape[0])
    transpose(weight, out)
    return out


@kernel
def evaluate(
    edges: Array,
    counts: Array,
    others: Array,
    neighbours: Array,
    own: Array,
    joined: int,
    layout: Array,
    epsilons: Array,
    parameters: Array,
    slope: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """The whole chain on running statistics. No edge tensor leaves the cache.

    A row of `layout` has a layer's input and output widths, whether it has a bias, and whether it
    is pooled. `parameters` has each layer's weight, gain, offset, mean, variance and any bias.
    """
    widest, last = layout[:, :2].max(), len(layout) - 1
    scales, shifts = new_tile(edges, len(layout), widest), new_tile(edges, len(layout), widest)
    weights, at = [], 0
    for layer, (depth, width, biased, _) in enumerate(layout):
        weights.append(_transposed(parameters[at : at + width * depth].reshape(width, depth)))
        at += width * depth
        norm = parameters[at : at + (4 + biased) * width].reshape(4 + biased, width)
        at += norm.size
        for channel in range(width):
            scale = norm[0, channel] / np.sqrt(norm[3, channel] + epsilons[layer])
            mean = norm[2, channel] - (norm[4, channel] if biased else 0)
            scales[layer, channel], shifts[layer, channel] = scale, norm[1, channel] - mean * scale

    height = max(_TILE, edges.shape[1])
    x, y = new_tile(edges, height, widest), new_tile(edges, height, widest)
    stride, unchanged = x.shape[1], x[:0]
    while start < stop:
        end, rows = _pack(edges, counts, unchanged, slope, x, start, stop)
        column = 0
        for layer in range(len(layout)):
            depth, width, pooled = layout[layer, 0], layout[layer, 1], layout[layer, 3]
            multiply(x, weights[layer], y, rows, depth, width)
            if layer == joined:
                _join(y, counts, others, neighbours, own, np.intp(0), start, end)
            for first in range(0, width, LANES):
                scale = load(scales, layer * scales.shape[1] + first, LANES)
                shift = load(shifts, layer * scales.shape[1] + first, LANES)
                at = first
                for centre in range(start, end):
                    best, total = full(y, -np.inf), full(y, 0)
                    for _ in range(counts[centre]):
                        value = load(y, at, LANES) * scale + shift
                        best, total = maximum(value, best), total + value
                        if layer < last:
                            store(y, at, LANES, leaky(value, slope))
                        at += stride
                    if pooled:  # The sum shows a NaN that the maximum has passed over.
                        best = leaky(where(total != total, total, best), slope)
                        store(out, centre * out.shape[1] + column + first, width - first, best)
            column += pooled * width
            x, y = y, x
        start = end


@kernel
def forward(
    x: Array,
    counts: Array,
    others: Array,
    neighbours: Array,
    own: Array,
    affine: Array,
    slope: float,
    weight: Array,
    signs: Array,
    shares: Array,
    z: Array,
    sums: Array,
    extremes: Array,
    winners: Array,
    start: int,
    stop: int,
) -> None:
    """One layer: `z = weight @ leaky(affine[0] * x + affine[1])`, with any joined terms.

    Share s has the centres from `shares[s]`; `sums[s]` gets the sums of z and of its square.
    `extremes` gets the z that is largest when multiplied by `signs`, and `winners` its edge.
    """
    (width, depth), k = weight.shape, x.shape[1]
    right, tile_sums = _transposed(weight), new_tile(x, 2, width)
    a, y = new_tile(x, max(_TILE, k), depth), new_tile(x, max(_TILE, k), width)
    for share in range(start, stop):
        begin = shares[share]
        while begin < shares[share + 1]:
            end, rows = _pack(x, counts, affine, slope, a, begin, shares[share + 1])
            multiply(a, right, y, rows, depth, width)
            if others.size:
                _join(y, counts, others, neighbours, own, np.intp(0), begin, end)
            for first in range(0, width, LANES):
                left, at = width - first, first
                sign, total, squares = load(signs, first, left), full(y, 0), full(y, 0)
                for centre in range(begin, end):
                    value = load(y, at, LANES)  # The first edge stands for the padding too.
                    total += value * (k - counts[centre])
                    squares += value * value * (k - counts[centre])
                    best, winner = value * sign, lane_numbers() * 0
                    for slot in range(counts[centre]):
                        value = load(y, at, LANES)
                        total += value
                        squares += value * value
                        winner = where(value * sign > best, slot, winner)
                        best = maximum(value * sign, best)
                        at += y.shape[1]
                    if extremes.size:
                        best = where(total != total, total, best * sign)
                        store(extremes, centre * width + first, left, best)
                        store(winners, centre * width + first, left, winner)
                store(tile_sums, first, LANES, total)
                store(tile_sums, tile_sums.shape[1] + first, LANES, squares)
            for channel in range(width):
                sums[share, 0, channel] += tile_sums[0, channel]
                sums[share, 1, channel] += tile_sums[1, channel]
            if z.size:
                _unpack(y, counts, z, begin, end)
            begin = end


@inner
def _unpack(tile: Array, counts: Array, out: Array, start: int, stop: int) -> None:
    _, k, channels = out.shape
    at = 0
    for centre in range(start, stop):
        for edge in range(centre * k, centre * k + counts[centre]):
            for first in range(0, channels, LANES):
                value = load(tile, at + first, LANES)
                store(out, edge * channels + first, channels - first, value)
            at += tile.shape[1]


@inner
def _gradient_of_z(
    z: Array, grad_z: Array, counts: Array, drift: Array, tile: Array, start: int, stop: int
) -> None:
    """From the next layer, and `drift[0] + drift[1] * z` through the statistics."""
    _, k, channels = z.shape
    at = 0
    for centre in range(start, stop):
        for slot in range(counts[centre]):
            source, copies = (centre * k + slot) * channels, 1 if slot else k - counts[centre] + 1
            for first in range(0, channels, LANES):
                left = channels - first
                grad = load(z, source + first, left) * load(drift, channels + first, left)
                grad = (grad + load(drift, first, left)) * copies
                if grad_z.size:
                    grad += load(grad_z, source + first, left)
                store(tile, at + first, LANES, grad)
            at += tile.shape[1]


@inner
def _spread(
    tile: Array, counts: Array, neighbours: Array, others: Array, own: Array, start: int, stop: int
) -> None:
    """The gradient of `_join`, where `others` is that of one cloud."""
    channels, at = others.shape[1], 0
    for centre in range(start, stop):
        for slot in range(counts[centre]):
            for first in range(0, channels, LANES):
                grad, left = load(tile, at + first, LANES), channels - first
                add_to(others, neighbours[centre, slot] * channels + first, left, grad)
                if own.size:
                    add_to(own, centre * channels + first, left, grad)
            at += tile.shape[1]


@inner
def _hand_back(
    x: Array,
    counts: Array,
    affine: Array,
    slope: float,
    tile: Array,
    sums: Array,
    grad_x: Array,
    start: int,
    stop: int,
) -> None:
    """Take the tile's gradient back through the activation, and add that of `affine` to `sums`."""
    _, k, channels = x.shape
    for first in range(0, channels if affine.size else 0, LANES):
        left, at = channels - first, first
        scale, shift = load(affine, first, left), load(affine, channels + first, left)
        products = total = full(x, 0)
        for centre in range(start, stop):
            for edge in range(centre * k, centre * k + counts[centre]):
                value, grad = load(x, edge * channels + first, left), load(tile, at, LANES)
                grad = where(value * scale + shift > 0, grad, grad * slope)
                products += grad * value
                total += grad
                store(tile, at, LANES, grad * scale)
                at += tile.shape[1]
        add_to(sums, first, left, products)
        add_to(sums, channels + first, left, total)
    _unpack(tile, counts, grad_x, start, stop)


@inner
def _as_tile(matrix: Array) -> Array:
    tile = new_tile(matrix, len(matrix), matrix.shape[1])
    for row, column in np.ndindex(*matrix.shape):
        tile[row, column] = matrix[row, column]
    return tile


@inner
def _move(tile: Array, out: Array) -> None:
    """Copy a tile's sums, and clear them."""
    for row, column in np.ndindex(*out.shape):
        out[row, column], tile[row, column] = tile[row, column], 0


@kernel
def backward(
    x: Array,
    counts: Array,
    neighbours: Array,
    affine: Array,
    slope: float,
    weight: Array,
    z: Array,
    grad_z: Array,
    drift: Array,
    grad_extremes: Array,
    winners: Array,
    shares: Array,
    grad_x: Array,
    grad_affine: Array,
    grad_weight: Array,
    grad_others: Array,
    grad_own: Array,
    start: int,
    stop: int,
) -> None:
    """Of `forward`. The gradients of `affine`, `weight` and `others` are for each share."""
    (width, depth), height = weight.shape, max(_TILE, x.shape[1])
    right, products = _as_tile(weight), new_tile(x, width, depth)
    a, grad_a, d = (
        new_tile(x, height, depth),
        new_tile(x, height, depth),
        new_tile(x, height, width),
    )
    for share in range(start, stop):
        begin = shares[share]
        while begin < shares[share + 1]:
            end, rows = _pack(x, counts, affine, slope, a, begin, shares[share + 1])
            _gradient_of_z(z, grad_z, counts, drift, d, begin, end)
            row = 0
            for centre in range(begin, end if grad_extremes.size else begin):
                for channel in range(width):
                    d[row + winners[centre, channel], channel] += grad_extremes[centre, channel]
                row += counts[centre]
            if grad_others.size:
                _spread(d, counts, neighbours, grad_others[share], grad_own, begin, end)
            add_outer_products(d, a, products, rows, width, depth, False)
            if grad_x.size:
                multiply(d, right, grad_a, rows, width, depth)
                _hand_back(x, counts, affine, slope, grad_a, grad_affine[share], grad_x, begin, end)
            begin = end
        _move(products, grad_weight[share])


@kernel
def backward_without_z(
    x: Array,
    counts: Array,
    neighbours: Array,
    affine: Array,
    slope: float,
    weight: Array,
    pulls: Array,
    point_pulls: Array,
    grad_extremes: Array,
    winners: Array,
    shares: Array,
    grad_x: Array,
    grad_affine: Array,
    moments: Array,
    point_sums: Array,
    won_weight: Array,
    won_others: Array,
    start: int,
    stop: int,
) -> None:
    """See `_gradients_without_z`. The outputs but for `grad_x` are for each share.

    An activation a gets the gradient `[a, 1] @ pulls`, and its neighbour's `point_pulls`.
    `moments` gets the lower triangle of the sum of [a, 1] a', and `point_sums` the sum of [a, 1]
    over the edges to each point. The last two get the gradients through the winning edges.
    """
    (width, depth), k, height = weight.shape, x.shape[1], max(_TILE, x.shape[1])
    right, products = _as_tile(pulls), new_tile(x, depth + 1, depth)
    weights, won = _as_tile(weight), new_tile(x, width, depth)
    a, grad_a = new_tile(x, height, depth), new_tile(x, height, depth)
    d, stride, no_own = new_tile(x, height, depth + 1), a.shape[1], a[:0]
    for share in range(start, stop):
        begin = shares[share]
        while begin < shares[share + 1]:
            end, rows = _pack(x, counts, affine, slope, a, begin, shares[share + 1])
            row = 0
            for centre in range(begin, end):
                for slot in range(counts[centre]):
                    copies = 1 if slot else k - counts[centre] + 1
                    for first in range(0, depth, LANES):
                        value = load(a, row * stride + first, LANES) * copies
                        store(d, row * d.shape[1] + first, LANES, value)
                    d[row, depth] = copies
                    row += 1
            add_outer_products(d, a, products, rows, depth + 1, depth, True)
            if grad_x.size:
                multiply(d, right, grad_a, rows, depth + 1, depth)
            if point_sums.size:
                _spread(d, counts, neighbours, point_sums[share], no_own, begin, end)
                if grad_x.size:
                    _join(grad_a, counts, point_pulls, neighbours, no_own, k, begin, end)
            row = 0
            for centre in range(begin, end):
                for channel in range(width):
                    slot, grad = winners[centre, channel], grad_extremes[centre, channel]
                    at, own = (row + slot) * stride, channel * stride
                    for first in range(0, padded(depth), LANES):
                        add_to(won, own + first, LANES, load(a, at + first, LANES) * grad)
                    for first in range(0, padded(depth) if grad_x.size else 0, LANES):
                        add_to(grad_a, at + first, LANES, load(weights, own + first, LANES) * grad)
                for channel in range(width if won_others.size else 0):
                    point = neighbours[centre, winners[centre, channel]]
                    won_others[share, point, channel] += grad_extremes[centre, channel]
                row += counts[centre]
            if grad_x.size:
                _hand_back(x, counts, affine, slope, grad_a, grad_affine[share], grad_x, begin, end)
            begin = end
        _move(products, moments[share])
        _move(won, won_weight[share])
