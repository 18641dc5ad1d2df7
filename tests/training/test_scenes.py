"""The default network for scenes."""

import numpy as np
import pytest
from helpers import rotation

import sggnets
from sggnets import InputError
from sggnets.cli.main import main
from sggnets.data.sources import read_dataset
from sggnets.data.splits import split_areas
from sggnets.models import local
from sggnets.pipeline.batch import Sample
from sggnets.pipeline.whole_scenes import with_heights

TURN = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])


def survey(seed, size=6000, side=40.0, roof=9.0):
    """Sloping ground (2) and a flat roof (6), which look alike from close by. In centimetres."""
    random = np.random.default_rng(seed)
    places = random.uniform(0, side, (size, 2))
    on_roof = (np.abs(places - random.uniform(0.4, 0.6, 2) * side) < roof).all(axis=1)
    heights = 0.03 * places[:, 0] + np.where(on_roof, 5, 0) + random.normal(0, 0.02, size)
    return np.c_[places, heights].round(2), np.where(on_roof, 6, 2)


def write(folder, *seeds):
    folder.mkdir()
    for seed in seeds:
        points, labels = survey(seed)
        np.savez(folder / f"{seed}.npz", points=points, label=labels)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SGGNETS_CACHE", str(folder / "cache"))
        data = write(folder / "data", 0, 1)
        sggnets.train(
            data, folder / "run", task="scene-segmentation", epochs=1, batch_size=2, quiet=True
        )
    return folder / "run"


def accuracy(result, labels):
    return np.mean(np.array(result.class_names, int)[result.labels] == labels)


@pytest.mark.parametrize("size", [3000, 6000, 18_000])
def test_it_sees_past_a_building_at_other_densities(run, size):
    points, labels = survey(5, size)
    assert accuracy(sggnets.load(run).predict(points), labels) > 0.97


def test_a_turn_a_shift_or_another_order_changes_nothing(run):
    predictor, (points, _) = sggnets.load(run), survey(6)
    order = np.random.default_rng(0).permutation(len(points))
    result = predictor.predict(points)
    again = predictor.predict((points @ TURN + (6e5, 5e6, 300))[order])
    np.testing.assert_array_equal(again.labels, result.labels[order])
    assert np.quantile(np.abs(again.confidence - result.confidence[order]), 0.99) < 0.01


def test_slices_give_what_the_whole_does(run, monkeypatch):
    predictor, (points, _) = sggnets.load(run), survey(6)
    expected = predictor.predict(points).confidence
    monkeypatch.setattr(local, "_MOST_ROWS", 100)
    monkeypatch.setattr(local, "_SLICE", 70)
    np.testing.assert_allclose(predictor.predict(points).confidence, expected, atol=1e-5)


def test_a_far_other_density_is_reported(run, capsys):
    sggnets.load(run).predict(survey(5, 600)[0])
    assert "times the training scenes' density" in capsys.readouterr().err


def test_a_few_files_are_split_by_area(run):
    config = sggnets.load(run).config
    assert (config.model, config.data["validation_by_area"]) == ("sggnet-local", True)
    request = sggnets.data.dataset.Request(task="scene-segmentation")
    scenes = read_dataset(run.with_name("data"), request).splits["train"]
    kept, held = split_areas(scenes, 0.1, 0)

    def labelled(split):
        return {tuple(point) for s in split.samples for point in s.points[s.labels >= 0]}

    assert labelled(kept).isdisjoint(labelled(held))
    assert labelled(kept) | labelled(held) == labelled(scenes)
    assert len(labelled(held)) == pytest.approx(0.1 * len(labelled(scenes)), rel=0.1)
    assert {0, 1} <= set(np.concatenate([scene.labels for scene in held.samples]))


def test_the_table_has_the_protocols_that_the_model_claims(run, tmp_path, capsys):
    main(["evaluate", str(run), str(write(tmp_path / "test", 7))])
    assert capsys.readouterr().out.splitlines()[1].split() == ["z/none", "z/z", "baseline"]
    with pytest.raises(InputError, match=r'no ONNX form.*model="sggnet"'):
        sggnets.export(run, tmp_path / "a.onnx")


def test_heights_count_from_the_ground_beside_a_roof_and_not_from_a_pit():
    points, labels = survey(0, 20_000, 80, roof=18)
    points[:, 2] -= 0.03 * points[:, 0]
    points[0] = 10, 10, -30
    widest = with_heights(Sample(points), 0.4).features[:, 5]
    metres = 0.4 * np.expm1(np.abs(widest) / 0.3) / 2
    np.testing.assert_allclose(metres[1:], np.where(labels == 6, 5, 0)[1:], atol=0.25)


def test_without_an_up_axis_any_rotation_is_free(tmp_path):
    options = {
        "task": "scene-segmentation",
        "upright": False,
        "epochs": 1,
        "batch_size": 1,
        "points": 500,
        "quiet": True,
    }
    sggnets.train(write(tmp_path / "data", 0), tmp_path / "run", **options)
    predictor, (points, _) = sggnets.load(tmp_path / "run"), survey(3, 3000)
    result, again = predictor.predict_many([points, points @ rotation()])
    assert np.quantile(np.abs(again.confidence - result.confidence), 0.99) < 0.01
