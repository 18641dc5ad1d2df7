"""Run folders of earlier releases."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, lollipop, write_labelled_tables

import sggnets

# Saved by release 0.1.0, from 12 of the helpers' lollipops.
FORMAT_1 = Path(__file__).with_name("run_format_1")


def test_format_1_gives_the_answers_that_it_gave():
    answers = np.loadtxt(FORMAT_1 / "answers.txt")
    result = sggnets.load(FORMAT_1).predict(answers[:, :3])
    np.testing.assert_array_equal(result.labels, answers[:, 3])
    assert result.confidence == pytest.approx(answers[:, 4], abs=1e-3)


def test_fine_tuning_from_format_1_keeps_its_network(tmp_path):
    data = write_labelled_tables(tmp_path / "data", lollipop, 4)
    sggnets.train(data, tmp_path / "run", finetune=FORMAT_1, learning_rate=0, **QUICK)
    old, new = (sggnets.load(run).model.named_parameters() for run in (FORMAT_1, tmp_path / "run"))
    torch.testing.assert_close(dict(new), dict(old), rtol=0, atol=0)
