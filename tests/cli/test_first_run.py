"""`sgg predict` on a fresh install."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import clouds

import sggnets
from sggnets.cli import process
from sggnets.inference import warm_up


def test_the_first_prediction_compiles_nothing_and_gives_the_kernels_answer(tmp_path):
    cloud = clouds(1, 5000)[0].numpy()
    np.save(tmp_path / "a.npy", cloud)
    printed = subprocess.check_output(
        [sys.executable, "-m", "sggnets", "predict", tmp_path / "a.npy", "--json"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")},
    )
    assert not list(tmp_path.rglob("*.nbi"))
    (record,), expected = json.loads(printed), sggnets.load("modelnet40").predict(cloud)
    assert record["label"] == expected.label
    assert record["confidence"] == pytest.approx(expected.confidence, abs=1e-3)
    assert warm_up.is_warm()


@pytest.mark.parametrize(
    ("terminal", "ci", "started"), [(True, False, 1), (True, True, 0), (False, False, 0)]
)
def test_only_a_person_at_a_terminal_gets_a_background_process(monkeypatch, terminal, ci, started):
    commands = []
    monkeypatch.setattr(warm_up, "is_warm", lambda: False)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: commands.append(command))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delenv("CI", raising=False)
    if ci:
        monkeypatch.setenv("CI", "true")
    with process.answering_soon():
        assert not commands
    assert [command[-1] for command in commands] == [warm_up.__name__] * started
