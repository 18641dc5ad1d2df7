"""Kernels of `norm_pool`. Edges are `[R, K, C]`; an empty array stands for an absent one.

Sums are kept per block of rows, so that they do not depend on the number of threads.
"""

import numpy as np

from .launch import Array, kernel
from .simd import LANES, add_to, full, lane_numbers, leaky, load, store, where


@kernel
def moments(edges: Array, pivot: Array, block: int, sums: Array, start: int, stop: int) -> None:
    """Add each block's sums of `edges - pivot` and of its square to `sums`, `[blocks, 2, C]`."""
    rows, k, channels = edges.shape
    for part in range(start, stop):
        end = min((part + 1) * block, rows) * k
        for tile in range(part * block * k, end, 16):
            for first in range(0, channels, LANES):
                left = channels - first
                centre, total, squares = load(pivot, first, left), full(sums, 0), full(sums, 0)
                for edge in range(tile, min(tile + 16, end)):
                    value = load(edges, edge * channels + first, left) - centre
                    total += value
                    squares += value * value
                add_to(sums, 2 * part * channels + first, left, total)
                add_to(sums, (2 * part + 1) * channels + first, left, squares)


@kernel
def forward(
    edges: Array,
    affine: Array,
    slope: float,
    out: Array,
    pooled: Array,
    winners: Array,
    picked: Array,
    start: int,
    stop: int,
) -> None:
    """`affine` has the rows mean, scale and bias. `picked` gets the winning edges' inputs."""
    _, k, channels = edges.shape
    for row in range(start, stop):
        for first in range(0, channels, LANES):
            left = channels - first
            mean, scale = load(affine, first, left), load(affine, channels + first, left)
            bias = load(affine, 2 * channels + first, left)
            best, source, winner = full(edges, -np.inf), full(edges, 0), lane_numbers() * 0
            for slot in range(k):
                offset = (row * k + slot) * channels + first
                edge = load(edges, offset, left)
                value = (edge - mean) * scale + bias
                value = leaky(value, slope)
                if out.size:
                    store(out, offset, left, value)
                better = (value > best) | (value != value)
                best, winner = where(better, value, best), where(better, slot, winner)
                source = where(better, edge, source)
            if pooled.size:
                store(pooled, row * channels + first, left, best)
            if winners.size:
                store(winners, row * channels + first, left, winner)
                store(picked, row * channels + first, left, source)


@kernel
def backward(
    edges: Array,
    affine: Array,
    slope: float,
    grad_out: Array,
    grad_pooled: Array,
    winners: Array,
    block: int,
    sums: Array,
    drift: Array,
    grad_edges: Array,
    start: int,
    stop: int,
) -> None:
    """With g the gradient before the activation, and x the centred edges, do one of two passes.

    The first adds the sums of g and of g x to `sums`. The second writes `grad_edges`, less the
    share `drift[0] + drift[1] x` that flows through the batch statistics.
    """
    rows, k, channels = edges.shape
    for row in range(start * block, min(stop * block, rows)):
        part = row // block
        for first in range(0, channels, LANES):
            left = channels - first
            mean, scale = load(affine, first, left), load(affine, channels + first, left)
            bias = load(affine, 2 * channels + first, left)
            constant, linear = load(drift, first, left), load(drift, channels + first, left)
            total = products = from_pool = full(affine, 0)
            winner = lane_numbers()
            if grad_pooled.size:
                from_pool = load(grad_pooled, row * channels + first, left)
                winner = load(winners, row * channels + first, left)
            for slot in range(k):
                offset = (row * k + slot) * channels + first
                centred = load(edges, offset, left) - mean
                grad = where(winner == slot, from_pool, 0)
                if grad_out.size:
                    grad += load(grad_out, offset, left)
                grad = where(centred * scale + bias > 0, grad, grad * slope)
                if grad_edges.size:
                    store(grad_edges, offset, left, grad * scale - constant - linear * centred)
                else:
                    total += grad
                    products += grad * centred
            if not grad_edges.size:
                add_to(sums, 2 * part * channels + first, left, total)
                add_to(sums, (2 * part + 1) * channels + first, left, products)
