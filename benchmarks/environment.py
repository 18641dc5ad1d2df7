"""What must be in the environment before the libraries load."""

import os
import sys

from llvmlite import binding

# Without these, page faults are half of the literal forms' time, which would flatter ours.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "40000000000"}


def held_to_avx2():
    """Keeps PyTorch, its matrix libraries, NumPy and our kernels from anything newer."""
    features = binding.get_host_cpu_features()
    for name in features:
        features[name] &= not name.startswith(("avx512", "avx10", "amx", "evex"))
    return {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "NUMBA_CPU_FEATURES": features.flatten(),
    }


def restart_with(variables):
    if any(os.environ.get(name) != value for name, value in variables.items()):
        os.execve(sys.executable, sys.orig_argv, os.environ | variables)
