import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from catalogue.shapes import INSIDE, PARTS, bolt, scan

from sggnets import InputError, build_catalogue, load_catalogue
from sggnets.catalogue import building
from sggnets.catalogue.meshes import Extent, choose_units

pytestmark = pytest.mark.usefixtures("copied")


def stored():
    return {path.name: path.stat().st_mtime_ns for path in Path("shelf/arrays").iterdir()}


def test_it_needs_no_meshes_and_reports_alike_parts():
    shutil.rmtree("cad")
    shelf = load_catalogue("shelf")
    assert shelf.sizes == pytest.approx({name: mesh.scale for name, mesh in PARTS.items()})
    assert (("left", "right"), False) in [(each.parts, each.identical) for each in shelf.alike]
    assert shelf.match(scan(PARTS["right"], INSIDE).points).part == "right"


def test_a_removed_part_becomes_a_stranger_and_nothing_else_is_redone():
    before = stored()
    build_catalogue("cad", "shelf")
    assert stored() == before
    Path("cad/M8x20.stl").unlink()
    shelf = build_catalogue("cad", "shelf")
    assert (len(stored()), len(stored().items() & before.items())) == (4, 3)
    assert shelf.units == "mm"
    assert not [each for each in shelf.alike if "M8x20" in each.parts]
    assert shelf.match(scan(bolt(20), (1, 0, -0.7)).points).part is None


def test_a_stopped_build_goes_on_and_finds_a_turned_twin(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    turn = trimesh.transformations.rotation_matrix(1, [1, 2, 3])
    PARTS["right"].subdivide().apply_transform(turn).export("cad/twin.obj")
    random_state = torch.get_rng_state()
    with monkeypatch.context() as patch:
        patch.setattr(building, "_learn", stop)
        with pytest.raises(KeyboardInterrupt):
            build_catalogue("cad", "shelf")
    assert len(load_catalogue("shelf").sizes) == 4
    before, shelf = stored(), build_catalogue("cad", "shelf")
    assert len(stored().items() & before.items()) == 5
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [each.parts for each in shelf.alike if each.identical] == [("right", "twin")]
    assert sorted(shelf.match(scan(PARTS["right"], INSIDE).points).ambiguous) == ["right", "twin"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.stl", "", "empty.stl: cannot be read: it is empty"),
        ("broken.off", "OFF\n8 12 0\n0 0", "broken.off: cannot be read"),
        ("points.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\n", "points.obj: it has points but no faces"),
        ("flat.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "flat.obj: .* no area"),
        ("nan.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv nan 0 0\nf 1 2 3\nf 1 2 4\n", "not finite"),
        ("LEFT.obj", "", "LEFT.obj and left.stl name one part"),
        ("metres.obj", "v 0 0 0\nv .03 0 0\nv 0 .03 0\nf 1 2 3\n", "0.0424 mm across.*`units`"),
    ],
)
def test_a_bad_mesh_is_refused_before_any_work(name, content, message):
    Path("cad", name).write_text(content)
    with pytest.raises(InputError, match=message):
        build_catalogue("cad", "new", units="mm")
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("parts", "out", "units", "message"),
    [
        ("cad", "shelf", "m", "m across.*check `units`"),
        ("cad", "shelf", "yd", "unknown units"),
        ("cad", "cad", "mm", "neither empty nor a catalogue"),
        ("cad", "cad/left.stl", "mm", "not empty"),
        ("shelf", "new", "mm", "holds no meshes"),
        ("cad/left.stl", "new", "mm", "expected a folder"),
    ],
)
def test_bad_arguments(parts, out, units, message):
    with pytest.raises(InputError, match=message):
        build_catalogue(parts, out, units=units)


def test_units_of_step_files_and_of_meshes_beside_them():
    step, mesh = Extent(np.zeros(3), 0.04, 1.0), Extent(np.zeros(3), 40, None)
    assert step.size * step.factor("mm") == pytest.approx(40)
    assert choose_units({Path("a.step"): step}, None) == "m"
    assert choose_units({Path("b.stl"): mesh}, None) is None
    with pytest.raises(InputError, match=r"b\.stl: .*give `units`"):
        choose_units({Path("a.step"): step, Path("b.stl"): mesh}, None)
    with pytest.raises(InputError, match=r"1,000 times as large as c\.stl"):
        choose_units({Path("b.stl"): mesh, Path("c.stl"): mesh._replace(size=0.04)}, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "it has format 99"),
        ({"network": "../../cad/left"}, "catalogue.json: cannot be read"),
        ({"network": 32 * "0"}, "0.safetensors: cannot be read"),
        (None, "unfinished"),
    ],
)
def test_a_damaged_folder_is_refused(change, message):
    index = Path("shelf/catalogue.json")
    if change:
        index.write_text(json.dumps(json.loads(index.read_text()) | change))
    else:
        index.unlink()
    with pytest.raises(InputError, match=message):
        load_catalogue("shelf")
