"""`gather_reduce` and its gradient, which adds in no fixed order. A program takes 16 rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import launch

_ROWS, _CHANNELS = tl.constexpr(16), tl.constexpr(64)


@triton.jit
def _own_block(total, channels):
    program, blocks = tl.program_id(0).to(tl.int64), (channels + _CHANNELS - 1) // _CHANNELS
    rows = (program // blocks * _ROWS + tl.arange(0, _ROWS))[:, None]
    columns = (program % blocks * _CHANNELS + tl.arange(0, _CHANNELS))[None, :]
    return rows, columns, (rows < total) & (columns < channels)


@triton.jit
def _neighbour(neighbours, rows, slot, size, total, k):
    """Held to the cloud, since checking it would make the host wait."""
    return tl.minimum(
        tl.maximum(tl.load(neighbours + rows * k + slot, rows < total, 0), 0), size - 1
    )


@triton.jit
def _forward(values, neighbours, out, winners, size, count, total, k, channels, MAX: tl.constexpr):
    rows, columns, real = _own_block(total, channels)
    result, winner = (
        tl.zeros((_ROWS, _CHANNELS), tl.float32),
        tl.zeros((_ROWS, _CHANNELS), tl.int32),
    )
    for slot in range(k):
        point = _neighbour(neighbours, rows, slot, size, total, k)
        value = tl.load(values + (rows // count * size + point) * channels + columns, real, 0.0)
        value = value.to(tl.float32)
        if MAX:
            better = (value > result) | (value != value) | (slot == 0)
            result = tl.where(better, value, result)
            winner = tl.where(better, point.to(tl.int32), winner)
        else:
            result += value
    tl.store(out + rows * channels + columns, result, real)
    if MAX:
        tl.store(winners + rows * channels + columns, winner, real)


@triton.jit
def _backward(grad, sources, out, size, count, total, k, channels, MAX: tl.constexpr):
    rows, columns, real = _own_block(total, channels)
    share = tl.load(grad + rows * channels + columns, real, 0.0).to(tl.float32)
    cloud = out + rows // count * size * channels + columns
    if MAX:
        winner = tl.load(sources + rows * channels + columns, real, 0).to(tl.int64)
        tl.atomic_add(cloud + winner * channels, share, real, sem="relaxed")
    else:
        for slot in range(k):
            point = _neighbour(sources, rows, slot, size, total, k)
            tl.atomic_add(cloud + point * channels, share, real, sem="relaxed")


def _programs(rows: int, channels: int) -> int:
    return triton.cdiv(rows, _ROWS.value) * triton.cdiv(channels, _CHANNELS.value)


def gather_reduce(values: Tensor, neighbours: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    """The result, and its sources: the winning points of a maximum, or else the neighbours."""
    (batch, count, k), (_, size, channels) = neighbours.shape, values.shape
    out = values.new_empty(batch, count, channels)
    sources = torch.empty_like(out, dtype=torch.int32) if largest else neighbours
    arguments = values, neighbours, out, sources, size, count, batch * count, k, channels, largest
    launch(_forward, _programs(batch * count, channels), *arguments)
    return out, sources


def gather_reduce_backward(grad: Tensor, sources: Tensor, out: Tensor, largest: bool) -> None:
    """Adds to `out`, in float32."""
    (batch, count, k), (_, size, channels) = sources.shape, out.shape
    arguments = grad, sources, out, size, count, batch * count, k, channels, largest
    launch(_backward, _programs(batch * count, channels), *arguments)
