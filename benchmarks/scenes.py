"""A scene model's mIoU on labelled files that are thinned, noisy or cut into pieces.

Usage: python -m benchmarks.scenes RUN TEST_FOLDER
       python -m benchmarks.scenes RUN TEST_FOLDER TRAIN_FOLDER

The second form also trains anew, with default options, on a third of the points.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import sggnets
from sggnets.data.folders import class_numbers

from .timing import heading, row

UNLABELLED = -1


def as_they_are(points, labels, random):
    return points, labels


def thinned(share):
    def change(points, labels, random):
        kept = random.random(len(points)) < share
        return points[kept], labels[kept]

    return change


def with_noise(lowest, highest):
    """One point in a thousand gets an unlabelled copy, this many metres above it."""

    def change(points, labels, random):
        noise = points[random.integers(len(points), size=len(points) // 1000)]
        noise[:, 2] += random.uniform(lowest, highest, len(noise))
        return np.r_[points, noise], np.r_[labels, np.full(len(noise), UNLABELLED)]

    return change


CHANGES = {
    "As they are": as_they_are,
    "Half the density": thinned(1 / 2),
    "A third of it": thinned(1 / 3),
    "0.1% of low noise, 2 to 30 m down": with_noise(-30, -2),
    "0.1% of high noise, 20 to 200 m up": with_noise(20, 200),
}


def read_scenes(predictor, folder):
    numbers = {name: number for number, name in enumerate(predictor.class_names)}
    field = predictor.config.pipeline.label_field
    clouds = map(sggnets.read_cloud, sorted(Path(folder).iterdir()))
    return [
        (each.points, class_numbers(each.labels(field), numbers, UNLABELLED)) for each in clouds
    ]


def report(name, predictor, scenes, change):
    tally, random = predictor.config.task.create_tally(), np.random.default_rng(0)
    seconds = count = 0
    for points, labels in (change(*scene, random) for scene in scenes):
        began = time.process_time()
        result = predictor.predict(points)
        seconds, count = seconds + time.process_time() - began, count + len(points)
        tally.add(torch.from_numpy(labels), torch.from_numpy(result.labels))
    row(name, f"{100 * tally.scores()['miou']:.1f}", f"{1e6 * seconds / count:.1f}")


def trained_on_a_third(scenes):
    with tempfile.TemporaryDirectory() as scratch:
        (data := Path(scratch, "data")).mkdir()
        for number, scene in enumerate(scenes):
            points, labels = thinned(1 / 3)(*scene, np.random.default_rng(number))
            np.savez(data / f"{number}.npz", points=points, label=labels)
        options = {"task": "scene-segmentation", "ignore_labels": [UNLABELLED], "quiet": True}
        sggnets.train(data, Path(scratch, "run"), **options)
        return sggnets.load(Path(scratch, "run"))


def main(run, folder, training_folder=None):
    predictor = sggnets.load(run)
    scenes = read_scenes(predictor, folder)
    predictor.predict(scenes[0][0])  # Loads the kernels.
    heading("Test scenes", "mIoU", "CPU µs a point")
    for name, change in CHANGES.items():
        report(name, predictor, scenes, change)
    if training_folder:
        sparse = trained_on_a_third(read_scenes(predictor, training_folder))
        report("Trained on a third, and tested on a third", sparse, scenes, thinned(1 / 3))
        report("Trained on a third, and tested on all", sparse, scenes, as_they_are)

    points = np.concatenate([points for points, _ in scenes])
    predictor.piece_points = len(points)
    whole = predictor.predict(points).labels
    predictor.piece_points = 4 * len(points) // 5
    changed = np.mean(predictor.predict(points).labels != whole)
    print(f"\nAs one scene, cut in two: {changed:.3%} of the labels change")


if __name__ == "__main__":
    main(*sys.argv[1:])
