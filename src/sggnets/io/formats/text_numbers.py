"""How a table spells numbers and missing values. The patterns suit both Python and Arrow."""

import re
from collections.abc import Iterable, Sequence

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv")
MISSING_WORDS = frozenset({"", "na", "n/a", "null", "nan", *SPREADSHEET_ERRORS})
MISSING_NUMBERS = MISSING_WORDS | {"none", "-nan(ind)", "1.#qnan", "-1.#qnan", "-1.#ind"}
MINUS = "\u2212"


def thousands_marks(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'} '\u00a0\u2009\u2019\u202f]"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps with its thousands set apart."""
    apart = thousands_marks(decimal)
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{apart}[0-9]{{2,3}})*{apart}[0-9]{{3}}"
    # A comma with nothing on one side is more likely a separator.
    digits = rf"(?:{whole})(?:\.[0-9]*)?|\.[0-9]+" if decimal == "." else f"(?:{whole})(?:,[0-9]+)?"
    return f"[-+{MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"


NUMBER = {decimal: re.compile(number_pattern(decimal)) for decimal in ".,"}
_EITHER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")
_HUNDREDS = re.compile(f"[-+{MINUS}]?[1-9][0-9]{{1,2}}")


def is_number(cell: str) -> bool:
    return _EITHER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether a cell can stand in a column of numbers."""
    return is_number(cell) or cell.lower() in MISSING_NUMBERS


def decimal_mark(pieces: Iterable[Sequence[Sequence[str]]], separator: str | None) -> str:
    """The decimal mark of a table, whose columns of numbers come a piece at a time.

    0,5 and 1234,567 show it. 1,234 does not, so pieces are taken until one does.
    """
    # Semicolons separate because commas are taken, so there 1,234 is a fraction like 1.234.
    customary = ".," if separator == ";" else "."
    doubtful = None
    for columns in pieces:
        found = None
        for column in columns:
            marked = [cell for cell in column if "." in cell or "," in cell]
            for cell in marked:
                marks = [mark for mark, number in NUMBER.items() if number.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks:
                    found = cell
            # 815 beside 1.525 suggests that the mark comes only with the thousands.
            if found in marked and any(map(_HUNDREDS.fullmatch, column)):
                doubtful = doubtful or found
        if found and not doubtful:
            if (mark := "," if "," in found else ".") in customary:
                return mark
            doubtful = found
    if doubtful:
        raise ValueError(
            f"{doubtful} could be a fraction or thousands; "
            "save it with decimal points and without thousands separators"
        )
    return "."
