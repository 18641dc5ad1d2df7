"""The header of a PLY file."""

import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

_LIMIT = 2**24
_ENCODINGS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
# Most writers use the sized names too, and some go beyond the format's eight types.
_TYPES |= {name: name for name in (*_TYPES.values(), "int64", "uint64", "float16")}


@dataclass(frozen=True)
class Property:
    """A column.

    Attributes:
        dtype: The declared type of its values, in the file's byte order.
        length_type: For a list, the type of the length that comes before its values.
    """

    name: str
    dtype: np.dtype[Any]
    length_type: np.dtype[Any] | None = None


@dataclass(frozen=True)
class Element:
    """A table, such as that of the vertices or the faces."""

    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


@dataclass(frozen=True)
class Header:
    """What a PLY file says before its rows.

    Attributes:
        encoding: "ascii", "binary_little_endian" or "binary_big_endian".
        lines: Every line from "ply" to "end_header", as written, without its line end.
        comments: Those of the lines that declare nothing, such as "comment" and "obj_info".
    """

    encoding: str
    elements: list[Element]
    lines: list[bytes]
    comments: list[bytes]

    @property
    def notes(self) -> list[str]:
        """The comments as text, without the word "comment"."""
        texts = (line.decode(errors="surrogateescape") for line in self.comments)
        return [text.strip().removeprefix("comment").strip() for text in texts]


def read_header(file: BinaryIO) -> Header:
    """Leaves the file at its first row."""
    lines = _header_lines(file)
    encoding, comments = "", []
    elements: list[Element] = []
    for line in lines[1:-1]:
        keyword, *words = line.decode(errors="replace").split() or [""]
        try:
            if keyword == "format" and not encoding:
                encoding = words[0].lower()
                order = _ENCODINGS[encoding]
            elif keyword == "element":
                name, count = words
                if not (encoding and count.isdecimal()):
                    raise ValueError
                elements.append(Element(name, int(count)))
            elif keyword == "property":
                elements[-1].properties.append(_property(words, order))
            elif keyword:
                comments.append(line)
        except (LookupError, ValueError):
            shown = line[:80].decode(errors="replace")
            raise ValueError(f"its header has a line that is not PLY: {shown!r}") from None
    return Header(encoding, elements, lines, comments)


def _header_lines(file: BinaryIO) -> list[bytes]:
    head = file.read(2**12)
    if not re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", head):
        raise ValueError("expected a PLY header, which starts with the word ply")
    # After the line's end, one more byte is needed to tell CR from CR LF.
    while not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r(?=[^\r\n]))", head)):
        if len(head) >= _LIMIT or not (more := file.read(len(head))):
            raise ValueError("its header has no end_header line")
        head += more
    file.seek(end.end())
    return head[: end.end()].strip().splitlines()


def _property(words: list[str], order: str) -> Property:
    def dtype(name: str) -> np.dtype[Any]:
        return np.dtype(order + np.dtype(_TYPES[name]).str[1:])

    if words[0] != "list":
        return Property(" ".join([words[1], *words[2:]]), dtype(words[0]))
    _, length_type, value_type, name = words
    if dtype(length_type).kind == "f":
        raise ValueError
    return Property(name, dtype(value_type), dtype(length_type))
