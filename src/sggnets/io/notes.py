"""The comments in which a labelled copy says what its format has no other place for."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..names import AXES
from .cloud import Declared

PREDICTION, CONFIDENCE = "prediction", "prediction_confidence"
# RPly, with which Open3D and CloudCompare read PLY, refuses lines of over 1,024 bytes.
LONGEST_NOTE = 960
_DECLARES = "sggnets declares "


def legend_notes(names: Mapping[int, str], field: str = PREDICTION) -> list[str]:
    """The name that each value of a field stands for, in as many lines as that takes."""
    groups: list[dict[int, str]] = [{}]
    for value, name in names.items():
        if groups[-1] and len(json.dumps(groups[-1] | {value: name})) > LONGEST_NOTE - 64:
            groups.append({})
        groups[-1][value] = name
    return [_legend_start(field) + json.dumps(group) for group in groups]


def read_legend(notes: Iterable[str], field: str = PREDICTION) -> dict[str, str]:
    legend: dict[str, str] = {}
    for note in notes:
        if note.startswith(_legend_start(field) + "{"):
            names = json.loads(note.removeprefix(_legend_start(field)))
            legend |= {value: str(name) for value, name in names.items()}
    return legend


def with_legend_moved(text: str, field: str, source: str = PREDICTION) -> str:
    """Make any legend of `source` in this text that of another field."""
    return re.sub(_legend_start(source) + r"(?=\{)", _legend_start(field), text)


def _legend_start(field: str) -> str:
    return "sggnets classes " if field == PREDICTION else f"sggnets classes of {field} "


def declared_notes(declared: Declared) -> list[str]:
    """Bytes show their own range of colours, so 255 goes without saying."""
    stated = {
        "metres": declared.metres,
        "degrees": declared.degrees,
        "georeferenced": declared.georeferenced,
        "up": declared.up,
        "colour_range": None if declared.colour_range == 255 else declared.colour_range,
        "intensity_range": declared.intensity_range,
    }
    stated = {key: value for key, value in stated.items() if value}
    return [_DECLARES + json.dumps(stated)] if stated else []


def read_declared(notes: Iterable[str]) -> Declared:
    if not (note := next((note for note in notes if note.startswith(_DECLARES)), None)):
        return Declared()
    stated = json.loads(note.removeprefix(_DECLARES))
    declared = Declared(
        metres=_pair(stated.get("metres")),
        degrees=bool(stated.get("degrees")),
        georeferenced=bool(stated.get("georeferenced")),
        up=stated.get("up"),
        colour_range=stated.get("colour_range"),
        intensity_range=_pair(stated.get("intensity_range")),
    )
    low, high = declared.intensity_range or (0, 1)
    sizes = [*(declared.metres or ()), declared.colour_range or 1, high - low]
    if declared.up not in (None, *AXES) or not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"its comment makes no sense: {note}")
    return declared


def _pair(values: Any) -> tuple[float, float] | None:
    return (float(values[0]), float(values[1])) if values else None
