import contextlib
import os

import pytest
import torch

from sggnets import ops

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def _seeded_and_apart(tmp_path_factory, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("SGGNETS_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=["kernel", "twin", "cuda"])
def device(request):
    """Runs a test on the Numba kernels, on the twins, and on the twins on a GPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    with ops.use_twins() if request.param == "twin" else contextlib.nullcontext():
        yield "cuda" if request.param == "cuda" else "cpu"
