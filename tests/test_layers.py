"""The source's structure, as docs/contributing.md gives it."""

import ast
from pathlib import Path

import pytest

import sggnets
from sggnets.names import TASKS

ROOT = Path(sggnets.__file__).parent
MODULES = [path for path in sorted(ROOT.rglob("*.py")) if path != ROOT / "__init__.py"]
# Each may import only those that follow it.
LAYERS = """
    __main__ cli experiments catalogue training inference runs data tasks testing transforms
    pipeline pictures io models nn ops names errors
""".split()  # noqa: SIM905


def imported_layers(path):
    package = path.relative_to(ROOT.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            targets = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            base += node.module.split(".") if node.module else []
            targets = [[*base, alias.name] for alias in node.names]
        else:
            continue
        yield from (parts[1] for parts in targets if parts[0] == "sggnets" and len(parts) > 1)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"}
    for path in MODULES:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        assert own in LAYERS
        if own == layer:
            assert set(imported_layers(path)) <= allowed, path


def test_only_migrations_compare_a_tasks_name():
    for path in set(MODULES) - {ROOT / "runs" / "migrations.py"}:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare):
                constants = [each for each in ast.walk(node) if isinstance(each, ast.Constant)]
                assert not any(each.value in TASKS for each in constants), (path, node.lineno)
