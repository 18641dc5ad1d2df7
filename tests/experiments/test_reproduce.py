"""Every experiment, end to end, on a few made-up shapes in the benchmarks' layouts."""

import json
import shutil

import numpy as np
import pytest
import torch
import trimesh
from helpers import blob, room, write

from sggnets import InputError, evaluate
from sggnets.cli.main import main
from sggnets.data.benchmarks import download
from sggnets.data.benchmarks.shapenetpart import PARTS
from sggnets.experiments import costs, estimate
from sggnets.experiments.catalogue import read_experiments
from sggnets.experiments.reproduce import Reproduction
from sggnets.experiments.store import Store
from sggnets.training.config import make_config

EXPERIMENTS = read_experiments()
TINY = {"epochs": 1, "points": 32}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("benchmarks"), np.random.default_rng(0)
    points = np.float32([blob(kind, random, 80) for kind in ("rod", "disc") * 2])
    shapes = {"data": points, "normal": np.ones_like(points), "label": np.uint8([0, 1] * 2)}
    write(root / "modelnet40/shape_names.txt", "rod\ndisc\n")
    write(root / "modelnet40/a.h5", shapes)
    kinds = [list(PARTS).index(name) for name in ("Knife", "Mug") * 2]
    parts = [list(PARTS.values())[kind][0] + (np.arange(80) < 30) for kind in kinds]
    write(root / "shapenetpart/a.h5", {"data": points, "label": kinds, "pid": parts})
    for split in ("train", "val", "test"):
        write(root / f"modelnet40/{split}_files.txt", "a.h5")
        write(root / f"shapenetpart/{split}_hdf5_file_list.txt", "a.h5")
    for split in ("training", "test"):
        for suffix in ("", "_augmentedrot_scale75"):
            write(root / f"scanobjectnn/main_split/{split}_objectdataset{suffix}.h5", shapes)
    for kind in ("airplane", "car", "chair"):
        write(root / f"fg3d/{kind}_subcategories.txt", "long\nflat\n")
        for name, extents in (("long_0001", (5, 1, 1)), ("flat_0001", (5, 5, 1))):
            mesh = trimesh.creation.box(extents).export(file_type="off")
            write(root / f"fg3d/{kind}_off/{name}.off", mesh)
        for split in ("train", "test"):
            write(root / f"fg3d/{kind}_off_{split}.txt", "long_0001\nflat_0001\n")
    for area in ("Area_1", "Area_5"):
        table = np.column_stack([room(random, 60, 1.0)[0], np.full((60, 3), 51)])
        write(root / f"s3dis/{area}/office_1/Annotations/floor_1.txt", table[:30])
        write(root / f"s3dis/{area}/office_1/Annotations/wall_1.txt", table[30:])
    return {path.name: path for path in root.iterdir()} | {
        "modelnet40-normals": root / "modelnet40"
    }


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs(name, data, out):
    model = "sgg-pointnet2" if name in ("table-3", "figure-9") else "sgg-dgcnn"
    budget = TINY | {"points": 128} if name == "figure-7" else TINY
    (report,) = Reproduction([name], out, data=data, models=[model], **budget).run()
    record = json.loads((out / f"{name}-reduced.json").read_text())
    assert len(report["files"]) == 2 + name.startswith("figure")
    assert all((out / file).stat().st_size for file in report["files"])
    assert "REDUCED" in record["text"]
    assert record["hardware"]["cpu"]
    for cell in record["cells"]:
        possible = cell["category"] in (None, "Knife", "Mug") and (cell["keep"] or 0) <= 128
        if cell["row"].split()[0] == model or "parot" in cell["row"]:
            assert len(cell["ours"]) == (possible and "parot" not in cell["row"])
    assert all(run["training"]["up"] == "z" for run in record["runs"].values())


def test_every_cell_has_the_papers_schedule():
    for experiment in EXPERIMENTS.values():
        for cell in experiment.cells:
            config = make_config(cell.training_options())
            schedule = {"shapenetpart": (16, 200), "s3dis": None}.get(cell.data, (32, 300))
            assert schedule in (None, (config.batch_size, config.epochs))
            assert (config.model, config.validation) == (cell.model, 0)


def test_tables_share_runs_and_agree_on_the_papers_figures(tmp_path):
    store, figures = Store(tmp_path), {}
    for name in ("table-4", "table-7", "table-8"):
        for cell in EXPERIMENTS[name].cells:
            figures.setdefault((store.run_folder(cell, 0), cell.test), []).append(cell.paper)
    assert sorted(each for each in figures.values() if len(each) > 1) == [
        [89.7] * 3,
        [90.8] * 3,
        [91.3] * 3,
    ]
    for name in ("table-10", "table-11"):
        rows = np.reshape([cell.paper for cell in EXPERIMENTS[name].cells], (8, 17))
        np.testing.assert_allclose(rows[:, 0], rows[:, 1:].mean(1), atol=0.4)


def test_seeds_are_averaged_and_nothing_runs_twice(data, tmp_path, capsys):
    command = f"reproduce table-4 --out {tmp_path} --data modelnet40={data['modelnet40']} "
    command += (
        "--models dgcnn --columns z/z z/SO3 --seeds 0 1 --epochs 1 --points 32 --config short"
    )
    main([*command.split(), "--estimate"])
    assert "Runs to train: 2," in capsys.readouterr().out
    assert not any(tmp_path.iterdir())
    main(command.split())
    printed, runs = capsys.readouterr().out, sorted((tmp_path / "runs").iterdir())
    scores = [100 * evaluate(run, data["modelnet40"])["so3"]["accuracy"] for run in runs]
    assert f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f} (35.8)" in printed
    assert "not run (89.2)" in printed
    assert "third coordinate" in printed
    written = {path: path.stat().st_mtime_ns for run in runs for path in run.iterdir()}
    main(command.split())
    assert capsys.readouterr() == (printed, "")
    main(command.replace("z/z z/SO3", "z/z").split())
    assert capsys.readouterr().out == printed  # What is not asked for is still shown.
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_the_estimate_refuses_data_without_the_test_area(data, tmp_path, capsys):
    for name in ("office_1", "office_2"):
        shutil.copytree(data["s3dis"] / "Area_1/office_1", tmp_path / "rooms/Area_1" / name)
    with pytest.raises(InputError, match="no Area_5"):
        Reproduction(["s3dis"], tmp_path, data={"s3dis": tmp_path / "rooms"}).estimate()
    command = f"reproduce s3dis --out {tmp_path} --data s3dis={tmp_path / 'rooms'} --estimate "
    main((command + "--models dgcnn --points 32 --hold-out office_2").split())
    assert "Runs to train: 1," in capsys.readouterr().out


@pytest.fixture
def counted(monkeypatch):
    """A clock by which whatever is timed takes a second."""
    monkeypatch.setattr(estimate, "_timed", lambda call: (call(), 1.0))


def test_the_estimate_counts_the_steps_and_tests_of_the_data_on_disk(data, tmp_path, counted):
    def seconds(columns, **options):
        options = TINY | {"data": data, "models": ["dgcnn"], "columns": columns} | options
        return Reproduction(["table-4"], tmp_path, **options).estimate().seconds

    state, base = torch.get_rng_state(), seconds(["z/z"], batch_size=4)
    assert seconds(["z/z"], batch_size=2) - base == 1  # Four shapes: a second step.
    assert seconds(["z/z", "z/SO3"], batch_size=4) - base == 2  # Reading, and a second test.
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "benchmark"),
    [("table-3", "modelnet40"), ("table-10", "shapenetpart"), ("s3dis", "s3dis")],
)
def test_the_estimate_downloads_nothing(name, benchmark, data, tmp_path, counted, monkeypatch):
    monkeypatch.setattr(download, "SOURCES", {benchmark: download.SOURCES["fg3d"]})  # No link.
    reproduction = Reproduction([name], tmp_path, models=["dgcnn"], batch_size=4, **TINY)
    published = reproduction.estimate()
    assert (published.runs, published.not_downloaded) == (1, [benchmark])
    shutil.copytree(data[benchmark], download.benchmark_folder(benchmark))
    on_disk = reproduction.estimate()
    assert not on_disk.not_downloaded
    assert published.seconds > 10 * on_disk.seconds


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sgg-pointnet2", 4.97), ("riconvpp", 0.73), ("parot", 2.11), ("dgcnn", 2.44)],
)
def test_operations_are_the_papers(name, expected):
    """But for DGCNN's, whose norms the paper counts more than once."""
    assert costs.operations(name, 1024) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["sggnet"]}, "sggnet"),
        ({"columns": ["K=20"]}, "K=20"),
        ({"data": {"modelnet40": "nowhere"}}, "nowhere: no such"),
        ({"epochs": 0}, "epochs"),
        ({"config": "dgcnn-parts"}, "model is set by each experiment"),
    ],
)
def test_bad_options_are_refused_at_once(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Reproduction(["table-4"], tmp_path, **options)
