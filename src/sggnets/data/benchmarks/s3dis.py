"""S3DIS: annotated rooms, or PointNet's HDF5 blocks. z is up, and lengths are in metres."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, reading
from ...io.cloud import Cloud
from ...names import Array, Feature
from ...pipeline.batch import Sample
from ...pipeline.pipeline import Pipeline
from ...pipeline.tiles import sort_by_x
from ..cache import cached, spilled
from ..dataset import Dataset, Request, Split
from .common import checked_labels, listed_files, read_hdf5, read_lines, wanted_features

CLASS_NAMES = [
    "ceiling",
    "floor",
    "wall",
    "beam",
    "column",
    "window",
    "door",
    "table",
    "chair",
    "sofa",
    "bookcase",
    "board",
    "clutter",
]
AREAS = tuple(f"Area_{number}" for number in range(1, 7))
# One of the release's files has a NUL byte in place of a space.
_CONTROL_TO_SPACE = bytes(32 if byte < 32 and byte not in b"\r\n" else byte for byte in range(256))

Reader = Callable[[list[str], tuple[Feature, ...]], Iterator[Sample]]


def _dataset(folder: Path, request: Request, rooms: list[str], read: Reader) -> Dataset:
    """`rooms` are named like Area_1_office_2. The held-out areas or rooms are the test split."""
    features = wanted_features(folder, request, ["colour", "position"])
    features = ("colour",) if request.features is None else features
    if request.up not in (None, "z"):
        raise InputError(f"{folder}: S3DIS has z up, not {request.up}")
    held = set()
    for wanted in request.hold_out or ["Area_5"]:
        key = wanted.lower().replace("/", "_").replace(" ", "_")
        found = [r for r in rooms if r.lower() == key or key in (r.lower()[:6], r.lower()[7:])]
        if not found:
            raise InputError(
                f"{folder}: it has no {wanted}; name the test areas or rooms with `hold_out`, "
                f"such as {rooms[0][:6]} or {rooms[0]}"
            )
        held.update(found)
    splits = {}
    for split in {"train", "test"} & set(request.splits):
        names = request.some_of([room for room in rooms if (room in held) == (split == "test")])
        splits[split] = Split(spilled(read(names, features), len(names), f"Reading {split}"))
    return Dataset(
        "S3DIS", "scene-segmentation", CLASS_NAMES, splits, "z", features, benchmark=True
    )


def _room(points: Array, colours: Array, labels: Array, features: tuple[Feature, ...]) -> Sample:
    cloud = Cloud(points, dict(zip(("red", "green", "blue"), colours.T, strict=True)))
    values = Pipeline(0, features).read_features(cloud, np.arange(len(points)), points)
    return sort_by_x(Sample(points, values, labels))


def _object_files(annotations: Path) -> list[Path]:
    """One for each object. Area_5/office_36 has a "wall_3 (1).txt" beside its "wall_3.txt"."""
    paths = sorted(annotations.glob("[!.]*.txt"))
    stems = {path.stem for path in paths}

    def is_second(path: Path) -> bool:
        numbered = re.fullmatch(r"(.+?) ?\(\d+\)", path.stem)
        return numbered is not None and numbered[1] in stems

    return [path for path in paths if not is_second(path)]


def load_rooms(folder: Path, request: Request) -> Dataset:
    """`Stanford3dDataset_v1.2`, aligned or not. Rooms are built from their `Annotations`."""
    annotations = {
        f"{path.parent.parent.name}_{path.parent.name}": _object_files(path)
        for path in sorted(folder.glob("Area_?/*/Annotations"))
    }

    def prepare(paths: list[Path], features: tuple[Feature, ...]) -> dict[str, Array]:
        tables, labels, seen = [], [], set()
        for path in paths:
            name = path.name.split("_")[0]
            with reading(path):
                text = path.read_bytes().translate(_CONTROL_TO_SPACE)
                if (name, text) in seen:  # A copy, whatever it is called.
                    continue
                seen.add((name, text))
                tables.append(np.loadtxt(io.BytesIO(text), usecols=range(6), ndmin=2))
            label = CLASS_NAMES.index(name if name in CLASS_NAMES else "clutter")
            labels.append(np.full(len(tables[-1]), label, np.int16))
        table = np.concatenate(tables)
        room = _room(table[:, :3], table[:, 3:], np.concatenate(labels), features)
        arrays = {"points": room.points, "labels": room.labels}
        return arrays if room.features is None else arrays | {"features": room.features}

    def read(names: list[str], features: tuple[Feature, ...]) -> Iterator[Sample]:
        for name in names:
            if not (paths := annotations[name]):
                raise InputError(f"{folder}: the room {name} has no annotation files")
            arrays: dict[str, Any] = cached(paths, features, partial(prepare, paths, features))
            yield Sample(**arrays, name=name)

    return _dataset(folder, request, list(annotations), read)


def load_blocks(folder: Path, request: Request) -> Dataset:
    """`indoor3d_sem_seg_hdf5_data`. The blocks are put back together into rooms."""
    owners = read_lines(listing := folder / "room_filelist.txt")

    def blocks() -> Iterator[tuple[Array, Array]]:
        for path in listed_files(folder / "all_files.txt"):
            data, labels = read_hdf5(path, "data", "label")
            if data.shape[2:] != (9,):
                raise InputError(f"{path}: expected data of shape [n, points, 9]")
            yield from zip(data, checked_labels(path, labels, len(CLASS_NAMES)), strict=True)

    def read(names: list[str], features: tuple[Feature, ...]) -> Iterator[Sample]:
        with reading(listing):
            for name, members in groupby(zip(owners, blocks(), strict=True), lambda pair: pair[0]):
                if name in names:
                    data, labels = map(np.stack, zip(*(block for _, block in members), strict=True))
                    yield _join_blocks(data, labels, features)._replace(name=name)

    return _dataset(folder, request, list(dict.fromkeys(owners)), read)


def _join_blocks(data: Array, labels: Array, features: tuple[Feature, ...]) -> Sample:
    """Columns 0-2 count from each block's centre, and 6-8 are shares of the room's extent.

    So within a block, the one is a straight line in the other, whose slope is that extent.
    """
    local, shares = (
        part - part.mean(1, keepdims=True, dtype=np.float64)
        for part in (data[..., :3], data[..., 6:])
    )
    extent = (local * shares).sum((0, 1)) / (shares * shares).sum((0, 1)).clip(1e-30)
    # Sparse blocks were filled up with repeats, and overlapping ones share points.
    unique, rows = np.unique(data[..., 6:].reshape(-1, 3), axis=0, return_index=True)
    return _room(
        unique * extent, data[..., 3:6].reshape(-1, 3)[rows], labels.reshape(-1)[rows], features
    )
