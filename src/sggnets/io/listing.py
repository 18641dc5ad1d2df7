"""Finding the clouds in a folder."""

from collections.abc import Iterator
from pathlib import Path

from .reading import SUFFIXES

_NOT_CLOUDS = ("readme", "license", "licence", "notes")


def is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def cloud_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The point files in and below a folder, by name, without hidden and stray ones."""
    if folder.resolve() in above:  # A link back to a parent.
        return
    for path in sorted(filter(is_visible, folder.iterdir())):
        if path.is_dir():
            yield from cloud_files(path, (*above, folder.resolve()))
        elif path.suffix.lower() in SUFFIXES and not (
            path.suffix.lower() == ".txt" and path.stem.lower() in _NOT_CLOUDS
        ):
            yield path
