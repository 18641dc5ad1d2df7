import gc
import os
from contextlib import nullcontext

import pytest
import torch

from sggnets import ops

# Tracing and compiling make millions of objects, and collecting took a sixth of their time.
gc.set_threshold(50_000, 10, 100)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def _seeded_and_apart(tmp_path_factory, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("SGGNETS_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=["kernel", "twin", *["cuda", "triton"] * torch.cuda.is_available()])
def device(request):
    """Runs a test on the Numba kernels and the twins; and on a GPU, on the twins and on Triton."""
    with {"twin": ops.use_twins, "triton": ops.use_triton}.get(request.param, nullcontext)():
        yield "cpu" if request.param in ("kernel", "twin") else "cuda"
