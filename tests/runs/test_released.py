"""Run folders of earlier releases."""

import json
import shutil
from pathlib import Path

import golden
import numpy as np
import pytest
import torch
from helpers import QUICK, lollipop, write_labelled_tables

import sggnets
from sggnets.errors import InputError
from sggnets.models import sggnet

RELEASED = Path(__file__).with_name("released")
# Saved by release 0.1.0, from 12 of the helpers' lollipops.
FORMAT_1 = RELEASED / "format_1"
CONFIGS = json.loads((RELEASED / "configs.json").read_text())


def assert_answers(actual, name, tolerance=1e-3):
    """On another processor, rounding may swap two neighbours, and so change a few points."""
    with np.load(RELEASED / "answers.npz") as recorded:
        errors = np.abs(actual - recorded[name])
    assert np.quantile(errors, 0.9) < tolerance


def test_format_1_gives_the_answers_that_it_gave():
    answers = np.loadtxt(FORMAT_1 / "answers.txt")
    result = sggnets.load(FORMAT_1).predict(answers[:, :3])
    np.testing.assert_array_equal(result.labels, answers[:, 3])
    assert result.confidence == pytest.approx(answers[:, 4], abs=1e-3)


@pytest.mark.parametrize("model_options", [None, {"skip": 0.3}])
def test_fine_tuning_from_format_1_keeps_its_network(tmp_path, model_options):
    data = write_labelled_tables(tmp_path / "data", lollipop, 4)
    options = QUICK | {"learning_rate": 0, "model_options": model_options}
    sggnets.train(data, tmp_path / "run", finetune=FORMAT_1, **options)
    old, new = (sggnets.load(run).model.named_parameters() for run in (FORMAT_1, tmp_path / "run"))
    torch.testing.assert_close(dict(new), dict(old), rtol=0, atol=0)


@pytest.mark.parametrize("name", golden.CASES)
def test_every_network_and_task_of_format_2_gives_the_answers_that_it_gave(tmp_path, name):
    assert_answers(golden.answers(golden.write_run(tmp_path / "run", CONFIGS[name])), name)


@pytest.mark.parametrize("version", [1, 2])
def test_an_unfinished_run_ends_as_it_would_have(tmp_path, version):
    run = shutil.copytree(RELEASED / "format_2_unfinished", tmp_path / "run")
    if version == 1:
        config = json.loads((run / "config.json").read_text()) | {"format_version": 1}
        del config["model_options"]["context"], config["training"]["model_options"]["context"]
        del config["training"]["overlap"]
        (run / "config.json").write_text(json.dumps(config))
    data = golden.write_shapes(tmp_path / "data")
    assert_answers(golden.answers(run), "unfinished")

    with pytest.raises(InputError, match="cannot resume"):
        sggnets.train(data, run, resume=True, model_options={"width": 64})
    (other := tmp_path / "other").mkdir()
    for number, cloud in enumerate(map(golden.shape, (0, 21, 22, 23))):
        np.savez(other / f"{number}.npz", points=cloud.rows, **cloud.fields)
    with pytest.raises(InputError, match="not the data"):
        sggnets.train(other, run, resume=True, quiet=True)
    sggnets.train(data, run, resume=True, model_options={"width": 8}, quiet=True)
    assert_answers(golden.answers(run), "resumed", tolerance=0.01)
    scores = sggnets.evaluate(run, data, rotations=["none"])
    assert (scores["split"], scores["clouds"]) == ("held-out", 1)


def test_a_retired_option_of_training_does_not_stop_evaluation(tmp_path):
    config = CONFIGS["sggnet-classes"]
    run = golden.write_run(tmp_path / "run", config | {"training": config["training"] | {"x": 1}})
    assert sggnets.evaluate(run, golden.write_shapes(tmp_path / "data"))["clouds"] == 4


def test_a_changed_default_moves_no_saved_answer(tmp_path, monkeypatch):
    run = golden.write_run(tmp_path / "run", CONFIGS["sggnet-classes"])
    monkeypatch.setitem(sggnet._LEVELS, "classification", (32, 16, 8))
    assert_answers(golden.answers(run), "sggnet-classes")
