"""Advice from the data, and the baseline beside a run's scores."""

import numpy as np
import pytest
from helpers import QUICK, blob, lollipop, room, rotation, write_classes, write_labelled_tables

import sggnets
from sggnets.cli.main import main
from sggnets.data.dataset import Dataset, Split
from sggnets.pipeline.batch import Sample
from sggnets.training import measures
from sggnets.training.baseline import Baseline, representatives
from sggnets.training.config import make_config
from sggnets.training.measures import Sight, measure
from sggnets.training.plan import make_plan


def write_rods(folder, change, count=12, seed=0):
    """Two classes of one shape. `change` gets a rod along x, and its class."""
    random = np.random.default_rng(seed)
    for label, name in enumerate("ab"):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            np.save(folder / name / f"{number}.npy", change(blob("rod", random), label, random))
    return folder


def by_size(rod, label, random):
    return rod @ rotation(random) * (1 + label)


def standing_along(axis):
    def change(rod, label, random):
        sine, cosine = np.sin(angle := random.uniform(0, 7)), np.cos(angle)
        turn = [[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]]
        return np.roll(np.roll(rod, label, axis=1) @ turn, axis, axis=1)

    return change


@pytest.mark.parametrize(
    ("change", "given", "expected"),
    [
        (by_size, {}, {"keep_scale": True}),
        (by_size, {"keep_scale": True}, None),
        (standing_along(2), {}, {"upright": True}),
        (standing_along(2), {"upright": False}, None),
        (standing_along(2), {"model": "dgcnn"}, None),
        (lambda rod, _, random: rod @ rotation(random) * random.uniform(1, 9), {}, None),
    ],
)
def test_the_option_that_would_help_is_named(tmp_path, change, given, expected):
    advice = sggnets.inspect(write_rods(tmp_path, change), **given)["advice"]
    assert (advice and advice["options"]) == expected


def test_another_up_axis_is_found(tmp_path):
    advice = sggnets.inspect(write_rods(tmp_path, standing_along(1), count=25))["advice"]
    assert advice["options"] == {"upright": True, "up": "y"}


def test_the_test_split_gives_no_advice(tmp_path):
    write_rods(tmp_path / "train", lambda rod, _, random: rod @ rotation(random), count=5)
    write_rods(tmp_path / "test", by_size, count=30, seed=1)
    assert sggnets.inspect(tmp_path)["advice"] is None


def test_training_advises_and_the_baseline_sees_what_the_run_does(tmp_path, capsys):
    data = write_rods(tmp_path / "data" / "train", by_size).parent
    write_rods(data / "test", by_size, count=20, seed=1)
    main(f"train {data} --out {tmp_path / 'blind'} --points 32 --epochs 1".split())
    said = capsys.readouterr().err
    assert all(text in said for text in ("add --keep-scale.", "--folds 5", "The baseline, a"))
    blind = sggnets.evaluate(tmp_path / "blind", data, rotations=["none"])["baseline"]
    sggnets.train(data, tmp_path / "sized", keep_scale=True, fraction=0.5, **QUICK)
    sized = sggnets.evaluate(tmp_path / "sized", data, rotations=["none"])["baseline"]
    assert blind["accuracy"] < 0.75 < 0.9 < sized["accuracy"]
    assert (blind["training_clouds"], sized["training_clouds"]) == (22, 10)

    alone = sggnets.evaluate(tmp_path / "blind", data / "test", rotations=["none"])
    assert alone["baseline"] == alone["commonest"]
    assert (alone["baseline"]["method"], alone["baseline"]["accuracy"]) == ("commonest", 0.5)


def test_the_baseline_learns_neither_test_clouds_nor_bad_files(tmp_path):
    sggnets.train(write_classes(tmp_path / "own"), tmp_path / "run", **QUICK | {"epochs": 1})
    other = write_classes(tmp_path / "other" / "train", 4, seed=1).parent
    write_classes(other / "test", 2, seed=2)
    np.save(other / "train/rod/copy.npy", np.load(other / "test/rod/0.npy") @ rotation())
    (other / "train/rod/broken.ply").write_text("ply")
    (other / "train/unheard of").mkdir()
    np.save(other / "train/unheard of/0.npy", np.random.default_rng(0).random((50, 3)))
    baseline = sggnets.evaluate(tmp_path / "run", other, rotations=["none"])["baseline"]
    assert (baseline["training_clouds"], baseline["accuracy"]) == (8, 1)


def test_parts_get_a_baseline_for_all_their_points(tmp_path):
    write_labelled_tables(tmp_path / "data/train", lollipop, 4)
    write_labelled_tables(tmp_path / "data/test", lollipop, 2, seed=1)
    sggnets.train(tmp_path / "data", tmp_path / "run", **QUICK | {"epochs": 1})
    baseline = sggnets.evaluate(tmp_path / "run", tmp_path / "data", rotations=["none"])["baseline"]
    assert np.sum(baseline["confusion"], axis=1).tolist() == [200, 200]
    assert baseline["instance_miou"] > 0.9


def planned(task, samples):
    dataset = Dataset("made", task, ["a", "b"], {"train": Split(samples)})
    return make_plan(dataset, make_config({"validation": 0})).run


def test_a_large_scene_is_judged_by_some_of_its_blocks(monkeypatch):
    monkeypatch.setattr(measures, "MOST_SCENE_POINTS", 2000)
    monkeypatch.setattr(measures, "_BLOCK_POINTS", 500)
    random = np.random.default_rng(0)
    rooms = (room(random, 4000) for _ in range(2))
    train, test = (Sample(points, None, (labels == 6).astype(np.int16)) for points, labels in rooms)
    test.labels[:100] = -1
    baseline = Baseline(planned("scene-segmentation", [train]), Sight(True, "z"))
    assert len(baseline.measure(test, 1).labels) < 3000
    scores = baseline.tally_splits(Split([train]), Split([test])).scores()
    assert np.sum(scores["confusion"], axis=1).tolist() == [1900, 2000]
    assert scores["miou"] > 0.9


@pytest.mark.parametrize("task", ["classification", "part-segmentation"])
def test_features_show_only_what_their_sight_allows(task):
    points, labels = lollipop(np.random.default_rng(0), 700)
    labels = (labels == 7).astype(np.int16)
    samples = [Sample(points, None, np.array(label)) for label in (0, 1)]
    samples = samples if task == "classification" else [Sample(points, None, labels)]
    run = planned(task, samples)
    quarter_turn = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])

    def changes(matrix, sight):
        tables = (
            measure(samples[0]._replace(points=each), run, ["z"], 50).table(sight)
            for each in (points, points @ matrix + 5)
        )
        return not np.allclose(*tables, atol=1e-3)

    assert not changes(3 * rotation(), Sight())
    assert not changes(rotation(), Sight(size=True))
    assert not changes(3 * quarter_turn, Sight(up="z"))
    assert changes(3 * np.eye(3), Sight(size=True))
    assert changes(rotation(), Sight(up="z"))


def test_a_sample_stands_for_each_group_in_full():
    groups = np.array(["common"] * 95 + ["rare"] * 5)
    weights = representatives(groups.tolist(), 20)
    totals = {name: sum(n for row, n in weights.items() if groups[row] == name) for name in groups}
    assert (len(weights), totals) == (20, {"common": 95, "rare": 5})
