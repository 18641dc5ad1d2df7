"""The kernels' cache, and doing without it."""

import importlib
import os
import sys

import numba
import pytest
import torch
from helpers import clouds, lattice

from sggnets import ops
from sggnets.ops import cache, sources
from sggnets.ops.dispatch import put_off_compiling
from sggnets.ops.kernels.launch import is_cached

KERNEL = """
from sggnets.ops.kernels.launch import kernel
from .middle import step

@kernel
def answer():
    return step()
"""
HELPER = """
from sggnets.ops.kernels.launch import inlined

@inlined
def step():
    return {}
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Imports a kernel, as a new process would, whose helper returns the given number."""
    package = tmp_path / "toy_kernels"
    package.mkdir()
    (package / "main.py").write_text(KERNEL)
    (package / "middle.py").write_text("from .helper import step")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith(package.name)]:
            del sys.modules[name]

    def load(number):
        forget()
        (package / "helper.py").write_text(HELPER.format(number))
        return importlib.import_module("toy_kernels.main").answer

    yield load
    forget()


def test_editing_a_helper_recompiles_and_rewriting_it_unchanged_does_not(import_kernel):
    assert import_kernel(1)() == 1
    edited = import_kernel(2)
    assert not is_cached(edited)
    assert edited() == 2
    again = import_kernel(2)
    assert is_cached(again)
    assert again() == 2
    assert again.stats.cache_hits


def test_a_digest_follows_imports_and_nothing_else(tmp_path):
    for name, text in {"a": "from . import b", "b": "x = 1", "c": "x = 1"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    before = sources.source_digest(tmp_path / "a.py")
    (tmp_path / "c.py").write_text("x = 2")
    assert sources.source_digest(tmp_path / "a.py") == before
    (tmp_path / "b.py").write_text("x = 2")
    assert sources.source_digest(tmp_path / "a.py") != before


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
def test_nothing_needs_a_writable_package_or_home(import_kernel, tmp_path, monkeypatch):
    # A file in a folder's place stops root too.
    for blocked in (tmp_path / "home", tmp_path / "toy_kernels" / "__pycache__"):
        blocked.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / ".cache"))
    monkeypatch.delenv("SGGNETS_CACHE")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    kernel = import_kernel(3)
    assert kernel() == 3
    assert not is_cached(kernel)
    assert os.access(cache.cache_folder(), os.W_OK)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "new"))
    assert cache.cache_folder() == tmp_path / "new" / "sggnets"


@pytest.mark.parametrize("kind", ["scattered", "ties", "duplicates", "not finite"])
@pytest.mark.parametrize("exclude_self", [False, True])
def test_a_large_search_is_the_same_without_compiling(kind, exclude_self):
    points = clouds(1, 4200, torch.float32)
    if kind == "ties":
        points = torch.randint(16, points.shape) / 10
    elif kind == "duplicates":
        points = lattice(1, 4200) // 3
    elif kind == "not finite":
        points[0, ::50] = torch.nan
    expected = ops.knn(points, 8, exclude_self=exclude_self)
    with put_off_compiling(600):
        assert torch.equal(ops.knn(points, 8, exclude_self=exclude_self), expected)
