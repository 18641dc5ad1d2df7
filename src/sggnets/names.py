"""Shared type names, the fixed vocabularies of options, and their check."""

from collections.abc import Collection
from typing import Any, Literal, get_args

import numpy as np

from .errors import InputError

Array = np.ndarray[Any, Any]
Task = Literal["classification", "part-segmentation", "scene-segmentation"]
Axis = Literal["x", "y", "z"]
Rotation = Literal["none", "z", "so3"]
Feature = Literal["normals", "colour", "intensity", "position"]
Unit = Literal["mm", "cm", "m", "in", "ft"]

TASKS: tuple[Task, ...] = get_args(Task)
AXES: tuple[Axis, ...] = get_args(Axis)
ROTATIONS: tuple[Rotation, ...] = get_args(Rotation)
PROTOCOL_NAMES = {"none": "none", "z": "z", "so3": "SO3"}
SCORE_NAMES = {
    "accuracy": "overall accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "class_miou": "class mIoU",
    "instance_miou": "instance mIoU",
    "miou": "mIoU",
}
# Each task's scores, of which papers compare the first.
HEADLINES = {
    "classification": ("accuracy", "mean_class_accuracy"),
    "part-segmentation": ("class_miou", "instance_miou", "accuracy"),
    "scene-segmentation": ("miou", "mean_class_accuracy", "accuracy"),
}
# What a network may read of one cloud.
MIN_POINTS, MOST_POINTS = 32, 65536
# In the order in which networks read them.
FEATURE_CHANNELS: dict[Feature, int] = {"normals": 3, "colour": 3, "intensity": 1, "position": 3}
METRES: dict[Unit, float] = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254, "ft": 0.3048}


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise InputError(
            f"unknown {what} {value!r}: expected one of {', '.join(map(str, choices))}"
        )
