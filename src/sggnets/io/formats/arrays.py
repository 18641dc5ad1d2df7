"""NumPy files, and Pointcept's folders of them. Nothing is unpickled."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud, plain
from ..columns import has_coordinates, stack_coordinates
from ..limits import MAX_POINTS, check_count
from ..naming import Request, name_columns

SCENE_COORDINATES = "coord.npy"  # The file that makes a folder one of Pointcept's scenes.
_POINT_KEYS = ("points", "xyz", "pos", "coord", "coords", "vertices", "data")
_TRIPLES = {
    "normal": ("nx", "ny", "nz"),
    "colo": ("red", "green", "blue"),
    "rgb": ("red", "green", "blue"),
}
_MOST_COLUMNS = 64


def read_npy(path: Path, request: Request) -> Cloud:
    return from_array(mapped(path), request)


def read_npz(path: Path, request: Request) -> Cloud:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 24 * MAX_POINTS:
            raise ValueError(f"it unpacks to more than the limit of {MAX_POINTS:,} points")
    with np.load(path, allow_pickle=False) as file:
        arrays = {name: each for name, each in file.items() if isinstance(each, np.ndarray)}
    columns = {name: each.reshape(-1) for name, each in arrays.items() if _is_column(each)}
    tables = [name for name, array in arrays.items() if name not in columns and _is_table(array)]
    named = [name for name in tables if plain(name) in _POINT_KEYS]
    asked = {plain(entry.rpartition("=")[2]) for entry in request.given or request.usual}
    picked = len(asked & set(map(plain, columns))) >= 3
    if picked or has_coordinates(list(columns)) or (len(columns) >= 3 and not tables):
        naming = name_columns(list(columns.values()), list(columns), request)
        count = len(list(columns.values())[naming.axes[0]])
        columns = {name: each for name, each in columns.items() if len(each) == count}
        cloud, used = _from_columns(list(columns.values()), list(columns), request), list(columns)
    elif len(used := named or tables) == 1:
        cloud = from_array(arrays[used[0]], request)
    else:
        raise ValueError(f"expected one array named points; it has {', '.join(arrays)}")
    others = {name: array for name, array in arrays.items() if name not in used}
    return replace(cloud, fields=cloud.fields | as_fields(others, len(cloud.rows)))


def read_scene(folder: Path) -> Cloud:
    """One of Pointcept's scenes: coord.npy, beside color.npy, segment.npy and the like."""
    cloud = from_array(mapped(folder / SCENE_COORDINATES), Request(given=("x", "y", "z")))
    count, arrays = len(cloud.rows), {}
    for path in scene_files(folder):
        if path.name == SCENE_COORDINATES:
            continue
        array = mapped(path)
        if path.stem.startswith(("segment", "color", "normal", "strength")) and len(array) != count:
            raise ValueError(f"its {path.name} has {len(array):,} rows for {count:,} points")
        arrays["intensity" if path.stem == "strength" else path.stem] = array
    fields = {name: np.array(each) for name, each in as_fields(arrays, count).items()}
    segments = sorted(name for name in fields if name.startswith("segment"))
    for name in segments:
        if (unlabelled := fields[name] == -1).any():
            fields[name] = np.where(unlabelled, np.nan, fields[name])
    if segments:  # ScanNet has segment20 and segment200, of which the first is the usual task.
        fields.setdefault("segment", fields[segments[0]])
    return replace(cloud, fields=cloud.fields | fields)


def scene_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npy"))


def from_array(array: Array, request: Request, standard: Sequence[str] = ()) -> Cloud:
    """A cloud from `[N, 3 or more]` numbers, or from records with named fields."""
    if names := array.dtype.names:
        check_count(array.size)
        records = array.reshape(-1)
        columns = [name for name in names if records[name].ndim == 1]
        cloud = _from_columns([records[name] for name in columns], columns, request)
        nested = {name: np.array(records[name]) for name in names if name not in columns}
        return replace(cloud, fields=cloud.fields | as_fields(nested, len(records)))
    if array.ndim != 2 or not 3 <= array.shape[1] <= _MOST_COLUMNS or array.dtype.kind not in "iuf":
        raise ValueError(
            f"expected numbers of shape [N, 3 or more], got {array.dtype} {list(array.shape)}"
        )
    check_count(len(array))
    return _from_columns(list(array.T), (), request, standard)


def _from_columns(
    columns: list[Array], header: Sequence[str], request: Request, standard: Sequence[str] = ()
) -> Cloud:
    naming = name_columns(columns, header, request, standard)
    names = [naming.names[axis] for axis in naming.axes]
    rows = stack_coordinates(names, [np.asarray(columns[axis]) for axis in naming.axes])
    others = {i: np.array(each) for i, each in enumerate(columns) if i not in naming.axes}
    stored = np.result_type(*(columns[axis].dtype for axis in naming.axes))
    return replace(naming.cloud(rows, others), coordinate_type=stored)


def mapped(path: Path) -> Array:
    return np.lib.format.open_memmap(path, mode="r")


def _is_column(array: Array) -> bool:
    return array.ndim > 0 and array.shape[1:] in ((), (1,)) and not array.dtype.names


def _is_table(array: Array) -> bool:
    return array.ndim == 2 or bool(array.dtype.names)


def as_fields(arrays: dict[str, Array], count: int) -> dict[str, Array]:
    """The arrays that have a value, a normal or a colour for each point."""
    fields: dict[str, Array] = {}
    for name, array in arrays.items():
        triple = next((_TRIPLES[word] for word in _TRIPLES if plain(name).startswith(word)), None)
        if array.shape == (count, 3) and triple:
            fields |= dict(zip(triple, array.T, strict=True))
        elif _is_column(array) and len(array) == count:
            fields[name] = array.reshape(-1)
    return fields
