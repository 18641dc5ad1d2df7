"""The lines of a text file, a block at a time."""

from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

_SAMPLE_BYTES, _BLOCK_CHARACTERS = 2**16, 2**20


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES and (end := sample.rfind(b"\n")) > 0:
        sample = sample[: end + end % 2]  # Whole characters.
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=1).best()
    if match is None:
        raise ValueError("it is not text")
    return match.encoding


def blocks(path: Path, encoding: str, size: int = _BLOCK_CHARACTERS) -> Iterator[str]:
    """The file's text in pieces of whole lines, whose line ends are all LF."""
    with path.open(encoding=encoding, errors="backslashreplace") as file:
        while block := file.read(size):
            yield block + file.readline()


def trimmed(line: str) -> str:
    """A line without its end, outer spaces, byte order mark or DOS's mark for the file's end."""
    return line.strip("\ufeff\r\n\x1a ")
