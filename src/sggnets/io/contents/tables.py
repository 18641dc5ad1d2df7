"""The content of a text table."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path

from ...names import AXES
from ..cloud import Cloud
from ..formats.text_cells import LONGEST_TEXT
from ..formats.text_layout import COMMENTS, Layout, find_layout
from ..formats.text_lines import blocks, trimmed
from .content import VERTEX, Content, Unfit, columns_of


def table_content(cloud: Cloud) -> Content:
    layout = find_layout(Path(cloud.source))
    for name, column in cloud.fields.items():
        if column.dtype.kind == "U" and column.dtype.itemsize >= 4 * LONGEST_TEXT:
            raise Unfit(f"its field {name} holds long texts")
    for place, name in enumerate(cloud.column_names):
        is_float = name in AXES or (name and cloud.fields[name].dtype.kind == "f")
        cells = (row[place] for row in layout.head if place < len(row))
        if is_float and any(_is_rounded(cell.replace(layout.decimal, ".")) for cell in cells):
            raise Unfit(f"its column {name} has more digits than a float of 64 bits")
    named = [
        own
        for own, name in zip(layout.header, cloud.column_names, strict=False)
        if own and name not in AXES
    ]
    if len(set(named)) < len(named):
        raise Unfit("two of its columns have the same name")
    notes = list(_notes(layout, with_header=list(layout.header) != list(cloud.column_names)))
    return Content({VERTEX: columns_of(cloud)}, notes, cloud.declared)


def _is_rounded(cell: str) -> bool:
    """Whether a float changes a digit of this number, as it does of a time in nanoseconds."""
    if len(cell) < 16 or not re.fullmatch(r"[-+]?\d+\.?\d*([eE][-+]?\d\d?)?", cell):
        return False
    written = Decimal(cell).normalize()
    last_place = Decimal(1).scaleb(int(written.as_tuple().exponent))
    return abs(Decimal.from_float(float(cell)) - written) >= last_place


def _notes(layout: Layout, *, with_header: bool) -> Iterator[str]:
    """Titles, comments and counts. The header is one of them if the copy has other names."""
    lines = (
        line
        for block in blocks(layout.path, layout.encoding)
        for line in block.removesuffix("\n").split("\n")
    )
    for number, line in enumerate(islice(lines, layout.first_line)):
        is_comment = line.startswith(COMMENTS) and ":" in line
        if trimmed(line) and (with_header or is_comment or number != layout.header_line):
            yield trimmed(line)
    for block in layout.body():
        if layout.announced is None and not any(mark in block for mark in COMMENTS):
            continue
        for line in re.findall(r'(?m)^[\ufeff \t]*(?:[#/%].*|\d+[,;|"\t ]*)$', block):
            if layout.cells(line) is None:
                yield trimmed(line)
