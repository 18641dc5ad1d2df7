"""Made-up clouds that are no object's surface.

A network has never seen their like, and may place them amid a class: a blob among the plants.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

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


def _terrain(size: int, random: np.random.Generator, *, roofs: float, things: int) -> Array:
    """Rolling ground from above, with about so many things on it: a share of roofs, and trees."""
    places = random.random((size, 2)) * [1, random.uniform(0.7, 1)]
    heights = 0.01 * np.sin(places @ random.normal(0, 4, (2, 3)) + random.normal(size=3)).sum(1)
    tallest = random.uniform(0.15, 0.4)
    for _ in range(1 + random.poisson(things)):
        offsets, height = places - random.random(2), tallest * random.uniform(0.3, 1)
        if random.random() < roofs:
            covered = (np.abs(offsets) < random.uniform(0.05, 0.2, 2)).all(1)
            on_wall = random.random(size) < 0.1
            shares = np.where(on_wall, random.random(size), 1 - np.abs(offsets[:, 0]))
        else:
            covered = np.linalg.norm(offsets, axis=1) < random.uniform(0.04, 0.15)
            covered &= random.random(size) < 0.7  # The other pulses reach the ground.
            shares = random.beta(3, 1.5, size)
        heights = np.where(covered, height * shares, heights)
    return np.column_stack([places, heights])


def _street(size: int, random: np.random.Generator) -> Array:
    """A road from a vehicle, with the walls and trees beside it."""
    points = random.normal(size=(size, 3)) * [0, 0.04, 0.001]
    points[:, 0] = random.random(size)
    count = random.integers(4, 14)
    owners = random.integers(2 * count, size=size)
    for number in range(count):
        shape = (np.count_nonzero(owners == number), 3)
        place, height = [random.random(), random.normal(0, 0.15), 0], random.uniform(0.05, 0.3)
        if random.random() < 0.5:
            thing = random.random(shape) * [random.uniform(0.05, 0.3), 0.002, height]
        else:
            thing = random.normal([0, 0, height / 2], height / 6, shape)
        points[owners == number] = place + thing
    return points


# Their points, over those that the network reads. A cloud that has more is sampled evenly, and
# one that has fewer is sparse: a network sees three different things.
_SPARSE, _USUAL, _DENSE = (0.125, 0.5), (0.7, 1.2), (2.0, 8.0)
_SCENES: tuple[Maker, ...] = (
    partial(_terrain, roofs=0.3, things=4),
    partial(_terrain, roofs=0.3, things=14),
    partial(_terrain, roofs=0.8, things=10),
    partial(_terrain, roofs=0.0, things=40),
    _street,
)
KINDS: list[tuple[Maker, tuple[float, float]]] = [
    *product((_blob, _solid_box), (_SPARSE, _USUAL, _DENSE)),
    *product((_solid_ball, _line), (_USUAL, _DENSE)),
    *product(_SCENES, [_DENSE]),
]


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
