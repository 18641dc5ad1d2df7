"""What a kernel is made from, so that nothing made from older code is taken for it."""

import ast
import hashlib
from functools import cache
from pathlib import Path


def source_digest(path: Path, *versions: object) -> str:
    """Of a module's text, and of all that it imports from its own package, however indirectly."""
    found, waiting = set(), [path]
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _imports(module)
    texts = sorted(module.read_text("utf-8") for module in found)
    return hashlib.sha256(repr((texts, versions)).encode()).hexdigest()[:12]


@cache
def _imports(path: Path) -> list[Path]:
    candidates = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            home = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates += [home / f"{alias.name}.py" for alias in node.names]
            candidates.append(home.with_suffix(".py"))
    return [candidate for candidate in candidates if candidate.is_file()]
