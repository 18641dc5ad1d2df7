"""Reading a text table, against NumPy's reader."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from sggnets import read_cloud

from .timing import best_times, heading, row

POINTS, _DISTINCT = 5_000_000, 100_000
# The format of each number, and what stands between them.
STYLES = {"Spaces": ("%.6f", " "), "Commas": ("%.6f", ","), "Aligned columns": ("%12.4f", " ")}


def tables(options):
    heading(f"Table of {POINTS:,} points", "read_cloud, s", "np.loadtxt")
    points = 30 * np.random.default_rng(0).normal(size=(_DISTINCT, 3))
    for style, (number, separator) in STYLES.items():
        np.savetxt(text := io.BytesIO(), points, number, separator)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.txt"
            path.write_bytes(text.getvalue() * (POINTS // _DISTINCT))
            peer = partial(np.loadtxt, path, delimiter=separator.strip() or None)
            assert np.array_equal(read_cloud(path).points, peer())
            ours, theirs = best_times([partial(read_cloud, path), peer], options.rounds)
        row(style, f"{ours:.2f}", f"{theirs / ours:.1f}x")
