"""The content of NumPy files, and of Pointcept's folders of them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..formats.arrays import SCENE_COORDINATES, as_fields, mapped, scene_files
from .content import VERTEX, Content, Unfit, columns_of


def array_content(cloud: Cloud) -> Content:
    path, count = Path(cloud.source), len(cloud.rows)
    if path.is_dir():  # Its cloud has other names and values than its arrays.
        arrays = {name: each for name, each in _arrays(path) if f"{name}.npy" != SCENE_COORDINATES}
        cloud = replace(cloud, fields=as_fields(arrays, count))
    columns, width, renamed = columns_of(cloud), 0, []
    for name, array in _arrays(path):
        parts = {each: array[each] for each in array.dtype.names or ()} or {name: array}
        for part_name, part in parts.items():
            if part.shape[:1] != (count,) or part.ndim > 2:
                raise Unfit(f"its array {part_name} does not have one row for each point")
            width += part.size // count
            if part.size == count and part_name not in columns:
                renamed.append(part_name)
    if width != len(columns):
        raise Unfit("one of its arrays has several values for each point")
    notes = [f"The input had other names for some columns: {' '.join(renamed)}"] if renamed else []
    return Content({VERTEX: columns}, notes, cloud.declared)


def _arrays(path: Path) -> Iterator[tuple[str, Array]]:
    """One at a time, to spare memory."""
    if path.is_dir():
        yield from ((file.stem, mapped(file)) for file in scene_files(path))
    elif path.suffix.lower() == ".npy":
        yield "points", mapped(path)
    else:
        with np.load(path, allow_pickle=False) as archive:
            yield from ((name, np.asarray(archive[name])) for name in archive)
