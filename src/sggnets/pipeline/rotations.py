"""The rotation protocols. Matrices act on row vectors from the right: `points @ rotation`."""

import numpy as np
import torch
from torch import Tensor

from ..names import AXES, ROTATIONS, Array, Axis, Rotation, check_choice
from ..nn.invariant import turn_normals
from ..ops.frames import quaternion_rotations
from .batch import Batch, Sample


def random_rotations(
    count: int, kind: Rotation = "so3", up: Axis = "z", generator: torch.Generator | None = None
) -> Tensor:
    """`[count, 3, 3]` in float64: the identity, uniform about the up axis, or uniform on SO(3)."""
    check_choice("rotation", kind, ROTATIONS)
    check_choice("up axis", up, AXES)
    # A normal vector, normalised, is a uniform unit quaternion; so it is within one plane too.
    quaternions = torch.randn(count, 4, dtype=torch.float64, generator=generator)
    free = [True, *(kind == "so3" or (kind == "z" and axis == up) for axis in AXES)]
    return quaternion_rotations(quaternions * torch.tensor(free))


def change_up(source: Axis, target: Axis) -> Array:
    """The quarter turn that takes the `source` axis to the `target` axis, `[3, 3]` in float64."""
    identity = np.eye(3)
    if source == target:
        return identity
    old, new = identity[AXES.index(source)], identity[AXES.index(target)]
    generator = np.outer(old, new) - np.outer(new, old)
    return identity + generator + generator @ generator


def rotate(batch: Batch, rotations: Tensor, normals: bool) -> Batch:
    """The clouds, and their normals if their features begin with them, turned by `[B, 3, 3]`."""
    rotations = rotations.to(batch.points.device)
    features = turn_normals(batch.features, rotations) if normals else batch.features
    points = (batch.points.double() @ rotations).to(batch.points.dtype)
    return batch._replace(points=points, features=features)


def rotate_sample(sample: Sample, rotation: Array, normals: bool) -> Sample:
    """`rotate` for one cloud, whose points come out in float64."""
    features = sample.features
    if normals and features is not None:
        features = np.concatenate(
            [features[:, :3] @ rotation, features[:, 3:]], 1, dtype=np.float32
        )
    return sample._replace(points=sample.points @ rotation, features=features)
