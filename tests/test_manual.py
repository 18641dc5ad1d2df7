"""The manual's Python blocks run, and the API reference has every public name."""

import inspect
import re
import runpy
import shutil
from collections import OrderedDict
from dataclasses import fields
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
import trimesh
from helpers import QUICK, write_classes
from models.test_public_weights import reference
from torch import nn

import sggnets
from sggnets.inference.predictor import Predictor
from sggnets.models import registry
from sggnets.training.config import TrainConfig

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
MODULES = [sggnets, sggnets.nn, sggnets.ops, sggnets.transforms, sggnets.testing]


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """What the pages take a reader to have."""
    folder, box = tmp_path_factory.mktemp("manual"), trimesh.creation.box((1, 2, 3))
    box.export(folder / "chair.off")
    points, _ = trimesh.sample.sample_surface(box, 2000, seed=0)
    trimesh.PointCloud(points).export(folder / "scan.ply")
    scan = laspy.create()
    scan.xyz = points
    scan.write(folder / "scan.laz")
    for name in ("parts", "DATA"):
        write_classes(folder / name / "train")
        write_classes(folder / name / "test", count=2, seed=1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        forty_classes = {"linear3.weight": torch.rand(40, 256), "linear3.bias": torch.zeros(40)}
        torch.save(reference("dgcnn")[0] | forty_classes, folder / "model.cls.1024.t7")
    return folder


def given_names(page):
    """What a page uses without defining it: the README speaks of the reader's own network."""
    if page.name == "README.md":
        stages = OrderedDict(stage1=nn.Linear(3, 8), stage2=nn.Linear(8, 4))
        return {"my_network": nn.Sequential(stages), "points": torch.rand(2, 64, 3)}
    return {}


def run_page(page):
    """Each block keeps its line numbers, so that a traceback points into the page."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"} | given_names(page)
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], page, "exec"), names)
    return names


@pytest.fixture
def scratch(named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "scratch"))
    monkeypatch.setattr(registry, "_registered", {})
    # Only defaults: what a page says takes precedence.
    monkeypatch.setattr(sggnets, "train", partial(sggnets.train, **QUICK | {"points": 32}))


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_blocks_run(page):
    names = run_page(page)
    assert "sggnets" in names
    if page.name == "tutorial.md":  # What it says of its table.
        plain, plugged, invariant = names["table"].values()
        assert plain[1] < min(plain[0], plugged[1]) - 20
        assert invariant[0] == invariant[1] > 85
        np.testing.assert_allclose(names["scores"]["so3"]["accuracy"], 1, atol=0.2)


def public_names(module):
    return [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_has_a_docstring(module):
    # Without one, a dataclass or a named tuple is given its signature.
    docstrings = {name: getattr(module, name).__doc__ for name in public_names(module)}
    assert not [
        name for name, text in docstrings.items() if not text or text.startswith(f"{name}(")
    ]


def test_the_reference_has_every_public_name(tmp_path):
    runpy.run_path(ROOT / "docs/build_reference.py")["build"](tmp_path)
    expected = {module.__name__: public_names(module) for module in MODULES}
    expected[TrainConfig.__module__] = [f"TrainConfig.{each.name}" for each in fields(TrainConfig)]
    methods = [name for name in vars(Predictor) if not name.startswith("_")]
    expected[Predictor.__module__] = [f"Predictor.{name}" for name in methods]
    for module, names in expected.items():
        page = (tmp_path / f"{module.replace('.', '/')}.html").read_text("utf-8")
        assert not [name for name in names if f'id="{name}"' not in page]
        body = page[page.index("<main") :]
        assert not re.search(r"\.\. math::|:math:|Args:|Should be overridden", body)
