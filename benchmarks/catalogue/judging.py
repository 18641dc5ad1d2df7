"""Whether an answer is right, by Open3D's exact distances and by our own camera."""

from functools import cached_property

import numpy as np
import open3d
import trimesh

from .camera import GRAZING, moved, size_of

POSE_ERROR = 0.01  # Of the diagonal of the part's box
# Two parts look the same if under this share of their pixels differ by over POSE_ERROR.
_UNSEEN = 0.005


class Model:
    def __init__(self, vertices, triangles):
        self.vertices, self.triangles, self.size = vertices, triangles, size_of(vertices)

    @cached_property
    def mesh(self):
        return trimesh.Trimesh(self.vertices, self.triangles, process=False)

    @cached_property
    def _scene(self):
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(self.vertices.astype(np.float32), self.triangles.astype(np.uint32))
        return scene

    @cached_property
    def _samples(self):
        return trimesh.sample.sample_surface(self.mesh, 1000, seed=0)[0]

    def pose_errors(self, pose, true_pose):
        """In sizes: how far the points of the placed surface are from the truly placed one.

        So each of a symmetric part's equivalent poses is right.
        """
        placed = moved(self._samples, np.linalg.inv(true_pose) @ pose).astype(np.float32)
        return self._scene.compute_distance(placed, nthreads=1).numpy() / self.size


def look_the_same(shot, truth, other, pose):
    """Whether the camera that took the shot would have seen no difference."""
    real = shot.render(truth.vertices, truth.triangles, shot.pose)
    imagined = shot.render(other.vertices, other.triangles, pose)
    differing = _differing(*real, imagined[0], truth.size)
    differing |= _differing(*imagined, real[0], truth.size)
    return differing.sum() < _UNSEEN * (real[1] > GRAZING).sum()


def _differing(depths, cosines, others, size):
    """Along the normal. A pixel may agree with a neighbour, or every edge would differ."""
    shifted = [np.roll(others, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    with np.errstate(invalid="ignore"):
        agrees = (np.abs(np.array(shifted) - depths) * cosines < POSE_ERROR * size).any(axis=0)
    return (cosines > GRAZING) & ~agrees
