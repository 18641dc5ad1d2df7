"""How a classifier's accuracy depends on the way that a surface was sampled, and on its pose.

Usage: python -m benchmarks.sampling RUN DATA
"""

import sys

import numpy as np
import torch

import sggnets
from sggnets.data.dataset import Request
from sggnets.data.layouts import load_dataset
from sggnets.data.rotations import random_rotations


def subsets(points, random):
    """Half of the points: at random, evenly, and in 8 clumps that are 5 times as dense."""
    half = len(points) // 2
    gaps = np.linalg.norm(points[:, None] - random.choice(points, 8), axis=2).min(1)
    weights = np.where(gaps < np.quantile(gaps, 0.3), 5.0, 1.0)
    even = sggnets.ops.farthest_points(torch.from_numpy(points)[None], half)[0]
    return {
        "random half": random.choice(points, half, replace=False),
        "even half": points[even.numpy()],
        "clumped half": random.choice(points, half, replace=False, p=weights / weights.sum()),
    }


def main(run, data):
    predictor, dataset = sggnets.load(run), load_dataset(data, Request(("test",)))
    samples, random = dataset.splits["test"].samples, np.random.default_rng(0)
    turns = random_rotations(len(samples), generator=torch.Generator().manual_seed(0)).numpy()
    forms = []
    for sample, turn in zip(samples, turns, strict=True):
        turned = (sample.points @ turn).astype(np.float32)
        forms.append({"upright": sample.points, "turned": turned, **subsets(turned, random)})
    truth, labels = np.array([dataset.class_names[sample.labels] for sample in samples]), {}
    for name in forms[0]:
        results = predictor.predict_many(form[name] for form in forms)
        labels[name] = np.array([result.label for result in results])
        print(f"{name}: {np.mean(labels[name] == truth):.1%}")
    same = np.sum(labels["upright"] == labels["turned"])
    print(f"The same label upright and turned: {same} of {len(truth)}")


main(*sys.argv[1:])
