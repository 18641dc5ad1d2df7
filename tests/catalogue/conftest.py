import shutil

import pytest
from catalogue.shapes import PARTS

import sggnets


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with the meshes in cad, and their catalogue in shelf."""
    folder = tmp_path_factory.mktemp("catalogue")
    (folder / "cad").mkdir()
    for name, mesh in PARTS.items():
        mesh.export(folder / "cad" / f"{name}.stl")
    sggnets.build_catalogue(folder / "cad", folder / "shelf", units="mm")
    return folder


@pytest.fixture(scope="session")
def shelf(built):
    return sggnets.load_catalogue(built / "shelf")


@pytest.fixture
def copied(built, tmp_path, monkeypatch):
    """Work in a copy of that folder."""
    monkeypatch.chdir(shutil.copytree(built, tmp_path / "copy"))
