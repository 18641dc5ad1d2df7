import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import trimesh
from helpers import lollipop, write_classes, write_labelled_tables

from sggnets import read_cloud
from sggnets.cli.main import main
from sggnets.inference.targets import unique_names
from sggnets.pipeline.pipeline import Pipeline


@pytest.fixture
def sgg(tmp_path, monkeypatch, capsys):
    """Runs the command in a scratch folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = 0
        try:
            main([*line.split(), *more])
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return (1, out, err + status) if isinstance(status, str) else (status, out, err)

    return run


def test_help_does_not_import_pytorch():
    code = "import sys; from sggnets.cli.main import main; main(['train', '--help']); "
    code += "assert 'torch' not in sys.modules"
    assert b"--keep-scale" in subprocess.check_output([sys.executable, "-c", code])


def test_demo(sgg):
    Path("sgg-demo.png").write_text("mine")
    status, out, _ = sgg("demo")
    scores = next(line for line in out.splitlines() if line.startswith("overall")).split()[2:5]
    assert (status, len(set(scores))) == (0, 1)
    assert float(scores[0]) >= 95
    assert Path("sgg-demo.png").read_text() == "mine"
    assert Path("sgg-demo-2.png").stat().st_size > 10_000


def test_train_evaluate_predict(sgg):
    write_classes(Path("data"))
    Path("a.toml").write_text("invariant = true\nepochs = 50\n")
    line = "train data --out run --config a.toml --no-invariant --model dgcnn --epochs 1 --up y"
    assert sgg(line, "--model-options", '{"k": 4}')[:1] == (0,)
    assert sgg("evaluate run data")[1].splitlines()[1].split() == [
        "z/none",
        "z/z",
        "z/SO3",
        "baseline",
    ]
    status, out, err = sgg("predict data/rod/1.npy data/disc --model run --json")
    assert (status, "assumes that y is up" in err) == (0, True)
    assert [Path(record["file"]).parent.name for record in json.loads(out)] == [
        "rod",
        *["disc"] * 8,
    ]
    assert "up" not in sgg("predict data/rod/1.npy --model run --up z")[2]


def test_a_bad_file_costs_only_itself(sgg):
    trimesh.creation.cone(1, 2).export("=cone.stl")
    Path("empty.ply").touch()
    status, out, err = sgg("predict empty.ply =cone.stl gone.xyz --json")
    assert status == 1
    assert [record.get("label") for record in json.loads(out)] == [None, "cone", None]
    assert [line.split(": ")[1] for line in err.splitlines()] == ["empty.ply", "gone.xyz"]
    rows = list(csv.DictReader(sgg("predict =cone.stl --csv")[1].splitlines()))
    assert (rows[0]["file"], rows[0]["label"]) == ("'=cone.stl", "cone")
    assert sgg("embed empty.ply =cone.stl --out a.npz")[0] == 1
    assert np.load("a.npz")["files"].tolist() == ["=cone.stl"]


def test_segmenting_writes_every_row_and_overwrites_nothing(sgg):
    write_labelled_tables(Path("data"), lollipop, 4)
    assert sgg("train data --out run --epochs 1 --points 64")[0] == 0
    with Path("data/0.csv").open("a") as file:
        file.write("nan,nan,nan,7\n")
    np.save("0.npy", lollipop(np.random.default_rng(0))[0])
    assert sgg("predict data/0.csv 0.npy --model run --out out --picture png")[0] == 0
    assert {path.name for path in Path("out").iterdir()} == {"0.ply", "0.png", "0-2.ply", "0-2.png"}
    source, labelled = read_cloud("data/0.csv"), read_cloud("out/0.ply")
    np.testing.assert_array_equal(labelled.rows, source.rows)
    np.testing.assert_array_equal(labelled.fields["label"], source.fields["label"])
    assert (set(labelled.labels("prediction")) <= {7, 30}, labelled.fields["prediction"][-1]) == (
        True,
        -1,
    )
    assert "--overwrite" in sgg("predict data/0.csv --model run --out out")[2]
    assert "one of the inputs" in sgg("predict out/0.ply --model run --out out --overwrite")[2]
    assert sgg("show out/0.ply --out page.html")[0] == 0
    assert "--overwrite" in sgg("show out/0.ply --out page.html")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere --out run", "nowhere: no such folder; expected"),
        ("train . --out run --model resnet", "unknown model 'resnet': expected one of"),
        ("evaluate nowhere .", "nowhere: no such folder; expected a run"),
        ("predict a.ply --model .", "it has no config.json"),
        ("export modelnet40 a.txt", "ends in .onnx"),
    ],
)
def test_errors_are_one_line(sgg, line, message):
    status, out, err = sgg(line)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err


def write_clouds(folder, count=3):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        np.savetxt(folder / f"{number}.txt", lollipop(np.random.default_rng(number))[0])


def test_a_mesh_comes_out_with_its_faces(sgg):
    (mesh := trimesh.creation.icosphere(2)).export("a.off")
    (record,) = json.loads(sgg("predict a.off --model shapenetpart --out out --json")[1])
    back = read_cloud(record["output"]).mesh
    np.testing.assert_array_equal(back.faces.values.reshape(-1, 3), mesh.faces)
    assert record["points"] == sum(record["counts"].values()) == len(mesh.vertices)
    assert record["faces"] == len(back.face_fields["prediction"])
    status, out, _ = sgg("predict a.off --model shapenetpart --out out --format csv --json")
    assert (status, json.loads(out)[0]["error"].endswith("another --format")) == (1, True)


@pytest.mark.parametrize("line", ["predict in --json", "embed in --json --out a.npz"])
def test_an_interruption_keeps_what_was_done(sgg, monkeypatch, line):
    write_clouds(Path("in"))
    read = Pipeline.read

    def interrupted(self, path, **options):
        if path.stem == "2":
            raise KeyboardInterrupt
        return read(self, path, **options)

    monkeypatch.setattr(Pipeline, "read", interrupted)
    monkeypatch.setattr("sggnets.inference.batching.clouds_per_batch", lambda _: 1)
    status, out, _ = sgg(line)
    assert (status, [Path(record["file"]).stem for record in json.loads(out)]) == (130, ["0", "1"])
    assert "npz" not in line or len(np.load("a.npz")["embeddings"]) == 2


def test_a_failed_write_costs_only_its_file(sgg, monkeypatch):
    write_clouds(Path("in"))
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[None, OSError(28, "No space"), None]))
    status, out, err = sgg("predict in --model shapenetpart --out out --csv")
    header, *rows = csv.reader(out.splitlines())
    assert " ".join(header) == "file category points confidence counts output error strays known"
    assert [bool(row[-3]) for row in rows] == [False, True, False]
    assert (status, "1.ply: cannot be written: No space" in err) == (1, True)
    assert sorted(path.name for path in Path("out").iterdir()) == ["0.ply", "2.ply"]


def test_skipped_files_and_strays_are_counted(sgg):
    write_clouds(Path("in"), 2)
    with Path("in/1.txt").open("a") as file:
        file.write("500 500 500\n")
    Path("in/sales.csv").write_text("month,price,units\n" + "1,2.5,3\n" * 9)
    Path("in/a.jpg").touch()
    Path("in/b.jpg").touch()
    Path("in/loop.ply").symlink_to("loop.ply")
    status, out, err = sgg("predict in")
    assert (status, out.splitlines()[2].endswith("(strays: 1)")) == (0, True)
    assert [line.split(",")[0] for line in err.splitlines()] == [
        "Skipped 2 files",
        *["Skipped 1 file"] * 2,
    ]
    assert sgg("predict in/sales.csv")[0] == 1
    assert sgg("predict in/loop.ply --out out")[::2] == (1, "Error: in/loop.ply: no such file\n")


def test_outputs_spare_the_inputs_and_their_labels(sgg):
    write_clouds(Path("in"), 1)
    Path("labels").mkdir()
    Path("labels/0.txt").write_text("1\n" * 9)
    line = "predict in/0.txt --model shapenetpart --overwrite"
    assert "one of the inputs" in sgg(f"{line} --out in --format same")[2]
    assert "a label file" in sgg(f"{line} --out labels --format same")[2]
    assert sgg(f"{line} --out in")[0] == 0  # As PLY, it is in nobody's way.


def test_names_that_are_not_utf_8(sgg):
    write_clouds(Path("in"), 1)
    Path("in/0.txt").rename(name := os.fsdecode(b"st\xfchle.txt"))
    assert sgg("predict --model shapenetpart --out out --picture html --csv", name)[0] == 0
    assert sgg("show", name)[:2] == (0, "Picture: st?hle.png\n")


def test_outputs_of_one_name_are_numbered():
    names = list(unique_names([Path("a-3"), Path("A"), *[Path("a")] * 3000]))
    assert names[:4] == ["a-3", "A", "a-2", "a-4"]
    assert names[-1] == "a-3002"
