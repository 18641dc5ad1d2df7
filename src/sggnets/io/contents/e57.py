"""The content of an E57 file, but for its images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pye57
from pye57 import libe57

from ...names import Array
from ..cloud import Cloud
from ..formats.e57 import CARTESIAN, FIELD_NAMES, read_columns
from ..notes import legend_notes
from .content import EXACT_IN_FLOAT, VERTEX, Content, Unfit, with_coordinates


def e57_content(cloud: Cloud) -> Content:
    """The points in the file's common coordinates. The scans' poses are among the notes."""
    fields = dict(cloud.fields)
    with pye57.E57(cloud.source) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        filled = [header for header in headers if header.point_count]
        names = dict.fromkeys(name for header in filled for name in header.point_fields)
        for name in (name for name in names if name not in CARTESIAN):
            column = _read_field(file, filled, name)
            usual = FIELD_NAMES.get(name, name)
            # Reading rounds some fields and rescales others, which then come in both forms.
            differs = usual in fields and not np.array_equal(fields[usual], column, equal_nan=True)
            fields[name.replace(":", "_") if differs or usual == name else usual] = column
        notes = list(_notes(file.root, "E57 "))
        has_images = file.root.isDefined("images2D") and file.root["images2D"].childCount()
        if len(headers) > 1:
            counts = [header.point_count for header in headers]
            fields["scan"] = np.repeat(np.arange(len(headers), dtype=np.int32), counts)
            notes += legend_notes({n: f"data3D/{n}" for n in range(len(headers))}, "scan")
    return Content(
        {VERTEX: with_coordinates(cloud.rows, fields)},
        notes,
        cloud.declared,
        ["images"] if has_images else [],
    )


def _read_field(file: Any, headers: list[Any], name: str) -> Array:
    """In the smallest type that holds it. Scans that lack it have NaN."""
    parts, is_integer = [], True
    for header in headers:
        if name not in header.point_fields:
            parts.append(np.full(header.point_count, np.nan))
            is_integer = False
            continue
        node = libe57.StructureNode(header.points.prototype())[name]
        if not isinstance(node, libe57.IntegerNode | libe57.ScaledIntegerNode | libe57.FloatNode):
            raise Unfit(f"its field {name} holds no plain numbers")
        is_integer = is_integer and isinstance(node, libe57.IntegerNode)
        parts.append(read_columns(file, header, {name: "d"})[name])
    column = np.concatenate(parts)
    if is_integer:
        if np.abs(column).max() >= EXACT_IN_FLOAT:
            raise Unfit(f"its field {name} holds integers of over 53 bits")
        ends = (np.min_scalar_type(int(end)) for end in (column.min(), column.max()))
        return column.astype(np.result_type(*ends))
    single = column.astype(np.float32)
    return single if np.array_equal(single, column, equal_nan=True) else column


def _notes(node: Any, path: str) -> Iterator[str]:
    """A line for each number and text in the file's tree."""
    if isinstance(node, libe57.StructureNode | libe57.VectorNode):
        for index in range(node.childCount()):
            child = node[index]
            yield from _notes(child, f"{path}/{child.elementName()}")
    elif hasattr(node, "scaledValue"):
        yield f"{path} {node.scaledValue()}"
    elif hasattr(node, "value"):
        yield from f"{path} {node.value()}".splitlines()
