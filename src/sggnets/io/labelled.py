"""Writing a cloud back with its predicted labels: every row, in its order, with its fields."""

import json
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from ..errors import reading
from ..names import Array
from .cloud import Cloud
from .files import replacing

PREDICTION, CONFIDENCE = "prediction", "prediction_confidence"
_CHUNK = 1_000_000
_PLY_TYPES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_NAMES_COMMENT, _LAS_USER = "comment sggnets classes ", "sggnets"


def label_values(class_names: Sequence[str]) -> Array:
    """What a file holds for each class: the training files' own numbers if they had them.

    The last entry, which label -1 picks, is for rows that are not finite.
    """
    numeric = all(re.fullmatch(r"0|-?[1-9]\d{0,8}", name) for name in class_names)
    values = [int(name) for name in class_names] if numeric else list(range(len(class_names)))
    return np.array([*values, min(-1, min(values) - 1)], np.int32)


def write_labelled(
    path: Path, cloud: Cloud, labels: Array, confidence: Array, class_names: Sequence[str]
) -> None:
    """Write LAS or LAZ, for a cloud that was read from one, or else PLY. Labels go by row."""
    values = label_values(class_names)
    added = {PREDICTION: values[labels], CONFIDENCE: confidence.astype(np.float32, copy=False)}
    legend = json.dumps(dict(zip(values.tolist(), class_names, strict=False)))
    with replacing(path) as temporary:
        if path.suffix.lower() in (".las", ".laz"):
            _write_las(temporary, Path(cloud.source), added, legend)
        else:
            _write_ply(temporary, cloud, added, legend)


def read_class_names(path: Path) -> dict[str, str]:
    """The name of each value of the prediction field, if `write_labelled` wrote the file."""
    with reading(path), path.open("rb") as file:
        found = re.search(rb"sggnets classes (\{.*?\"\})(\n|\0|$)", file.read(2**17))
        return json.loads(found[1]) if found else {}


def _write_ply(path: Path, cloud: Cloud, added: dict[str, Array], legend: str) -> None:
    columns, comments = dict(zip("xyz", cloud.rows.T, strict=True)), [_NAMES_COMMENT + legend]
    for name, column in cloud.fields.items():
        if name not in added:
            name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
            while name in columns or name in added:
                name += "_"
            if column.dtype.kind not in "biuf":  # PLY has no text, so it gets numbers and a key.
                texts, column = np.unique(column, return_inverse=True)
                comments.append(f"comment {name} {json.dumps(texts.astype(str).tolist())}")
            columns[name] = column
    columns |= added
    codes = [column.dtype.str[1:] for column in columns.values()]
    codes = [code if code in _PLY_TYPES else "f8" for code in codes]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *comments,
        f"element vertex {len(cloud.rows)}",
    ]
    header += [
        f"property {_PLY_TYPES[code]} {name}" for name, code in zip(columns, codes, strict=True)
    ]
    layout = np.dtype([(name, "<" + code) for name, code in zip(columns, codes, strict=True)])
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for start in range(0, len(cloud.rows), _CHUNK):
            chunk = [column[start : start + _CHUNK] for column in columns.values()]
            np.rec.fromarrays(chunk, layout).tofile(file)


def _write_las(path: Path, source: Path, added: dict[str, Array], legend: str) -> None:
    """Copy the source's records, with its header and coordinate system, and add two fields."""
    import laspy

    with laspy.open(source) as reader:
        header = deepcopy(reader.header)
        header.remove_extra_dims(
            [name for name in added if name in header.point_format.extra_dimension_names]
        )
        header.add_extra_dims([laspy.ExtraBytesParams(name, added[name].dtype) for name in added])
        # A COPC index would point at chunks that are no longer where they were.
        header.vlrs = [vlr for vlr in header.vlrs if vlr.user_id not in (_LAS_USER, "copc")]
        header.vlrs.append(
            laspy.VLR(_LAS_USER, 1, "Class names", f"sggnets classes {legend}\n".encode())
        )
        with laspy.open(path, "w", header=header) as writer:
            for number, chunk in enumerate(reader.chunk_iterator(_CHUNK)):
                records = laspy.ScaleAwarePointRecord.zeros(len(chunk), header=header)
                for name in set(chunk.array.dtype.names) - set(added):
                    records.array[name] = chunk.array[name]
                for name, column in added.items():
                    records[name] = column[number * _CHUNK : (number + 1) * _CHUNK]
                writer.write_points(records)
            if extended := [vlr for vlr in reader.header.evlrs or [] if vlr.user_id != "copc"]:
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(extended))
