"""Prepared clouds on disk, mapped into memory, so that a set larger than memory trains."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from .. import __version__
from ..errors import reading
from ..io.files import replacing
from ..io.progress import progress_bar
from ..names import Array
from ..ops.cache import cache_folder
from ..pipeline.batch import Sample

_ALIGNMENT = 16


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def file_state(path: Path) -> tuple[str, int, int, int]:
    """Changes whenever the file does, even if its time of modification is then set back."""
    with reading(path):
        status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cached(
    sources: list[Path], settings: object, prepare: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """`prepare()`, or what it gave before if the settings and the sources are unchanged.

    A source is a file, or a folder of the files that make one cloud.
    """
    with reading(sources[0]):
        files = [
            f for path in sources for f in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
    folder = cache_folder() / "clouds" / digest(sources[0].resolve(), settings)
    path = folder / f"{digest([file_state(file) for file in files], __version__)}.npz"
    if zipfile.is_zipfile(path):
        with reading(path), np.load(path) as file:
            return dict(file)
    arrays = prepare()
    folder.mkdir(parents=True, exist_ok=True)
    for outdated in set(folder.glob("[!.]*.npz")) - {path}:
        outdated.unlink(missing_ok=True)
    with replacing(path, durable=False) as temporary:
        np.savez(temporary, **arrays)  # type: ignore[arg-type]
    return arrays


def spilled(samples: Iterable[Sample], total: int, title: str) -> list[Sample]:
    """Move the samples' arrays, one after another, into a temporary file that is then mapped."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    placed: list[tuple[dict[str, Any], dict[str, Any]]] = []
    with TemporaryFile(dir=cache_folder()) as file, progress_bar() as bar:
        for sample in bar.track(samples, total, description=title):
            parts = sample._asdict()
            places: dict[str, Any] = {}
            for name in ("points", "features", "labels"):
                if parts[name] is not None and parts[name].ndim:
                    array = np.ascontiguousarray(parts.pop(name))
                    start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                    places[name] = {"shape": array.shape, "dtype": array.dtype, "offset": start}
                    file.write(array.data)
            placed.append((parts, places))
        file.flush()
        mapped = np.memmap(file, mode="r+") if placed else None
    for parts, places in placed:
        parts.update({name: np.ndarray(**place, buffer=mapped) for name, place in places.items()})
    return [Sample(**parts) for parts, _ in placed]
