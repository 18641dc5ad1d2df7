"""Progress and notes, on standard error."""

import re
from collections.abc import Callable
from contextvars import ContextVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# Names of files and classes are text, never markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
# How notes spell options. The command sets it, to show flags in place of keywords.
spelling: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=str)


def printable(text: object) -> str:
    """A name can neither break a line nor steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def note(line: str) -> None:
    console.print(printable(spelling.get()(line)))


def progress_bar(enabled: bool = True) -> Progress:
    """Shows only in a terminal or a notebook, and leaves nothing behind."""
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not (enabled and (console.is_terminal or console.is_jupyter)),
    )
