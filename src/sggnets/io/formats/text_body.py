"""The rows of a table, parsed by Arrow a block at a time."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...names import Array
from ..limits import check_count
from .text_cells import NotANumber, to_column, to_floats
from .text_layout import COMMENTS, Layout
from .text_lines import blocks

_MOST_THREADS = 8  # One thread decodes for all, and cannot feed more.
_SPACE, _NEWLINE = b" \n"

Parsed = tuple[pa.Table, int]  # A block's rows, and how many points its count lines announce.


def read_body(
    layout: Layout, axes: Sequence[int], floats: Collection[int]
) -> tuple[Array, dict[int, Array], int]:
    """The coordinates, the other columns by their place, and the announced count of points.

    The columns in `axes` and `floats` must hold numbers. Each other one is what its cells allow.
    """
    parser = _Parser(layout, {*axes, *floats})
    pieces: dict[int, list[pa.Array]] = {i: [] for i in range(layout.width) if i not in axes}
    rows, count, announced = np.empty((0, 3)), 0, layout.announced or 0
    unread = layout.path.stat().st_size
    for length, (table, further) in _in_threads(parser.parse, layout.body()):
        end, unread = count + len(table), max(0, unread - length)
        check_count(end)
        if end > len(rows):  # Pages that are never written take no memory.
            expected = end + int(1.25 * unread * len(table) / length)
            rows, old = np.empty((max(expected, len(rows) * 3 // 2), 3)), rows
            rows[:count] = old[:count]
            del old
        for axis, index in enumerate(axes):
            rows[count:end, axis] = table.column(index).to_numpy()
        for index, chunks in pieces.items():
            chunks += table.column(index).chunks
        count, announced = end, announced + further
    others = {}
    for index in list(pieces):
        column = pa.chunked_array(pieces.pop(index), parser.schema.types[index])
        others[index] = (
            np.require(column.to_numpy(), requirements="W")
            if index in floats
            else to_column(column, layout.decimal)
        )
    return rows[:count], others, announced


def _in_threads(
    parse: Callable[[str], Parsed], texts: Iterable[str]
) -> Iterator[tuple[int, Parsed]]:
    """Each block's length and rows, in order, with only a few blocks in memory."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[tuple[int, Future[Parsed]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for text in texts:
            pending.append((len(text), pool.submit(parse, text)))
            if len(pending) > 2 * threads:
                length, parsed = pending.popleft()
                yield length, parsed.result()
        for length, parsed in pending:
            yield length, parsed.result()


class _Parser:
    def __init__(self, layout: Layout, floats: Collection[int]) -> None:
        self.layout, self.floats, self.decimal = layout, floats, layout.decimal
        self.schema = pa.schema(
            (str(index), pa.float64() if index in floats else pa.string())
            for index in range(layout.width)
        )

    def parse(self, block: str) -> Parsed:
        if (table := self._parse_regular(block)) is not None:
            return table, 0
        return self._parse_irregular(block)

    def _parse_regular(self, block: str) -> pa.Table | None:
        """The block's rows, if it has nothing but whole rows of plainly written numbers."""
        if 0 not in self.floats and any(mark in block for mark in (*COMMENTS, "\ufeff")):
            return None  # A comment could pass for a row.
        quoted, spaced = '"' in block, self.layout.separator is None
        if quoted and not spaced and ' "' in block:
            return None  # Arrow sees a quote only at the very start of a cell.
        data = block.encode()
        table = None if spaced and "\t" in block else self._read_csv(data, quoted=quoted)
        if table is None and spaced and not quoted:
            table = self._read_csv(_single_spaced(data), quoted=False)
        if table is not None and quoted and len(table) != block.rstrip("\n").count("\n") + 1:
            return None  # An open quote may have swallowed lines.
        return table

    def _read_csv(self, data: bytes, *, quoted: bool) -> pa.Table | None:
        with suppress(pa.ArrowInvalid):
            return csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self.schema.names
                ),
                csv.ParseOptions(delimiter=self.layout.separator or " ", quote_char=quoted and '"'),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=self.schema,
                    null_values=[],
                    decimal_point=self.decimal,
                ),
            )
        return None

    def _parse_irregular(self, block: str) -> Parsed:
        """Leave out the lines that are not rows, fill short rows, and name what is wrong."""
        lines, rows, announced = [], [], 0
        for line in block.split("\n"):
            if (row := self.layout.cells(line)) is None:
                announced += self.layout.count(line) or 0
            else:
                lines.append(line)
                rows.append(self._filled(row, line))
        columns = []
        for index in range(self.layout.width):
            cells = pa.array([row[index] for row in rows], pa.string())
            try:
                columns.append(to_floats(cells, self.decimal) if index in self.floats else cells)
            except NotANumber as error:
                place = f"line {self._number_of(lines[error.row])}, column {index + 1}"
                cell = rows[error.row][index][:30]
                raise ValueError(f"{place}: expected a number, got {cell!r}") from None
        return pa.table(columns, schema=self.schema), announced

    def _filled(self, row: list[str], line: str) -> list[str]:
        width = self.layout.width
        if row[-1].endswith("\n"):
            raise ValueError(f"line {self._number_of(line)} has a quote that is not closed")
        if len(row) == width:
            return row
        # Between spaces, nothing shows which of a row's numbers is the missing one.
        unclear = self.layout.separator is None and any(self.layout.numeric[len(row) :])
        if any(row[width:]) or len(row) < 3 or unclear:
            number = self._number_of(line)
            raise ValueError(f"line {number} has {len(row)} values; the others have {width}")
        return (row + [""] * width)[:width]

    def _number_of(self, line: str) -> int:
        """Counting lines takes time, so it waits until one is wrong."""
        before = 0
        for block in blocks(self.layout.path, self.layout.encoding):
            lines = block.split("\n")
            with suppress(ValueError):
                return before + lines.index(line, max(0, self.layout.first_line - before)) + 1
            before += len(lines) - 1
        return before


def _single_spaced(data: bytes) -> bytes:
    """Lines with one space between their cells and none around them, as Arrow needs."""
    text = np.frombuffer(b"\n" + data.replace(b"\t", b" ") + b"\n", np.uint8)
    blank = text == _SPACE
    text = text[1:][~(blank[1:] & (blank[:-1] | (text[:-1] == _NEWLINE)))]
    trailing = (text[:-1] == _SPACE) & (text[1:] == _NEWLINE)
    return (text[:-1][~trailing] if trailing.any() else text).tobytes()
