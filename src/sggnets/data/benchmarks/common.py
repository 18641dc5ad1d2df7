"""The lists and HDF5 files that the benchmarks have in common."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np

from ...errors import InputError, reading
from ...names import Array, Feature
from ...pipeline.batch import Sample
from ..dataset import Request, Split


def read_lines(path: Path) -> list[str]:
    with reading(path):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        if not lines:
            raise ValueError("it is empty")
        return lines


def listed_files(listing: Path) -> list[Path]:
    """The entries carry the folder that the authors kept them in; the files lie beside the list."""
    return [listing.parent / Path(name).name for name in read_lines(listing)]


def read_hdf5(path: Path, *keys: str) -> list[Array]:
    with reading(path), h5py.File(path, "r") as file:
        arrays = [file[key][()] for key in keys]
        if len({len(array) for array in arrays}) > 1 or not all(
            np.isfinite(a).all() for a in arrays
        ):
            raise ValueError(f"expected {', '.join(keys)} to be finite and equally long")
        return arrays


def read_table(
    path: Path, width: int, delimiter: str | None = None, rows: int | None = None
) -> Array:
    with reading(path):
        table = np.loadtxt(path, np.float32, delimiter=delimiter, max_rows=rows, ndmin=2)
        if table.shape[1] != width or not np.isfinite(table).all():
            raise ValueError(f"expected rows of {width} numbers")
        return table


def checked_labels(path: Path, labels: Array, count: int) -> Array:
    if labels.size and not 0 <= labels.min() <= labels.max() < count:
        raise InputError(f"{path}: expected labels from 0 to {count - 1}")
    return labels.astype(np.int16)


def classified_shapes(paths: Sequence[Path], classes: int, normals: bool = False) -> list[Sample]:
    """From HDF5 files with `data` [n, P, 3], `label` and perhaps `normal`."""
    samples = []
    for path in paths:
        points, labels, *rest = read_hdf5(path, "data", "label", *(["normal"] if normals else []))
        if points.shape[2:] != (3,):
            raise InputError(
                f"{path}: expected data of shape [n, points, 3], got {list(points.shape)}"
            )
        for row, label in enumerate(checked_labels(path, labels.reshape(-1), classes)):
            samples.append(Sample(points[row], rest[0][row] if rest else None, np.array(label)))
    return samples


def wanted_features(
    folder: Path, request: Request, available: Sequence[Feature]
) -> tuple[Feature, ...]:
    if missing := set(request.features or ()) - set(available):
        raise InputError(f"{folder}: this release has no {min(missing)}")
    return request.features or ()


def read_splits(
    request: Request, names: dict[str, str], read: Callable[[str], list[Sample]]
) -> dict[str, Split]:
    """Read the splits that were asked for, by the names that the benchmark gives them."""
    return {split: Split(read(name)) for split, name in names.items() if split in request.splits}
