"""Which label file belongs to which cloud."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

_LABEL_FOLDER = re.compile(r"(^|[\W_])(labels?|segs?|annotations?|gt)($|[\W_])", re.IGNORECASE)
# Folders that stand beside a cloud's folder without holding its labels.
_OTHER_FOLDER = re.compile(r"train(ing)?|val(id|idation)?|eval|test(ing)?|.*pred.*", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_MOST_NEIGHBOURS = 16  # Comparing with more would take quadratic time.

Parts = tuple[str, ...]
Gap = tuple[Parts, Parts, str]  # The folders above and below the one that differs, and the stem.


def shared_stem(path: Path) -> str:
    """What the names of a cloud and of its label file have in common."""
    return re.sub(r"[._-]labels?$", "", unicodedata.normalize("NFC", path.stem).casefold())


def in_label_folder(relative: Path) -> bool:
    return any(map(_LABEL_FOLDER.search, relative.parts[:-1]))


def pair_labels(
    root: Path, clouds: Sequence[Path], label_files: Sequence[Path]
) -> tuple[dict[Path, Path], list[tuple[Path, str]]]:
    """Each cloud's label file, and the label files that are left, with the reason.

    One beside the cloud comes first, then one in a folder named for labels, then any other
    whose path differs from the cloud's in one folder.
    """
    if not label_files:
        return {}, []
    beside = defaultdict(list)
    for cloud in clouds:
        beside[cloud.parent, shared_stem(cloud)].append(cloud)
    offers: dict[Path, list[tuple[int, Path]]] = defaultdict(list)  # The lowest rank wins.
    elsewhere = []
    for file in label_files:
        partners = beside.get((file.parent, shared_stem(file)), [])
        for cloud in partners:
            offers[cloud].append((0, file))
        if not partners:
            elsewhere.append(file)
    parallel = _by_gap(root, [cloud for cloud in clouds if cloud not in offers])
    cloud_folders = {cloud.parent for cloud in clouds}
    reasons = dict.fromkeys(label_files, "a label file without a cloud")
    for file in elsewhere:
        for name, gap in _gaps(root, file):
            for_labels = bool(_LABEL_FOLDER.search(name))
            possible = file.parent not in cloud_folders and not _OTHER_FOLDER.fullmatch(name)
            if gap not in parallel or not (for_labels or possible):
                continue
            if (partner := _closest(name, parallel[gap])) is None:
                reasons[file] = "a label file that fits more than one cloud"
                break
            for cloud in parallel[gap][partner]:
                offers[cloud].append((1 if for_labels else 2, file))
            break
    labels = {}
    for cloud, offered in sorted(offers.items()):
        (rank, best), *others = sorted(offered)
        reasons |= {file: "not the only label file of its cloud" for _, file in offered}
        if not others or others[0][0] > rank:
            labels[cloud] = best
    used = set(labels.values())
    return labels, [(file, reason) for file, reason in reasons.items() if file not in used]


def _gaps(root: Path, path: Path) -> Iterator[tuple[str, Gap]]:
    """Each folder on a file's way, the deepest first, with what is left without it."""
    parts, stem = path.relative_to(root).parts[:-1], shared_stem(path)
    folded = tuple(part.casefold() for part in parts)
    for depth in reversed(range(len(parts))):
        yield parts[depth], (folded[:depth], folded[depth + 1 :], stem)


def _by_gap(root: Path, clouds: Sequence[Path]) -> dict[Gap, dict[str, list[Path]]]:
    """Clouds by the gaps that a label file can share, and by their own folder in that gap."""
    found: dict[Gap, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for cloud in clouds:
        for name, gap in _gaps(root, cloud):
            found[gap][name].append(cloud)
        # The labels' folder may also be an extra one, as in a.ply and labels/a.txt.
        parts = tuple(part.casefold() for part in cloud.relative_to(root).parts[:-1])
        for depth in range(len(parts) + 1):
            found[parts[:depth], parts[depth:], shared_stem(cloud)][""].append(cloud)
    return found


def _closest(name: str, folders: Collection[str]) -> str | None:
    """The only folder, or the only one that shares a word with this one, as train_labels does."""
    if len(folders) == 1:
        return next(iter(folders))
    if len(folders) > _MOST_NEIGHBOURS:
        return None
    words = set(_WORD.findall(name.lower()))
    alike = [each for each in folders if words & set(_WORD.findall(each.lower()))]
    return alike[0] if len(alike) == 1 else None
