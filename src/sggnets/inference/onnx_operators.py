"""Operators that PyTorch's exporter cannot write by itself.

ONNX Runtime spends about a microsecond on each node, so a loop that samples one point at each turn
would take longer than all the rest of a network.
"""

from typing import Any

import torch
from onnxscript import DOUBLE, FLOAT, INT64, ir, optimizer, script
from onnxscript import opset18 as op

# A turn looks at this many candidates, or at fewer if they would make too many pairs with points.
_CANDIDATES, _MOST_PAIRS = 96, 2**24
_DOUBLE, _FLOAT, _INT64 = DOUBLE.dtype, FLOAT.dtype, INT64.dtype


@script()
def _gaps_when_sampled(points: FLOAT[...], count: INT64, start: INT64[...]) -> FLOAT[...]:
    """`[N]`, for one cloud: by falling value, its first `count` are the farthest-point sample.

    A turn takes every candidate that would narrow the gap of none with a wider one. Those come
    before it in any case, and cannot narrow its own.
    """
    size = op.Shape(points, end=1)
    centred = op.Cast(points, to=_DOUBLE) - op.Cast(op.Gather(points, start), to=_DOUBLE)
    # A hair short, so that no rounding leaves a distance above zero between duplicates.
    squares = op.ReduceSum(centred * centred, [1])
    squares = squares - squares * 1e-14
    ones = op.Expand(op.CastLike(1.0, squares), op.Shape(squares))
    left = op.Concat(centred, squares, ones, axis=1)
    right = op.Transpose(op.Concat(centred * -2.0, ones, squares, axis=1))

    width = op.Min(op.Clip(_MOST_PAIRS / size, 1, _CANDIDATES), size)
    unrelated = op.Trilu(op.Expand(3.4e38, op.Concat(width, width, axis=0)))
    gaps = op.ScatterElements(op.Expand(1e38, size), start, [2e38])
    sampled = op.Expand(-2.0, size)
    for _ in range(count):
        widest, rows = op.TopK(gaps, width)
        among = op.MatMul(op.Gather(left, rows), op.Gather(right, rows, axis=1))
        slack = op.Max(op.Cast(among, to=_FLOAT), unrelated) - widest
        free = op.ReduceMin(slack, [1], keepdims=0) >= 0.0
        taken, own_gaps = op.Compress(rows, free), op.Compress(widest, free)
        squared = op.Cast(op.MatMul(left, op.Gather(right, taken, axis=1)), to=_FLOAT)
        gaps = op.Min(gaps, op.Relu(op.ReduceMin(squared, [1], keepdims=0)))
        gaps = op.ScatterElements(gaps, taken, op.Min(own_gaps, -1.0))
        sampled = op.ScatterElements(sampled, taken, own_gaps, reduction="max")
        settled = op.Cast(sampled > op.ReduceMax(gaps), to=_INT64)
        done = op.ReduceSum(settled, keepdims=0) >= count
        if done:
            break
    return sampled


@script()
def _farthest_points(points: FLOAT[...], count: INT64, start: INT64[...]) -> INT64[...]:
    """A cloud of fewer than `count` points gives them all, over and over."""
    distinct = op.Min(count, op.Gather(op.Shape(points), 1))
    turns = op.Mod(op.Range(0, count, 1), distinct)
    found = op.Slice(op.Unsqueeze(turns, [0]), [0], [0], [0])
    for cloud in range(op.Gather(op.Shape(points), 0)):
        first = op.Unsqueeze(op.Gather(start, cloud), [0])
        gaps = _gaps_when_sampled(op.Gather(points, cloud), distinct, first)
        _, order = op.TopK(gaps, op.Unsqueeze(distinct, [0]))
        found = op.Concat(found, op.Unsqueeze(op.Gather(order, turns), [0]), axis=0)
    return found


@script()
def _all_or_farthest_points(points: FLOAT[...], count: INT64, start: INT64[...]) -> INT64[...]:
    if op.Gather(op.Shape(points), 1) == count:
        found = op.Expand(op.Range(0, count, 1), op.Shape(points, end=2))
    else:
        found = _farthest_points(points, count, start)
    return found


def inline_functions(model: ir.Model) -> None:
    """The exporter leaves out those that only other functions call."""
    for function in (_gaps_when_sampled, _farthest_points):
        made = ir.from_proto(function.to_function_proto())
        model.functions.setdefault(made.identifier(), made)
    optimizer.inline(model)


def keep_products_unfused(graph: ir.Graph) -> None:
    """Before 1.26, ONNX Runtime fuses a transpose into a product, and then cannot do it in float64.

    A reshape that changes nothing keeps the two apart.
    """
    for node in [node for node in graph if node.op_type == "MatMul"]:
        for place, operand in enumerate(node.inputs):
            if operand.dtype == ir.DataType.DOUBLE and not operand.is_initializer():
                shape = ir.node("Shape", [operand])
                reshape = ir.node("Reshape", [operand, shape.outputs[0]])
                graph.insert_before(node, [shape, reshape])
                node.replace_input_with(place, reshape.outputs[0])


def translations(*, order_free: bool) -> dict[Any, Any]:
    """`order_free`: a cloud that has just as many points as the network reads needs no sampling."""

    def farthest_points(points: Any, count: int, start: Any) -> Any:
        return _farthest_points(points, op.Constant(value_int=count), start)

    def even_sample(points: Any, count: int, start: Any) -> Any:
        sample = _all_or_farthest_points if order_free else _farthest_points
        return sample(points, op.Constant(value_int=count), start)

    return {
        torch.ops.sggnets.farthest_points.default: farthest_points,
        torch.ops.sggnets.even_sample.default: even_sample,
    }
