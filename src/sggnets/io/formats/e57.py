"""E57, the exchange format of terrestrial scanners."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...names import Array
from ..cloud import Cloud, Declared
from ..colours import CHANNELS
from ..limits import check_count, check_whole

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
FIELD_NAMES = {
    "intensity": "intensity",
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
}
# A point's invalid state is 0 if it is valid, 1 if only its direction is, and 2 if nothing is.
_NO_POSITION = 2


@dataclass(frozen=True, eq=False)
class _Scan:
    rows: Array
    fields: dict[str, Array]
    invalid: Array
    colour_range: float | None
    intensity_range: tuple[float, float] | None


@np.errstate(all="ignore")
def read_e57(path: Path) -> Cloud:
    """All scans of the file, in its common coordinates."""
    import pye57

    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        check_count(sum(header.point_count for header in headers))
        scans = [_read_scan(file, header) for header in headers if header.point_count]
    if not scans:
        raise ValueError("it holds no points")
    colour_range = _share_colour_range(scans)
    fields = {
        name: np.concatenate([scan.fields[name] for scan in scans])
        for name in scans[0].fields
        if all(name in scan.fields for scan in scans)
    }
    limits = [scan.intensity_range for scan in scans if scan.intensity_range]
    intensity_range = None
    if len(limits) == len(scans):
        intensity_range = min(low for low, _ in limits), max(high for _, high in limits)
    declared = Declared(
        metres=(1, 1),
        colour_range=colour_range,
        intensity_range=intensity_range,
        withheld=np.concatenate([scan.invalid for scan in scans]),
    )
    return Cloud(np.concatenate([scan.rows for scan in scans]), fields, declared=declared)


def _read_scan(file: Any, header: Any) -> _Scan:
    """pye57's own `read_scan` drops invalid rows, and fails on colours of 16 bits."""
    from pye57.utils import convert_spherical_to_cartesian

    present = set(header.point_fields)
    is_cartesian = present >= set(CARTESIAN)
    axes = CARTESIAN if is_cartesian else _SPHERICAL
    if not present >= set(axes):
        raise ValueError("one of its scans has neither Cartesian nor spherical coordinates")
    state = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    types = dict.fromkeys(axes, "d") | dict.fromkeys(FIELD_NAMES, "f") | {state: "b"}
    columns = read_columns(file, header, {name: types[name] for name in types if name in present})

    rows = np.array([columns.pop(axis) for axis in axes]).T
    if not is_cartesian:
        rows = convert_spherical_to_cartesian(rows)
    if header.has_pose():
        # By name, since a structure's children can come in any order.
        rotation = _numbers(header.node, "pose/rotation/{}", "wxyz") or [1, 0, 0, 0]
        translation = _numbers(header.node, "pose/translation/{}", "xyz") or [0, 0, 0]
        rows = file.to_global(rows, np.array(rotation), np.array(translation))
    states = columns.pop(state, np.zeros(len(rows), np.int8))
    rows[states == _NO_POSITION] = np.nan

    fields = {FIELD_NAMES[name]: column for name, column in columns.items()}
    tops = _numbers(header.node, "colorLimits/color{}Maximum", ("Red", "Green", "Blue"))
    limits = _numbers(header.node, "intensityLimits/intensity{}", ("Minimum", "Maximum"))
    has_colours = fields.keys() >= set(CHANNELS) and tops and 0 < max(tops) < np.inf
    has_intensity = "intensity" in fields and limits and 0 < limits[1] - limits[0] < np.inf
    return _Scan(
        np.ascontiguousarray(rows),
        fields,
        invalid=states != 0,
        colour_range=max(tops) if has_colours else None,
        intensity_range=(limits[0], limits[1]) if has_intensity else None,
    )


def read_columns(file: Any, header: Any, types: dict[str, str]) -> dict[str, Array]:
    from pye57 import libe57

    count = header.point_count
    columns = {name: np.empty(count, code) for name, code in types.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, column in columns.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, column, count, True, True))
    reader = header.points.reader(buffers)
    try:
        check_whole(count, reader.read())
    finally:
        reader.close()
    return columns


def _numbers(scan: Any, pattern: str, names: str | tuple[str, ...]) -> list[float]:
    """The values at several paths under a scan, or none if one of them is missing."""
    numbers = []
    for name in names:
        node = scan
        for step in pattern.format(name).split("/"):
            if not node.isDefined(step):
                return []
            node = node[step]
        numbers.append(float(node.scaledValue() if hasattr(node, "scaledValue") else node.value()))
    return numbers


def _share_colour_range(scans: list[_Scan]) -> float | None:
    """Bring the colours of scans from different scanners to the widest of their ranges."""
    ranges = [scan.colour_range for scan in scans if scan.colour_range]
    if len(ranges) < len(scans):
        return None
    widest = max(ranges)
    for scan, own in zip(scans, ranges, strict=True):
        for name in CHANNELS:
            scan.fields[name] *= widest / own
    return widest
