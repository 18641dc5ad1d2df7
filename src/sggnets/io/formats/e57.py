"""E57, the exchange format of terrestrial scanners."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..columns import split_named
from ..limits import check_count


def read_e57(path: Path) -> Cloud:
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
    return Cloud(*split_named(columns))
