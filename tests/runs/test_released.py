"""Run folders of earlier releases."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, lollipop, write_labelled_tables

import sggnets
from sggnets.errors import InputError
from sggnets.training.trainer import Trainer

# Saved by release 0.1.0, from 12 of the helpers' lollipops.
FORMAT_1 = Path(__file__).with_name("run_format_1")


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


def test_the_command_that_began_a_format_1_run_resumes_it(tmp_path, monkeypatch):
    data, run = write_labelled_tables(tmp_path / "data", lollipop, 4), tmp_path / "run"
    options = QUICK | {"model_options": {"width": 32, "context": False}}
    sggnets.train(data, tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            sggnets.train(data, run, **options)
    config = json.loads((run / "config.json").read_text()) | {"format_version": 1}
    del config["model_options"]["context"], config["training"]["model_options"]["context"]
    del config["training"]["overlap"]
    (run / "config.json").write_text(json.dumps(config))

    with pytest.raises(InputError, match="cannot resume"):
        sggnets.train(data, run, resume=True, model_options={"width": 64})
    sggnets.train(data, run, resume=True, model_options={"width": 32}, **QUICK)
    whole, resumed = (sggnets.load(each).model.state_dict() for each in (tmp_path / "whole", run))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
