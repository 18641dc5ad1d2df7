"""Any table of points as LAS 1.4 or LAZ."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from ...names import AXES, Array
from ..classes import CLASSIFICATION
from ..colours import CHANNELS
from ..contents.content import Content, Unfit, numbers
from ..formats.las import EXACT_COORDINATES
from ..notes import CONFIDENCE, PREDICTION, declared_notes, with_legend_moved
from .las_classes import classify, name_for_original
from .las_copy import CHUNK, note_records
from .laz_file import LazFile
from .predictions import Predictions

_WITHOUT_COLOUR, _WITH_COLOUR = 6, 7
_LONGEST_NAME, _LONGEST_RECORD = 32, 2**16 - 1
_MOST_EXTRA = _LONGEST_RECORD // 192 - 3  # One record describes them all, and the new ones.
_MOST_DECIMALS, _MOST_STEPS = 15, 2e9


def las_writer(content: Content) -> Callable[[Path, Predictions], None]:
    """LAS puts coordinates on a grid. Those that fit none are also kept as extra dimensions."""
    columns = {name: numbers(name, column) for name, column in content.flat_points().items()}
    axes = [columns.pop(axis) for axis in AXES]
    if not all(np.isfinite(axis).all() for axis in axes):
        raise Unfit("some of its coordinates are not finite")
    kind = _WITH_COLOUR if columns.keys() >= set(CHANNELS) else _WITHOUT_COLOUR
    header = laspy.LasHeader(version="1.4", point_format=kind)
    header.global_encoding.wkt = True  # These point formats require it.
    scales, offsets, fit = zip(*map(_grid, axes), strict=True)
    header.scales, header.offsets = np.array(scales), np.array(offsets)
    for name, axis, fits in zip(EXACT_COORDINATES, axes, fit, strict=True):
        if not fits and not np.array_equal(columns.setdefault(name, axis), axis):
            raise Unfit(f"it has a field named {name}")
    standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
    extra = []
    for name, column in columns.items():
        if name in standard:
            columns[name] = _as_dimension(column, standard[name])
        elif name.isascii() and len(name) <= _LONGEST_NAME:
            extra.append(laspy.ExtraBytesParams(name, column.dtype.str[1:]))
        else:
            raise Unfit(f"LAS cannot spell the name of its field {name}")
    notes = declared_notes(content.declared) + content.notes
    if len(extra) > _MOST_EXTRA or any(len(r.data) > _LONGEST_RECORD for r in note_records(notes)):
        raise Unfit("it has too many fields, or too long a comment")
    extra += [laspy.ExtraBytesParams(PREDICTION, "i4"), laspy.ExtraBytesParams(CONFIDENCE, "f4")]
    header.add_extra_dims(extra)
    return partial(_write, header, axes, columns, notes)


def _grid(values: Array) -> tuple[float, float, bool]:
    """The scale and offset of the coarsest decimal grid that fits, or else of the finest."""
    low, high = float(values.min()), float(values.max())
    offset = float(round(low / 2 + high / 2))
    reach = max(high - offset, offset - low, 1e-6)
    finest = min(_MOST_DECIMALS, math.floor(math.log10(_MOST_STEPS / reach)))
    centred = values.astype(np.float64) - offset
    noise = 2 * np.spacing(max(abs(low), abs(high)))  # Decimals are not exact in binary.
    for decimals in range(min(2, finest), finest + 1):
        scale = 10.0**-decimals
        if np.abs((centred / scale).round() * scale - centred).max() <= noise < scale / 1000:
            return scale, offset, True
    return 10.0**-finest, offset, False


def _as_dimension(column: Array, dimension: laspy.DimensionInfo) -> Array:
    with np.errstate(all="ignore"):
        cast = column.astype(dimension.dtype or np.uint8)
    is_float = dimension.kind == laspy.DimensionKind.FloatingPoint
    in_range = is_float or cast.max() <= dimension.max
    if not (in_range and np.array_equal(cast.astype(column.dtype), column, equal_nan=True)) or (
        not is_float and column.min() < dimension.min
    ):
        raise Unfit(f"its field {dimension.name} has values that LAS's field of that name cannot")
    return cast


def _write(
    header: laspy.LasHeader,
    axes: list[Array],
    columns: dict[str, Array],
    notes: list[str],
    path: Path,
    predictions: Predictions,
) -> None:
    predictions.check_length(len(axes[0]))
    header = header.copy()
    if predictions.coding.las_classes:
        if CLASSIFICATION in columns:
            original = name_for_original(columns)
            header.add_extra_dims([laspy.ExtraBytesParams(original, "u1")])
            columns = columns | {original: columns[CLASSIFICATION]}
            notes = [with_legend_moved(note, original, CLASSIFICATION) for note in notes]
        notes = predictions.classification_legend + notes
    for record in note_records(predictions.legend + notes):
        header.vlrs.append(laspy.VLR(record.user, record.number, record.description, record.data))
    compress = path.suffix.lower() == ".laz"
    with LazFile(path) as file, laspy.LasWriter(file, header, compress, closefd=False) as writer:
        for start in range(0, len(predictions), CHUNK):
            rows = slice(start, start + CHUNK)
            points = laspy.PackedPointRecord.zeros(len(axes[0][rows]), header.point_format)
            for name, axis, scale, offset in zip(
                "XYZ", axes, header.scales, header.offsets, strict=True
            ):
                points[name] = ((axis[rows].astype(np.float64) - offset) / scale).round()
            added = predictions.columns(rows)
            for name, column in ({n: each[rows] for n, each in columns.items()} | added).items():
                points[name] = column
            if predictions.coding.las_classes:
                classify(points, predictions, rows)
            writer.write_points(points)
