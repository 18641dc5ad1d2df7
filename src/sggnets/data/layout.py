"""What the folders on a file's way mean: its split, and its class or site."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.listing import list_folder
from ..names import name_key

SPLITS = ("train", "validation", "test")
_SPLIT_NAME = re.compile(
    r"(?:(?P<train>train(ing)?)|(?P<validation>val(id(ation)?)?|dev)|(?P<test>test(ing)?)"
    r"|(?P<evaluation>eval(uation)?|hold[-_ ]?out))([-_ ]?(set|data|split|files))?",
    re.IGNORECASE,
)
EXPECTED = "expected a sub-folder for each class, or files with a label for each point"


class Entry(NamedTuple):
    path: Path
    split: str
    group: str  # The sub-folder that gives its class, or just holds it; empty if there is none.
    labels: Path | None = None  # The file with its points' labels, if they are not its own.

    @property
    def files(self) -> list[Path]:
        return [self.path, self.labels] if self.labels else [self.path]


class Layout(NamedTuple):
    folder: Path
    entries: list[Entry]
    skipped: list[tuple[str, str]]

    @property
    def name(self) -> str:
        return readable(self.folder.resolve().name)

    @property
    def groups(self) -> list[str]:
        return sorted({entry.group for entry in self.entries if entry.group})

    @property
    def has_label_files(self) -> bool:
        """More than could lie beside their clouds by chance."""
        return sum(entry.labels is not None for entry in self.entries) > len(self.entries) / 5

    def for_task(self, per_point: bool) -> "Layout":
        return self._with_labels() if per_point else self._in_groups()

    def _with_labels(self) -> "Layout":
        """Without the folders that have no label files at all, as KITTI's test sequences."""
        if not self.has_label_files:
            return self
        labelled = {entry.path.parent for entry in self.entries if entry.labels}
        formats = {entry.path.suffix for entry in self.entries if entry.labels}
        entries, skipped = [], list(self.skipped)
        for entry in self.entries:
            if entry.path.parent in labelled or entry.path.suffix not in formats:
                entries.append(entry)
            else:
                skipped.append((str(entry.path), "in a folder without label files"))
        return Layout(self.folder, entries, skipped)

    def _in_groups(self) -> "Layout":
        """Without the files that no sub-folder gives a class."""
        if not self.groups:
            raise InputError(f"{self.folder}: expected a sub-folder for each class")
        loose = [
            (str(each.path), "in no class's folder") for each in self.entries if not each.group
        ]
        entries = [entry for entry in self.entries if entry.group]
        return Layout(self.folder, entries, self.skipped + loose)


def readable(name: str) -> str:
    """A file name as valid text, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _split(name: str) -> str | None:
    found = _SPLIT_NAME.fullmatch(name)
    return found and next(key for key, text in found.groupdict().items() if text)


def read_layout(folder: Path) -> Layout:
    """The splits' folders may stand above the classes, below them, or nowhere."""
    listing = list_folder(folder)
    skipped = [(str(path), reason) for path, reason in listing.skipped]
    ways = {path: (*path.relative_to(folder).parts[:-1], "", "")[:2] for path in listing.clouds}
    if not ways:
        raise InputError(f"{folder}: it holds no point files; {EXPECTED}")
    splits_first = _has_splits_first(folder, set(ways.values()))
    places = {}
    for path, (first, second) in ways.items():
        if splits_first and not first:
            skipped.append((str(path), "in no split's folder"))
        else:
            split, group = (first, second) if splits_first else (second, first)
            places[path] = _split(split) or "train", readable(group)

    # Nothing may be chosen on the only held-out split.
    has_test = any(split == "test" for split, _ in places.values())
    renamed = {"evaluation": "validation" if has_test else "test"}
    spellings: dict[str, str] = {}
    for _, group in sorted(set(places.values()), key=lambda place: (place[0] != "train", place)):
        spellings.setdefault(name_key(group), group)
    entries = [
        Entry(path, renamed.get(split, split), spellings[name_key(group)], listing.labels.get(path))
        for path, (split, group) in places.items()
    ]
    return Layout(folder, entries, skipped)


def _has_splits_first(folder: Path, ways: set[tuple[str, ...]]) -> bool:
    tops = {first for first, _ in ways if first}
    others = {top for top in tops if not _split(top)}
    if not others:
        return bool(tops)
    # Beside other classes, a folder called "train" holds trains; unless it holds classes itself.
    below = {second for first, second in ways if _split(first) and second and not _split(second)}
    shares_classes = any(first in others and second in below for first, second in ways)
    if shares_classes or len({_split(top) for top in tops - others}) > 1:
        raise InputError(
            f"{folder}: is {min(others)} a class? It lies beside the splits, whose folders are "
            "named train, val and test"
        )
    return False
