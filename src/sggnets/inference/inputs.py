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
        pending: deque[tuple[Input, Cloud | InputError]] = deque()

        def clouds() -> Iterator[Cloud]:
            for file, cloud in self._read(read):
                pending.append((file, cloud))
                if isinstance(cloud, Cloud):
                    yield cloud

        for result in apply(clouds()):
            file, cloud = pending.popleft()
            while isinstance(cloud, InputError):
                yield file, cloud
                file, cloud = pending.popleft()
            yield file, result if isinstance(result, InputError) else (cloud, result)
        yield from ((file, error) for file, error in pending if isinstance(error, InputError))

    def _read(self, read: Callable[[Path], Cloud]) -> Iterator[tuple[Input, Cloud | InputError]]:
        candidates = Counter(file.folder for file in self.files)
        for file in self.files:
            try:
                if file.error:
                    raise InputError(file.error)
                cloud = read(file.path)
            except InputError as error:
                if file.folder is None or not isinstance(error, NotACloud):
                    yield file, InputError(str(error))  # Its traceback would hold the file's data.
                    continue
                self.skipped.append((file.path, "a table or text without coordinates"))
                candidates[file.folder] -= 1
                if not candidates[file.folder]:
                    yield Input(file.folder, file.folder), _no_clouds(file.folder)
            else:
                yield file, cloud


def _no_clouds(folder: Path) -> InputError:
    return InputError(f"{folder}: it holds no point files")
