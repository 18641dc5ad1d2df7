"""Files that hold one label for each point, vertex or face of another file."""

import codecs
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, reading
from ..names import Array
from .cloud import Cloud, plain
from .columns import is_label_name
from .formats.text_lines import blocks, encoding_of, trimmed
from .formats.text_numbers import is_number
from .limits import check_count

LABEL_SUFFIXES = (".label", ".labels", ".seg")
_HEAD, _FEWEST_LABELS, _LONGEST_LABEL = 4096, 4, 60


def with_labels(cloud: Cloud, path: Path) -> Cloud:
    """The cloud with the file's labels as its field `label`."""
    with reading(path):
        if _is_semantic_kitti(path):
            labels = _read_semantic_kitti(path)
        else:
            labels = _read_lines(path, len(cloud.rows) if cloud.mesh is None else 0)
        if cloud.mesh is not None:
            return cloud.with_mesh_field("label", labels)
    if len(labels) != len(cloud.rows):
        raise InputError(
            f"{path}: it has {len(labels):,} labels for the {len(cloud.rows):,} points "
            f"of {cloud.source}"
        )
    others = {
        name: column
        for name, column in cloud.fields.items()
        if plain(name) not in ("label", "labels")
    }
    return replace(cloud, fields=others | {"label": labels})


def holds_labels(path: Path) -> bool:
    """Whether a text file starts with one label a line, and not with points or prose."""
    head = next(blocks(path, encoding_of(path), _HEAD), "")
    lines = [line for line in map(trimmed, head.split("\n")) if line]
    return len(lines) >= _FEWEST_LABELS and all(map(_could_be_label, lines))


def _could_be_label(line: str) -> bool:
    words = re.split(r"[\s,;|]+", line)
    short = len(line) <= _LONGEST_LABEL and len(words) <= 4
    return short and sum(map(is_number, words)) <= 1


def _is_semantic_kitti(path: Path) -> bool:
    """Its small numbers are full of zero bytes, which of all text only UTF-16 has."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    binary = b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return binary and path.suffix.lower() == ".label"


def _read_semantic_kitti(path: Path) -> Array:
    count, left_over = divmod(path.stat().st_size, 4)
    if left_over:
        raise ValueError("it is cut short: SemanticKITTI's labels have 4 bytes each")
    check_count(count)
    classes = np.fromfile(path, "<u4") & 0xFFFF  # The rest is the instance.
    return np.where(classes == 0, np.nan, classes).astype(np.float32)  # Its 0 is "unlabeled".


def _read_lines(path: Path, expected: int) -> Array:
    """An empty line is a point without a label, unless it lies past the expected ones."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from .formats.text_cells import to_column

    pieces = [
        pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
        for block in blocks(path, encoding_of(path))
    ]
    lines = pc.utf8_trim(pa.chunked_array(pieces, pa.string()), '\ufeff\x1a\t ",;')
    if len(lines) and is_label_name(lines[0].as_py()) and len(lines) != expected:
        lines = lines[1:]  # A header.
    filled = np.flatnonzero(pc.not_equal(lines, "").to_numpy())
    lines = lines[: max(expected, int(filled.max(initial=-1)) + 1)]
    for line in pc.unique(lines[:_HEAD]).to_pylist():
        if sum(map(is_number, re.split(r"[\s,;|]+", line))) > 1:
            raise ValueError(f"expected one label a line, got {line[:30]!r}")
    return to_column(lines, ".")
