"""A run's score under SO3 when the test clouds are sampled otherwise, or are damaged.

Usage: python -m benchmarks.robustness RUN DATA
"""

import sys
from dataclasses import replace
from functools import partial

import torch

import sggnets
from sggnets.data.dataset import Request, Split
from sggnets.data.sources import read_dataset
from sggnets.pipeline.batch import collate, take
from sggnets.pipeline.corruptions import add_noise, add_outliers, one_sided
from sggnets.pipeline.rotations import random_rotations
from sggnets.pipeline.sampling import even_sample

from .timing import heading, row


def random_share(batch, share):
    size = batch.points.shape[1]
    return take(batch, torch.randperm(size)[None, : int(share * size)])


def even_half(batch):
    return take(batch, even_sample(batch.points, batch.points.shape[1] // 2))


def clumped_half(batch):
    """About 8 places, the nearest three tenths of the points are 5 times as likely."""
    gaps = torch.cdist(batch.points, random_share(batch, 1).points[:, :8]).amin(2)
    weights = torch.where(gaps < gaps.quantile(0.3), 5.0, 1.0)
    return take(batch, weights.multinomial(gaps.shape[1] // 2))


def view(batch):
    seen, kept = one_sided(batch)
    return take(seen, torch.arange(int(kept))[None])


CHANGES = {
    "As they are": lambda batch: batch,
    "A random half": partial(random_share, share=1 / 2),
    "An even half": even_half,
    "A clumped half": clumped_half,
    "A random eighth": partial(random_share, share=1 / 8),
    "Noise of 1% of the radius": partial(add_noise, deviation=0.01),
    "Noise of 3%": partial(add_noise, deviation=0.03),
    "1% outliers": partial(add_outliers, share=0.01),
    "10% outliers": partial(add_outliers, share=0.1),
    "A one-sided view": view,
}


def changed(sample, change):
    points, _, labels, _ = change(collate([sample]))
    return sample._replace(points=points[0].numpy(), labels=labels[0].numpy())


def main(run, data):
    dataset = read_dataset(data, Request(("test",)))
    metric = "accuracy" if dataset.task == "classification" else "class_miou"
    heading("Test clouds", metric)
    for name, change in CHANGES.items():
        torch.manual_seed(0)
        split = Split([changed(sample, change) for sample in dataset.splits["test"].samples])
        scores = sggnets.evaluate(run, replace(dataset, splits={"test": split}), rotations=["so3"])
        row(name, f"{100 * scores['so3'][metric]:.1f}")
    predictor, samples = sggnets.load(run), dataset.splits["test"].samples
    turns = random_rotations(len(samples)).numpy()
    turned = predictor.predict_many(
        (sample.points @ turn).astype("float32")
        for sample, turn in zip(samples, turns, strict=True)
    )
    if dataset.parts:
        truth = [list(dataset.parts)[sample.category] for sample in samples]
        same = sum(result.category == name for result, name in zip(turned, truth, strict=True))
        print(f"\nThe category is inferred rightly for {same} of {len(samples)}")
    else:
        upright = predictor.predict_many(sample.points for sample in samples)
        same = sum(a.label == b.label for a, b in zip(turned, upright, strict=True))
        print(f"\nThe label is the same upright and turned for {same} of {len(samples)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
