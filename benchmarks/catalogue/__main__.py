"""Builds a catalogue, and scores it on ray-cast scans of its parts and of others."""

import argparse
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import sggnets

from ..timing import heading, row
from .camera import shoot
from .judging import POSE_ERROR, look_the_same
from .peer import Open3DCatalogue
from .sets import choose_models


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def shots(models, count, options):
    defects = {name: getattr(options, name) for name in ("points", "noise", "strays", "hidden")}
    for number, (name, model) in enumerate(islice(cycle(models.items()), count)):
        random = np.random.default_rng([options.seed, number])
        yield name, shoot(model.vertices, model.triangles, random, **defects)


def verdicts(models, truth, shot, part, pose, also=()):
    """The columns in which an answer for a scan of a known part counts."""
    if part is None:
        return ["refused"]
    errors = models[truth].pose_errors(pose, shot.pose) if part == truth else np.array(np.inf)
    found = ["several"] if also else []
    if errors.mean() < POSE_ERROR:
        found.append("on average")
    if errors.max() < POSE_ERROR:
        return [*found, "everywhere", "as shown"]
    if truth in (part, *also) and look_the_same(shot, models[truth], models[part], pose):
        return [*found, "as shown"]
    return found if truth in (part, *also) else [*found, "wrong part"]


def report(name, counts, seconds):
    columns = ["on average", "everywhere", "as shown", "several", "refused", "wrong part"]
    shares = (f"{counts[column] / len(seconds):.1%}" for column in columns)
    row(name, len(seconds), *shares, f"{1000 * np.mean(seconds):.0f}")


def known_parts(catalogue, models, options):
    heading(
        *("method", "scans", "part, pose on average", "part, pose everywhere"),
        *("as far as the view shows", "several parts named", "refused", "wrong part", "CPU ms"),
    )
    answers = []
    for name, shot in shots(models, options.scans, options):
        match, seconds = timed(catalogue.match, shot.points)
        answers.append(
            (verdicts(models, name, shot, match.part, match.pose, match.ambiguous), seconds)
        )
    for count in dict.fromkeys([options.scans, options.peer_scans or options.scans]):
        found, seconds = zip(*answers[:count], strict=True)
        report("sggnets", Counter(each for some in found for each in some), seconds)
    for voxel in options.voxels if options.peer_scans else ():
        peer, counts, times = Open3DCatalogue(models, voxel), Counter(), []
        for name, shot in shots(models, options.peer_scans, options):
            answer, seconds = timed(peer.match, shot.points)
            counts.update(verdicts(models, name, shot, *answer))
            times.append(seconds)
        report(f"Open3D, voxels of {voxel:.1%}", counts, times)


def strangers(catalogue, models, others, options):
    refused, same, times = 0, 0, []
    for name, shot in shots(others, options.strangers, options):
        match, seconds = timed(catalogue.match, shot.points)
        times.append(seconds)
        if match.part is None:
            refused += 1
        elif look_the_same(shot, others[name], models[match.part], match.pose):
            same += 1
    heading("scans of other parts", "refused", "accepted, and look the same", "CPU ms")
    row(
        len(times),
        *(f"{n / len(times):.1%}" for n in (refused, same)),
        f"{1000 * np.mean(times):.0f}",
    )


def run(options, work):
    models, others = choose_models(options.meshes, options.parts, options.other_parts, options.seed)
    (work / "parts").mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        model.mesh.export(work / "parts" / f"{name}.stl")
    catalogue, seconds = timed(sggnets.build_catalogue, work / "parts", work / "shelf", units="mm")
    print(f"{len(catalogue.sizes)} parts, built in {seconds:.0f} CPU-seconds", flush=True)
    # The first match loads the kernels. Loading each part is timed with the scans that need it.
    catalogue.match(next(shots(models, 1, options))[1].points)
    if options.scans:
        known_parts(catalogue, models, options)
    if options.strangers:
        strangers(catalogue, models, others, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="a folder; by default, generated machine parts")
    parser.add_argument("--parts", type=int, default=20)
    parser.add_argument("--other-parts", type=int, default=50)
    parser.add_argument("--scans", type=int, default=200)
    parser.add_argument("--strangers", type=int, default=100, help="scans of the other parts")
    parser.add_argument("--peer-scans", type=int, default=0, help="how many Open3D gets too")
    parser.add_argument("--voxels", type=float, nargs="+", default=[0.03], help="Open3D's")
    parser.add_argument("--points", type=int, default=2000)
    parser.add_argument("--noise", type=float, default=0.002)
    parser.add_argument("--strays", type=float, default=0.01)
    parser.add_argument("--hidden", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--keep", type=Path, help="a folder for the catalogue, to use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run(options, options.keep or Path(temporary))


if __name__ == "__main__":
    main()
