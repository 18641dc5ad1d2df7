"""A user's own files: a sub-folder a class, or files with a label field."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..errors import InputError
from ..io.cloud import label_name
from ..io.listing import list_folder
from ..io.progress import console
from ..io.reading import MESH_SAMPLES, read_cloud
from ..names import Array, Axis, Task
from .cache import cached, spilled
from .dataset import IGNORED, Dataset, Request, Sample, Split
from .identity import occurs_in, signature, signatures
from .preprocess import distinct_points, even_sample
from .scenes import as_scene

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_LAYOUT = "expected a sub-folder for each class, or files with a label field"
# Labelled files with more points than this are scenes, unless the task is given.
SCENE_POINTS = 50_000
MOST_CLASSES = 1000
_STORED_POINTS = 2048


def load(folder: Path, request: Request) -> Dataset:
    """`train`, `val` and `test` folders may stand above the classes, below them, or nowhere."""
    places = _places(folder)
    if not places:
        raise InputError(f"{folder}: it holds no point files; {_LAYOUT}")
    classes = sorted({name for _, name in places.values() if name})
    task = request.task or (
        "classification" if len(classes) > 1 else _segmentation(list(places), request)
    )
    if task == "classification":
        places = {path: place for path, place in places.items() if place[1]}
        if not places:
            raise InputError(f"{folder}: expected a sub-folder for each class")
    request = replace(request, task=task, features=request.features or ())

    splits = {}
    for split in ("train", "validation", "test"):
        paths = [path for path, place in places.items() if place[0] == split]
        # Training looks at the test clouds only to leave out their copies.
        if paths and ("train" in request.splits or split in request.splits):
            title = f"Reading {split}"
            if task == "classification":
                labels = [classes.index(places[path][1]) for path in paths]
                splits[split] = Split(read_classified(paths, labels, request, title))
            else:
                splits[split] = Split(_read_files(paths, request, title))
    if not splits and "train" not in request.splits:
        return load(folder, replace(request, splits=("train",)))
    if task != "classification":
        classes = _number_labels(folder, splits, request)
    _drop_copies(folder, splits)
    up: Axis | None = "z" if task == "scene-segmentation" else None
    return Dataset(folder.resolve().name, task, classes, splits, up, request.features or ())


def _places(folder: Path) -> dict[Path, tuple[str, str]]:
    """Each file's split and class, from the first two folders on its way."""
    ways = {path: path.relative_to(folder).parts[:-1][:2] for path in list_folder(folder).clouds}
    tops = {way[0].lower() for way in ways.values() if way}
    # Beside other classes, a folder called "train" holds trains.
    splits_first = tops <= _SPLITS.keys()
    if not splits_first and len({_SPLITS[top] for top in tops & _SPLITS.keys()}) > 1:
        raise InputError(
            f"{folder}: is {min(tops - _SPLITS.keys())} a class? It lies beside the splits"
        )
    places = {}
    for path, way in ways.items():
        first, second = (*way, "", "")[:2]
        split, name = (first, second) if splits_first else (second, first)
        if first or not (splits_first and tops):
            places[path] = _SPLITS.get(split.lower(), "train"), name
    return places


def _segmentation(paths: list[Path], request: Request) -> Task:
    some = paths[:: max(1, len(paths) // 3)][:3]
    sizes = [len(read_cloud(path, columns=request.columns).points) for path in some]
    return "scene-segmentation" if np.median(sizes) > SCENE_POINTS else "part-segmentation"


def read_classified(
    paths: list[Path], labels: list[int], request: Request, title: str
) -> list[Sample]:
    samples = _read_files(paths, replace(request, task="classification"), title)
    return [s._replace(labels=np.array(n)) for s, n in zip(samples, labels, strict=True)]


def _read_files(paths: list[Path], request: Request, title: str) -> list[Sample]:
    """Prepared clouds with their files' own label values, through the cache."""
    count = max(_STORED_POINTS, request.points or 0)
    settings = (
        request.task,
        request.features,
        request.up,
        request.columns,
        request.label_field,
        count,
    )

    def samples() -> Iterator[Sample]:
        for path in paths:
            yield cached([path], settings, partial(_prepare, path, request, count))._replace(
                name=str(path)
            )

    return spilled(samples(), len(paths), title)


def _prepare(path: Path, request: Request, count: int) -> Sample:
    cloud = read_cloud(path, columns=request.columns, samples=max(MESH_SAMPLES, count))
    labels = np.array(0) if request.task == "classification" else cloud.labels(request.label_field)
    if labels is None:
        wanted = f"field {request.label_field}" if request.label_field else "label field"
        raise InputError(
            f"{path}: it has no {wanted} (its fields: {', '.join(cloud.fields) or 'none'}); "
            f"{_LAYOUT}, which --label-field or --columns can name"
        )
    points, rows, _ = distinct_points(cloud)
    mark = signature(points)
    if request.task != "scene-segmentation" and len(rows) > count:
        chosen = even_sample(torch.from_numpy(points)[None], count)[0].numpy()
        rows, points = rows[chosen], points[chosen]
    features = cloud.features(request.features or ())
    labels = labels[rows] if labels.ndim else labels
    sample = Sample(
        points.astype(np.float32),
        None if features is None else features[rows],
        labels,
        signature=mark,
    )
    if request.task == "scene-segmentation":
        return as_scene(sample, request.up or "z", "normals" in (request.features or ()))
    return sample


def _number_labels(folder: Path, splits: dict[str, Split], request: Request) -> list[str]:
    """Replace the files' label values by class numbers, and return the classes' names."""
    values: dict[str, tuple[bool, float | str]] = {}
    for sample in (sample for split in splits.values() for sample in split.samples):
        values |= {
            label_name(v): (isinstance(v, str), v) for v in np.unique(sample.labels).tolist()
        }
        if len(values) > MOST_CLASSES:
            raise InputError(
                f"{sample.name}: over {MOST_CLASSES} labels; name the field with --label-field"
            )
    ignored = {"nan", "", *(request.ignore_labels or ())}
    names = sorted(values.keys() - ignored, key=values.__getitem__)
    if not names:
        raise InputError(f"{folder}: none of its points has a label")
    numbers = {name: number for number, name in enumerate(names)}

    def numbered(sample: Sample) -> Sample:
        found, places = np.unique(sample.labels, return_inverse=True)
        table = np.array([numbers.get(label_name(v), IGNORED) for v in found.tolist()], np.int16)
        return sample._replace(labels=table[places])

    for name, split in splits.items():
        splits[name] = Split([numbered(sample) for sample in split.samples])
    return names


def _drop_copies(folder: Path, splits: dict[str, Split]) -> None:
    """Take out of the earlier splits any cloud that a later one has, with the same class."""

    def marks(split: Split) -> Array:
        labels = [0 if sample.labels.ndim else int(sample.labels) for sample in split.samples]
        return np.column_stack([signatures(split), labels])

    for earlier, later in (("validation", "test"), ("train", "test"), ("train", "validation")):
        if not (splits.get(earlier) and splits.get(later)):
            continue
        own = marks(splits[earlier])
        copies = occurs_in(own, marks(splits[later]))
        if earlier == "train" and (lost := set(own[:, -1]) - set(own[~copies, -1])):
            example = splits[earlier].samples[int(np.argmax(own[:, -1] == min(lost)))].name
            raise InputError(
                f"{example}: this and all like it are also in the {later} split of {folder}"
            )
        if copies.any():
            console.print(
                f"Leaving out {copies.sum()} {earlier} clouds that the {later} split has too."
            )
            splits[earlier] = splits[earlier].select(np.flatnonzero(~copies))
