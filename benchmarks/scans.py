"""CPU time and peak memory of `sgg predict --out` on one large LAZ file, made from real tiles.

python -m benchmarks.scans RUN TILES --points 1e6 [--sparse]
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import laspy
import numpy as np

from .timing import heading, row

SPARSE_SHARE = 0.1


def write_survey(path, tiles, points, share):
    """Lay the tiles in turn on a square grid, one at a time, keeping `share` of their points."""
    headers = []
    for tile in tiles:
        with laspy.open(tile) as file:
            headers.append(file.header)
    step = np.max([header.maxs[:2] - header.mins[:2] for header in headers], axis=0)
    usual = share * np.mean([header.point_count for header in headers])
    columns, origin = math.ceil(math.sqrt(points / usual)), headers[0].mins[:2]
    random, left = np.random.default_rng(0), points
    with laspy.open(path, "w", header=headers[0]) as writer:
        for number in count():
            tile = laspy.read(tiles[number % len(tiles)])
            shift = origin + step * divmod(number, columns) - tile.header.mins[:2]
            kept = tile.points[np.flatnonzero(random.random(len(tile)) < share)[:left]]
            kept.offsets = kept.offsets + np.append(shift, 0)
            writer.write_points(kept)  # It brings them to the file's own offsets.
            if not (left := left - len(kept)):
                break
    return np.prod(step) * (number + 1)


def measure(command):
    """The child's seconds, its CPU seconds and its peak memory in bytes."""
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"sgg predict ended with status {child.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", help="a run for scenes")
    parser.add_argument("tiles", nargs="+", type=Path, help="LAZ files of one format, or folders")
    parser.add_argument("--points", type=float, default=1e6)
    parser.add_argument(
        "--sparse", action="store_true", help="a tenth of the density, over ten times the area"
    )
    options = parser.parse_args()
    tiles = [
        tile
        for path in options.tiles
        for tile in (sorted(path.rglob("*.laz")) if path.is_dir() else [path])
    ]
    if not tiles or options.points < 1:
        parser.error("expected some LAZ files, and some points")
    points = int(options.points)
    with tempfile.TemporaryDirectory() as folder:
        survey, out = Path(folder, "survey.laz"), Path(folder, "out")
        area = write_survey(survey, tiles, points, SPARSE_SHARE if options.sparse else 1)
        arguments = ["predict", survey, "--model", options.run, "--out", out, "--up", "z"]
        seconds, cpu, peak = measure([sys.executable, "-m", "sggnets", *arguments])
    heading("Points", "km²", "Seconds", "CPU seconds", "CPU µs a point", "Peak memory, GB")
    times = f"{seconds:.1f}", f"{cpu:.1f}", f"{1e6 * cpu / points:.1f}"
    row(f"{points:,}", f"{area / 1e6:.3g}", *times, f"{peak / 1e9:.2f}")


if __name__ == "__main__":
    main()
