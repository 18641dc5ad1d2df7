"""FG3D: meshes of airplanes, cars and chairs, by subcategory. Its up axis is not documented."""

from pathlib import Path

from ...errors import InputError
from ...io.cloud import plain
from ...names import check_choice
from ...pipeline.batch import Sample
from ..dataset import Dataset, Request
from ..folders import read_classified
from .common import read_lines, read_splits, wanted_features


def load(folder: Path, request: Request) -> Dataset:
    """The subset is airplane, car or chair; it can be left out if the folder has only one."""
    files = {path.name.lower(): path for path in folder.iterdir()}
    present = sorted(name.split("_")[0] for name in files if name.endswith("_subcategories.txt"))
    if request.subset is None and len(present) > 1:
        raise InputError(f"{folder}: choose one of {', '.join(present)} with `subset`")
    category = (request.subset or present[0]).lower()
    check_choice("FG3D subset", category, present)
    features = wanted_features(folder, request, ["normals"])
    names = read_lines(files[f"{category}_subcategories.txt"])
    numbers = {plain(name): number for number, name in enumerate(names)}
    home = files.get(f"{category}_off", folder)
    meshes = {path.stem.lower(): path for path in home.rglob("[!.]*.[oO][fF][fF]")}

    def read(split: str) -> list[Sample]:
        name = f"{category}_off_{split}.txt"
        listing, paths, labels = files.get(name, folder / name), [], []
        for line in request.some_of(read_lines(listing)):
            shape = Path(line.lower()).name.removesuffix(".off")
            if shape not in meshes:
                raise InputError(
                    f"{listing}: {line} is not in {home}; unpack {category}_off.zip there"
                )
            if (label := numbers.get(plain(shape.rpartition("_")[0]))) is None:
                raise InputError(f"{listing}: {line} is of none of the subcategories")
            paths.append(meshes[shape])
            labels.append(label)
        return read_classified(paths, labels, request, f"Sampling {split}")

    splits = read_splits(request, {"train": "train", "test": "test"}, read)
    return Dataset(
        f"FG3D {category}", "classification", names, splits, None, features, benchmark=True
    )
