"""Text tables as people save them: any usual separator, with titles, headers and empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from ...names import Array
from ..columns import Table, has_coordinates, name_columns, split_named

_HEAD_LINES, _CHUNK_LINES, _LONGEST_TEXT = 200, 50_000, 100
_COMMENTS = ("#", "//", "%")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-nan(ind)"}
_NUMBER = re.compile(r"[-+\u2212]?([.,]?\d([\d.,]|[\s']\d{3})*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)

Line = tuple[int, str]


def read_text(path: Path, columns: Sequence[str] | None = None) -> Table:
    with path.open("rb") as raw:
        match = from_bytes(raw.read(2**16), cp_isolation=["utf_8", "utf_16", "latin_1"]).best()
    with path.open(encoding=match.encoding if match else "utf-8", errors="replace") as file:
        numbered = ((n, text.strip("\ufeff\r\n\x1a ")) for n, text in enumerate(file, 1))
        lines = (line for line in numbered if line[1].strip(',;|"\t '))
        head = list(islice(lines, _HEAD_LINES))
        layout = _Layout(head)
        chunks = []
        body = chain(head[layout.first_row :], lines)
        while chunk := list(islice(body, _CHUNK_LINES)):
            chunks.append(layout.parse(chunk))
    table = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
    if path.suffix.lower() == ".pts":
        if layout.promised > len(table[0]):
            raise ValueError(f"it announces {layout.promised} points and holds {len(table[0])}")
        if len(table) == 7 and not (columns or layout.header):
            columns = "x", "y", "z", "intensity", "red", "green", "blue"
    return split_named(name_columns(table, layout.header, columns))


class _Layout:
    """What the first lines show: the separator, the decimal mark, the header and the first row."""

    def __init__(self, head: list[Line]) -> None:
        texts = [text for _, text in head]
        self.separator = _separator([text for text in texts if not text.startswith(_COMMENTS)])
        rows = [self.split(text) for text in texts]
        is_data = [
            sum(map(bool, map(_NUMBER.fullmatch, row))) >= 3 and not text.startswith(_COMMENTS)
            for row, text in zip(rows, texts, strict=True)
        ]
        if not any(is_data):
            raise ValueError("expected rows of at least 3 numbers (x, y, z), and found none")
        data = [row for row, wanted in zip(rows, is_data, strict=True) if wanted]
        self.width = Counter(map(len, data)).most_common(1)[0][0]
        self.first_row = is_data.index(True)
        if rows[self.first_row][-3:] == ["0", "1", "2"] and rows[self.first_row][0] == "":
            raise ValueError("its header has numbers for names; name the columns x, y and z")
        self.numeric = [
            2 * sum(self._is_value(row[index]) for row in data if index < len(row)) > len(data)
            for index in range(self.width)
        ]
        # Rows of missing values before the first whole one are rows too.
        while self.first_row and len(before := rows[self.first_row - 1]) == self.width:
            if not all(map(self._is_value, compress(before, self.numeric))):
                break
            self.first_row -= 1
        above = [self.split(text.lstrip("#/% ")) for text in texts[: self.first_row]]
        fitting = [row for row in above if len(row) == self.width or has_coordinates(row)]
        named = [row for row in fitting if has_coordinates(row)]
        uncommented = [row for row in fitting if row in rows]
        self.header = (named or uncommented or [[]])[-1]
        if self.header and len(self.header) != self.width:
            if self.separator is None and len(self.header) > self.width:
                self.header = [name for name in self.header if name[0] not in "(["]
            if len(self.header) != self.width and any(self.header[self.width :] or [True]):
                raise ValueError(
                    f"its header names {len(self.header)} columns; rows have {self.width}"
                )
            self.header = self.header[: self.width]
        self.promised = sum(int(text) for text in texts[: self.first_row] if text.isdecimal())
        numbers = [cell for row in data for cell in row if _NUMBER.fullmatch(cell)]
        self.decimal_comma = any(re.search(r"\.\d{3},", cell) for cell in numbers) or (
            "," in "".join(numbers) and "." not in "".join(numbers)
        )

    def split(self, text: str) -> list[str]:
        if self.separator is None:
            return [cell.strip('"') for cell in text.split()] if '"' in text else text.split()
        if '"' in text:
            cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = text.split(self.separator)
        return [cell.strip() for cell in cells]

    @staticmethod
    def _is_value(cell: str) -> bool:
        return cell.lower() in _MISSING or bool(_NUMBER.fullmatch(cell))

    def parse(self, chunk: list[Line]) -> list[Array]:
        numbers, rows = [], []
        for number, text in chunk:
            row = self.split(text)
            if (
                text.startswith(_COMMENTS) and row[0].lower() not in _MISSING
            ) or row == self.header:
                continue
            if text.isdecimal() and chunk[-1][0] != number:  # The count of a further scan.
                self.promised += int(text)
                continue
            if len(row) != self.width:
                if (
                    any(row[self.width :])
                    or (len(row) < self.width and self.separator is None)
                    or len(row) < 3
                ):
                    raise ValueError(
                        f"line {number} has {len(row)} values; the others have {self.width}"
                    )
                row = (row + [""] * self.width)[: self.width]
            numbers.append(number)
            rows.append(row)
        columns = list(zip(*rows, strict=True)) or [()] * self.width
        return [self._convert(index, cells, numbers) for index, cells in enumerate(columns)]

    def _convert(self, index: int, cells: Sequence[str], numbers: list[int]) -> Array:
        if not self.numeric[index]:
            return np.array([cell[:_LONGEST_TEXT] for cell in cells], dtype=str)
        if not self.decimal_comma:
            with suppress(ValueError):
                return np.array(cells, dtype=np.float64)
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = self._number(cell)
            except ValueError:
                place = f"line {numbers[row]}, column {index + 1}"
                raise ValueError(f"{place}: expected a number, got {cell[:30]!r}") from None
        return values

    def _number(self, cell: str) -> float:
        if cell.lower() in _MISSING:
            return np.nan
        cell = re.sub(r"[\s'](?=\d{3}(\D|$))", "", cell)  # Thousands set apart by a space.
        decimal, thousands = ",." if self.decimal_comma else ".,"
        if thousands in cell and re.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", cell
        ):
            cell = cell.replace(thousands, "")
        return float(cell.replace(decimal, ".").replace("\u2212", "-"))


def _separator(texts: list[str]) -> str | None:
    """The first of the usual separators that most lines have twice; None stands for spaces."""
    sample = [text for text in texts if re.search(r"\d", text)][-50:]

    def usual(pattern: str) -> bool:
        return 2 * sum(len(re.findall(pattern, text)) >= 2 for text in sample) > len(sample)

    for separator in ";|\t":
        if usual(re.escape(separator)) and not (separator == "\t" and usual(r"\t\t+\S|\d +[-\d]")):
            return separator
    # In "1,5 2,5 3,5" the spaces separate, and in "1, 2, 3" the commas do.
    return "," if usual(",") and not usual(r"\d\s+[-+]?\d") else None
