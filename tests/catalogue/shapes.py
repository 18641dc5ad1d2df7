"""Parts for the catalogue's tests, in millimetres, and ray-cast scans of them."""

import numpy as np
import trimesh

from benchmarks.catalogue.camera import shoot


def bolt(length):
    shank = trimesh.creation.cylinder(4, segment=[[0, 0, 0], [0, 0, length]])
    return shank + trimesh.creation.cylinder(7.5, segment=[[0, 0, -5], [0, 0, 0]], sections=6)


def bracket(hand):
    """It has no symmetry, and lies away from its origin."""
    boxes = [[0, 0, 0], [36, 3, 24]], [[0, 3, 0], [3, 28, 24]], [[3, 3, 0], [20, 14, 3]]
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=each) for each in boxes])
    return mesh.apply_scale([1, 1, hand]).apply_translation([100, -40, 7])


PARTS = {"M8x20": bolt(20), "M8x30": bolt(30), "left": bracket(-1), "right": bracket(1)}
# From here, the right bracket shows its inside.
INSIDE = (1, 0.8, 0.6)


def scan(mesh, side=None, seed=0, **defects):
    vertices, triangles = np.array(mesh.vertices), np.array(mesh.faces)
    return shoot(vertices, triangles, np.random.default_rng(seed), side=side, **defects)
