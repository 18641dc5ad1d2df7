"""How well a classifier that is trained without some classes tells them from its own.

Usage: python -m benchmarks.unknown DATA HELD_OUT [OPTIONS]

HELD_OUT is a number of classes to draw, or their names with commas between. OPTIONS are those of
training, as JSON; its `seed` also draws the classes.
"""

import json
import sys
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

import sggnets
from sggnets.data.dataset import Request, Split
from sggnets.data.sources import read_dataset
from sggnets.inference.predictor import Predictor

from .timing import heading, row


def only(dataset, names):
    numbers = {dataset.class_names.index(name): number for number, name in enumerate(names)}

    def select(split):
        samples = (each for each in split.samples if int(each.labels) in numbers)
        return Split([s._replace(labels=np.array(numbers[int(s.labels)])) for s in samples])

    splits = {name: select(split) for name, split in dataset.splits.items()}
    return replace(dataset, class_names=names, splits=splits)


def main(data, held_out, options="{}"):
    dataset = read_dataset(data, Request(("train", "validation", "test")))
    options, names = json.loads(options), dataset.class_names
    held = held_out.split(",")
    if held_out.isdigit():
        random = np.random.default_rng(options.get("seed", 0))
        held = sorted(random.choice(names, int(held_out), replace=False).tolist())
    own = only(dataset, [name for name in names if name not in held])
    with TemporaryDirectory() as folder:
        sggnets.train(own, folder, quiet=True, **options)
        scores = sggnets.evaluate(folder, own, rotations=["none"], forest=False)["none"]
        predictor = sggnets.load(folder)
    uncalibrated = Predictor(replace(predictor.config, calibration=None), predictor.model)
    true, foreign = (each.splits["test"].samples for each in (own, only(dataset, held)))
    clouds = [sample.points for sample in [*true, *foreign]]
    is_foreign = np.arange(len(clouds)) >= len(true)
    results = list(predictor.predict_many(clouds))
    doubts = [-result.confidence for result in uncalibrated.predict_many(clouds)]

    heading(f"Without {', '.join(held)}", "Score")
    for name, value in {
        "Accuracy": scores["accuracy"],
        "Calibration error": scores["calibration_error"],
        "AUROC of the novelty": roc_auc_score(is_foreign, [each.novelty for each in results]),
        "AUROC of the largest probability": roc_auc_score(is_foreign, doubts),
        "True objects refused": scores["refused"],
        "Held-out objects refused": np.mean([not each.known for each in results[len(true) :]]),
    }.items():
        row(name, f"{value:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
