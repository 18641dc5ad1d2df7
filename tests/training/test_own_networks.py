"""A user's plain module through every call, with nothing in `src` edited."""

import json
import logging
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, blob, lollipop, rotation, write_classes, write_labelled_tables
from torch import nn
from torch.utils.data import DataLoader

import sggnets
from sggnets import InputError
from sggnets.models import registry
from sggnets.training.loop import Trainer

EXAMPLES = Path(__file__).parents[2] / "examples"


class MyNet(nn.Module):
    """With what trips a trainer up: its own momentum, tied, frozen and unused weights, a buffer of
    infinities, and a random buffer that is not saved.
    """

    def __init__(self, num_classes, task="classification", num_features=0, width=16):
        super().__init__()
        self.per_point = task != "classification"
        self.stage = nn.Sequential(
            nn.Conv1d(3 + num_features, width, 1), nn.BatchNorm1d(width, momentum=0.3), nn.ReLU()
        )
        self.mix, self.again, self.unused = (nn.Linear(width, width) for _ in range(3))
        self.again.weight = self.mix.weight
        self.mix.bias.requires_grad_(False)
        self.head = nn.Linear(width, num_classes)
        self.register_buffer("ceiling", torch.tensor(torch.inf))
        self.register_buffer("offset", torch.randn(width), persistent=False)

    def forward(self, points):
        x = self.again(self.mix(self.stage(points.mT).mT + self.offset).relu())
        x = x.minimum(self.ceiling)
        return self.head(x if self.per_point else x.mean(1)), "something else"


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_a_plugged_invariant_network_trains_resumes_evaluates_reloads_and_exports(
    tmp_path, monkeypatch
):
    built = []

    @sggnets.register_model("mine")
    def build(num_classes, **options):
        built.append(network := MyNet(num_classes, options["task"]))
        plugged = sggnets.attach(network, after="stage", example=torch.rand(2, 50, 3), width=4)
        return sggnets.make_invariant(plugged)

    data, run, step = write_classes(tmp_path / "data"), tmp_path / "run", Trainer._step
    options = QUICK | {"model": "mine", "epochs": 10, "optimizer": "muon", "learning_rate": 0.02}
    sggnets.train(data, tmp_path / "whole", **options)
    assert built[0].stage[1].momentum == 0.3
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer, "_step", lambda self: step(self) if self.position.step < 5 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            sggnets.train(data, run, **options)
    sggnets.train(data, run, resume=True, quiet=True)
    predictor, whole = sggnets.load(run, "cpu"), sggnets.load(tmp_path / "whole", "cpu")
    torch.testing.assert_close(
        predictor.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0
    )
    assert torch.equal(built[-1].offset, built[0].offset)
    assert predictor.assumed_up is None

    scores = sggnets.evaluate(run, write_classes(tmp_path / "test", seed=1))
    assert scores["so3"]["accuracy"] == scores["none"]["accuracy"] > 0.9
    levels = [logging.getLogger(name).level for name in ("torch.onnx", "onnxscript")]
    sggnets.export(run, tmp_path / "a.onnx")
    assert levels == [logging.getLogger(name).level for name in ("torch.onnx", "onnxscript")]
    points = np.random.default_rng(0).random((1, 300, 3), np.float32) * np.float32([1, 2, 0.2])
    exported, _ = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"points": points})
    expected = predictor.predict(points[0] @ rotation()).probabilities
    np.testing.assert_allclose(exported[0], expected, atol=2e-3)


def test_a_class_is_a_factory_and_gets_the_options_that_it_takes(tmp_path):
    sggnets.register_model("mine")(MyNet)
    data, run = write_labelled_tables(tmp_path / "data", lollipop, 4), tmp_path / "run"
    options = QUICK | {"model": "mine", "features": "position", "invariant": True}
    with pytest.raises(InputError, match="unknown model option 'depth'"):
        sggnets.train(data, run, model_options={"depth": 2}, **options)
    sggnets.train(data, run, model_options={"width": 5}, **options)
    predictor = sggnets.load(run)
    assert predictor.model.network.stage[0].weight.shape == (5, 6, 1)
    assert predictor.predict(data / "0.csv").labels.shape == (200,)


def test_logits_of_the_wrong_shape_are_refused_before_anything_is_written(tmp_path):
    sggnets.register_model("mine")(lambda num_classes: MyNet(num_classes + 1))
    with pytest.raises(InputError, match=r"shape \[2, 2\], and it returned \[2, 3\]"):
        sggnets.train(write_classes(tmp_path / "data"), tmp_path / "run", model="mine", **QUICK)
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="own networks"):
        sggnets.register_model("dgcnn")


def test_a_run_folder_never_has_code_imported(tmp_path, monkeypatch):
    sggnets.register_model("mine")(MyNet)
    data, run = write_classes(tmp_path / "data"), tmp_path / "run"
    sggnets.train(data, run, model="mine", **QUICK)
    (run / "config.json").write_text((run / "config.json").read_text().replace("mine", "trap:f"))
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    for call in (
        lambda: sggnets.load(run),
        lambda: sggnets.evaluate(run, data),
        lambda: sggnets.export(run, tmp_path / "a.onnx"),
        lambda: sggnets.train(data, run, resume=True),
        lambda: sggnets.train(data, tmp_path / "other", finetune=run),
    ):
        with pytest.raises(InputError, match="unknown model 'trap:f'"):
            call()
    assert sggnets.load(run, network=MyNet).predict(blob("rod", np.random.default_rng(0))).label


def test_the_example_runs_from_the_command_in_two_processes(tmp_path):
    data, run = write_classes(tmp_path / "data"), tmp_path / "run"
    launcher = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None

    def sgg(*arguments, launch=()):
        # -P keeps the current folder off the path, as the installed command has it.
        command = [sys.executable, *launch, *["-P"] * (not launch), "-m", "sggnets", *arguments]
        return subprocess.run(
            command, cwd=EXAMPLES, env=environment, capture_output=True, text=True
        )

    options = [
        "--model",
        "own_network:build",
        "--points",
        "64",
        "--epochs",
        "20",
        "--batch-size",
        "8",
    ]
    assert sgg("train", data, "--out", run, *options, launch=launcher.split()).returncode == 0
    assert "--network own_network:build" in sgg("predict", data / "rod", "--model", run).stderr
    test = write_classes(tmp_path / "test", seed=1)
    scores = json.loads(
        sgg("evaluate", run, test, "--network", "own_network:build", "--json").stdout
    )
    assert scores["so3"]["accuracy"] > 0.9


def test_a_module_that_was_trained_on_our_data_elsewhere_is_scored(tmp_path):
    write_classes(tmp_path / "train")
    write_classes(tmp_path / "test", 5, seed=1)
    dataset = sggnets.load_dataset(tmp_path, points=64, transform=sggnets.transforms.rotate)
    network = sggnets.make_invariant(MyNet(len(dataset.class_names)))
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(10):
        for batch in DataLoader(dataset, batch_size=8, shuffle=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(batch["points"])[0], batch["label"]).backward()
            optimiser.step()
    scores = sggnets.evaluate(network, tmp_path, points=64)
    assert all(module.training for module in network.modules())
    test = next(iter(DataLoader(sggnets.load_dataset(tmp_path, "test", points=64), batch_size=10)))
    right = network.eval()(test["points"])[0].argmax(1) == test["label"]
    assert scores["none"]["accuracy"] == pytest.approx(right.float().mean().item())
    assert (scores["clouds"], scores["trained_with"]) == (10, None)


def test_the_callers_process_is_left_as_it_was(tmp_path, monkeypatch):
    def state():
        settings = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        draws = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return dict(os.environ), list(warnings.filters), list(sys.path), settings, draws

    data = write_classes(tmp_path / "data")
    sggnets.train(data, tmp_path / "first", **QUICK)  # Some libraries add filters when imported.
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    before = state()
    sggnets.train(data, tmp_path / "run", **QUICK)
    sggnets.evaluate(tmp_path / "run", data)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sggnets.read_cloud, list(data.glob("*/*.npy")) * 20))
    assert state() == before
    assert not torch.distributed.is_initialized()
    first, second = (sggnets.load(tmp_path / name).model.state_dict() for name in ("first", "run"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
