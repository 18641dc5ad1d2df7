"""The files that some paths stand for, and a result for each, a bad one costing only itself."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..errors import InputError
from ..io.cloud import Cloud
from ..io.columns import NotACloud
from ..io.listing import Skipped, list_folder

Result = TypeVar("Result")


class Input(NamedTuple):
    """A file to read.

    Attributes:
        name: Its path below the folder that was given for it, without its extension.
        folder: That folder, unless the file was named itself.
        error: Why it need not be tried.
    """

    path: Path
    name: Path
    folder: Path | None = None
    error: str | None = None


class Inputs:
    """The files and scenes among some paths, and in the folders among them.

    Attributes:
        label_files: Those that the folders hold for their clouds.
        skipped: What else they hold, with the reason. Reading can add to it.
    """

    def __init__(self, paths: Sequence[str | PathLike[str]]) -> None:
        self.files: list[Input] = []
        self.label_files: list[Path] = []
        self.skipped: Skipped = []
        for path in map(Path, paths):
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for some bad paths)
                self.files.append(Input(path, Path(path.stem)))
                continue
            try:
                self._add_folder(path)
            except InputError as error:
                self.files.append(Input(path, path, error=str(error)))

    def _add_folder(self, folder: Path) -> None:
        listing = list_folder(folder)
        labels = sorted(set(listing.labels.values()))
        self.label_files += labels
        self.skipped += listing.skipped + [(path, "a cloud's label file") for path in labels]
        if not listing.clouds:
            raise _no_clouds(folder)
        for path in listing.clouds:
            name = path.relative_to(folder) if path != folder else Path(path.resolve().name)
            self.files.append(Input(path, name if path.is_dir() else name.with_suffix(""), folder))

    def results(
        self,
        read: Callable[[Path], Cloud],
        apply: Callable[[Iterable[Cloud]], Iterator[Result | InputError]],
    ) -> Iterator[tuple[Input, tuple[Cloud, Result] | InputError]]:
        """Each file, in order, with its cloud and what `apply` makes of that, or its error."""
        return self.without_skipped(outcomes(self.files, read, apply))

    def without_skipped(
        self, found: Iterable[Result | InputError]
    ) -> Iterator[tuple[Input, Result | InputError]]:
        """Each file with what was found for it, but for a folder's tables of other things."""
        candidates = Counter(file.folder for file in self.files)
        for file, outcome in zip(self.files, found, strict=True):
            if file.folder is None or not isinstance(outcome, NotACloud):
                yield file, outcome
                continue
            self.skipped.append((file.path, "a table or text without coordinates"))
            candidates[file.folder] -= 1
            if not candidates[file.folder]:
                yield Input(file.folder, file.folder), _no_clouds(file.folder)


def outcomes(
    files: Iterable[Input],
    read: Callable[[Path], Cloud],
    apply: Callable[[Iterable[Cloud]], Iterator[Result | InputError]],
) -> Iterator[tuple[Cloud, Result] | InputError]:
    """For each file, in order, its cloud and what `apply` makes of that, or its error."""
    pending: deque[Cloud | InputError] = deque()

    def clouds() -> Iterator[Cloud]:
        for file in files:
            pending.append(cloud := _read(file, read))
            if isinstance(cloud, Cloud):
                yield cloud

    for result in apply(clouds()):
        while isinstance(cloud := pending.popleft(), InputError):
            yield cloud
        yield result if isinstance(result, InputError) else (cloud, result)
    yield from (error for error in pending if isinstance(error, InputError))


def _read(file: Input, read: Callable[[Path], Cloud]) -> Cloud | InputError:
    try:
        return InputError(file.error) if file.error else read(file.path)
    except InputError as error:  # Its traceback would hold the file's data.
        return (NotACloud if isinstance(error, NotACloud) else InputError)(str(error))


def _no_clouds(folder: Path) -> InputError:
    return InputError(f"{folder}: it holds no point files")
