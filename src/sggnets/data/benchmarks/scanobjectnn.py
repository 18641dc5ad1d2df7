"""ScanObjectNN's HDF5 release. y is up."""

from pathlib import Path

from ...errors import InputError
from ...names import check_choice
from ...pipeline.batch import Sample
from ..dataset import Dataset, Request
from .common import classified_shapes, read_splits, wanted_features

CLASS_NAMES = [
    "bag",
    "bin",
    "box",
    "cabinet",
    "chair",
    "desk",
    "display",
    "door",
    "shelf",
    "table",
    "bed",
    "pillow",
    "sink",
    "sofa",
    "toilet",
]
# Each variant's endings of the folder's name and of the files'.
VARIANTS = {
    "OBJ_ONLY": ("_nobg", ""),
    "OBJ_BG": ("", ""),
    "PB_T25": ("", "_augmented25_norot"),
    "PB_T25_R": ("", "_augmented25rot"),
    "PB_T50_R": ("", "_augmentedrot"),
    "PB_T50_RS": ("", "_augmentedrot_scale75"),
}


def load(folder: Path, request: Request) -> Dataset:
    """`h5_files`, or one split's folder. The subset is a variant, PB_T50_RS by default."""
    wanted_features(folder, request, [])
    variant = (request.subset or "PB_T50_RS").upper().replace("-", "_")
    check_choice("ScanObjectNN variant", variant, VARIANTS)
    background, suffix = VARIANTS[variant]
    if not any(folder.glob("*_objectdataset*.h5")):
        folder = folder / f"main_split{background}"
    elif folder.resolve().name.endswith("_nobg") != bool(background):
        raise InputError(f"{folder}: OBJ_ONLY is read from a _nobg folder, and no other variant is")

    def read(split: str) -> list[Sample]:
        return classified_shapes([folder / f"{split}_objectdataset{suffix}.h5"], len(CLASS_NAMES))

    splits = read_splits(request, {"train": "training", "test": "test"}, read)
    return Dataset(
        f"ScanObjectNN {variant}", "classification", CLASS_NAMES, splits, "y", benchmark=True
    )
