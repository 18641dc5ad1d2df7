"""Reading a cloud from any supported file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import InputError, reading
from .cloud import Cloud
from .formats import arrays, e57, las, pcd

MESH_SAMPLES = 8192
_MESHES = (".off", ".obj", ".stl", ".glb", ".step", ".stp")
_TEXT = (".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc")
_SCANS = {
    ".pcd": pcd.read_pcd,
    ".las": las.read_las,
    ".laz": las.read_las,
    ".e57": e57.read_e57,
}
_ARRAYS = {".npy": arrays.read_npy, ".npz": arrays.read_npz, ".bin": arrays.read_bin}
SUFFIXES = (".ply", *_SCANS, *_MESHES, *_TEXT, *_ARRAYS)
# What a format needs beyond the plain install: the module, and the extra that brings it.
_EXTRAS = {".e57": ("pye57", "e57"), ".step": ("cascadio", "step"), ".stp": ("cascadio", "step")}


def read_cloud(
    path: str | PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    samples: int = MESH_SAMPLES,
) -> Cloud:
    """Read a point file, or sample a mesh's surface, the same way every time.

    Args:
        path: Its extension gives the format.
        columns: Names for the columns of a text table, array or `.bin`, such as "id,x,y,z".
        samples: How many points to take from a mesh.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: {'expected a file' if path.exists() else 'no such file'}")
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: unknown format; expected one of {' '.join(SUFFIXES)}")
    if suffix in _EXTRAS and find_spec(_EXTRAS[suffix][0]) is None:
        raise InputError(f"{path}: this format needs sggnets' [{_EXTRAS[suffix][1]}] extra")
    names = columns.split(",") if isinstance(columns, str) else columns
    with reading(path), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if path.stat().st_size == 0:
            raise ValueError("it is empty")
        cloud = replace(_read(path, suffix, names, samples), source=str(path))
        if not cloud.valid.any():
            raise ValueError("it holds no points with finite coordinates")
    return cloud


def _read(path: Path, suffix: str, columns: Sequence[str] | None, samples: int) -> Cloud:
    if suffix in _SCANS:
        return _SCANS[suffix](path)
    if suffix in _ARRAYS:
        return Cloud(*_ARRAYS[suffix](path, columns))
    if suffix in _TEXT:
        from .formats.text import read_text

        return Cloud(*read_text(path, columns))
    from .formats import meshes, ply

    return ply.read_ply(path, samples) if suffix == ".ply" else meshes.read_mesh(path, samples)
