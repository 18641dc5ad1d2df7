"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from .progress import printable


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    csv.writer(file, lineterminator="\n").writerows(map(_safe, row) for row in rows)


def _safe(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    risky = re.match(r"\s*[=+@-]|[\t\r]", cell) and not re.fullmatch(r"-\d+", cell)
    return f"'{printable(cell)}" if risky else printable(cell)
