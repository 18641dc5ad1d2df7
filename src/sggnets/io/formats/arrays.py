"""NumPy files and KITTI's raw floats. Nothing is unpickled."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import plain
from ..columns import Table, has_coordinates, name_columns, split_named
from ..limits import MAX_POINTS, check_count

_POINT_KEYS = ("points", "xyz", "pos", "coord", "coords", "vertices", "data")
_TRIPLES = {
    "normal": ("nx", "ny", "nz"),
    "colo": ("red", "green", "blue"),
    "rgb": ("red", "green", "blue"),
}
_MOST_COLUMNS = 64


def split_array(array: Array, columns: Sequence[str] | None = None) -> Table:
    if array.dtype.names:
        return split_named({name: np.array(array[name]) for name in array.dtype.names})
    if array.ndim != 2 or not 3 <= array.shape[1] <= _MOST_COLUMNS or array.dtype.kind not in "iuf":
        raise ValueError(
            f"expected numbers of shape [N, 3 or more], got {array.dtype} {list(array.shape)}"
        )
    check_count(len(array))
    return split_named(name_columns(list(np.array(array).T), None, columns))


def read_npy(path: Path, columns: Sequence[str] | None) -> Table:
    return split_array(np.lib.format.open_memmap(path, mode="r"), columns)


def read_npz(path: Path, columns: Sequence[str] | None) -> Table:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 24 * MAX_POINTS:
            raise ValueError(f"it unpacks to more than the limit of {MAX_POINTS:,} points")
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if has_coordinates(list(arrays)):
        key, (rows, fields) = None, split_named(arrays)
        arrays, fields = fields, {}
    else:
        tables = [name for name, array in arrays.items() if array.ndim == 2]
        named = [name for name in tables if plain(name) in _POINT_KEYS]
        if len(named or tables) != 1:
            raise ValueError(f"expected one array named points; it has {', '.join(arrays)}")
        key = (named or tables)[0]
        rows, fields = split_array(arrays[key], columns)
    for name, array in arrays.items():
        triple = next((_TRIPLES[word] for word in _TRIPLES if plain(name).startswith(word)), None)
        if name != key and array.shape == (len(rows), 3) and triple:
            fields |= dict(zip(triple, array.T, strict=True))
        elif array.shape in ((len(rows),), (len(rows), 1)):
            fields[name] = array.reshape(-1)
    return rows, fields


def read_bin(path: Path, columns: Sequence[str] | None) -> Table:
    """Rows of float32. The file does not say how many columns, so KITTI's four are checked."""
    names = columns or ("x", "y", "z", "intensity")
    advice = "name its columns, such as --columns x,y,z,intensity,ring"
    count, left_over = divmod(path.stat().st_size, 4 * len(names))
    if left_over:
        raise ValueError(f"it is cut short, or has no rows of {len(names)} float32; {advice}")
    check_count(count)
    array = np.fromfile(path, "<f4").reshape(count, len(names))
    finite = array[np.isfinite(array).all(axis=1)]
    if not columns and ((finite[:, 3] < 0).any() or np.abs(finite).max(initial=0) > 1e7):
        raise ValueError(f"it does not look like KITTI's x, y, z and intensity; {advice}")
    return split_array(array, names)
