"""Tells a data set's layout from its folder."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..io.listing import is_visible
from . import folders
from .benchmarks import download, fg3d, modelnet, s3dis, scanobjectnn, shapenetpart
from .dataset import Dataset, Request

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


def load_dataset(
    data: str | PathLike[str], request: Request | None = None, accept_terms: bool = False
) -> Dataset:
    """Read a benchmark by name, or a folder or archive that holds one or a user's own files."""
    folder, request = Path(data), request or Request()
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
                return _checked(loader(place, request), request)
    return _checked(folders.load(folder if Path(data).is_dir() else wrapped, request), request)


def _checked(dataset: Dataset, request: Request) -> Dataset:
    if request.task not in (None, dataset.task):
        raise InputError(f"{dataset.name}: its labels are for {dataset.task}, not {request.task}")
    if "train" not in request.splits:  # A run may be scored on another set than its own.
        return dataset
    if request.hold_out and dataset.name != "S3DIS":
        raise InputError(
            f"{dataset.name}: --hold-out is for S3DIS; put test files in a test folder"
        )
    if request.subset and not dataset.name.startswith(("ScanObjectNN", "FG3D")):
        raise InputError(f"{dataset.name}: --subset is for ScanObjectNN and FG3D")
    return dataset
