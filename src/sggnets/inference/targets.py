"""Where the outputs of each input go. None is an input, or replaces a file unasked."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..io.files import check_new
from ..io.sidecars import holds_labels
from ..names import name_key
from .inputs import Input, Inputs


def unique_names(names: Sequence[Path]) -> Iterator[str]:
    """Names that any file system tells apart: a, a-2, a-3."""
    taken: set[str] = set()
    used: Counter[str] = Counter()
    for wanted in map(str, names):
        key, name = name_key(wanted), wanted
        while name_key(name) in taken:
            used[key] += 1
            name = f"{wanted}-{used[key] + 1}"
        taken.add(name_key(name))
        yield name


class Guard:
    """Refuses the outputs that would destroy something."""

    def __init__(self, inputs: Inputs, overwrite: bool) -> None:
        self.overwrite = overwrite
        # Some file systems ignore case, and some give every file the same inode.
        self._inputs: dict[str, list[Path]] = defaultdict(list)
        for path in [file.path for file in inputs.files] + inputs.label_files:
            self._inputs[_real(path)].append(path)

    def check(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        for other in self._inputs.get(_real(path), ()):
            if _are_same(path, other):
                raise InputError(f"{path}: that is one of the inputs; choose another `out`")
        if _is_label_file(path):
            raise InputError(f"{path}: that is a label file; choose another `out`")
        check_new(path, self.overwrite)


class Targets:
    """The names of the outputs in a folder."""

    def __init__(self, inputs: Inputs, out: Path, overwrite: bool) -> None:
        self.folder, self._guard = out, Guard(inputs, overwrite)
        # A file that is given twice has one name. PDAL takes any NAME.copc.laz for COPC.
        files = [file for file in dict.fromkeys(inputs.files) if os.path.exists(file.path)]  # noqa: PTH110
        self.files = [file for file in files if not file.error]
        names = [
            file.name.with_suffix("") if file.name.suffix.lower() == ".copc" else file.name
            for file in self.files
        ]
        self._names = dict(zip(self.files, unique_names(names), strict=True))

    def path(self, file: Input, suffix: str) -> Path:
        return self.folder / f"{self._names[file]}{suffix}"

    def check(
        self, file: Input, suffixes: Sequence[str], choose: Callable[[], str | None] | None = None
    ) -> None:
        """`choose` gives the suffix that it will be. That takes time, so it is seldom asked."""
        for suffix in suffixes:
            try:
                self._guard.check(self.path(file, suffix))
            except InputError:
                if len(suffixes) == 1 or choose is None or choose() == suffix:
                    raise


def _real(path: Path) -> str:
    return name_key(os.path.realpath(path))


def _are_same(path: Path, other: Path) -> bool:
    with suppress(OSError):
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def _is_label_file(path: Path) -> bool:
    """Which label file a cloud has is only known if their folder was given."""
    with suppress(OSError, ValueError):
        return path.suffix == ".txt" and path.is_file() and holds_labels(path)
    return False
