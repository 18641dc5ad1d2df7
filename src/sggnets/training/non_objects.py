"""Made-up clouds that are no object's surface.

A network has never seen their like, and may place them amid a class: a blob among the plants.
"""

from collections.abc import Callable

import numpy as np

from ..names import AXES, MIN_POINTS, Array
from ..pipeline.batch import Sample
from ..pipeline.pipeline import Pipeline

Maker = Callable[[int, np.random.Generator], Array]


def _sides(random: np.random.Generator) -> Array:
    return 1 - 0.6 * random.random() * random.random(3)


def _blob(size: int, random: np.random.Generator) -> Array:
    return random.normal(size=(size, 3)) * _sides(random)


def _solid_box(size: int, random: np.random.Generator) -> Array:
    return random.random((size, 3)) * _sides(random)


def _solid_ball(size: int, random: np.random.Generator) -> Array:
    directions = random.normal(size=(size, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * np.cbrt(random.random((size, 1))) * _sides(random)


def _line(size: int, random: np.random.Generator) -> Array:
    width = 10 ** random.uniform(-5, -2)
    return random.random((size, 1)) * random.normal(size=3) + random.normal(0, width, (size, 3))


def _terrain(size: int, random: np.random.Generator) -> Array:
    """Rolling ground from above, with roofs and crowns."""
    places = random.random((size, 2))
    heights = 0.02 * np.sin(places @ random.normal(0, 4, (2, 3)) + random.normal(size=3)).sum(1)
    for _ in range(random.integers(3, 20)):
        covered = np.abs(places - random.random(2)).max(1) < random.uniform(0.03, 0.15)
        shares = random.random(size) if random.random() < 0.6 else np.ones(size)
        heights = np.where(covered, random.uniform(0.05, 0.35) * shares, heights)
    return np.column_stack([places, heights])


KINDS: tuple[Maker, ...] = (_blob, _solid_box, _solid_ball, _line, _terrain)
# Their points, over those that the network reads. A cloud that has more is sampled evenly, and
# one that has fewer is sparse: a network sees three different things.
DENSITIES = ((0.125, 0.5), (0.7, 1.2), (2.0, 8.0))


def make_non_object(
    kind: Maker,
    density: tuple[float, float],
    like: Sample,
    pipeline: Pipeline,
    random: np.random.Generator,
) -> Sample:
    """With the radius and the category of a true object, and its features in a random order."""
    size = max(MIN_POINTS, round(pipeline.points * random.uniform(*density)))
    points = np.roll(kind(size, random), AXES.index(pipeline.network_up) - 2, axis=1)
    points -= points.mean(0)
    radius = np.linalg.norm(like.points - like.points.mean(0), axis=1).max()
    points *= radius / np.linalg.norm(points, axis=1).max()
    sample = like.select(random.integers(len(like.points), size=size))
    return sample._replace(points=points.astype(np.float32))
