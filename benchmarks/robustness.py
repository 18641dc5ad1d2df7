"""A run's score under SO3 when the test clouds are sampled otherwise, or are damaged.

Usage: python -m benchmarks.robustness RUN DATA [ROW ...]

With the beginnings of some rows' names, only those are run.
"""

import sys
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F

import sggnets
from sggnets.data.dataset import Request, Split
from sggnets.data.sources import read_dataset
from sggnets.pipeline.batch import collate, take
from sggnets.pipeline.corruptions import add_noise, add_outliers
from sggnets.pipeline.rotations import random_rotations
from sggnets.pipeline.sampling import even_sample
from sggnets.pipeline.scanning import one_sided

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


def with_rows(batch, rows):
    """Further points, which have no part label. They are given about the centroid, in radii."""
    centre = batch.points.mean(1, keepdim=True)
    rows = centre + rows * (batch.points - centre).norm(dim=2).max()
    labels = (
        batch.labels
        if batch.labels.ndim == 1
        else F.pad(batch.labels, (0, rows.shape[1]), value=-1)
    )
    return batch._replace(points=torch.cat([batch.points, rows], 1), labels=labels)


def direction():
    return F.normalize(torch.randn(3), dim=0)


def speck(batch):
    """20 points, from 1.5 to 5 radii away."""
    return with_rows(batch, (1.5 + 3.5 * torch.rand(1)) * direction() + 0.02 * torch.randn(20, 3))


def zero_rows(batch):
    """The sensor, which writes them, is 3 radii away."""
    return with_rows(batch, 3 * direction().expand(500, 3))


def no_data(batch):
    batch = with_rows(batch, torch.rand(50, 3) - 0.5)
    batch.points[:, -50:, 2] = -9999
    return batch


def strays_in_a_box(batch):
    centred = batch.points[0] - batch.points[0].mean(0)
    sides = (centred.amax(0) - centred.amin(0)) / centred.norm(dim=1).max()
    return with_rows(batch, 3 * sides * (torch.rand(len(centred) // 50, 3) - 0.5))


CHANGES = {
    "As they are": lambda batch: batch,
    "A random half": partial(random_share, share=1 / 2),
    "An even half": even_half,
    "A clumped half": clumped_half,
    "A random eighth": partial(random_share, share=1 / 8),
    "A random sixteenth": partial(random_share, share=1 / 16),
    "Noise of 1% of the radius": partial(add_noise, deviation=0.01),
    "Noise of 3%": partial(add_noise, deviation=0.03),
    "1% outliers": partial(add_outliers, share=0.01),
    "10% outliers": partial(add_outliers, share=0.1),
    "A one-sided view": view,
    "One point 10 radii away": lambda batch: with_rows(batch, 10 * direction()[None]),
    "A speck of 20 points": speck,
    "500 zero rows": zero_rows,
    "50 heights of -9999": no_data,
    "2% of strays in a box three times the size": strays_in_a_box,
}


def changed(sample, change):
    points, _, labels, _ = change(collate([sample]))
    return sample._replace(points=points[0].numpy(), labels=labels[0].numpy())


def main(run, data, *rows):
    dataset = read_dataset(data, Request(("test",)))
    metric = "accuracy" if dataset.task == "classification" else "class_miou"
    heading("Test clouds", metric, "Calibration error", "Refused")
    for name, change in CHANGES.items():
        if rows and not name.startswith(rows):
            continue
        torch.manual_seed(0)
        split = Split([changed(sample, change) for sample in dataset.splits["test"].samples])
        scores = sggnets.evaluate(run, replace(dataset, splits={"test": split}), rotations=["so3"], forest=False)
        shares = (scores["so3"][key] or 0 for key in (metric, "calibration_error", "refused"))
        row(name, *(f"{100 * share:.1f}" for share in shares))
    if rows:
        return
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
