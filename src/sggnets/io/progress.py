"""Progress and notes, on standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# Names of files and classes are text, never markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar(enabled: bool = True) -> Progress:
    """Shows only in a terminal or a notebook, and leaves nothing behind."""
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not (enabled and (console.is_terminal or console.is_jupyter)),
    )
