"""Where sggnets keeps what it can make again."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """For a user without a writable home, as in many containers, it lasts for the process."""
    if chosen := os.environ.get("SGGNETS_CACHE"):
        return Path(chosen)
    folder = user_cache_path("sggnets")
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    usable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return folder if usable else Path(_temporary().name)


@cache
def _temporary() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="sggnets-")
