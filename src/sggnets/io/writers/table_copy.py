"""A text table's own lines, with two more cells in each row and in its header."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..cloud import Cloud
from ..formats.text_layout import COMMENTS, Layout, find_layout, split
from ..formats.text_lines import trimmed
from ..notes import CONFIDENCE, PREDICTION
from .predictions import Predictions, make_room

_ADDED = (PREDICTION, CONFIDENCE)


def quoted(cell: str, separator: str | None) -> str:
    """`None` stands for spaces, between which even an empty cell needs quotes."""
    cell = re.sub(r"[\r\n]", " ", cell)
    is_plain = separator not in cell if separator else re.fullmatch(r"\S+", cell)
    return cell if is_plain and '"' not in cell else '"' + cell.replace('"', '""') + '"'


def copy_table(cloud: Cloud, path: Path, predictions: Predictions) -> None:
    """A table without names for its columns gets a line of them."""
    layout = find_layout(Path(cloud.source))
    encoding = layout.encoding
    if encoding == "utf_16":  # That codec would write in this machine's byte order.
        with layout.path.open("rb") as start:
            encoding += "_be" if start.read(2) == codecs.BOM_UTF16_BE else "_le"
    with (
        layout.path.open(encoding=encoding, errors="surrogateescape", newline="") as lines,
        path.open("w", encoding=encoding, errors="surrogateescape", newline="") as file,
    ):
        file.writelines(_labelled(lines, layout, cloud.column_names, predictions))


def _labelled(
    lines: Iterable[str], layout: Layout, names: Sequence[str], predictions: Predictions
) -> Iterator[str]:
    separator, decimal, count = layout.separator, layout.decimal, 0
    added = predictions.texts(
        [quoted(str(each), separator) for each in predictions.values.tolist()]
    )
    is_named = not all(name.isdecimal() for name in layout.header if name)
    for number, line in enumerate(lines):
        text = line.rstrip("\r\n\x1a")
        end = line[len(text) :]
        if not is_named and number in (layout.header_line, layout.first_line):
            if text.startswith("\ufeff"):
                yield "\ufeff"
                text = text[1:]
            if number == layout.header_line:  # The 0,1,2 of pandas, which would pass for a row.
                yield _new_header(names, separator) + end
                continue
            if not layout.header:
                yield _new_header(names, separator) + (end or "\n")
        if number >= layout.first_line and (cells := layout.cells(text)) is not None:
            label, confidence = next(added, ("", ""))
            if decimal != ".":
                confidence = quoted(confidence.replace(".", decimal), separator)
            text = _extended(text, layout.width - len(cells), (label, confidence), separator)
            count += 1
        elif number == layout.header_line or _repeats_header(text, layout):
            text = _extended_header(text, layout) if is_named else _new_header(names, separator)
        yield text + end
    predictions.check_length(count)


def _extended(text: str, lacking: int, cells: Sequence[str], separator: str | None) -> str:
    """A line may lack cells at its end, or have empty ones too many."""
    mark = separator or ("\t" if "\t" in text else " ")
    if not lacking:
        return mark.join([text, *cells])
    kept = text.rsplit(mark, max(0, -lacking))[0]
    return mark.join([kept, *[quoted("", separator)] * lacking, *cells]) + text[len(kept) :]


def _repeats_header(text: str, layout: Layout) -> bool:
    return bool(layout.header) and split(trimmed(text), layout.separator) == layout.header


def _extended_header(text: str, layout: Layout) -> str:
    separator, lacking = layout.separator, 0
    if trimmed(text).startswith(COMMENTS):  # It need not have the rows' separator.
        separator = next((mark for mark in (separator, ",") if mark and mark in text), None)
    elif separator:
        lacking = layout.width - len(split(trimmed(text), separator))
    elif not layout.header[-1] and not text.rstrip().endswith('""'):
        lacking = 1
    marks = re.escape(separator) if separator else r"\s"
    for old, new in make_room(layout.header).items():
        if old in layout.header:
            cell = rf'((?:^|[{marks}])[\ufeff#/% "]*){old}(?=[ "]*(?:$|[{marks}]))'
            text = re.sub(cell, rf"\g<1>{new}", text)
    return _extended(text, lacking, _ADDED, separator)


def _new_header(names: Sequence[str], separator: str | None) -> str:
    """Where spaces separate, it is a comment, which programs that expect none pass over."""
    new = make_room(names)
    cells = [quoted(new.get(name, name), separator) for name in names] + list(_ADDED)
    return separator.join(cells) if separator else " ".join(["#", *cells])
