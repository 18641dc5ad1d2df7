"""A pinhole depth camera that casts rays at triangles. It shares nothing with the library's."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.spatial.transform import Rotation

GRAZING = 0.17  # The cosine of 80 degrees


@dataclass(frozen=True)
class Shot:
    """A scan, with what it takes to render another part from the same place.

    Attributes:
        points: In a random frame, so that they say nothing of where the camera stood.
        pose: From the part's coordinates to those of the points.
        to_camera: From the coordinates of the points to the camera's, which looks along z.
        slope: The tangent of half the field of view.
    """

    points: np.ndarray
    pose: np.ndarray
    to_camera: np.ndarray
    slope: float

    def render(self, vertices, triangles, pose, pixels=160):
        corners = moved(vertices, self.to_camera @ pose)[triangles]
        return cast_rays(corners, self.slope, pixels)


def moved(points, pose):
    return points @ pose[:3, :3].T + pose[:3, 3]


def rigid(rotation, translation):
    return np.block([[rotation, np.reshape(translation, (3, 1))], [np.array([0, 0, 0, 1.0])]])


def size_of(vertices):
    return float(np.linalg.norm(np.ptp(vertices, axis=0)))


def shoot(
    vertices, triangles, random, *, points=2000, noise=0.002, strays=0.01, hidden=0.0, side=None
):
    """Scan a mesh from 2 to 5 sizes away. Surfaces at over 80 degrees to a ray return nothing.

    Args:
        noise: The deviation along each ray, as a share of the diagonal of the part's box.
        strays: The share of points that are scattered through a box about the scan.
        hidden: The share of the view that a straight edge in front cuts off.
        side: Where the camera is, seen from the part. By default, anywhere.
    """
    size, centre = size_of(vertices), (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    turn = Rotation.random(rng=random)
    if side is not None:
        turn = Rotation.align_vectors([0, 0, -1], side)[0]
    distance = random.uniform(2, 5)
    in_view = rigid(turn.as_matrix(), [0, 0, distance * size] - turn.apply(centre))
    corners, slope = moved(vertices, in_view)[triangles], 0.55 / distance
    filled = np.mean(cast_rays(corners, slope, 64)[1] > GRAZING)
    pixels = int(np.sqrt(points / max(filled, 0.01)))
    depths, cosines = cast_rays(corners, slope, pixels)
    rows, columns = np.nonzero(cosines > GRAZING)
    rays = np.c_[(2 * (np.c_[columns, rows] + 0.5) / pixels - 1) * slope, np.ones(len(rows))]
    cloud = rays * (depths[rows, columns] + random.normal(0, noise * size, len(rows)))[:, None]
    across = rays[:, :2] @ random.normal(size=2)
    cloud = cloud[across >= np.quantile(across, hidden)]
    low, high = cloud.min(axis=0) - 0.1 * size, cloud.max(axis=0) + 0.1 * size
    cloud = np.r_[cloud, random.uniform(low, high, (round(strays * len(cloud)), 3))]
    away = rigid(Rotation.random(rng=random).as_matrix(), random.normal(0, 10 * size, 3))
    return Shot(moved(random.permutation(cloud), away), away @ in_view, np.linalg.inv(away), slope)


@numba.njit(cache=True, error_model="numpy")
def cast_rays(corners, slope, pixels):
    """For each pixel, the depth of the first triangle, and the cosine of the ray's incidence."""
    depths, cosines = np.full((pixels, pixels), np.inf), np.zeros((pixels, pixels))
    for t in range(len(corners)):
        a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
        # A ray passes through the triangle if it is on one side of all three of these planes.
        planes = _cross(a, b), _cross(b, c), _cross(c, a)
        normal = _cross(
            (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
        )
        for row in _span(a[1] / a[2], b[1] / b[2], c[1] / c[2], slope, pixels):
            for column in _span(a[0] / a[2], b[0] / b[2], c[0] / c[2], slope, pixels):
                x, y = (2 * column + 1) / pixels - 1, (2 * row + 1) / pixels - 1
                ray = x * slope, y * slope, 1.0
                sides = _dot(ray, planes[0]), _dot(ray, planes[1]), _dot(ray, planes[2])
                depth = _dot(a, normal) / _dot(ray, normal)
                if (min(sides) >= 0 or max(sides) <= 0) and 0 < depth < depths[row, column]:
                    depths[row, column] = depth
                    lengths = np.sqrt(_dot(ray, ray) * _dot(normal, normal))
                    cosines[row, column] = abs(_dot(ray, normal)) / lengths
    return depths, cosines


@numba.njit
def _span(a, b, c, slope, pixels):
    low, high = (min(a, b, c) / slope + 1) * pixels / 2, (max(a, b, c) / slope + 1) * pixels / 2
    return range(max(int(low), 0), min(int(high) + 1, pixels))


@numba.njit
def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@numba.njit
def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
