import json

import pytest
import torch

from sggnets.cli.main import main
from sggnets.ops import trials
from sggnets.ops.dispatch import has_kernel


def test_every_cpu_kernel_agrees_with_its_twin(capsys):
    main(["doctor", "--device", "cpu", "--json"])
    (cpu,) = json.loads(capsys.readouterr().out)["devices"]
    assert len(cpu["trials"]) > 15
    assert [trial for trial in cpu["trials"] if trial["fault"] or not trial["seconds"]] == []


def test_a_kernel_that_is_wrong_or_raises_fails_the_command(capsys, monkeypatch):
    def wrong():
        return torch.tensor([1.0, 1.1 if has_kernel(torch.ones(1)) else 1.0])

    monkeypatch.setattr(trials, "_shared_cases", lambda _: {"wrong": wrong})
    monkeypatch.setattr(trials, "_cpu_cases", lambda _: {"broken": lambda: 1 / 0})
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", "--device", "cpu"])
    printed = capsys.readouterr().out
    assert "In use: Numba kernels" in printed.splitlines()
    assert "differs from its twin" in printed
    assert "ZeroDivisionError" in printed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_triton_kernels_pass_their_trials():
    triton = pytest.importorskip("triton")
    if torch.cuda.is_available():
        found = trials.run_trials(torch.device("cuda", 0), triton=True)
    elif triton.__version__.startswith("3.6"):
        pytest.skip("this Triton's interpreter cannot run a loop under NumPy 2.4")
    else:
        found = trials.run_trials(torch.device("cpu"), triton=True, batch=1, size=22)
    assert [trial.fault for trial in found if trial.fault] == []
