"""Times ours against the literal forms and the peers: in one run, in float32, on equal threads."""

import argparse
import importlib
import platform
from contextlib import nullcontext

import torch

from sggnets import ops
from sggnets.names import TASKS

from .environment import ALLOCATOR, held_to_avx2, restart_with

BACKBONES = ["dgcnn", "pointnet2", "riconvpp", "parot"]
TABLES = {
    **dict.fromkeys(["eager", "other_shapes", "compiled", "memory", "prediction"], "networks"),
    **dict.fromkeys(["knn", "sampling", "descriptor"], "operators"),
    **dict.fromkeys(["start", "loading"], "command"),
    "tables": "reading",
    "onnx": "exported",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--backbones", nargs="+", default=BACKBONES, choices=BACKBONES)
    parser.add_argument("--task", default=TASKS[0], choices=TASKS, help="with --batch")
    parser.add_argument("--points", type=int, default=1024, help="with --batch")
    parser.add_argument("--batch", type=int, help="time networks on this shape of input alone")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="of the networks")
    parser.add_argument("--triton", action="store_true")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    options = parser.parse_args()
    restart_with(ALLOCATOR | (held_to_avx2() if options.avx2 else {}))
    options.shapes = options.batch and [(options.task, options.batch, options.points)]
    processor = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {processor}")
    for table in options.tables:
        torch.manual_seed(0)
        with ops.use_triton() if options.triton else nullcontext():
            getattr(importlib.import_module(f"benchmarks.{TABLES[table]}"), table)(options)


if __name__ == "__main__":
    main()
