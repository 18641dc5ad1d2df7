"""Mesh files other than PLY."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cloud import Cloud, Declared
from ..colours import range_by_type
from .obj import read_obj
from .off import read_off
from .stl import read_stl

_READERS = {".obj": read_obj, ".off": read_off, ".stl": read_stl}


@np.errstate(all="ignore")
def read_mesh(path: Path, samples: int) -> Cloud:
    """OFF, OBJ, STL, GLB or STEP. A file with vertices and no faces is a cloud."""
    suffix = path.suffix.lower()
    if suffix in _READERS:
        mesh, declared = _READERS[suffix](path), Declared()
    else:
        from .scenes import read_glb, read_step  # Importing trimesh is slow.

        if suffix == ".glb":  # glTF prescribes metres too, but many exporters ignore that.
            mesh, declared = read_glb(path), Declared(up="y")
        else:
            mesh, declared = read_step(path), Declared(metres=(1, 1))
    colour_range = range_by_type(mesh.face_fields | mesh.vertex_fields)
    return mesh.to_cloud(samples, replace(declared, colour_range=colour_range))
