"""Columns of text as arrays, through Arrow."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...names import Array
from .text_numbers import MINUS, MISSING_NUMBERS, MISSING_WORDS, number_pattern, thousands_marks

LONGEST_TEXT = 100  # NumPy gives every cell the room of the longest.
_EXACT_IN_FLOAT = 2**53


class NotANumber(ValueError):
    def __init__(self, row: int) -> None:
        self.row = row


def to_floats(cells: pa.Array, decimal: str) -> pa.Array:
    """float64, with NaN for what is missing."""
    cells = pc.if_else(_among(cells, MISSING_NUMBERS), "nan", cells)
    valid = pc.match_substring_regex(cells, f"^(?:{number_pattern(decimal)})$")
    if (row := pc.index(valid, False).as_py()) >= 0:
        raise NotANumber(row)
    cells = pc.replace_substring_regex(cells, rf"^\+|{thousands_marks(decimal)}", "")
    cells = pc.replace_substring(pc.replace_substring(cells, MINUS, "-"), decimal, ".")
    return pc.cast(cells, pa.float64())


def to_column(cells: pa.ChunkedArray, decimal: str) -> Array:
    """Integers, else floats, else text: the first that loses nothing of the cells."""
    # Such a column mostly has few values, so each of them is converted once.
    encoded = pc.dictionary_encode(cells)
    if not len(encoded):
        return np.empty(0)
    distinct = pc.utf8_trim_whitespace(encoded.chunks[-1].dictionary)
    values = _to_numbers(distinct, decimal)
    if values is None:
        words = pc.if_else(_among(distinct, MISSING_WORDS), "", distinct)
        values = np.array(pc.utf8_slice_codeunits(words, 0, LONGEST_TEXT).to_pylist(), dtype=str)
    return values[np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])]


def _to_numbers(cells: pa.Array, decimal: str) -> Array | None:
    is_code = pc.match_substring_regex(cells, "^0(?:[0-9]+$|[xX])")  # Such as 007.
    if pc.any(is_code).as_py() or pc.all(_among(cells, MISSING_NUMBERS - {"nan"})).as_py():
        return None
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return pc.cast(cells, kind).to_numpy()
    try:
        values = to_floats(cells, decimal).to_numpy()
    except NotANumber:
        return None
    whole = pc.match_substring_regex(cells, "^[-+]?[0-9]+$").to_numpy(zero_copy_only=False)
    return None if (np.abs(values[whole]) >= _EXACT_IN_FLOAT).any() else values


def _among(cells: pa.Array, words: frozenset[str]) -> pa.Array:
    return pc.is_in(pc.utf8_lower(cells), pa.array(sorted(words)))
