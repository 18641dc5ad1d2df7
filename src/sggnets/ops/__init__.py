"""Geometry operators: a Numba kernel on the CPU, and a plain PyTorch twin on every other device.

Indices are int64, always valid, and the same on every run. A tie goes to the lower index.
"""

from ._common import use_twins
from .ball_query import ball_query
from .descriptor import centroid, edge_descriptor, spherical_descriptor
from .farthest_points import farthest_points
from .gather import gather, gather_reduce
from .knn import knn
from .linear import linear
from .norm_pool import norm_pool

__all__ = [
    "ball_query",
    "centroid",
    "edge_descriptor",
    "farthest_points",
    "gather",
    "gather_reduce",
    "knn",
    "linear",
    "norm_pool",
    "spherical_descriptor",
    "use_twins",
]
