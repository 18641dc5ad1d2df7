"""The parts of a trial: generated ones, or a folder's."""

import numpy as np

import sggnets

from .camera import size_of
from .judging import Model
from .parts import machine_parts

_SIZE = 100  # In millimetres, for a folder's meshes


def choose_models(folder, count, strangers, seed):
    """Models by name: a catalogue's, and others. A folder's are all brought to one size."""
    random = np.random.default_rng(seed)
    if folder is None:
        groups = machine_parts(count, strangers, random)
    else:
        paths = random.permutation(sorted(folder.iterdir()))
        groups = [dict(map(_read, some)) for some in (paths[:count], paths[::-1][:strangers])]
    return [{name: Model(*mesh) for name, mesh in group.items()} for group in groups]


def _read(path):
    mesh = sggnets.read_cloud(path, samples=1).mesh
    used, triangles = np.unique(mesh.triangles, return_inverse=True)
    vertices = mesh.vertices[used]
    return path.stem, (vertices * _SIZE / size_of(vertices), triangles.reshape(-1, 3))
