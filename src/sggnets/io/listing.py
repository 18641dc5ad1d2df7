"""Finding the clouds in a folder, their label files, and what else it holds."""

import os
import re
import stat
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import reading
from .formats.arrays import SCENE_COORDINATES
from .pairing import in_label_folder, pair_labels, shared_stem
from .reading import SUFFIXES
from .sidecars import LABEL_SUFFIXES, holds_labels

_DOCUMENT = re.compile(r"(read_?me|licen[cs]e)([\W_].*)?|notes")
_KITTI_RECORDS = ("calib", "poses", "times")

Skipped = list[tuple[Path, str]]


@dataclass(frozen=True)
class Listing:
    """What lies in and below a folder, apart from hidden files.

    Attributes:
        clouds: Point files and Pointcept's scene folders, sorted.
        labels: The label file of each cloud that has one.
        skipped: Each file that is not used, and each folder that is not entered, with the reason.
    """

    clouds: list[Path]
    labels: dict[Path, Path]
    skipped: Skipped


def is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def list_folder(folder: Path) -> Listing:
    skipped: Skipped = []
    candidates, label_files = [], []
    with reading(folder):
        for path, is_scene in _walk(folder, skipped):
            if not is_scene and path.suffix.lower() in LABEL_SUFFIXES:
                label_files.append(path)
            elif not is_scene and (reason := _why_no_cloud(path)):
                skipped.append((path, reason))
            else:
                candidates.append(path)
    stems, clouds = Counter(map(shared_stem, candidates)), []
    for path in candidates:
        in_doubt = path.suffix.lower() == ".txt" and (
            stems[shared_stem(path)] > 1 or in_label_folder(path.relative_to(folder))
        )
        if in_doubt and _holds_labels(path):
            label_files.append(path)
        else:
            clouds.append(path)
    labels, unused = pair_labels(folder, clouds, label_files)
    return Listing(sorted(clouds), labels, sorted(skipped + unused))


def _why_no_cloud(path: Path) -> str | None:
    suffix, stem = path.suffix.lower(), path.stem.lower()
    if suffix in (".txt", ".md", "") and _DOCUMENT.fullmatch(stem):
        return "documentation"
    if suffix == ".txt" and stem in _KITTI_RECORDS:
        return "a record of KITTI's sensors"
    return None if suffix in SUFFIXES else "not a point format"


def _holds_labels(path: Path) -> bool:
    with suppress(OSError, ValueError):  # Reading it as a cloud will name the fault.
        return holds_labels(path)
    return False


def _walk(root: Path, skipped: Skipped) -> Iterator[tuple[Path, bool]]:
    """Each file, and each scene folder with True. No folder is entered twice."""
    # Some network drives give every file the same inode, so folders go by their real path.
    seen = set(Path(os.path.realpath(root)).parents)
    pending = deque([root])
    while pending:
        folder = pending.popleft()
        try:
            if (real := Path(os.path.realpath(folder))) in seen:
                skipped.append((folder, "a link to a folder that is listed already, or lies above"))
                continue
            seen.add(real)
            inside = sorted(filter(is_visible, folder.iterdir()))
        except OSError:
            if folder == root:
                raise
            skipped.append((folder, "a folder that cannot be read"))
            continue
        if is_scene := any(path.name == SCENE_COORDINATES for path in inside):
            yield folder, True
        for path in inside:
            try:
                mode = path.stat().st_mode
            except OSError as error:
                reason = "not readable" if isinstance(error, PermissionError) else "a broken link"
                skipped.append((path, reason))
                continue
            if stat.S_ISDIR(mode) and path.is_symlink():
                pending.append(path)  # Last, so that a folder goes by its own name if it can.
            elif stat.S_ISDIR(mode):
                pending.appendleft(path)
            elif not stat.S_ISREG(mode):
                skipped.append((path, "not a regular file"))
            elif not (is_scene and path.suffix == ".npy"):
                yield path, False
