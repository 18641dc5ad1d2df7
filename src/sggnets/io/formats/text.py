"""Text tables as people save them: any usual separator, with titles, headers and empty rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...names import Array
from ..cloud import Cloud, plain
from ..naming import Request, name_columns
from .text_body import read_body
from .text_layout import Layout, find_layout
from .text_numbers import NUMBER, is_number, is_value, thousands_marks

_PTS = ("x", "y", "z", "intensity", "red", "green", "blue")
_PTS_SIGNED_INTENSITY = (-2048, 2047)


def read_text(path: Path, request: Request) -> Cloud:
    layout = find_layout(path)
    head = [
        [row[index] for row in layout.head if index < len(row) and row[index]]
        for index in range(layout.width)
    ]
    sample = [
        _roughly(cells, layout.decimal) if numeric else np.array(cells, dtype=str)
        for cells, numeric in zip(head, layout.numeric, strict=True)
    ]
    is_pts = path.suffix.lower() == ".pts"
    standard = _PTS[: layout.width] if is_pts and layout.width in (4, 7) else ()
    naming = name_columns(sample, layout.header, request, standard if all(layout.numeric) else ())
    floats = [
        index
        for index, name in enumerate(naming.names)
        if _holds_measurements(layout, head[index], name)
    ]
    rows, others, announced = read_body(layout, naming.axes, floats)
    cloud = naming.cloud(rows, others)
    if not is_pts:
        return cloud
    if announced > len(rows):
        raise ValueError(f"it announces {announced} points and holds {len(rows)}")
    return _with_pts_ranges(cloud)


def _roughly(cells: Sequence[str], decimal: str) -> Array:
    """The numbers among the first cells of a column, without their signs."""
    digits = str.maketrans(decimal, ".", thousands_marks(decimal) + "\u2212")
    return np.array(
        [cell.translate(digits) for cell in filter(NUMBER[decimal].fullmatch, cells)], dtype=float
    )


def _holds_measurements(layout: Layout, cells: Sequence[str], name: str) -> bool:
    """Whether a column is one of floats, and not of integers, codes or words, by its start."""
    if not all(map(is_value, cells)):
        return False
    numbers = list(filter(is_number, cells))
    if not all(map(NUMBER[layout.decimal].fullmatch, numbers)):
        return False
    padded = plain(name) in _PTS and any(len(cell) > 1 and cell[0] == "0" for cell in numbers)
    return padded or any(layout.decimal in cell for cell in numbers)


def _with_pts_ranges(cloud: Cloud) -> Cloud:
    """Leica's PTS has 8-bit colours, and 12-bit intensities that start below zero."""
    numbers = {name: each for name, each in cloud.fields.items() if each.dtype.kind in "iuf"}
    declared = cloud.declared
    if "intensity" in numbers and (numbers["intensity"] < 0).any():
        declared = replace(declared, intensity_range=_PTS_SIGNED_INTENSITY)
    channels = [numbers[name] for name in _PTS[4:] if name in numbers]
    if len(channels) == 3 and all(np.isin(each, range(256)).all() for each in channels):
        declared = replace(declared, colour_range=255)
    return replace(cloud, declared=declared)
