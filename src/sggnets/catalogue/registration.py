"""Refining a pose, by small_gicp's generalised ICP."""

from typing import NamedTuple

import numpy as np
import small_gicp

from ..names import Array
from .poses import moved
from .surface import Surface, lengths


class Patches(NamedTuple):
    """Points with the planes that their neighbours span."""

    cloud: small_gicp.PointCloud
    tree: small_gicp.KdTree

    @classmethod
    def of(cls, points: Array, neighbours: int = 8) -> "Patches":
        cloud = small_gicp.PointCloud(np.asarray(points, np.float64))
        tree = small_gicp.KdTree(cloud)
        small_gicp.estimate_covariances(cloud, tree, neighbours)
        return cls(cloud, tree)


def align(scan: Patches, part: Patches, pose: Array, reach: float, steps: int) -> Array:
    """Improve a pose from the scan to the part. Points farther off than `reach` have no say."""
    result = small_gicp.align(
        part.cloud,
        scan.cloud,
        part.tree,
        pose,
        "GICP",
        max_correspondence_distance=reach,
        max_iterations=steps,
        rotation_epsilon=1e-3,
        translation_epsilon=reach / 100,
    )
    return result.T_target_source if np.isfinite(result.T_target_source).all() else pose


def settle(points: Array, scan: Patches, surface: Surface, pose: Array, reach: float) -> Array:
    """Align to the places on the surface that are nearest to the scan's points.

    Samples of the whole part would pull a scan into a thin wall, towards its far side.
    """
    placed = moved(points, pose)
    offsets = surface.offsets(placed)
    near = lengths(offsets) < reach
    if near.mean() < 0.5:
        return pose
    return align(scan, Patches.of((placed - offsets)[near]), pose, reach, steps=4)
