"""A catalogue's folder. Its index is written last, and names all the other files that count.

Those are named after their content and never change, so a build that is stopped leaves the earlier
catalogue as it was, and its finished parts for the next try.
"""

import hashlib
import json
from pathlib import Path
from typing import Annotated

import safetensors.numpy
from pydantic import BaseModel, Field, FiniteFloat

from ..errors import InputError, reading
from ..io.files import PARTIAL, write_atomically, writing
from ..names import Array, Unit

FORMAT_VERSION = 1
INDEX, _STORE, _SUFFIX = "catalogue.json", "arrays", ".safetensors"
Key = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Entry(BaseModel, frozen=True):
    """A part. Its size is the diagonal of its box, and its centre that box's."""

    name: str
    key: Key
    size: Annotated[FiniteFloat, Field(gt=0)]
    centre: tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Likeness(BaseModel, frozen=True):
    """Two parts, and the share of the surface of either that lies on the other, at the least."""

    parts: tuple[str, str]
    shared: float
    identical: bool


class Index(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    units: Unit | None
    network: Key
    parts: Annotated[list[Entry], Field(min_length=1)]
    alike: list[Likeness] = []


def read_index(folder: Path) -> Index:
    if not (path := folder / INDEX).is_file():
        unfinished = is_catalogue(folder)
        cause = "its build is unfinished; run it again" if unfinished else "it is no catalogue"
        raise InputError(f"{folder}: {cause if folder.exists() else 'no such folder'}")
    with reading(path):
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{path}: it has format {version}, and this sggnets reads {FORMAT_VERSION}; "
                "build the catalogue again in a new folder"
            )
        return Index.model_validate(content)


def write_index(folder: Path, index: Index) -> None:
    """Also remove the arrays that it does not name."""
    with writing(folder / INDEX):
        write_atomically(folder / INDEX, json.dumps(index.model_dump(), indent=2).encode())
    named = {_path(folder, key) for key in (index.network, *(each.key for each in index.parts))}
    for path in (folder / _STORE).glob(f"*{_SUFFIX}"):
        if path not in named and (len(path.stem) == 32 or path.name.startswith(PARTIAL)):
            path.unlink()


def is_catalogue(folder: Path) -> bool:
    """Finished or not."""
    is_begun = (folder / _STORE).is_dir() and all(
        path.suffix == _SUFFIX for path in (folder / _STORE).iterdir()
    )
    return is_begun or (folder / INDEX).is_file()


def key_of(content: bytes) -> str:
    return hashlib.sha256(b"%d " % FORMAT_VERSION + content).hexdigest()[:32]


def has_arrays(folder: Path, key: str) -> bool:
    return _path(folder, key).is_file()


def read_arrays(folder: Path, key: str) -> dict[str, Array]:
    with reading(path := _path(folder, key)):
        return safetensors.numpy.load(path.read_bytes())


def write_arrays(folder: Path, arrays: dict[str, Array], key: str | None = None) -> str:
    """Returns their key, which by default follows from their content."""
    content = safetensors.numpy.save({name: array.copy() for name, array in arrays.items()})
    key = key or key_of(content)
    with writing(path := _path(folder, key)):
        write_atomically(path, content)
    return key


def _path(folder: Path, key: str) -> Path:
    return folder / _STORE / f"{key}{_SUFFIX}"
