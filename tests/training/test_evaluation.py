"""`evaluate` scores the very answers that `predict` gives."""

import numpy as np
import pytest
from helpers import QUICK, lollipop, room
from sklearn import metrics

import sggnets
from sggnets import InputError
from sggnets.names import TASKS

Z_TO_Y = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def write(folder, task, count, seed, change=lambda points: points, size=2500):
    """Tables of id, label, x, y and z, without a header, and with a stray, a repeat and a gap."""
    random, paths = np.random.default_rng(seed), []
    for number in range(count):
        kind = ["a", "b"][number % 2]
        points, labels = (room if task == "scene-segmentation" else lollipop)(random, size)
        points = points * ((1, 1, 1.3) if kind == "b" else 1)
        points[0], points[1], points[2] = 300, points[3], np.nan
        paths.append(path := folder / kind / f"{number}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.column_stack([np.arange(size), labels, change(points)]))
    return paths


@pytest.mark.parametrize("task", TASKS)
def test_with_other_columns_units_and_up_axes(tmp_path, task):
    options = {"task": task, "columns": "id,label,x,y,z", "keep_scale": True, "upright": True}
    options |= {"features": "position", "tile": 2 if task == "scene-segmentation" else None}
    write(tmp_path / "data", task, 4, 0, size=600)
    sggnets.train(tmp_path / "data", run := tmp_path / "run", **options, **QUICK)
    predictor = sggnets.load(run)

    plain = write(tmp_path / "plain", task, 4, 1)
    other = write(tmp_path / "other", task, 4, 1, lambda points: 1000 * points @ Z_TO_Y)
    results = list(predictor.predict_many(other, up="y", units="mm"))
    for result, expected in zip(results, predictor.predict_many(plain), strict=True):
        assert np.quantile(np.abs(result.confidence - expected.confidence), 0.99) < 2e-3

    scores = sggnets.evaluate(run, tmp_path / "other", up="y", units="mm", rotations=["none"])
    if task == "classification":
        truth, answers = [path.parent.name for path in other], [each.label for each in results]
    else:
        names = np.array([*predictor.class_names, "none"])
        truth = np.concatenate([np.delete(np.loadtxt(path)[:, 1], 2) for path in other])
        truth = truth.astype(int).astype(str)
        answers = names[np.concatenate([np.delete(each.labels, 2) for each in results])]
        miou = metrics.jaccard_score(truth, answers, labels=names[:-1], average="macro")
        assert scores["none"]["miou"] == pytest.approx(miou)
    assert scores["none"]["accuracy"] == pytest.approx(metrics.accuracy_score(truth, answers))
    assert scores["strays"] == sum(result.strays for result in results) >= 4

    for call in (
        lambda: sggnets.evaluate(run, tmp_path / "other"),
        lambda: predictor.predict(other[0]),
    ):
        with pytest.raises(InputError, match="give its units with `units`"):
            call()


def test_columns_that_overruled_a_header_do_so_again(tmp_path):
    random = np.random.default_rng(0)
    for number in range(4):
        (path := tmp_path / "data" / "ab"[number % 2] / f"{number}.csv").parent.mkdir(
            parents=True, exist_ok=True
        )
        np.savetxt(path, points := lollipop(random)[0], delimiter=",", header="x,y,z", comments="")
    sggnets.train(tmp_path / "data", tmp_path / "run", columns="x,z,y", model="dgcnn", **QUICK)
    predictor = sggnets.load(tmp_path / "run")
    expected = predictor.predict(points[:, [0, 2, 1]]).probabilities
    np.testing.assert_allclose(predictor.predict(path).probabilities, expected, atol=1e-5)


def test_all_bad_files_are_named_at_once(tmp_path):
    paths = write(tmp_path / "data", "classification", 4, 0, size=100)
    sggnets.train(tmp_path / "data", tmp_path / "run", columns="id,kind,x,y,z", **QUICK)
    for path in paths[:3]:
        path.with_suffix(".ply").write_text("ply")
    for call in (
        lambda: sggnets.evaluate(tmp_path / "run", tmp_path / "data"),
        lambda: sggnets.inspect(tmp_path / "data", columns="id,kind,x,y,z"),
    ):
        with pytest.raises(InputError, match=r"(?s)3 files cannot.*0\.ply.*2\.ply.*1\.ply"):
            call()
