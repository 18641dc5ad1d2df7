"""Poses, as 4 x 4 matrices that act on column vectors."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..names import Array


def pose_of(rotation: Array, translation: Array) -> Array:
    """`[..., 3, 3]` and `[..., 3]` -> `[..., 4, 4]`."""
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1
    return pose


def moved(points: Array, pose: Array) -> Array:
    """`[N, 3]` and `[..., 4, 4]` -> `[..., N, 3]`."""
    return points @ pose[..., :3, :3].swapaxes(-1, -2) + pose[..., None, :3, 3]


def spins(steps: int) -> Array:
    """`[S, 3, 3]`: the rotations that keep one coordinate axis or reverse it."""
    angles = 2 * np.pi * np.arange(steps)[:, None] / steps
    axes = np.eye(3)
    found = [
        (Rotation.from_rotvec(angles * axis) * Rotation.from_rotvec(flip * other)).as_matrix()
        for axis, other in zip(axes, np.roll(axes, 1, axis=0), strict=True)
        for flip in (0, np.pi)
    ]
    return distinct_rotations(np.concatenate(found))


def distinct_rotations(rotations: Array) -> Array:
    flat = rotations.reshape(-1, 9)
    return rotations[~np.tril(flat @ flat.T > 3 - 1e-6, -1).any(axis=1)]
