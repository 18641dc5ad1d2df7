"""A file's copy with predicted labels, in a format that loses nothing of the file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from ..errors import InputError, reading
from ..names import check_choice
from .cloud import Cloud
from .contents.content import Content, Unfit
from .files import replacing, writing
from .formats.las_records import OWN_USER, read_envelope
from .formats.pcd import read_header as read_pcd_header
from .formats.ply_header import read_header as read_ply_header
from .notes import read_legend
from .writers.predictions import Predictions, with_room

Format = Literal["ply", "csv", "npz", "las", "laz", "same"]
Writer = Callable[[Path, Predictions], None]


@dataclass(frozen=True)
class _Kind:
    """What is done with a kind of input. Functions go by name, and are imported when needed.

    Attributes:
        content: Gives all that it holds, from its cloud.
        copier: Writes it in its own format, with predictions.
        suffix: That of such a copy, if it is not the input's.
    """

    content: str
    copier: str | None = None
    suffix: str | None = None


_LAS = (".las", ".laz")
_ARRAYS = _Kind("arrays.array_content", "npz.copy_arrays", ".npz")
_COLUMNS = _Kind("content.cloud_content", suffix=".npz")
_KINDS = {
    suffix: kind
    for suffixes, kind in {
        ".ply": _Kind("clouds.ply_content", "ply_copy.copy_ply"),
        ".pcd": _Kind("clouds.pcd_content", "pcd_copy.copy_pcd"),
        ".las .laz": _Kind("clouds.las_content", "las_copy.copy_las"),
        ".xyz .pts .csv .tsv .txt .asc": _Kind("tables.table_content", "table_copy.copy_table"),
        ".npy .npz": _ARRAYS,
        ".e57": _Kind("e57.e57_content"),
        ".obj": _Kind("meshes.obj_content"),
        ".off": _Kind("meshes.off_content"),
        ".stl": _Kind("meshes.stl_content"),
        ".glb": _Kind("scenes.glb_content"),
        ".step .stp": _Kind("scenes.step_content"),
    }.items()
    for suffix in suffixes.split()
}


@dataclass(frozen=True)
class Copy:
    """A labelled copy that is ready to be written, under a name that ends in `suffix`.

    Attributes:
        lacks: What the input has and no copy can keep, such as textures.
    """

    suffix: str
    writer: Writer
    lacks: Sequence[str] = ()

    def write(self, path: Path, predictions: Predictions) -> None:
        with writing(path), replacing(path) as temporary:
            self.writer(temporary, predictions)


def possible_suffixes(source: Path, format: Format | None = None) -> list[str]:
    """Those that a file's copy can have. The first is taken whose format holds the whole file."""
    suffix, kind = source.suffix.lower(), _kind(source)
    if format is not None:
        check_choice("format", format, get_args(Format))
        return [kind.suffix or suffix if format == "same" else f".{format}"]
    if suffix in (".ply", *_LAS) and kind is not _ARRAYS:
        return [suffix]
    return [".ply", kind.suffix or (suffix if kind.copier else ".npz")]


def plan_copy(cloud: Cloud, format: Format | None = None) -> Copy:
    """Choose how to write the file that a cloud was read from.

    Args:
        format: By default LAS and LAZ stay so, and the rest becomes PLY if PLY can hold it.
    """
    source, causes = Path(cloud.source), []
    for suffix in possible_suffixes(source, format):
        with reading(source):
            try:
                return _copy_as(cloud, suffix)
            except Unfit as error:
                causes.append(f"a copy as {suffix} cannot be whole: {error}")
    raise InputError(f"{source}: {causes[0]}; choose another `format`")


def read_class_names(path: Path, field: str) -> dict[str, str]:
    """The name of each value of a field, if the file is a labelled copy with a legend of it."""
    suffix, notes = path.suffix.lower(), []
    with reading(path):
        if suffix in _LAS:
            records = read_envelope(path).records
            notes = [line for each in records if each.user == OWN_USER for line in each.lines]
        elif suffix == ".ply":
            with path.open("rb") as file:
                notes = read_ply_header(file).notes
        elif suffix == ".pcd":
            with path.open("rb") as file:
                notes = read_pcd_header(file)[-1]
        return read_legend((note.lstrip("# ") for note in notes), field)


def _kind(source: Path) -> _Kind:
    return _ARRAYS if source.is_dir() else _KINDS.get(source.suffix.lower(), _COLUMNS)


def _copy_as(cloud: Cloud, suffix: str) -> Copy:
    source = Path(cloud.source)
    kind = _kind(source)
    own = kind.suffix or source.suffix.lower()
    if kind.copier and (suffix == own or {suffix, own} <= set(_LAS)):
        return Copy(suffix, partial(_function("writers", kind.copier), cloud))
    name = "las" if suffix in _LAS else suffix[1:]
    if name not in get_args(Format):
        raise Unfit("predictions cannot be written into that format")
    content: Content = _function("contents", kind.content)(cloud)
    writer = _function("writers", f"{name}.{name}_writer")(with_room(content))
    return Copy(suffix, writer, content.lacks)


def _function(package: str, name: str) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f".{package}.{module}", __package__), function)
