"""Predictions as LAS's own classification field."""

from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...names import Array
from ..classes import CLASSIFICATION, NOISE, ORIGINAL_CLASSES, UNCLASSIFIED
from ..formats.las_records import POINT_FORMAT, read_envelope
from .predictions import Predictions

if TYPE_CHECKING:
    import laspy

_FORMAT_BITS = 0x3F  # The others tell of compression.


def _highest_class(point_format: int) -> int:
    """Formats 0 to 5 give the class five bits of its byte, and the other three to flags."""
    return 31 if point_format <= 5 else 255


def classes_too_high(path: Path, predictions: Predictions) -> list[str]:
    """Those whose codes this file's classification field cannot hold."""
    highest = _highest_class(POINT_FORMAT.read(read_envelope(path).header) & _FORMAT_BITS)
    codes = zip(predictions.class_names, predictions.numbers.tolist(), strict=False)
    return [name for name, code in codes if not 0 <= code <= highest]


def name_for_original(names: Collection[str]) -> str:
    """That of the field which keeps the earlier classes. A copy of a copy has several."""
    options = (f"{ORIGINAL_CLASSES}_{number}" if number else ORIGINAL_CLASSES for number in count())
    return next(name for name in options if name not in names)


def classify(points: "laspy.PackedPointRecord", predictions: Predictions, rows: slice) -> Array:
    """Give the points of these rows their new classes, and return the earlier ones as uint8.

    Noise stays so, a stray becomes noise, and what has no other code is unclassified.
    """
    earlier, highest = (
        np.array(points[CLASSIFICATION], np.uint8),
        _highest_class(points.point_format.id),
    )
    coding, codes = predictions.coding, predictions.numbers[:-1]
    noise, unclassified = NOISE, UNCLASSIFIED
    if coding.las_classes == "own":  # Those two may be classes like any other.
        spare = (code for code in (NOISE, *range(highest, -1, -1)) if code not in codes)
        noise = unclassified = next(spare, highest)
    codes = np.where((codes >= 0) & (codes <= highest), codes, unclassified)
    labels = predictions.labels[rows]
    without = np.where(np.array(points["withheld"], bool), unclassified, noise)
    without = np.where(np.isin(earlier, coding.noise), earlier, without)
    points[CLASSIFICATION] = np.where(labels < 0, without, codes[labels]).astype(np.uint8)
    return earlier
