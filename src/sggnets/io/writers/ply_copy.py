"""A PLY file as it is, text or binary, with two more properties."""

import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..cloud import Cloud
from ..formats.lines import filled_lines
from ..formats.ply_header import Element, Header, read_header
from ..notes import PREDICTION, with_legend_moved
from .ply import ADDED_PROPERTIES
from .predictions import Predictions, chunks, make_room


def copy_ply(cloud: Cloud, path: Path, predictions: Predictions) -> None:
    with Path(cloud.source).open("rb") as original, path.open("wb") as file:
        header = read_header(original)
        added = [
            predictions.by_table.get(each.name) if each.count else None for each in header.elements
        ]
        for element, labels in zip(header.elements, added, strict=True):
            if labels is not None:
                labels.check_length(element.count)
        file.writelines(map(_encoded, _header(header, added, predictions.legend)))
        if header.encoding == "ascii":
            with filled_lines(original) as lines:
                for element, labels in zip(header.elements, added, strict=True):
                    file.writelines(map(_encoded, _text_rows(lines, element, labels)))
                file.writelines(_encoded(line.rstrip()) for line in lines)
            return
        order = ">" if header.encoding == "binary_big_endian" else "<"
        for element, labels in zip(header.elements, added, strict=True):
            _copy_rows(original, file, element, labels, order)
        shutil.copyfileobj(original, file)


def _encoded(line: str) -> bytes:
    return f"{line}\n".encode("latin-1")


def _header(header: Header, added: list[Predictions | None], legend: list[str]) -> Iterator[str]:
    new = make_room({each.name for element in header.elements for each in element.properties})
    elements, is_labelled = iter(added), False
    for line in (line.decode("latin-1") for line in header.lines):
        keyword, *words = line.split() or [""]
        if keyword in ("element", "end_header"):
            yield from ADDED_PROPERTIES if is_labelled else ()
            is_labelled = next(elements, None) is not None
        elif keyword == "property" and is_labelled:
            name = " ".join(words[3:] if words[0] == "list" else words[1:])
            line = re.sub(r"\S+\s*$", new[name], line) if name in new else line
        yield with_legend_moved(line, new[PREDICTION])
        if keyword == "format":
            yield from (f"comment {note}" for note in legend)
            legend = []


def _text_rows(lines: Iterator[str], element: Element, labels: Predictions | None) -> Iterator[str]:
    rows = (line.rstrip() for line in islice(lines, element.count if element.properties else 0))
    if labels is None:
        yield from rows
        return
    are_lists = [each.length_type is not None for each in element.properties]
    has_lists, used = any(are_lists), len(are_lists)
    for row, added in zip(rows, labels.texts(), strict=True):
        cells = row.split()
        if has_lists:
            used = 0
            for is_list in are_lists:
                used += 1 + int(float(cells[used])) if is_list else 1
        cells[used:used] = added  # Some files have more numbers than they declare.
        yield " ".join(cells)


def _copy_rows(
    original: BinaryIO, file: BinaryIO, element: Element, labels: Predictions | None, order: str
) -> None:
    if all(each.length_type is None for each in element.properties):
        size = sum(each.dtype.itemsize for each in element.properties)
        for rows in chunks(element.count if size else 0):
            data = np.frombuffer(original.read((rows.stop - rows.start) * size), np.uint8)
            if labels is not None:
                data = np.hstack([data.reshape(-1, size), labels.packed(rows, order)])
            file.write(data.data)
        return
    from ..formats.ply_rows import find_rows

    start, rest = original.tell(), np.fromfile(original, np.uint8)
    if (bounds := find_rows(rest, element)) is None:
        raise ValueError("the input is cut short")
    for rows in chunks(element.count):
        data = rest[bounds[rows.start] : bounds[rows.stop]]
        if labels is not None:
            ends, added = bounds[1:][rows] - bounds[rows.start], labels.packed(rows, order)
            data = np.insert(data, ends.repeat(added.shape[1]), added.reshape(-1))
        file.write(data.data)
    original.seek(start + int(bounds[-1]))
