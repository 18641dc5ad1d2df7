"""ModelNet40: two point releases with y up, and meshes with z up."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...pipeline.batch import Sample
from ..dataset import Dataset, Request
from ..folders import read_classified
from .common import (
    classified_shapes,
    listed_files,
    read_lines,
    read_splits,
    read_table,
    wanted_features,
)

_SPLITS = {"train": "train", "test": "test"}
# The text release is in farthest-point order, so its first rows are an even sample.
_TEXT_ROWS = 2048


def load_hdf5(folder: Path, request: Request) -> Dataset:
    """`modelnet40_ply_hdf5_2048`."""
    names = read_lines(folder / "shape_names.txt")
    features = wanted_features(folder, request, ["normals"])

    def read(split: str) -> list[Sample]:
        files = listed_files(folder / f"{split}_files.txt")
        return classified_shapes(files, len(names), bool(features))

    splits = read_splits(request, _SPLITS, read)
    return Dataset("ModelNet40", "classification", names, splits, "y", features, benchmark=True)


def load_text(folder: Path, request: Request) -> Dataset:
    """`modelnet40_normal_resampled`."""
    names = read_lines(folder / "modelnet40_shape_names.txt")
    features = wanted_features(folder, request, ["normals"])

    def read_shape(shape: str) -> Sample:
        name = shape.rpartition("_")[0]
        if name not in names:
            raise InputError(f"{folder}: the listed shape {shape} is of none of its classes")
        table = read_table(
            folder / name / f"{shape}.txt", 6, ",", max(_TEXT_ROWS, request.points or 0)
        )
        # A few of the release's normals are (1, 1, 1).
        normals = table[:, 3:] / np.linalg.norm(table[:, 3:], axis=1, keepdims=True).clip(1e-12)
        return Sample(
            table[:, :3].copy(), normals if features else None, np.array(names.index(name))
        )

    def read(split: str) -> list[Sample]:
        shapes = read_lines(folder / f"modelnet40_{split}.txt")
        return [read_shape(shape) for shape in request.some_of(shapes)]

    splits = read_splits(request, _SPLITS, read)
    return Dataset("ModelNet40", "classification", names, splits, "y", features, benchmark=True)


def load_meshes(folder: Path, request: Request) -> Dataset:
    """`ModelNet40/<class>/{train,test}/<id>.off`."""
    names = sorted(
        {path.parent.name for split in _SPLITS for path in folder.glob(f"[!.]*/{split}")}
    )
    features = wanted_features(folder, request, ["normals"])

    def read(split: str) -> list[Sample]:
        paths = request.some_of(sorted(folder.glob(f"[!.]*/{split}/[!.]*.off")))
        labels = [names.index(path.parent.parent.name) for path in paths]
        return read_classified(paths, labels, request, f"Sampling {split}")

    splits = read_splits(request, _SPLITS, read)
    return Dataset("ModelNet40", "classification", names, splits, "z", features, benchmark=True)
