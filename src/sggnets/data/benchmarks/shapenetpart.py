"""ShapeNetPart: HDF5, and the text releases with and without normals. y is up."""

import json
from pathlib import Path

from ...errors import InputError, reading
from ...pipeline.batch import Sample
from ..dataset import Dataset, Request, Split
from .common import (
    checked_labels,
    listed_files,
    read_hdf5,
    read_splits,
    read_table,
    wanted_features,
)

# Each category's synset and parts, in the benchmark's order. The release numbers its parts only.
CATEGORIES = {
    "Airplane": ("02691156", "body wing tail engine"),
    "Bag": ("02773838", "handle body"),
    "Cap": ("02954340", "crown peak"),
    "Car": ("02958343", "roof hood wheel body"),
    "Chair": ("03001627", "back seat leg arm"),
    "Earphone": ("03261776", "earpiece headband cable"),
    "Guitar": ("03467517", "head neck body"),
    "Knife": ("03624134", "blade handle"),
    "Lamp": ("03636649", "base shade canopy pole"),
    "Laptop": ("03642806", "keyboard screen"),
    "Motorbike": ("03790512", "tank seat wheel handlebar light frame"),
    "Mug": ("03797390", "handle body"),
    "Pistol": ("03948459", "barrel handle trigger"),
    "Rocket": ("04099429", "body fin nose"),
    "Skateboard": ("04225987", "wheel deck truck"),
    "Table": ("04379243", "top leg support"),
}
CLASS_NAMES = [
    f"{name}/{part}" for name, (_, parts) in CATEGORIES.items() for part in parts.split()
]
PARTS = {
    category: [number for number, name in enumerate(CLASS_NAMES) if name.startswith(f"{category}/")]
    for category in CATEGORIES
}
_SYNSETS = [synset for synset, _ in CATEGORIES.values()]
_SPLITS = {"train": "train", "validation": "val", "test": "test"}


def _dataset(splits: dict[str, Split], request: Request) -> Dataset:
    features = request.features or ()
    return Dataset(
        "ShapeNetPart", "part-segmentation", CLASS_NAMES, splits, "y", features, PARTS, True
    )


def load_hdf5(folder: Path, request: Request) -> Dataset:
    """`hdf5_data`, often renamed to `shapenet_part_seg_hdf5_data`."""
    wanted_features(folder, request, [])

    def read(split: str) -> list[Sample]:
        samples = []
        for path in listed_files(folder / f"{split}_hdf5_file_list.txt"):
            points, categories, labels = read_hdf5(path, "data", "label", "pid")
            categories = checked_labels(path, categories.reshape(-1), len(CATEGORIES)).tolist()
            rows = zip(
                points, checked_labels(path, labels, len(CLASS_NAMES)), categories, strict=True
            )
            samples += [Sample(cloud, None, parts, category) for cloud, parts, category in rows]
        return samples

    return _dataset(read_splits(request, _SPLITS, read), request)


def load_text(folder: Path, request: Request) -> Dataset:
    """`shapenetcore_partanno_segmentation_benchmark_v0`, with or without `_normal`."""
    has_normals = not any(folder.glob("*/points"))
    normals = wanted_features(folder, request, ["normals"] if has_normals else [])

    def read_shape(entry: str) -> Sample:
        synset, name = entry.split("/")[-2:]
        if synset not in _SYNSETS:
            raise InputError(f"{folder}: the listed shape {entry} is of no ShapeNetPart category")
        category = _SYNSETS.index(synset)
        if has_normals:
            table = read_table(path := folder / synset / f"{name}.txt", 7)
            points, labels = table[:, :3].copy(), table[:, 6]
        else:
            points = table = read_table(folder / synset / "points" / f"{name}.pts", 3)
            # These labels count from 1 within the category.
            labels = read_table(path := folder / synset / "points_label" / f"{name}.seg", 1)[:, 0]
            labels += list(PARTS.values())[category][0] - 1
            if len(labels) != len(points):
                raise InputError(f"{path}: {len(labels)} labels for {len(points)} points")
        labels = checked_labels(path, labels, len(CLASS_NAMES))
        return Sample(points, table[:, 3:6].copy() if normals else None, labels, category)

    def read(split: str) -> list[Sample]:
        with reading(path := folder / "train_test_split" / f"shuffled_{split}_file_list.json"):
            return [read_shape(entry) for entry in request.some_of(json.loads(path.read_bytes()))]

    return _dataset(read_splits(request, _SPLITS, read), request)
