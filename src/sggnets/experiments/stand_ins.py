"""Made-up clouds to time a run on, where its benchmark is not downloaded yet."""

import numpy as np

from ..data.benchmarks import s3dis, shapenetpart
from ..data.dataset import Dataset, Split
from ..names import FEATURE_CHANNELS, TASK_KINDS, Array, Feature, TaskName
from ..pipeline.batch import Sample
from ..pipeline.tiles import sort_by_x
from ..training.config import TrainConfig
from .costs import ellipsoids

_OBJECT_POINTS = 2048
# S3DIS has about 6,000 square metres in 272 rooms.
_ROOM_SIZE, _ROOM_POINTS, _ROOMS = (4.7, 4.7, 3.0), 200_000, 4


def stand_in(task: TaskName, config: TrainConfig) -> Dataset:
    """A batch of objects, or a few rooms, as both splits. The labels mean nothing."""
    random, kind = np.random.default_rng(0), TASK_KINDS[task]
    features: tuple[Feature, ...] = config.features or (("colour",) if kind.scenes else ())
    channels = sum(FEATURE_CHANNELS[name] for name in features)

    def sample(points: Array, number: int) -> Sample:
        values = random.random((len(points), channels), np.float32) if features else None
        labels = random.integers(2, size=len(points)) if kind.per_point else np.array(number % 2)
        return Sample(points, values, labels, category=0 if kind.categories else None)

    if kind.scenes:
        names = s3dis.CLASS_NAMES
        samples = [sort_by_x(sample(_room(random), number)) for number in range(_ROOMS)]
    else:
        names = shapenetpart.CLASS_NAMES if kind.categories else ["even", "odd"]
        clouds = ellipsoids(max(config.batch_size, 2), _OBJECT_POINTS).numpy()
        samples = [sample(points, number) for number, points in enumerate(clouds)]
    splits = dict.fromkeys(("train", "test"), Split(samples))
    parts = shapenetpart.PARTS if kind.categories else {}
    return Dataset("stand-in", task, list(names), splits, "z", features, parts, benchmark=True)


def _room(random: np.random.Generator) -> Array:
    """The six sides of a box."""
    points = random.random((_ROOM_POINTS, 3))
    rows, axes = np.arange(_ROOM_POINTS), random.integers(3, size=_ROOM_POINTS)
    points[rows, axes] = points[rows, axes].round()
    return (points * _ROOM_SIZE).astype(np.float32)
