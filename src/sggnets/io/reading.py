"""Reading a cloud from any supported file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import InputError, reading
from .cloud import Cloud
from .columns import NotACloud
from .formats.arrays import SCENE_COORDINATES, read_scene
from .naming import Request

MESH_SAMPLES = 8192


@dataclass(frozen=True)
class _Format:
    """A reader, which is imported when it is first needed.

    Attributes:
        module: Its module in `formats`.
        takes: What it is given after the path.
        needs: A library that the plain install lacks, and the extra that brings it.
    """

    module: str
    function: str
    takes: Literal["columns", "samples"] | None = None
    needs: tuple[str, str] | None = None


_FORMATS = {
    suffix: reader
    for suffixes, reader in {
        ".ply": _Format("ply", "read_ply", "samples"),
        ".pcd": _Format("pcd", "read_pcd"),
        ".las .laz": _Format("las", "read_las"),
        ".e57": _Format("e57", "read_e57", needs=("pye57", "e57")),
        ".off .obj .stl .glb": _Format("meshes", "read_mesh", "samples"),
        ".step .stp": _Format("meshes", "read_mesh", "samples", needs=("cascadio", "step")),
        ".xyz .pts .csv .tsv .txt .asc": _Format("text", "read_text", "columns"),
        ".npy": _Format("arrays", "read_npy", "columns"),
        ".npz": _Format("arrays", "read_npz", "columns"),
        ".bin": _Format("kitti", "read_bin", "columns"),
    }.items()
    for suffix in suffixes.split()
}
SUFFIXES = tuple(_FORMATS)


def read_cloud(
    path: str | PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    usual_columns: str | Sequence[str] | None = None,
    labels: str | PathLike[str] | None = None,
    samples: int = MESH_SAMPLES,
) -> Cloud:
    """Read a point file, or sample a mesh's surface, the same way every time.

    Args:
        path: Its extension gives the format. A folder with a `coord.npy` is a Pointcept scene.
        columns: For a text table, array or `.bin`: names for its columns in order ("id,x,y,z"),
            or names from its header ("E,N,H" or "x=E,y=N,z=H,label=code").
        usual_columns: The `columns` of a run's training files. Without `columns`, they apply
            unless the file shows its coordinates itself, and a file that fits neither is refused.
        labels: A file of one label for each point, vertex or face. It gives the field `label`.
        samples: How many points to take from a mesh.
    """
    path, request = Path(path), Request(_names(columns), _names(usual_columns))
    with reading(path), np.errstate(all="ignore"):
        try:
            cloud = replace(_read(path, request, samples), source=str(path))
        except NotACloud as error:
            raise NotACloud(f"{path}: {error}") from None
        if not cloud.valid.any():
            raise ValueError("it holds no points with finite coordinates")
    if labels is None:
        return cloud
    from .sidecars import with_labels

    return with_labels(cloud, Path(labels))


def _names(columns: str | Sequence[str] | None) -> list[str]:
    names = columns.split(",") if columns and isinstance(columns, str) else columns
    return [name.strip() for name in names or ()]


def _read(path: Path, request: Request, samples: int) -> Cloud:
    if (path / SCENE_COORDINATES).is_file():
        return read_scene(path)
    if not path.is_file():
        raise InputError(f"{path}: {'expected a file' if path.exists() else 'no such file'}")
    if (reader := _FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: unknown format; expected one of {' '.join(SUFFIXES)}")
    if reader.needs and find_spec(reader.needs[0]) is None:
        raise InputError(f"{path}: this format needs sggnets' [{reader.needs[1]}] extra")
    if path.stat().st_size == 0:
        raise ValueError("it is empty")
    read = getattr(import_module(f".formats.{reader.module}", __package__), reader.function)
    if reader.takes is None:
        return read(path)
    return read(path, request if reader.takes == "columns" else samples)
