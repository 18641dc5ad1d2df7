"""LAS and LAZ."""

from pathlib import Path

import numpy as np

from ..cloud import Cloud
from ..limits import check_count, check_whole

_CHUNK = 1_000_000


def read_las(path: Path) -> Cloud:
    import laspy

    with laspy.open(path) as file:
        promised = file.header.point_count
        check_count(promised)
        # Chunk by chunk, so that memory follows the points that are there and not the claim.
        chunks = [chunk.array for chunk in file.chunk_iterator(_CHUNK)]
        check_whole(promised, sum(map(len, chunks)))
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
    return Cloud(rows, {name: column for name, column in columns if column.ndim == 1})
