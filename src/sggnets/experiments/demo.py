"""Train on upright generated shapes, then test in poses that the network has never seen."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import torch
import trimesh

from ..data.synthetic import generate, make_shape
from ..inference.predictor import load
from ..names import Array
from ..pictures.png import draw_gallery
from ..pictures.view import View
from ..pipeline.rotations import random_rotations
from ..tasks import Classification
from ..training.evaluation import evaluate
from ..training.start import train

_SEED = 4817  # Of the pictured shapes and poses. In these, each shape is easy to make out.
_SURFACE, _POINT = (0.72, 0.83, 0.95), (0.1, 0.25, 0.55)


def run_demo(picture: Path, model: str = "sggnet", epochs: int = 8) -> dict[str, Any]:
    """Draw a new, freely turned shape of each class with its label, and return the scores."""
    dataset = generate(train=30, test=15)
    with TemporaryDirectory() as run:
        train(dataset, run, model=model, epochs=epochs, batch_size=16)
        scores, predictor = evaluate(run, dataset), load(run)
    names, random, views = dataset.class_names, np.random.default_rng(_SEED), []
    turns = random_rotations(len(names), generator=torch.Generator().manual_seed(_SEED)).numpy()
    for truth, turn in zip(names, turns, strict=True):
        mesh, points = make_shape(truth, random)
        result = cast(Classification, predictor.predict(points @ turn))
        verdict = "" if result.label == truth else f", but it is a {truth}"
        title = f"{result.label} ({result.confidence:.0%}){verdict}"
        views.append(_dotted(mesh.triangles @ turn, points @ turn, title))
    title = f"{model}, trained upright: {scores['so3']['accuracy']:.0%} right in unseen poses"
    draw_gallery(picture, views, title)
    return scores


def _dotted(triangles: Array, points: Array, title: str) -> View:
    """A surface with a dot at each of the points, which are all that the network saw."""
    dot = 0.008 * np.ptp(points, axis=0).max() * trimesh.creation.icosahedron().triangles
    dots = (points[:, None, None] + dot).reshape(-1, 3, 3)
    colours = np.repeat([_SURFACE, _POINT], [len(triangles), len(dots)], axis=0)
    return View(np.concatenate([triangles, dots]), title, colours=colours)
