"""Operators that PyTorch's exporter cannot write by itself."""

from typing import Any

import torch
from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op


@script()
def _farthest_points(points: FLOAT, count: INT64, start: INT64) -> INT64:
    last = op.Unsqueeze(start, [1])
    chosen = op.Identity(last)
    gaps = op.ReduceSum(points * 0.0, [2], keepdims=0) + 3.0e38
    for _ in range(count - 1):
        offsets = points - op.GatherND(points, op.Unsqueeze(last, [2]), batch_dims=1)
        gaps = op.Min(gaps, op.ReduceSum(offsets * offsets, [2], keepdims=0))
        gaps = op.ScatterElements(gaps, last, op.CastLike(last * 0 - 1, gaps), axis=1)
        last = op.ArgMax(gaps, axis=1)
        chosen = op.Concat(chosen, last, axis=1)
    return chosen


def farthest_points(points: Any, count: int, start: Any) -> Any:
    return _farthest_points(points, op.Constant(value_int=count), start)


TRANSLATIONS: dict[Any, Any] = {torch.ops.sggnets.farthest_points.default: farthest_points}
