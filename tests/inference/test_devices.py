"""What a GPU would be asked to do, counted on a simulated one; and how a device is chosen."""

import copy
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import QUICK, clouds, lattice, room, write_classes, write_labelled_tables
from simulated_gpu import DEVICE, simulated_gpu

import sggnets
from sggnets import InputError, ops
from sggnets.cli.main import main
from sggnets.inference import devices
from sggnets.models import registry
from sggnets.ops import approval
from sggnets.ops.host import constant, send
from sggnets.runs.folder import read_run
from sggnets.training.loop import Trainer

LAUNCHES, WAITS = 2500, 2


class Enough(Exception):
    pass


def test_the_simulation_counts_launches_and_every_kind_of_wait():
    with simulated_gpu() as counts:
        x = send(torch.ones(4), DEVICE)
        y = (x.view(2, 2) + constant([1, 2], x)).sum()
        assert (counts.launches.total(), counts.waits.total()) == (4, 0)
        assert y.item() == 10
        x.nonzero(), x.cpu(), x.new_tensor([1]), torch.ones(2).to(DEVICE), x[x > 0]
        assert counts.waits.total() == 6
        with pytest.raises(AssertionError, match="two devices"):
            x + torch.ones(4)


@pytest.mark.parametrize(("run", "waits"), [("modelnet40", WAITS), ("shapenetpart", 2 * WAITS)])
def test_predicting_mixed_sizes_is_as_lean(run, waits):
    """A segmenter makes a pass for the category first."""
    arrays = [clouds(1, size)[0].numpy() for size in (300, 1024, 2500)]
    expected = [result.confidence for result in sggnets.load(run, "cpu").predict_many(arrays)]
    with simulated_gpu() as counts:
        predictor = sggnets.load(run, DEVICE)
        counts.clear()
        actual = [result.confidence for result in predictor.predict_many(arrays)]
    print(counts.launches.total(), counts.waits)
    assert counts.launches.total() <= LAUNCHES
    assert counts.waits.total() <= waits
    np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "scenes"), [("sggnet", False), ("sggnet", True), ("sggnet-local", True)]
)
def test_a_training_step_launches_little_and_seldom_waits(tmp_path, monkeypatch, model, scenes):
    if scenes:
        data = write_labelled_tables(tmp_path / "data", room, 3)
    else:
        data = write_classes(tmp_path / "data")
    step = Trainer._step

    def second_step(trainer):
        step(trainer)
        counts.clear()
        step(trainer)
        raise Enough

    monkeypatch.setattr(Trainer, "_step", second_step)
    monkeypatch.setattr(Trainer, "_save", lambda _: None)
    options = {"task": "scene-segmentation"} if scenes else {}
    options |= {"model": model, "batch_size": 2, "corrupt": 0.5, "precision": "float32"}
    with simulated_gpu() as counts, suppress(Enough):
        sggnets.train(data, tmp_path / "run", device=DEVICE, quiet=True, **options)
    print(counts.launches.total(), counts.waits)
    assert 100 < counts.launches.total() <= LAUNCHES
    assert counts.waits.total() <= WAITS


@pytest.mark.parametrize("name", ["sggnet", "sgg-pointnet2", "sgg-riconvpp", "sgg-parot"])
def test_no_network_loops_over_points_there_and_each_gives_the_cpus_answer(name):
    model, points = sggnets.create_model(name).eval(), clouds(1, 600, torch.float32)
    with torch.no_grad():
        expected = model(points)
        with simulated_gpu() as counts:
            there, points = copy.deepcopy(model).to(DEVICE), points.to(DEVICE)
            counts.clear()
            actual = there(points).cpu()
    print(counts.launches.total(), counts.waits)
    assert counts.launches.total() <= LAUNCHES
    assert counts.waits.total() <= 6  # At most one a level.
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


def test_a_large_search_is_left_to_the_cpus_tree():
    points = lattice(1, 5000)
    with simulated_gpu() as counts:
        found = ops.knn(points.to(DEVICE), 4).cpu()
    assert set(counts.launches) == {"aten._to_copy"}
    assert torch.equal(found, ops.knn(points, 4))


def test_the_gathers_gradient_adds_in_float32(device):
    values = torch.ones(1, 2, 1, dtype=torch.bfloat16, device=device, requires_grad=True)
    ops.gather(values, torch.zeros(1, 1024, dtype=torch.int64, device=device)).sum().backward()
    assert values.grad[0, 0, 0] == 1024  # In bfloat16, 256 + 1 is 256.


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_a_device_that_does_not_work_is_refused_in_one_line(name, tmp_path):
    with pytest.raises(InputError, match="`device`"):
        sggnets.load("modelnet40", name)
    for command in (["predict", "a.ply"], ["train", "data", "--out", str(tmp_path / "run")]):
        with pytest.raises(SystemExit, match="--device"):
            main([*command, "--device", name])


def test_a_card_that_is_available_but_has_no_kernels_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 99)
    assert devices.choose_device() == devices.CPU


def test_only_a_large_job_goes_to_the_gpu_and_comes_back_if_it_does_not_fit(monkeypatch):
    monkeypatch.setattr(devices, "default_device", lambda: DEVICE)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    config, model = read_run("modelnet40")

    def place(model):
        return next(model.parameters()).device

    def greedy(model):
        if place(model) == DEVICE:
            raise torch.OutOfMemoryError
        return place(model)

    placement = devices.Placement(model, config.pipeline, automatic=True)
    assert placement.apply(place, 16, 10**6) == devices.CPU
    assert placement.apply(place, 1000, 10**6) == DEVICE
    assert place(model) == placement.apply(greedy, 1, 1000) == devices.CPU


def test_running_out_of_memory_gives_advice():
    with pytest.raises(InputError, match="out of memory"), devices.advising_on_memory():
        torch.empty(2**58)
    with pytest.raises(RuntimeError, match="size"), devices.advising_on_memory():
        torch.ones(2) + torch.ones(3)


class Limited(torch.nn.Module):
    """Has no batch norm, so pieces add up to the whole; and room for only so many clouds."""

    def __init__(self, num_classes, room):
        super().__init__()
        self.linear, self.room = torch.nn.Linear(3, num_classes), room

    def forward(self, points):
        if self.training and len(points) > self.room:
            raise torch.OutOfMemoryError
        return self.linear(points.square().mean(1))


@pytest.fixture
def limited(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    sggnets.register_model("limited")(lambda num_classes, room=99, **_: Limited(num_classes, room))


def test_compiled_training_learns_the_same(tmp_path, monkeypatch, limited):
    data, compile, graphs = write_classes(tmp_path / "data"), torch.compile, []

    def keep(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda network: compile(network, backend=keep))
    options = QUICK | {"model": "limited", "epochs": 7, "validation": 0}
    eager = sggnets.train(data, tmp_path / "eager", **options)
    assert not graphs
    compiled = sggnets.train(data, tmp_path / "compiled", compile=True, **options)
    assert graphs
    assert compiled["loss"] == pytest.approx(eager["loss"])


def test_a_batch_that_does_not_fit_is_taken_in_pieces_with_the_same_gradient(tmp_path, limited):
    data = write_classes(tmp_path / "data")

    def weights(name, room, **more):
        options = {"model": "limited", "model_options": {"room": room}, "optimizer": "sgd"}
        sggnets.train(data, tmp_path / name, validation=0, **QUICK, **options, **more)
        return read_run(tmp_path / name)[1].state_dict()

    whole = weights("whole", 99)
    torch.testing.assert_close(weights("asked", 3, accumulate=3), whole)
    torch.testing.assert_close(weights("by itself", 2), whole)


def test_an_approval_holds_for_one_gpu_and_one_set_of_versions(monkeypatch):
    uuids = ["first", "second"]
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda i: SimpleNamespace(uuid=uuids[i])
    )
    try:
        approval.set_approved(0, True)
        assert [approval.is_approved(0), approval.is_approved(1)] == [True, False]
        uuids.reverse()
        approval.is_approved.cache_clear()
        assert [approval.is_approved(0), approval.is_approved(1)] == [False, True]
        monkeypatch.setattr(torch, "__version__", "99")
        approval.is_approved.cache_clear()
        assert not approval.is_approved(1)
    finally:
        approval.is_approved.cache_clear()
