import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import QUICK, blob, lollipop, room, rotation, write_classes, write_labelled_tables
from safetensors.torch import load_file

import sggnets
from sggnets import InputError
from sggnets.data.dataset import Dataset, Split
from sggnets.pipeline.batch import Sample
from sggnets.training.loop import Trainer

SGG = [sys.executable, "-m", "sggnets"]


@pytest.fixture
def data(tmp_path):
    return write_classes(tmp_path / "data")


def assert_same_run(first, second):
    def records(run):
        return [
            json.loads(line) | {"seconds": 0}
            for line in (run / "metrics.jsonl").read_text().splitlines()
        ]

    weights = [load_file(run / "model.safetensors") for run in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert records(first) == records(second)


def test_a_run_learns_and_is_scored_only_on_what_it_has_not_seen(data, tmp_path):
    state = torch.get_rng_state()
    best = sggnets.train(
        data, run := data / "runs" / "1", **QUICK | {"epochs": 24, "validation": 0.25}
    )
    assert torch.equal(torch.get_rng_state(), state)
    assert best["validation"] == 1
    assert {path.name for path in run.iterdir()} == {
        *(
            "config.json",
            "model.safetensors",
            "metrics.jsonl",
            "trained_on.safetensors",
            "curves.png",
            "confusion.png",
        )
    }
    scores = sggnets.evaluate(run, data)
    assert (scores["split"], scores["clouds"], scores["so3"]["per_class"]) == (
        "held-out",
        4,
        {"disc": 1, "rod": 1},
    )
    assert sggnets.evaluate(run, data) == scores
    other = write_classes(tmp_path / "other", 3, seed=1)
    (other / "disc").rename(tmp_path / "elsewhere")
    assert sggnets.evaluate(run, other)["z"]["per_class"] == {"disc": None, "rod": 1}


@pytest.fixture
def _in_the_foreground():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_in_the_foreground")
@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_ctrl_c_then_resume_is_the_uninterrupted_run(data, tmp_path, monkeypatch, optimizer):
    options, step = QUICK | {"optimizer": optimizer}, Trainer._step
    sggnets.train(data, tmp_path / "whole", **options)

    def interrupted(self):
        if self.position.step == 2:
            signal.raise_signal(signal.SIGINT)
        step(self)

    monkeypatch.setattr(Trainer, "_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sggnets.train(data, run := tmp_path / "parts", **options)
    with pytest.raises(InputError, match="epochs = 2"):
        sggnets.train(data, run, resume=True, epochs=3)
    with pytest.raises(InputError, match="not the data"):
        sggnets.train(write_classes(tmp_path / "other", seed=1), run, resume=True)
    assert sggnets.train(data, run, resume=True) == sggnets.train(data, run, resume=True)
    assert_same_run(tmp_path / "whole", run)


def test_a_kill_at_a_random_moment_loses_nothing(data, tmp_path):
    command = [
        *SGG,
        "train",
        data,
        "--points",
        "64",
        "--epochs",
        "12",
        "--batch-size",
        "4",
        "--resume",
        "--out",
    ]
    subprocess.run([*command, tmp_path / "whole"], check=True)
    with subprocess.Popen([*command, run := tmp_path / "parts"]) as process:
        while not (run / "metrics.jsonl").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(np.random.default_rng(0).uniform(0, 0.5))
        process.kill()
    assert (run / "checkpoint.safetensors").exists()
    subprocess.run([*command, run], check=True)
    assert_same_run(tmp_path / "whole", run)


# The command, failing if the group's threads are left to race with the interpreter's shutdown.
WATCHED = """
import atexit, os, pathlib
names = lambda: [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
atexit.register(lambda: any("gloo_runloop" in name for name in names()) and os._exit(3))
import sggnets.__main__
"""


def test_two_processes_train_one_model_and_count_each_cloud_once(data, tmp_path):
    (script := tmp_path / "watched.py").write_text(WATCHED)
    launcher = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    torchrun, run = [sys.executable, *launcher.split(), script], tmp_path / "run"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    options = ["--points", "64", "--epochs", "24", "--batch-size", "7", "--out", run]
    subprocess.run([*torchrun, "train", data, *options], check=True, env=environment)
    test = write_classes(tmp_path / "test", 135, seed=1)
    (test / "rod" / "0.npy").unlink()
    printed = subprocess.check_output([*torchrun, "evaluate", run, test, "--json"], env=environment)
    alone = sggnets.evaluate(run, test)
    assert json.loads(printed) == alone
    assert np.sum(alone["so3"]["confusion"]) == 269
    assert alone["so3"]["accuracy"] > 0.9


def test_an_existing_run_is_never_overwritten(data, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "model.safetensors").write_text("mine")
    for resume in (False, True):
        with pytest.raises(InputError, match="not empty"):
            sggnets.train(data, tmp_path / "run", resume=resume, **QUICK)
    assert (tmp_path / "run" / "model.safetensors").read_text() == "mine"


@pytest.mark.parametrize("batch_size", [1, 15])
def test_a_batch_of_one_cloud_trains(data, tmp_path, batch_size):
    options = QUICK | {"model": "dgcnn", "epochs": 1, "batch_size": batch_size, "validation": 0}
    assert np.isfinite(sggnets.train(data, tmp_path / "run", **options)["loss"])


def pairs(change, count, seed):
    """A hook with three unequal arms in any pose, and the same changed."""
    random, samples = np.random.default_rng(seed), []
    for number in range(count):
        corners = np.cumsum([np.zeros(3), *np.diag(random.uniform(0.9, 1.1, 3) * (1.5, 1, 0.6))], 0)
        arm, along = random.integers(3, size=128), random.random((128, 1))
        points = (
            corners[arm] * along + corners[arm + 1] * (1 - along) + random.normal(0, 0.02, (128, 3))
        )
        points = points @ rotation(seed + number) * (change if number % 2 else 1)
        samples.append(Sample(points.astype(np.float32), None, np.array(number % 2)))
    return Split(samples)


@pytest.mark.parametrize(
    ("change", "options"), [(-1, {}), (8 / 6, {"keep_scale": True})], ids=["mirror", "size"]
)
def test_sggnet_tells_mirror_images_and_sizes_apart(tmp_path, change, options):
    splits = {"train": pairs(change, 64, 0), "test": pairs(change, 40, 100)}
    dataset = Dataset("hooks", "classification", ["a", "b"], splits)
    sggnets.train(dataset, tmp_path, epochs=12, batch_size=16, quiet=True, **options)
    assert sggnets.evaluate(tmp_path, dataset, rotations=["so3"])["so3"]["accuracy"] >= 0.95


def test_fine_tuning_keeps_the_weights_of_the_shared_classes(tmp_path):
    data = write_classes(tmp_path / "data")
    (data / "disc").rename(data / "door")
    sggnets.train(data, tmp_path / "run", finetune="modelnet40", learning_rate=0, **QUICK)
    old, new = sggnets.load("modelnet40", "cpu"), sggnets.load(tmp_path / "run", "cpu")
    assert torch.equal(
        new.model.output.weight[0], old.model.output.weight[old.class_names.index("door")]
    )
    assert torch.equal(next(new.model.parameters()), next(old.model.parameters()))


def test_a_config_file_a_recipe_and_tensorboard(data, tmp_path):
    (tmp_path / "a.toml").write_text(
        "epochs = 9\nlearning-rate = 0.5\nmodel_options = { width = 16 }\n"
    )
    sggnets.train(data, tmp_path / "a", config=tmp_path / "a.toml", tensorboard=True, **QUICK)
    sggnets.train(data, tmp_path / "b", config="dgcnn-classification", **QUICK)
    first, second = (sggnets.load(tmp_path / name).config for name in "ab")
    assert (
        first.training["epochs"],
        first.training["learning_rate"],
        first.model_options["width"],
    ) == (2, 0.5, 16)
    assert (second.model, second.training["optimizer"]) == ("dgcnn", "sgd")
    assert list((tmp_path / "a" / "tensorboard").glob("events*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "unknown option 'epoch'"),
        ({"epochs": 0}, "epochs: .* 1, got 0"),
        ({"model": "x"}, "unknown model"),
        ({"overlap": 1}, "is for segmentation"),
        ({"features": "colour"}, "has no colour"),
    ],
)
def test_bad_options_leave_nothing_behind(data, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sggnets.train(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_parts_from_a_folder(tmp_path):
    data = write_labelled_tables(tmp_path / "data", lollipop, 12)
    sggnets.train(data, tmp_path / "run", **QUICK | {"epochs": 12})
    points, labels = lollipop(np.random.default_rng(1), 5000)
    result = sggnets.load(tmp_path / "run").predict(points @ rotation() * 1000)
    assert (np.array(result.class_names, int)[result.labels] == labels).mean() > 0.9
    assert sggnets.evaluate(tmp_path / "run", data)["so3"]["instance_miou"] > 0.8


def test_a_category_restricts_the_parts_and_can_be_inferred(tmp_path):
    random = np.random.default_rng(0)

    def shape(category):
        points = blob(["rod", "disc"][category], random).astype(np.float32)
        return Sample(points, None, 2 * category + (np.linalg.norm(points, axis=1) > 1), category)

    splits, parts = (
        {"train": Split([shape(n % 2) for n in range(32)])},
        {"Rod": [0, 1], "Disc": [2, 3]},
    )
    dataset = Dataset("toys", "part-segmentation", list("abcd"), splits, parts=parts)
    sggnets.train(
        dataset, tmp_path, hide_category=0.5, validation=0, overlap=1, **QUICK | {"epochs": 6}
    )
    predictor, disc = sggnets.load(tmp_path), shape(1).points
    assert predictor.predict(disc).category == "Disc"
    assert set(predictor.predict(disc, category="rod").labels) <= {0, 1}
    with pytest.raises(InputError, match="one of Rod, Disc"):
        predictor.predict(disc, category="Chair")


@pytest.mark.parametrize("upright", [True, False])
def test_scenes_from_a_folder(tmp_path, upright):
    data = write_labelled_tables(tmp_path / "data", room, 4)
    sggnets.train(
        data,
        tmp_path / "run",
        model="sggnet",
        task="scene-segmentation",
        tile=2,
        upright=upright,
        **QUICK | {"epochs": 6},
    )
    predictor, (points, labels) = (
        sggnets.load(tmp_path / "run"),
        room(np.random.default_rng(1), 6000, 6),
    )
    result = predictor.predict(points)
    if upright:  # Without gravity, a floor is a wall.
        assert (np.array([2, 6])[result.labels] == labels).mean() > 0.9
    turn, order = (
        np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]]) if upright else rotation(),
        np.arange(6000)[::-1],
    )
    again = predictor.predict((points @ turn + 5e5)[order] * 1000, units="mm")
    np.testing.assert_allclose(again.confidence, result.confidence[order], atol=0.01)
    with pytest.raises(InputError, match="`units`"):
        predictor.predict(points * 1000)


def test_six_folds_are_pooled(tmp_path):
    random = np.random.default_rng(0)
    for area in range(1, 7):
        (folder := tmp_path / f"data/Area_{area}/office_1/Annotations").mkdir(parents=True)
        points, labels = room(random, 200, 1)
        for name, label in (("floor", 2), ("wall", 6)):
            np.savetxt(folder / f"{name}_1.txt", np.tile(points[labels == label], 2))
    sggnets.train(
        tmp_path / "data",
        tmp_path / "run",
        hold_out="six-fold",
        model="sggnet",
        tile=3,
        **QUICK | {"epochs": 1},
    )
    scores = sggnets.evaluate(tmp_path / "run", tmp_path / "data", rotations=["none"])
    assert (scores["clouds"], np.sum(scores["none"]["confusion"])) == (6, 1200)
    assert scores["none"]["per_class_iou"]["sofa"] is None


def test_a_second_training_on_one_folder_is_refused(data, tmp_path, monkeypatch):
    run, fit = tmp_path / "run", Trainer.fit

    def fit_beside_another(self):
        for resume in (False, True):
            with pytest.raises(InputError, match="another process is using it"):
                sggnets.train(data, run, resume=resume, **QUICK)
        fit(self)

    monkeypatch.setattr(Trainer, "fit", fit_beside_another)
    sggnets.train(data, run, **QUICK)
    assert sggnets.load(run).class_names == ["disc", "rod"]


def test_a_run_records_the_options_that_it_left_to_their_defaults(data, tmp_path):
    sggnets.train(data, tmp_path / "run", model="sgg-dgcnn", **QUICK | {"epochs": 1})
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    assert config["model_options"].items() >= {"k": 20, "sgg_k": 30, "sgg_depth": 1}.items()
    assert config["architecture_version"] == 1
