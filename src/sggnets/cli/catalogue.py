"""The commands that build a catalogue of parts, and look for them in scans."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..io.progress import printable
from ..names import Unit
from .process import PREDICTION_BLOCK, TRAINING_BLOCK, prepare_process
from .records import JsonList, Printer, print_records
from .report import print_json, print_table


def catalogue(parts: Path, /, *, out: Path, units: Unit | None = None, json: bool = False) -> None:
    """Learn a folder of CAD parts, for sgg match.

    Run it again to go on after a stop, or after adding, changing or removing meshes.

    Args:
        parts: A flat folder with one mesh or STEP file for each part.
        out: The catalogue's folder.
        units: Those of the meshes, and by default of scans. STEP files are converted to them.
        json: Print JSON.
    """
    from ..catalogue.building import build_catalogue

    prepare_process(TRAINING_BLOCK)
    built = build_catalogue(parts, out, units=units)
    if json:
        alike = [each.model_dump() for each in built.alike]
        print_json({"out": str(out), "units": built.units, "sizes": built.sizes, "alike": alike})
        return
    sizes = built.sizes.values()
    print(
        f"Wrote {printable(out)}: {len(sizes):,} {'part' if len(sizes) == 1 else 'parts'}, "
        f"{min(sizes):.4g} to {max(sizes):.4g} {built.units or 'units'} across."
    )
    if built.alike:
        rows = [
            [
                *each.parts,
                "identical" if each.identical else f"alike: {each.shared:.1%} of the surface",
            ]
            for each in sorted(built.alike, key=lambda each: -each.shared)
        ]
        print_table([["part", "other part", "likeness"], *rows])


def match(
    files: list[Path],
    /,
    *,
    catalogue: Path,
    out: Path | None = None,
    json: bool = False,
    units: Unit | None = None,
    tolerance: float | None = None,
    occlusion: float = 0.0,
    columns: str | None = None,
    overwrite: bool = False,
) -> None:
    """Name the part in each scan and give its pose, or say that no part fits.

    Args:
        files: Scans of one object each, or folders of them.
        catalogue: A folder that sgg catalogue wrote.
        out: The folder for a picture of each match, and for each point's distance to the part.
        json: Print JSON, with the poses and the runners-up.
        units: Those of scans that declare none, if they are not the catalogue's.
        tolerance: How far from the surface a point may be, in the scan's units. By default it
            follows from the scan's noise.
        occlusion: The share of the part's visible side that a scan may lack for any reason. The
            larger it is, the more easily a shorter part passes for a longer one.
        columns: Names for the columns of a table, such as id,x,y,z.
        overwrite: Replace outputs that exist.
    """
    from ..catalogue.files import match_files
    from ..catalogue.matching import load_catalogue

    prepare_process(PREDICTION_BLOCK)
    loaded = load_catalogue(catalogue)
    records = match_files(
        loaded,
        files,
        out=out,
        overwrite=overwrite,
        columns=columns,
        units=units,
        tolerance=tolerance,
        occlusion=occlusion,
    )
    names = [str(file.path) for file in records.inputs.files]
    print_records(records, JsonList() if json else _MatchTable(names, loaded.sizes))


class _MatchTable(Printer):
    def __init__(self, files: Iterable[str], parts: Iterable[str]) -> None:
        self._widths = [max(map(len, ["file", *files])), max(map(len, ["(none)", *parts])), 8, 7, 0]
        self._has_header = False

    def add(self, record: dict[str, Any]) -> None:
        if "runners_up" not in record:
            return
        if not self._has_header:
            self._print("file", "part", "residual", "inliers", "")
            self._has_header = True
        if record["part"] is None:
            remark = "nearest is {part}, but {objection}".format_map(record["runners_up"][0])
            self._print(record["file"], "(none)", "", "", remark)
            return
        others = " or ".join(record["ambiguous"][1:])
        remark = f"this view cannot tell it from {others}" if others else ""
        numbers = f"{record['residual']:.3g}", f"{record['inliers']:.1%}"
        self._print(record["file"], record["part"], *numbers, remark)

    def _print(self, *cells: str) -> None:
        print("  ".join(map(str.ljust, map(printable, cells), self._widths)).rstrip())
