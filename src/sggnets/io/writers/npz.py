"""NumPy's archives: of any content, and of an input's own arrays."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from ...names import Array
from ..cloud import Cloud
from ..contents.content import VERTEX, Content, Unfit
from ..formats.arrays import scene_files
from ..notes import declared_notes
from ..ragged import Ragged
from .predictions import Predictions, chunks, make_room


def npz_writer(content: Content) -> Callable[[Path, Predictions], None]:
    """An array for each column. Those of other tables than the points' have names like face.red."""
    named = list(_arrays(content))
    if len(arrays := dict(named)) < len(named):
        raise Unfit("two of its arrays would have the same name")

    def write(path: Path, predictions: Predictions) -> None:
        with ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with _new_entry(archive, f"{name}.npy") as entry:
                    npy.write_array(entry, array, allow_pickle=False)
            _add_predictions(archive, predictions)

    return write


def _arrays(content: Content) -> Iterator[tuple[str, Array]]:
    for title, table in content.tables.items():
        for name, column in table.items():
            if not isinstance(column, Ragged):
                yield _name(title, name), column
            elif (column.lengths == column.lengths[0]).all():
                yield _name(title, name), column.values.reshape(len(column), -1)
            else:
                yield _name(title, name), column.values
                yield _name(title, f"{name}.lengths"), column.lengths
    if notes := declared_notes(content.declared) + content.notes:
        yield "sggnets.comments", np.array("\n".join(notes))


def copy_arrays(cloud: Cloud, path: Path, predictions: Predictions) -> None:
    """From an archive, a single array, which gets the name points, or a scene's folder."""
    source = Path(cloud.source)
    with ExitStack() as stack:
        openers: dict[str, Callable[[], IO[Any]]]
        if source.is_dir():
            openers = {file.name: partial(file.open, "rb") for file in scene_files(source)}
        elif source.suffix.lower() == ".npy":
            openers = {"points.npy": partial(source.open, "rb")}
        else:
            original = stack.enter_context(ZipFile(source))
            openers = {name: partial(original.open, name) for name in original.namelist()}
        inner = {name: _record_names(opener) for name, opener in openers.items()}
        new = make_room({name.removesuffix(".npy") for name in inner}.union(*inner.values()))
        archive = stack.enter_context(ZipFile(path, "w"))
        for name, opener in openers.items():
            stem = name.removesuffix(".npy")
            renamed = f"{new[stem]}.npy" if stem in new else name
            with opener() as stream, _new_entry(archive, renamed) as entry:
                if new.keys() & inner[name]:
                    records = npy.read_array(stream)
                    records.dtype.names = tuple(new.get(each, each) for each in inner[name])
                    npy.write_array(entry, records)
                else:
                    shutil.copyfileobj(stream, entry)
        _add_predictions(archive, predictions)


def _record_names(opener: Callable[[], IO[bytes]]) -> tuple[str, ...]:
    with opener() as stream:
        if stream.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
            return ()
        stream.seek(0)
        if npy.read_magic(stream) == (1, 0):
            return npy.read_array_header_1_0(stream)[2].names or ()
        stream.seek(0)
        return npy.read_array(stream).dtype.names or ()


def _add_predictions(archive: ZipFile, predictions: Predictions) -> None:
    """A chunk at a time, since NumPy gives every word the room of the longest."""
    for title, labels in predictions.by_table.items():
        for name, empty in labels.columns(slice(0), words=True).items():
            with _new_entry(archive, f"{_name(title, name)}.npy") as entry:
                header = npy.header_data_from_array_1_0(empty) | {"shape": (len(labels),)}
                npy.write_array_header_1_0(entry, header)
                for rows in chunks(len(labels)):
                    entry.write(labels.columns(rows, words=True)[name].tobytes())


def _name(title: str, name: str) -> str:
    return name if title == VERTEX else f"{title}.{name}"


def _new_entry(archive: ZipFile, name: str) -> IO[bytes]:
    return archive.open(name, "w", force_zip64=True)
