"""A file for lazrs to write to."""

from collections.abc import Callable
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import Any


class LazFile(BufferedWriter):
    """lazrs turns a full disk, and even Ctrl-C, into one vague error. This raises the true one."""

    def __init__(self, path: Path) -> None:
        super().__init__(FileIO(path, "w"))
        self._error: BaseException | None = None

    def write(self, data: Any) -> int:
        return self._watch(super().write, data)

    def seek(self, *place: Any) -> int:
        return self._watch(super().seek, *place)

    def flush(self) -> None:
        self._watch(super().flush)

    def __exit__(self, *raised: Any) -> None:
        super().__exit__(*raised)
        if self._error:
            raise self._error

    def _watch(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except BaseException as error:
            self._error = self._error or error
            raise
