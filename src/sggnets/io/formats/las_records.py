"""All of a LAS file but its points, byte for byte. laspy rewrites the parts that it understands."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..limits import check_room

OWN_USER = "sggnets"
_HEADS = {False: struct.Struct("<H16sHH32s"), True: struct.Struct("<H16sHQ32s")}


class HeaderField(NamedTuple):
    """A number in the header, where the LAS specification puts it."""

    offset: int
    code: str
    since: int = 0  # The first minor version that has it.

    def read(self, header: bytes | bytearray) -> int:
        there = header[25] >= self.since
        return struct.unpack_from(self.code, header, self.offset)[0] if there else 0

    def write(self, header: bytearray, value: int) -> None:
        if header[25] >= self.since:
            struct.pack_into(self.code, header, self.offset, value)


HEADER_SIZE, POINTS_START = HeaderField(94, "<H"), HeaderField(96, "<I")
RECORD_COUNT = HeaderField(100, "<I")
POINT_FORMAT, POINT_SIZE = HeaderField(104, "<B"), HeaderField(105, "<H")
WAVEFORMS_START = HeaderField(227, "<Q", since=3)
EXTENDED_START, EXTENDED_COUNT = HeaderField(235, "<Q", since=4), HeaderField(243, "<I", since=4)


class Record(NamedTuple):
    """A variable length record, or an extended one."""

    user_bytes: bytes
    number: int
    description_bytes: bytes
    data: bytes
    reserved: int = 0

    @property
    def user(self) -> str:
        return _text(self.user_bytes)

    @property
    def description(self) -> str:
        return _text(self.description_bytes)

    @property
    def lines(self) -> list[str]:
        return self.data.decode(errors="surrogateescape").splitlines()

    @property
    def is_index(self) -> bool:
        """Whether it says how or where this very file has its points compressed."""
        return self.user in ("laszip encoded", "copc")

    def to_bytes(self, *, extended: bool) -> bytes:
        head = self.reserved, self.user_bytes, self.number, len(self.data), self.description_bytes
        return _HEADS[extended].pack(*head) + self.data


@dataclass(frozen=True)
class Envelope:
    """What stands around the points.

    Attributes:
        gap: The bytes between the records and the points.
    """

    header: bytes
    records: list[Record]
    gap: bytes
    extended: list[Record]


def read_envelope(path: Path) -> Envelope:
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(96)
        header += file.read(HEADER_SIZE.read(header) - len(header))
        records = [_read(file, size, extended=False) for _ in range(RECORD_COUNT.read(header))]
        gap = file.read(max(0, POINTS_START.read(header) - file.tell()))
        start, count = EXTENDED_START.read(header), EXTENDED_COUNT.read(header)
        if not count and 0 < WAVEFORMS_START.read(header) < size:  # LAS 1.3 has only this one.
            start, count = WAVEFORMS_START.read(header), 1
        file.seek(start if count else 0)
        extended = [_read(file, size, extended=True) for _ in range(count)]
    return Envelope(header, records, gap, extended)


def _read(file: BinaryIO, size: int, *, extended: bool) -> Record:
    head = _HEADS[extended]
    reserved, user, number, length, description = head.unpack(file.read(head.size))
    check_room(length, 1, size - file.tell(), "bytes in a record")
    return Record(user, number, description, file.read(length), reserved)


def _text(padded: bytes) -> str:
    return padded.split(b"\0")[0].decode(errors="replace")
