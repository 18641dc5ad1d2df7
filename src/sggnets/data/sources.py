"""Tells a benchmark from a user's own folder, and reads either."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from ..errors import InputError
from ..io.listing import is_visible
from ..names import FEATURE_CHANNELS, LIST_OPTIONS, TASK_KINDS, LasClasses, check_choice
from ..pipeline.pipeline import Conventions
from . import folders
from .benchmarks import download, fg3d, modelnet, s3dis, scanobjectnn, shapenetpart
from .dataset import Dataset, Request
from .labels import parse_merges

Loader = Callable[[Path, Request], Dataset]

# A pattern that only this layout matches, and its loader.
_LAYOUTS: dict[str, Loader] = {
    "shape_names.txt": modelnet.load_hdf5,
    "modelnet40_shape_names.txt": modelnet.load_text,
    "*_hdf5_file_list.txt": shapenetpart.load_hdf5,
    "synsetoffset2category.txt": shapenetpart.load_text,
    "*_objectdataset*.h5": scanobjectnn.load,
    "main_split*/*_objectdataset*.h5": scanobjectnn.load,
    "Area_?/*/Annotations": s3dis.load_rooms,
    "room_filelist.txt": s3dis.load_blocks,
    "*_subcategories.txt": fg3d.load,
    "night_stand/t*/night_stand_0*.off": modelnet.load_meshes,
}


def make_request(options: dict[str, Any], splits: tuple[str, ...]) -> Request:
    """From the keywords of a public function."""
    internal = "splits", "pipeline", "enough"
    known = [each.name for each in fields(Request) if each.name not in internal]
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        check_choice("option", name, known)
        if name in LIST_OPTIONS:
            options[name] = tuple(map(str, [value] if isinstance(value, str | int) else value))
    for feature in options.get("features", ()):
        check_choice("feature", feature, FEATURE_CHANNELS)
    if "features" in options:
        options["features"] = tuple(
            each for each in FEATURE_CHANNELS if each in options["features"]
        )
    request = Request(splits, **options)
    check_choice("task", request.task or "classification", TASK_KINDS)
    check_choice("kind of LAS classes", request.las_classes or "own", get_args(LasClasses))
    parse_merges(request.merge_labels or ())
    Conventions(None, request.up, request.units, request.colour_range, request.intensity_range)
    return request


def read_dataset(
    data: str | PathLike[str], request: Request | None = None, accept_terms: bool = False
) -> Dataset:
    """Read a benchmark by name, or a folder or archive that holds one or a user's own files."""
    folder, load_benchmark = locate(data, accept_terms)
    return (load_benchmark or partial(_load_checked, folders.load))(folder, request or Request())


def locate(data: str | PathLike[str], accept_terms: bool) -> tuple[Path, Loader | None]:
    """The data's folder on disk, with its loader if it is a benchmark's."""
    folder = Path(data)
    if folder.is_file():
        folder = download.unpacked(folder)
    elif not folder.is_dir():
        if str(data).lower() not in download.SOURCES:
            raise InputError(
                f"{data}: no such folder; expected a folder of data, or a benchmark's name "
                f"({', '.join(download.SOURCES)})"
            )
        folder = download.fetch(str(data).lower(), accept_terms)

    # Archives wrap their content in one folder.
    inside = [path for path in folder.iterdir() if is_visible(path)]
    wrapped = inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
    for place in dict.fromkeys([folder, wrapped]):
        for pattern, loader in _LAYOUTS.items():
            if any(place.glob(pattern)):
                return place, partial(_load_checked, loader)
    return folder if Path(data).is_dir() else wrapped, None


def _load_checked(load: Loader, folder: Path, request: Request) -> Dataset:
    dataset = load(folder, request)
    if request.task not in (None, dataset.task):
        raise InputError(f"{dataset.name}: its labels are for {dataset.task}, not {request.task}")
    if "train" not in request.splits:  # A run may be scored on another set than its own.
        return dataset
    if request.hold_out and dataset.name != "S3DIS":
        raise InputError(
            f"{dataset.name}: `hold_out` is for S3DIS; put test files in a test folder"
        )
    if request.merge_labels and dataset.benchmark:
        raise InputError(f"{dataset.name}: `merge_labels` is for your own files")
    if request.subset and not dataset.name.startswith(("ScanObjectNN", "FG3D")):
        raise InputError(f"{dataset.name}: `subset` is for ScanObjectNN and FG3D")
    return dataset
