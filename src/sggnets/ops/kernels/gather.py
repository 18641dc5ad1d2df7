"""Kernels of `gather_reduce`. Values are `[B, N, C]`, neighbours `[B, M, K]`."""

import numpy as np

from .launch import Array, kernel
from .simd import LANES, add_to, full, lane_numbers, load, maximum, store, where


@kernel
def gather_max(
    values: Array, neighbours: Array, out: Array, winners: Array, start: int, stop: int
) -> None:
    """`winners`, unless empty, gets the point that each maximum came from."""
    _, size, channels = values.shape
    for row in range(start, stop):
        cloud, own = np.uintp(row // neighbours.shape[1]), np.uintp(row % neighbours.shape[1])
        for first in range(0, channels, LANES):
            base, left = np.intp(cloud) * size * channels + first, channels - first
            point = neighbours[cloud, own, 0]
            best, winner = load(values, base + point * channels, left), lane_numbers() * 0 + point
            broken = best != best
            for slot in range(1, neighbours.shape[2]):
                point = neighbours[cloud, own, slot]
                value = load(values, base + point * channels, left)
                winner, broken = where(value > best, point, winner), broken | (value != value)
                best = maximum(value, best)
            store(out, row * channels + first, left, where(broken, np.nan, best))
            if winners.size:
                store(winners, row * channels + first, left, winner)


@kernel
def gather_max_backward(grad: Array, winners: Array, out: Array, start: int, stop: int) -> None:
    for cloud in range(start, stop):
        for row in range(grad.shape[1]):
            for channel in range(grad.shape[2]):
                out[cloud, winners[cloud, row, channel], channel] += grad[cloud, row, channel]


@kernel
def gather_sum(
    values: Array, neighbours: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    """`weights` is like `neighbours`, or empty."""
    _, size, channels = values.shape
    for row in range(start, stop):
        cloud, own = divmod(row, neighbours.shape[1])
        for first in range(0, channels, LANES):
            total = full(values, 0)
            for slot in range(neighbours.shape[2]):
                point = cloud * size + neighbours[cloud, own, slot]
                value = load(values, point * channels + first, channels - first)
                total += value * weights[cloud, own, slot] if weights.size else value
            store(out, row * channels + first, channels - first, total)


@kernel
def gather_sum_backward(
    grad: Array, neighbours: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    _, size, channels = out.shape
    rows = neighbours.shape[1]
    for cloud in range(start, stop):
        for row in range(rows):
            for first in range(0, channels, LANES):
                left = channels - first
                share = load(grad, (cloud * rows + row) * channels + first, left)
                for slot in range(neighbours.shape[2]):
                    offset = (cloud * size + neighbours[cloud, row, slot]) * channels + first
                    weighed = share * weights[cloud, row, slot] if weights.size else share
                    add_to(out, offset, left, weighed)
