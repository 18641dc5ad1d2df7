"""Any table of points as CSV, in UTF-8. Notes stand above its header, as comments."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...names import Array
from ..contents.content import Content, Unfit, numbers
from ..notes import CONFIDENCE, PREDICTION, declared_notes
from .predictions import Predictions, chunks
from .table_copy import quoted


def csv_writer(content: Content) -> Callable[[Path, Predictions], None]:
    columns = {
        name: column if column.dtype.kind == "U" else numbers(name, column)
        for name, column in content.flat_points().items()
    }
    for name, column in columns.items():
        texts = np.append(np.unique(column), name) if column.dtype.kind == "U" else [name]
        if any("\n" in text or "\r" in text for text in texts):
            raise Unfit(f"its field {name} holds line breaks")
    return partial(_write, columns, declared_notes(content.declared) + content.notes)


def _write(
    columns: dict[str, Array], notes: list[str], path: Path, predictions: Predictions
) -> None:
    predictions.check_length(len(columns["x"]))
    lines = [line if line.startswith("# ") else f"# {line}" for line in notes]
    lines.append(",".join(quoted(name, ",") for name in [*columns, PREDICTION, CONFIDENCE]))
    with path.open("wb") as file:
        file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
        for rows in chunks(len(predictions)):
            own = [column[rows] for column in columns.values()]
            # The shortest text for a float32 would be read as another float64.
            own = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in own]
            write_rows(file, [*own, *predictions.columns(rows, words=True).values()], ",")


def write_rows(file: BinaryIO, columns: Sequence[Array], separator: str) -> None:
    """Numbers get the shortest text that gives them back."""
    rows = pc.binary_join_element_wise(*(_cells(each, separator) for each in columns), separator)
    file.write("\n".join([*rows.to_pylist(), ""]).encode())


def _cells(column: Array, separator: str) -> pa.Array:
    if column.dtype.kind != "U":
        return pc.cast(pa.array(column.astype(column.dtype.newbyteorder("="))), pa.string())
    words, places = np.unique(column, return_inverse=True)
    spelt = [quoted(word, separator).encode(errors="backslashreplace") for word in words.tolist()]
    return pa.array(spelt, pa.string()).take(places)
