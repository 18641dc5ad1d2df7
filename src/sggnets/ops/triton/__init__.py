"""Triton kernels of the hot operators, in float32. Each takes its twin's arguments."""

import triton

from .descriptor import describe_edges
from .gather import gather_reduce, gather_reduce_backward
from .search import ball_query, farthest_points, knn

INTERPRETED = triton.knobs.runtime.interpret

__all__ = [
    "ball_query",
    "describe_edges",
    "farthest_points",
    "gather_reduce",
    "gather_reduce_backward",
    "knn",
]
