"""What `evaluate` writes to `out` agrees with `predict`."""

import csv
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, lollipop, room, write_classes, write_labelled_tables

import sggnets
from sggnets import InputError
from sggnets.inference.pieces import prepared_pieces
from sggnets.training import questions


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_wrong_clouds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("data")).joinpath("rod").rename("data/=rod")
    sggnets.train("data", "run", **QUICK | {"epochs": 4})
    write_classes(Path("@test"), 3, seed=1).joinpath("rod").rename("@test/=rod")
    for folder in ("=rod", "disc"):  # One of them must be wrong.
        shutil.copy("@test/disc/0.npy", f"@test/{folder}/both.npy")
    evaluate = partial(sggnets.evaluate, "run", "@test", rotations=["none"], forest=False)
    scores = evaluate(out="errors")

    predictor, files = sggnets.load("run"), sorted(Path("@test").glob("*/*"))
    results = dict(zip(files, predictor.predict_many(files), strict=True))
    wrong = {f"'{file}": each for file, each in results.items() if each.label != file.parent.name}
    rows = read_table(Path("errors/errors.csv"))
    assert {row["file"] for row in rows} == wrong.keys() != set()
    for row in rows:
        assert {row["true"], row["class_1"]} == {"'=rod", "disc"}
        assert row["class_1"].lstrip("'") == wrong[row["file"]].label
        assert float(row["probability_1"]) == pytest.approx(wrong[row["file"]].confidence, abs=1e-3)
        assert row["known"] == str(wrong[row["file"]].known).lower()
        assert (row["true_probability"], row["class_3"]) == (row["probability_2"], "")
    counts = [
        [int(row["'=rod"]), int(row["disc"])] for row in read_table(Path("errors/confusion.csv"))
    ]
    assert counts == scores["none"]["confusion"]
    assert Path("errors/errors.html").read_text("utf-8").count("data:image/webp") == len(rows)

    Path("mine").mkdir()
    Path("mine/errors.csv").write_text("mine")
    for out, cause in (
        ("mine", "it exists"),
        ("mine/errors.csv/below", "expected a folder"),
        ("@test/errors", "in the data's folder"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(out=out)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]
    evaluate(out="mine", overwrite=True)
    assert read_table(Path("mine/errors.csv")) == rows


@pytest.mark.parametrize("task", ["part-segmentation", "scene-segmentation"])
def test_wrong_points(tmp_path, monkeypatch, task):
    make = lollipop if task == "part-segmentation" else partial(room, size=600)
    data = write_labelled_tables(tmp_path / "data", make, 2)
    options = {"resolution": 0.3, "batch_size": 100} if task == "scene-segmentation" else {}
    sggnets.train(
        data, tmp_path / "run", task=task, validation=0, **QUICK | {"epochs": 1} | options
    )

    def mislabelled(random):
        points, labels = make(random)
        if task == "scene-segmentation":  # Far apart, so that they are two pieces.
            points, labels = np.vstack([points, np.add(points, (60, 0, 0))]), np.tile(labels, 2)
        return points, random.permutation(labels)

    test = write_labelled_tables(tmp_path / "test", mislabelled, 2, seed=1)
    monkeypatch.setattr(questions, "prepared_pieces", partial(prepared_pieces, limit=700))
    scores = sggnets.evaluate(tmp_path / "run", test, out=tmp_path / "out", rotations=["none"])
    rows, predictor = read_table(tmp_path / "out/errors.csv"), sggnets.load(tmp_path / "run")
    assert len(rows) == 2
    assert float(rows[0]["accuracy"]) <= float(rows[1]["accuracy"])
    assert np.mean([float(row["accuracy"]) for row in rows]) == pytest.approx(
        scores["none"]["accuracy"], abs=1e-3
    )
    for row in rows:
        truth = np.loadtxt(row["file"], delimiter=",", skiprows=1)[:, 3].astype(int)
        pairs = zip(truth, predictor.predict(row["file"]).codes, strict=True)
        mistakes = Counter(pair for pair in pairs if pair[0] != pair[1])
        assert int(row["points"]) == len(truth)
        assert int(row["wrong"]) == pytest.approx(mistakes.total(), rel=0.05)
        commonest = mistakes[int(row["true_1"]), int(row["predicted_1"])]
        assert int(row["points_1"]) == pytest.approx(commonest, rel=0.05)
    assert (tmp_path / "out/errors.html").read_text("utf-8").count("data:image/webp") == 2
