"""Confidence as a probability, and objects that are none of the classes."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, lollipop, room, write_labelled_tables
from scipy.spatial.distance import cdist
from sklearn.calibration import calibration_curve

import sggnets
from sggnets.cli.main import main
from sggnets.data.sources import read_dataset
from sggnets.inference.predictor import Predictor
from sggnets.runs.folder import read_run
from sggnets.tasks.calibration import Calibration
from sggnets.tasks.scores import Tally
from sggnets.training import loop
from sggnets.training.calibration import calibrate
from sggnets.training.detection import fit_gaussians
from sggnets.training.temperature import Answers, fit_temperature

SMALL = QUICK | {"model_options": {"width": 32}, "label_smoothing": 0.2}


def surface(kind, random, size=100):
    along, around = random.uniform(-1, 1, size), random.uniform(0, 2 * np.pi, size)
    ring = np.stack([np.cos(around), np.sin(around)], 1)
    points = {
        "pipe": np.column_stack([0.3 * ring, along]),
        "bowl": np.column_stack([ring * np.abs(along[:, None]) ** 0.5, 0.4 * np.abs(along)]),
    }[kind]
    return points * random.uniform(0.9, 1.1, 3)


def write_surfaces(folder, count):
    random = np.random.default_rng(0)
    for kind in ("pipe", "bowl"):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            np.save(folder / kind / f"{number}.npy", surface(kind, random))
    return folder


def new_surfaces(count=100, size=100):
    random = np.random.default_rng(1)
    return [surface(kind, random, size) for kind in ("pipe", "bowl") for _ in range(count // 2)]


def gaussian_blob():
    return np.random.default_rng(2).normal(size=(500, 3))


def uncalibrated(predictor):
    return Predictor(replace(predictor.config, calibration=None), predictor.model)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surfaces")
    data = write_surfaces(folder / "data", 60)
    sggnets.train(data, folder / "run", **SMALL | {"validation": 0.5, "epochs": 6})
    return folder / "run"


def test_the_calibration_error_is_scikit_learns_curves():
    confidence, truth = torch.rand(900), torch.randint(-1, 2, (900,))
    predicted, tally = truth.where(torch.rand(900) < confidence**2, 1 - truth), Tally(["a", "b"])
    for rows in (slice(200), slice(200, None)):
        tally.add_confidence(truth[rows], predicted[rows], confidence[rows])
    hits, confidence = (predicted == truth)[truth >= 0], confidence[truth >= 0]
    accuracies, means = calibration_curve(hits, confidence, n_bins=15)
    expected = np.average(abs(accuracies - means), weights=np.histogram(confidence, 15, (0, 1))[0])
    assert tally.scores()["calibration_error"] == pytest.approx(expected, abs=1e-5)
    assert tally.scores()["refused"] is None


def test_the_temperature_that_made_the_labels_is_found():
    logits, conditions = 2 * torch.randn(20_000, 5), 3 * torch.rand(20_000, 2)
    logits[:, 4] = -torch.inf
    temperatures = (-0.5 + 0.2 * conditions[:, :1]).exp()
    hits = (logits / temperatures).softmax(1).multinomial(1)[:, 0] == logits.argmax(1)
    fitted = fit_temperature(Answers(logits.softmax(1), hits, conditions, torch.ones(20_000)))
    assert fitted.tolist() == pytest.approx([-0.5, 0.2, 0], abs=0.08)


def test_the_distances_are_mahalanobis_and_relative_mahalanobis(monkeypatch):
    monkeypatch.setattr("sggnets.training.detection._SHRINKAGE", 0)
    monkeypatch.setattr("sggnets.training.detection._RANK", 5)
    classes = torch.arange(600) % 3
    vectors = torch.randn(600, 6) @ (torch.eye(6) + 0.2 * torch.randn(6, 6))
    vectors += torch.randn(3, 6)[classes]
    centres = torch.stack([vectors[classes == each].mean(0) for each in range(3)])

    def squared(centres, offsets):
        inverse = np.linalg.inv(np.cov(offsets.T, bias=True))
        return cdist(vectors, centres, "mahalanobis", VI=inverse).min(1) ** 2

    nearest = squared(centres, vectors - centres[classes])
    gaussians = fit_gaussians(vectors, classes)
    measures = gaussians.measures(gaussians.whiten(vectors), torch.zeros(600))
    np.testing.assert_allclose(measures[:, 0], np.log1p(nearest), atol=0.02)
    relative = nearest - squared(vectors.mean(0)[None], vectors)
    np.testing.assert_allclose(measures[:, 1], relative, atol=0.05)


def test_true_objects_are_known_and_rightly_trusted_and_others_are_not(run):
    predictor, random = sggnets.load(run), np.random.default_rng(3)
    results = list(predictor.predict_many(new_surfaces()))
    before = list(uncalibrated(predictor).predict_many(new_surfaces()))
    assert [each.label for each in results] == ["pipe"] * 50 + ["bowl"] * 50
    assert np.mean([each.confidence for each in before]) < 0.9
    assert np.mean([each.confidence for each in results]) > 0.97
    assert np.mean([each.known for each in results]) > 0.85
    assert np.mean([each.known for each in predictor.predict_many(new_surfaces(size=32))]) > 0.6
    others = [gaussian_blob(), random.random((500, 3)), random.random((500, 1)) * [1, 2, 3]]
    assert [each.known for each in predictor.predict_many(others)] == [False] * 3
    assert uncalibrated(predictor).predict(gaussian_blob()).known is True


def test_evaluate_counts_what_predict_refuses(run, tmp_path):
    clouds = [*new_surfaces(8), gaussian_blob()]
    (tmp_path / "pipe").mkdir()
    for number, cloud in enumerate(clouds):
        np.save(tmp_path / "pipe" / f"{number}.npy", cloud)
    scores = sggnets.evaluate(run, tmp_path, rotations=["none"])["none"]
    refused = [not each.known for each in sggnets.load(run).predict_many(clouds)]
    assert scores["refused"] == pytest.approx(np.mean(refused))
    assert scores["calibration_error"] > 0.4  # The bowls are called pipes here.


def test_the_command_says_unknown_with_the_nearest_class(run, tmp_path, capsys):
    np.save(path := tmp_path / "blob.npy", gaussian_blob())
    nearest = sggnets.load(run).predict(path).label

    def output(*flags):
        main(["predict", str(path), "--model", str(run), *flags])
        return capsys.readouterr().out

    _, label, _, *remark = output().splitlines()[1].split()
    assert (label, remark[:2]) == ("unknown", ["(nearest:", f"{nearest})"])
    (record,), (row,) = json.loads(output("--json")), csv.DictReader(output("--csv").splitlines())
    assert (record["label"], record["known"]) == (nearest, False)
    assert (row["label"], row["known"]) == (nearest, "false")


def test_onnx_carries_both(run, tmp_path):
    sggnets.export(run, tmp_path / "a.onnx")
    session, predictor = onnxruntime.InferenceSession(tmp_path / "a.onnx"), sggnets.load(run)
    for size in (40, 100):
        points = np.float32([*new_surfaces(4, size), gaussian_blob()[:size]])
        probabilities, known = session.run(["probabilities", "known"], {"points": points})
        results = list(predictor.predict_many(points))
        np.testing.assert_allclose(probabilities, [r.probabilities for r in results], atol=2e-3)
        assert known.tolist() == [each.known for each in results]
    assert set(known.tolist()) == {True, False}


def test_a_finished_run_can_be_fitted_again_without_validation(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    config, model = read_run(copy)
    calibrate(copy, model, config, read_dataset(run.parent / "data").splits["train"].samples, [])
    again, first = sggnets.load(copy), sggnets.load(run)
    assert again.config.calibration.log_temperature != first.config.calibration.log_temperature
    torch.testing.assert_close(again.model.state_dict(), first.model.state_dict(), rtol=0, atol=0)


def test_a_tiny_set_that_is_cut_short_while_fitting_resumes_and_stays_sane(tmp_path, monkeypatch):
    data, options = write_surfaces(tmp_path / "data", 5), SMALL | {"epochs": 25}

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "calibrate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sggnets.train(data, tmp_path / "run", **options)
    assert sggnets.load(tmp_path / "run").config.calibration is None
    sggnets.train(data, tmp_path / "run", resume=True, quiet=True)
    results = list(sggnets.load(tmp_path / "run").predict_many(new_surfaces()))
    assert np.mean([each.known for each in results]) > 0.8
    assert 0.75 < np.mean([each.confidence for each in results]) < 0.995


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lollipop, SMALL | {"task": "part-segmentation"}),
        (room, SMALL | {"task": "scene-segmentation", "model": "sggnet", "epochs": 1}),
    ],
)
def test_a_temperature_changes_a_points_confidence_and_never_its_label(tmp_path, make, options):
    data = write_labelled_tables(tmp_path / "data", make, 10 if make is lollipop else 2)
    sggnets.train(data, tmp_path / "run", **options)
    predictor, points = sggnets.load(tmp_path / "run"), make(np.random.default_rng(1), 1500)[0]
    assert predictor.config.calibration.log_temperature != 0
    assert (predictor.predict(points).known is None) == (make is room)
    cold = Calibration(torch.tensor(0.25).log(), torch.zeros(2), torch.ones(()))
    after = Predictor(replace(predictor.config, calibration=cold), predictor.model).predict(points)
    before = uncalibrated(predictor).predict(points)
    np.testing.assert_array_equal(after.labels, before.labels)
    expected = before.confidence**4 / (before.confidence**4 + (1 - before.confidence) ** 4)
    labelled = before.labels >= 0
    np.testing.assert_allclose(after.confidence[labelled], expected[labelled], atol=1e-4)
