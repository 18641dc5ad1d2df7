"""Train on upright generated shapes, then test in poses that the network has never seen."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import torch

from ..data.synthetic import generate
from ..inference.predictor import load
from ..pictures.figures import View, draw_clouds
from ..pipeline.rotations import random_rotations
from ..tasks import Classification
from ..training.evaluation import evaluate
from ..training.start import train


def run_demo(picture: Path, model: str = "sggnet", epochs: int = 8) -> dict[str, Any]:
    """Draw a freely turned test shape of each class with its label, and return the scores."""
    dataset = generate(train=30, test=15)
    with TemporaryDirectory() as run:
        train(dataset, run, model=model, epochs=epochs, batch_size=16)
        scores, predictor = evaluate(run, dataset), load(run)
    shapes = dataset.splits["test"].samples[: len(dataset.class_names)]
    turns = random_rotations(len(shapes), generator=torch.Generator().manual_seed(4)).numpy()
    views = []
    for shape, turn in zip(shapes, turns, strict=True):
        truth = dataset.class_names[shape.labels]
        result = cast(Classification, predictor.predict(shape.points @ turn))
        verdict = "" if result.label == truth else f", but it is a {truth}"
        views.append(
            View(shape.points @ turn, f"{result.label} ({result.confidence:.0%}){verdict}")
        )
    title = f"{model}, trained upright: {scores['so3']['accuracy']:.0%} right in unseen poses"
    draw_clouds(picture, views, title)
    return scores
