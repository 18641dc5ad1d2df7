"""The content of PLY, PCD and LAS files."""

import base64
from pathlib import Path

import numpy as np

from ...names import AXES
from ..cloud import Cloud
from ..columns import find_coordinates
from ..formats.las_records import OWN_USER, read_envelope
from ..formats.pcd import parse_pcd
from ..formats.ply import parse_ply
from ..notes import LONGEST_NOTE
from .content import VERTEX, Content, Table, Unfit, columns_of

# What the columns and their number say again.
_PCD_LAYOUT = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "POINTS", "DATA")


def ply_content(cloud: Cloud) -> Content:
    ply = parse_ply(Path(cloud.source))
    names = [element.name for element in ply.header.elements if element.count]
    if len(set(names)) < len(names):
        raise Unfit("two of its elements have the same name")
    tables = {name: columns for name in names if (columns := ply.columns(name))}
    tables[VERTEX], renamed = _with_plain_axes(tables[VERTEX])
    return Content(tables, ply.header.notes + renamed)


def pcd_content(cloud: Cloud) -> Content:
    """A packed colour stays, beside its three channels."""
    pcd = parse_pcd(Path(cloud.source))
    columns: Table = {}
    for field in pcd.fields:
        values = [pcd.columns[name] for name in field.column_names]
        if values:
            columns[field.name] = values[0] if field.count == 1 else np.stack(values, axis=1)
    columns |= {name: each for name, each in cloud.fields.items() if name not in pcd.columns}
    columns, renamed = _with_plain_axes(columns)
    notes = [line for line in pcd.lines if line and line.split()[0].upper() not in _PCD_LAYOUT]
    return Content({VERTEX: columns}, notes + renamed, cloud.declared)


def las_content(cloud: Cloud) -> Content:
    """The header and the records become notes: as text if they are that, else in base 64."""
    import laspy

    path, columns = Path(cloud.source), columns_of(cloud)
    with laspy.open(path) as file:
        extra = file.header.point_format.extra_dimension_names
        if several := [name for name in extra if name not in columns]:
            points = file.read()
            columns |= {name: np.array(points[name]) for name in several}
    envelope = read_envelope(path)
    notes = _as_notes("LAS header", envelope.header)
    for record in envelope.records + envelope.extended:
        if record.user == OWN_USER:
            notes += record.lines
        elif not record.is_index:
            title = f"LAS record {record.user} {record.number} ({record.description})"
            notes += _as_notes(title, record.data)
    return Content({VERTEX: columns}, notes, cloud.declared)


def _as_notes(title: str, data: bytes) -> list[str]:
    text = data.rstrip(b"\0").decode("latin-1")
    if not (text.isascii() and text.isprintable()):
        title, text = f"{title}, in base 64", base64.b64encode(data).decode()
    step = LONGEST_NOTE - 128
    return [f"{title}: {text[start : start + step]}" for start in range(0, len(text) or 1, step)]


def _with_plain_axes(columns: Table) -> tuple[Table, list[str]]:
    """With the coordinates named x, y and z, and a note if they were not."""
    names = list(columns)
    axes = {names[place]: axis for place, axis in zip(find_coordinates(names), AXES, strict=True)}
    if list(axes) == list(AXES):
        return columns, []
    renamed = {axes.get(name, name): column for name, column in columns.items()}
    if len(renamed) < len(columns):
        raise Unfit("one of its fields has the name of a coordinate")
    return renamed, [f"The input had other names for x, y and z: {' '.join(axes)}"]
