"""The Point Cloud Library's PCD."""

import io
import re
from pathlib import Path

import numpy as np

from ..cloud import Cloud
from ..columns import split_named
from ..limits import check_count, check_whole

# The most that LZF expands, with a margin.
_LZF_RATIO = 100


def read_pcd(path: Path) -> Cloud:
    from pypcd4 import PointCloud

    # Version .5 differs only by lacking the viewpoint, but pypcd4 refuses it.
    content = re.sub(rb"(?m)^VERSION .*", b"VERSION 0.7", path.read_bytes(), count=1)
    if not (header := re.search(rb"(?m)^POINTS\s+(\d+)", content[:65536])):
        raise ValueError("expected a PCD header with a POINTS line")
    check_count(promised := int(header[1]))
    if 12 * promised > _LZF_RATIO * len(content):
        raise ValueError(f"it announces {promised} points, and is too short for them")
    data = np.atleast_1d(PointCloud.from_fileobj(io.BytesIO(content)).pc_data)
    check_whole(promised, len(data))
    columns = {name: data[name] for name in data.dtype.names or ()}
    for name in {"rgb", "rgba"} & columns.keys():
        if columns[name].itemsize == 4:
            packed = np.ascontiguousarray(columns.pop(name)).view(np.uint8).reshape(-1, 4)
            columns |= {"red": packed[:, 2], "green": packed[:, 1], "blue": packed[:, 0]}
    return Cloud(*split_named(columns))
