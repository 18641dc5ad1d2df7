"""Checks on a LAZ file. lazrs trusts its sizes, and ends the process if it cannot allocate them."""

from pathlib import Path

import laspy
import lazrs

from ..limits import check_room

_LARGE_CHUNK = 5_000_000
_UNCHUNKED = b"\1\0"  # The code of LASzip's first compressor.


def checked_backend(path: Path, header: laspy.LasHeader) -> laspy.LazBackend:
    """The parallel decompressor, unless there is no table of chunks or they are very large."""
    records, size = header.vlrs.get("LasZipVlr"), path.stat().st_size
    if not records:
        raise ValueError("it is compressed, and does not say how")
    layout = lazrs.LazVlr(records[0].record_data_bytes())
    if layout.item_size() != header.point_format.size:
        raise ValueError("its compressed points are not of the size that its header gives")
    if records[0].record_data_bytes().startswith(_UNCHUNKED):
        return laspy.LazBackend.Lazrs
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        table = int.from_bytes(file.read(8), "little", signed=True)
        if table <= header.offset_to_point_data:  # A writer that cannot seek puts it at the end.
            file.seek(size - 8)
            table = int.from_bytes(file.read(8), "little", signed=True)
        if not header.offset_to_point_data < table <= size - 8:
            return laspy.LazBackend.Lazrs
        file.seek(table + 4)
        check_room(int.from_bytes(file.read(4), "little"), 1, size, "chunks")
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, layout)
    if sum(length for _, length in chunks) > size:
        raise ValueError("its table of chunks is damaged")
    if any(points > _LARGE_CHUNK for points, _ in chunks):
        return laspy.LazBackend.Lazrs
    return laspy.LazBackend.LazrsParallel
