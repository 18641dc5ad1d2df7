"""Scanner formats: PCD, LAS and E57. Each library is imported only when its format is read."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..names import Array
from .columns import Table, split_named

MAX_POINTS = 200_000_000
_CHUNK = 1_000_000
# The most that LZF expands, with a margin.
_LZF_RATIO = 100


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"it has {count:,} points, and the limit is {MAX_POINTS:,}")


def _check_whole(promised: int, held: int) -> None:
    if held != promised:
        raise ValueError(f"it announces {promised} points and holds {held}")


def read_pcd(path: Path) -> Table:
    from pypcd4 import PointCloud

    # Version .5 differs only by lacking the viewpoint, but pypcd4 refuses it.
    content = re.sub(rb"(?m)^VERSION .*", b"VERSION 0.7", path.read_bytes(), count=1)
    if not (header := re.search(rb"(?m)^POINTS\s+(\d+)", content[:65536])):
        raise ValueError("expected a PCD header with a POINTS line")
    check_count(promised := int(header[1]))
    if 12 * promised > _LZF_RATIO * len(content):
        raise ValueError(f"it announces {promised} points, and is too short for them")
    data = np.atleast_1d(PointCloud.from_fileobj(io.BytesIO(content)).pc_data)
    _check_whole(promised, len(data))
    columns = {name: data[name] for name in data.dtype.names or ()}
    for name in {"rgb", "rgba"} & columns.keys():
        if columns[name].itemsize == 4:
            packed = np.ascontiguousarray(columns.pop(name)).view(np.uint8).reshape(-1, 4)
            columns |= {"red": packed[:, 2], "green": packed[:, 1], "blue": packed[:, 0]}
    return split_named(columns)


def read_las(path: Path) -> Table:
    import laspy

    with laspy.open(path) as file:
        promised = file.header.point_count
        check_count(promised)
        # Chunk by chunk, so that memory follows the points that are there and not the claim.
        chunks = [chunk.array for chunk in file.chunk_iterator(_CHUNK)]
        _check_whole(promised, sum(map(len, chunks)))
        if not promised:
            raise ValueError("it holds no points")
        header = file.header
    records = laspy.ScaleAwarePointRecord(
        np.concatenate(chunks), header.point_format, header.scales, header.offsets
    )
    del chunks
    rows = np.empty((promised, 3))
    for axis, name in enumerate("xyz"):
        rows[:, axis] = records[name]
    names = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    columns = ((name, np.asarray(records[name])) for name in names)
    return rows, {name: column for name, column in columns if column.ndim == 1}


def read_e57(path: Path) -> Table:
    """All scans of the file, in its common coordinates."""
    import pye57

    class File(pye57.E57):
        def make_buffer(self, name: str, capacity: int, **options: bool) -> Any:
            """pye57 would put colours in bytes, and fail on a file with 16 bits."""
            if not name.startswith("color"):
                return super().make_buffer(name, capacity, **options)
            values = np.empty(capacity, np.float32)
            return values, pye57.libe57.SourceDestBuffer(
                self.image_file, name, values, capacity, True, True
            )

    with File(str(path)) as file:
        check_count(sum(file.get_header(index).point_count for index in range(file.scan_count)))
        scans = [
            file.read_scan(index, intensity=True, colors=True, ignore_missing_fields=True)
            for index in range(file.scan_count)
        ]
    if not scans:
        raise ValueError("it holds no scans")
    columns: dict[str, Array] = {
        re.sub("^(cartesian|color)", "", name).lower(): np.concatenate([s[name] for s in scans])
        for name in scans[0]
        if all(name in scan for scan in scans)
    }
    return split_named(columns)
