"""What a table's first lines show: its separator, its header, and which lines are rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path

from ..columns import NotACloud, coordinate_columns, has_coordinates
from .text_lines import blocks, encoding_of, trimmed
from .text_numbers import SPREADSHEET_ERRORS, decimal_mark, is_number, is_value

COMMENTS = ("#", "//", "%")
_SEPARATORS = (";", "|", "\t", None, ",")  # Of two that fit equally well, the first is taken.
_HEAD_LINES, _SEPARATOR_LINES, _MOST_COLUMNS = 200, 30, 4096
_FILLER = ',;|"\t '  # All that a spreadsheet's empty row holds.


@dataclass(frozen=True, eq=False)
class Layout:
    """How a table is written. Lines are counted from 0, and end at LF, CRLF or CR.

    Attributes:
        separator: None stands for runs of spaces and tabs.
        numeric: For each column, whether it mostly holds numbers.
        header: The columns' names, or nothing.
        header_line: The line that has them, which may be a comment.
        first_line: The line of the first row.
        announced: The count of points that stands above the rows, if one does.
        head: The cells of the first rows.
    """

    path: Path
    encoding: str
    separator: str | None
    numeric: Sequence[bool]
    header: Sequence[str]
    header_line: int | None
    first_line: int
    announced: int | None
    head: Sequence[Sequence[str]] = ()

    @property
    def width(self) -> int:
        return len(self.numeric)

    @cached_property
    def decimal(self) -> str:
        """The decimal mark. Where the first rows do not show it, later ones are read."""
        marks = '."' if self.separator == "," else ".,"
        marked = (block for block in self.body() if any(mark in block for mark in marks))
        later = ([*filter(None, map(self.cells, block.split("\n")))] for block in marked)
        wanted = coordinate_columns(self.header) or []
        others = [index for index in range(self.width) if self.numeric[index]]
        order = dict.fromkeys([*wanted, *others])  # The coordinates have the first say.
        pieces = (
            [[row[index] for row in rows if index < len(row)] for index in order]
            for rows in chain([self.head], later)
        )
        return decimal_mark(pieces, self.separator)

    def body(self) -> Iterator[str]:
        """The text from the first row on, in blocks of whole lines."""
        above = self.first_line
        for block in blocks(self.path, self.encoding):
            if above:
                *skipped, block = block.split("\n", above)
                above -= len(skipped)
            yield block

    def is_row(self, number: int, line: str) -> bool:
        """Whether this line is a row of the cloud. The nth such line is the nth row."""
        return number >= self.first_line and self.cells(line) is not None

    def cells(self, line: str) -> list[str] | None:
        """The cells of a line of the body; None for a blank, comment, count or repeated header."""
        line = trimmed(line)
        if not line.strip(_FILLER) or self.count(line) is not None:
            return None
        row = split(line, self.separator)
        if row == self.header or (line.startswith(COMMENTS) and self._is_comment(row)):
            return None
        return row

    def count(self, line: str) -> int | None:
        """The count of a further scan's points, if the line is one."""
        return None if self.announced is None else _count(trimmed(line))

    def _is_comment(self, row: list[str]) -> bool:
        """Whether a line that starts like a comment is one, and no row with "#3 bolt" or #N/A."""
        if row[0].lower() in SPREADSHEET_ERRORS:
            return False
        axes = coordinate_columns(self.header)
        starts_with_coordinate = 0 in axes if axes else self.numeric[0]
        if starts_with_coordinate or row[0] in COMMENTS or not 3 < len(row) <= self.width:
            return True
        return not _has_three_numbers(row[1:]) or not _fits(row[1:], self.numeric[1:])


def find_layout(path: Path) -> Layout:
    encoding = encoding_of(path)
    lines = (line for block in blocks(path, encoding, 2**15) for line in _lines(block))
    filled = ((number, line) for number, line in enumerate(lines) if line.strip(_FILLER))
    texts = dict(_head(filled))
    separator = _separator(list(texts.values()))
    rows = {number: split(text, separator) for number, text in texts.items()}
    data = _data_rows(rows)
    if not data:
        raise _no_rows(list(texts.values()))
    numeric = _numeric_columns(list(data.values()))
    fitting = (number for number, row in data.items() if _fits(row, numeric))
    first = next(fitting, min(data))
    if _counts_columns(rows[first], [row for number, row in data.items() if number > first]):
        header_line: int | None = first
        header = rows[first]
    else:
        above = {number: text for number, text in texts.items() if number < first}
        header_line, header = _header(above, separator, len(numeric))
    if header:
        numeric, header = _same_width(numeric, header, max(map(len, data.values())))
    counts = [_count(text) for number, text in texts.items() if number < first]
    announced = next((count for count in reversed(counts) if count is not None), None)
    layout = Layout(path, encoding, separator, numeric, header, header_line, 0, announced)

    def starts_body(number: int) -> bool:
        """Damaged rows count, so that they are refused, and so do rows of missing values."""
        if (row := layout.cells(texts[number])) is None:
            return False
        whole = len(row) == len(numeric) and _fits(row, numeric)
        if header_line is not None:
            return number > header_line and (whole or any(map(is_value, filter(None, row))))
        damaged = len(row) == len(numeric) and all(
            re.search(r"\d", cell) for cell in compress(row, numeric)
        )
        return whole or damaged or (number in data and is_value(row[0]))

    start = next(filter(starts_body, texts), first + 1)
    head = [layout.cells(text) for number, text in texts.items() if number >= start]
    return replace(layout, first_line=start, head=[row for row in head if row])


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells. One whose quote is never closed ends with a line break."""
    if separator is None:
        line = line.replace("\t", " ").strip(" ")
    if '"' in line:
        cells = next(csv.reader([line + "\n"], delimiter=separator or " ", skipinitialspace=True))
        return [cell if cell.endswith("\n") else cell.strip() for cell in cells]
    if separator is None:
        return [cell for cell in line.split(" ") if cell]
    return [cell.strip() for cell in line.split(separator)]


def _lines(block: str) -> Iterator[str]:
    return map(trimmed, block.removesuffix("\n").split("\n"))


def _head(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    """The first lines; more of them while they are nearly all comments."""
    head = list(islice(lines, _HEAD_LINES))
    for _ in range(50):
        if not all(text.startswith(COMMENTS) for _, text in head[-_HEAD_LINES:][:-20]):
            break
        head += islice(lines, _HEAD_LINES)
    return head


def _count(line: str) -> int | None:
    digits = line.rstrip(_FILLER)
    return int(digits) if digits.isdecimal() else None


def _has_three_numbers(row: Sequence[str]) -> bool:
    return len(list(islice(filter(is_value, filter(None, row)), 3))) == 3


def _fits(row: Sequence[str], numeric: Sequence[bool]) -> bool:
    return all(map(is_value, compress(row, numeric)))


def _data_rows(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """The lines with three numbers. Those that start like comments count only if all do."""
    data = {number: row for number, row in rows.items() if _has_three_numbers(row)}
    plain = {number: row for number, row in data.items() if not row[0].startswith(COMMENTS)}
    return plain or data


def _separator(texts: list[str]) -> str | None:
    """The one that gives the most rows of numbers, then the evenest, then the fewest words."""
    uncommented = [text for text in texts if not text.startswith(COMMENTS)]
    texts = uncommented if len(uncommented) > 1 else texts
    sample = texts[:2] + texts[2:][-_SEPARATOR_LINES:]

    def merit(separator: str | None) -> tuple[int, int, int]:
        rows = [split(text, separator) for text in sample]
        data = list(filter(_has_three_numbers, rows))
        widths = Counter(map(len, rows))
        words = sum(not is_value(cell) for row in data for cell in row if cell)
        # Tabs that only align the numbers leave empty cells between them.
        gaps = sum(not all(row[:3]) and bool(row[0]) for row in data)
        return len(data), max((widths[len(row)] for row in data), default=0), -words - gaps

    present = [each for each in _SEPARATORS if any((each or " ") in text for text in sample)]
    if "\t" in present and None not in present:
        present.append(None)
    return present[0] if len(present) == 1 else max(present, key=merit, default=None)


def _numeric_columns(data: list[list[str]]) -> list[bool]:
    width = Counter(map(len, data)).most_common(1)[0][0]
    if width > _MOST_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {_MOST_COLUMNS:,}")
    numeric = []
    for index in range(width):
        cells = [row[index] for row in data if index < len(row) and row[index]]
        numeric.append(2 * sum(map(is_value, cells)) > len(cells))
    # A last column of words may be left out in most rows.
    if numeric[-1] and any(len(row) == width + 1 and not is_number(row[-1]) for row in data):
        numeric.append(False)
    return numeric


def _counts_columns(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is the 0,1,2 that pandas writes over columns without names."""
    names = row if row[0] else row[1:]
    if names != [str(index) for index in range(len(names))]:
        return False
    return not row[0] or (bool(below) and all(re.search("[.,]", each[0]) for each in below))


def _header(
    above: dict[int, str], separator: str | None, width: int
) -> tuple[int | None, list[str]]:
    """The last line that names coordinates, or else the last that has a name for each column."""
    other: tuple[int | None, list[str]] = None, []
    for number, text in reversed(above.items()):
        commented = text.startswith(COMMENTS)
        if commented:
            options = [text.lstrip("#/% "), text.partition(":")[2].strip()]
            # A comment need not have the rows' separator.
            spellings = [_names(each, mark) for each in options for mark in (separator, ",", None)]
            spellings.append(_names(text, separator))  # Its first column may be called #.
            for names in spellings:
                if len(names) == width and has_coordinates(names):
                    return number, names
            continue
        names = _names(text, separator)
        if has_coordinates(names):
            return number, names
        words = [name for name in names if not is_value(name)]
        if len(names) == width and sum(any(map(str.isalpha, word)) for word in words) >= 3:
            other = number, names  # The first of several, as units may follow it.
    return other


def _names(line: str, separator: str | None) -> list[str]:
    names: list[str] = []
    for name in split(line, separator):
        if separator is None and names and name.startswith(("(", "[")):
            names[-1] += f" {name}"  # A unit.
        else:
            names.append(name)
    return names


def _same_width(
    numeric: list[bool], header: list[str], longest: int
) -> tuple[list[bool], list[str]]:
    """Match the header to the rows, either of which may leave out empty cells at its end."""
    width = len(numeric)
    if width < len(header) <= longest:
        return numeric + [False] * (len(header) - width), header
    if len(header) == width - 1 and not numeric[-1] and all(numeric[:-1]):
        return numeric, [*header, ""]
    if len(header) < width or any(header[width:]):
        raise ValueError(f"its header names {len(header)} columns; rows have {width}")
    return numeric, header[:width]


def _no_rows(texts: list[str]) -> ValueError:
    """The error for a file without points: a broken cloud, or some other kind of text."""
    cause = "expected rows of at least 3 numbers (x, y, z), and found none"
    rows = [re.split(r"[,;|\s]+", text) for text in texts]
    wordless = bool(rows) and len(rows[0]) > 1 and not any(map(str.isalpha, texts[0]))
    broken = not rows or wordless or any(map(has_coordinates, rows))
    return ValueError(cause) if broken else NotACloud(cause)
