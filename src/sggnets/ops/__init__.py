"""Geometry operators, each with a plain PyTorch twin: its specification and its portable path.

Indices are int64, always valid, and the same on every run. A tie goes to the lower index.
"""

from .ball_query import ball_query
from .descriptor import centroid, edge_descriptor, spherical_descriptor
from .dispatch import use_triton, use_twins
from .edge_chain import EdgeLayer, PointTerms, edge_chain
from .farthest_points import farthest_points
from .gather import gather, gather_blend, gather_reduce
from .knn import knn
from .linear import dense, linear
from .norm_pool import norm_pool

__all__ = [
    "EdgeLayer",
    "PointTerms",
    "ball_query",
    "centroid",
    "dense",
    "edge_chain",
    "edge_descriptor",
    "farthest_points",
    "gather",
    "gather_blend",
    "gather_reduce",
    "knn",
    "linear",
    "norm_pool",
    "spherical_descriptor",
    "use_triton",
    "use_twins",
]
