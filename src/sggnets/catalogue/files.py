"""Matching files, with a record for each as soon as it is done."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from ..errors import InputError
from ..inference.files import Records
from ..inference.inputs import Input, Inputs
from ..inference.outputs import Record
from ..inference.targets import Targets
from ..io.cloud import Cloud
from ..io.files import make_folder
from ..io.reading import read_cloud
from ..names import METRES, Unit
from .matching import Catalogue
from .outputs import draw_match, write_distances
from .results import Match

_UNANSWERED = dict.fromkeys(["part", "pose", "residual"])


def match_files(
    catalogue: Catalogue,
    paths: Sequence[str | PathLike[str]],
    *,
    out: Path | None = None,
    overwrite: bool = False,
    columns: str | None = None,
    units: Unit | None = None,
    tolerance: float | None = None,
    occlusion: float = 0.0,
) -> Records:
    """Match files and folders. Outputs that are in the way are refused before any work."""
    catalogue.check_options(units, tolerance, occlusion)
    inputs = Inputs(paths)
    targets = None if out is None else Targets(inputs, out, overwrite)
    if targets:
        for file in targets.files:
            targets.check(file, [".ply", ".png"])
        make_folder(targets.folder)

    def matches(clouds: Iterable[Cloud]) -> Iterator[Match | InputError]:
        for cloud in clouds:
            try:
                yield catalogue.match(cloud, units=units, tolerance=tolerance, occlusion=occlusion)
            except InputError as error:
                yield InputError(str(error))

    def records() -> Generator[Record, None, None]:
        for file, done in inputs.results(partial(read_cloud, columns=columns), matches):
            record: Record = {"file": str(file.path)}
            if isinstance(done, InputError):
                yield record | _UNANSWERED | {"error": str(done)}
            else:
                written = _write(catalogue, targets, file, *done) if targets else {}
                yield record | done[1].summary() | written

    return Records(inputs, ["file", "part", "residual", "inliers"], records())


def _write(
    catalogue: Catalogue, targets: Targets, file: Input, cloud: Cloud, match: Match
) -> Record:
    copy, picture = targets.path(file, ".ply"), targets.path(file, ".png")
    distances = catalogue.distances(cloud, match)
    metres = METRES[catalogue.units] / match.scale if catalogue.units else 0
    units = next((name for name, length in METRES.items() if math.isclose(length, metres)), None)
    try:
        write_distances(copy, cloud, distances, match)
        draw_match(picture, cloud, distances, catalogue.surface(match), match, units)
    except InputError as error:
        return {"error": str(error)}
    return {"output": str(copy), "picture": str(picture)}
