"""A catalogue, ready to name and place the part in a scan."""

import math
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from ..errors import InputError
from ..inference.devices import Device
from ..inference.predictor import Source, array_cloud
from ..io.cloud import Cloud
from ..io.reading import read_cloud
from ..names import METRES, Array, Unit, check_choice
from .folder import Index, Likeness, read_index
from .network import network_device
from .part import Part, part_reader
from .poses import moved, pose_of
from .results import Candidate, Match
from .scan import Scan
from .search import Found, Search
from .shortlist import Shortlister
from .verification import objections

# A scan this many times smaller, or larger, than any view of any part is in other units.
_SIZE_MARGIN = 5


class Catalogue:
    """Parts to look for in scans. `load_catalogue` and `build_catalogue` give one.

    Attributes:
        units: Those of its parts, and by default of scans. None if it was built without.
        sizes: The diagonal of each part's box, by the part's name.
        alike: The pairs of parts that share most of their surface, or all of it.
    """

    def __init__(self, folder: Path, index: Index, device: torch.device) -> None:
        self.units: Unit | None = index.units
        self.sizes: dict[str, float] = {each.name: each.size for each in index.parts}
        self.alike: list[Likeness] = index.alike
        self._entries = index.parts
        self._shortlister = Shortlister.read(folder, index, device)
        self._parts = part_reader(folder, index)

    def match(
        self,
        scan: Source,
        *,
        units: Unit | None = None,
        tolerance: float | None = None,
        occlusion: float = 0.0,
    ) -> Match:
        """Name the part that a scan of one object shows, and find its pose.

        Args:
            scan: A file, a `Cloud`, or `[N, 3]` coordinates; in any pose, from one side or more.
            units: Those of a scan that declares none, if they are not the catalogue's.
            tolerance: How far from the surface a point may be, in the scan's units. By default it
                follows from the scan's noise, and is at least 0.4% of the part's size.
            occlusion: The share of the part's visible side that the scan may lack for any reason.
                The larger it is, the more easily a shorter part passes for a longer one.
        """
        self.check_options(units, tolerance, occlusion)
        cloud = _as_cloud(scan)
        scale = self._scale(cloud, units)
        prepared = Scan.of(cloud, scale)
        self._check_size(cloud, prepared)
        match = self._match(prepared, scale, tolerance, occlusion)
        if match.part is None and not cloud.declared.metres:
            self._try_other_units(cloud, prepared.radius * scale, scale)
        return match

    def _match(self, scan: Scan, scale: float, tolerance: float | None, occlusion: float) -> Match:
        search = Search(scan, self._parts, tolerance and tolerance / scale)
        found = search.run(*self._shortlister.nearest(scan))
        reasons = objections([each.fit for each in found], occlusion)
        candidates = map(partial(self._candidate, scan, scale), found, reasons)
        return Match(tuple(sorted(candidates, key=lambda each: bool(each.objection))), scale)

    def _try_other_units(self, cloud: Cloud, radius: float, scale: float) -> None:
        """A scan of an unusual size shows a stranger, unless other units make it fit."""
        low, high = self._shortlister.radii
        if self.units is None or low <= radius / scale <= high:
            return
        for name, metres in METRES.items():
            other = METRES[self.units] / metres
            if low <= radius / other <= high:
                match = self._match(Scan.of(cloud, other), other, None, 0)
                if match.part:
                    raise InputError(
                        f"{cloud.source}: it fits {match.part} only if it is in {name}; "
                        "give its units with `units`"
                    )

    def check_options(self, units: Unit | None, tolerance: float | None, occlusion: float) -> None:
        """Refuse what `match` would refuse for any scan."""
        if units is not None:
            check_choice("units", units, METRES)
            if self.units is None:
                raise InputError("the catalogue has no units; build it again with `units`")
        if tolerance is not None and not 0 < tolerance < math.inf:
            raise InputError(f"`tolerance` must be a length above 0, got {tolerance}")
        if not 0 <= occlusion <= 1:
            raise InputError(f"`occlusion` must be from 0 to 1, got {occlusion}")

    def distances(self, scan: Source, match: Match) -> Array:
        """`[T]`: from each row of a scan to a match's first candidate; NaN if it is not finite."""
        cloud, (part, pose) = _as_cloud(scan), self._placed(match)
        distances = np.full(len(cloud.rows), np.nan)
        on_part = moved(cloud.points, np.linalg.inv(pose))
        distances[cloud.valid] = match.scale * part.surface.distances(on_part)
        return distances

    def surface(self, match: Match) -> Array:
        """`[N, 3]`: points all over a match's first candidate, in the scan's coordinates."""
        part, pose = self._placed(match)
        return moved(part.surface.points, pose)

    def _placed(self, match: Match) -> tuple[Part, Array]:
        """With the pose from the centred part to the scan, which includes the scale."""
        number = list(self.sizes).index(match.candidates[0].part)
        centre = match.scale * np.array(self._entries[number].centre)
        return self._parts(number), match.candidates[0].pose @ pose_of(
            match.scale * np.eye(3), centre
        )

    def _scale(self, cloud: Cloud, units: Unit | None) -> float:
        if self.units is None:
            return 1.0
        across, upward = cloud.declared.metres or [METRES[units or self.units]] * 2
        if across != upward:
            raise InputError(f"{cloud.source}: its z has other units than its x and y")
        return METRES[self.units] / across

    def _check_size(self, cloud: Cloud, scan: Scan) -> None:
        low, high = self._shortlister.radii
        if not low / _SIZE_MARGIN < scan.radius < high * _SIZE_MARGIN:
            units = f" {self.units}" if self.units else ""
            advice = "give its units with `units`" if units else "save it in the parts' units"
            raise InputError(
                f"{cloud.source}: its radius is {scan.radius:.3g}{units}, and views of the parts "
                f"have {low:.3g} to {high:.3g}; "
                + ("expected one part alone" if units and cloud.declared.metres else advice)
            )

    def _candidate(
        self, scan: Scan, scale: float, found: Found, objection: str | None
    ) -> Candidate:
        entry, fit = self._entries[found.part], found.fit
        rotation = fit.pose[:3, :3].T
        translation = scan.origin - rotation @ (entry.centre + fit.pose[:3, 3])
        return Candidate(
            entry.name,
            pose_of(rotation, scale * translation),
            scale * fit.residual,
            fit.inliers,
            scale * fit.tolerance,
            fit.missing,
            objection,
        )


def load_catalogue(folder: str | PathLike[str], device: Device = None) -> Catalogue:
    """Open a folder that `build_catalogue` or `sgg catalogue` wrote.

    Args:
        device: Where the network runs; by default on the CPU, as the rest of a match does.
    """
    return Catalogue(Path(folder), read_index(Path(folder)), network_device(device))


def _as_cloud(scan: Source) -> Cloud:
    if isinstance(scan, Cloud):
        return scan
    return read_cloud(scan) if isinstance(scan, str | PathLike) else array_cloud(scan)
