"""Shared type names, the fixed vocabularies of options, and their check."""

import unicodedata
from collections.abc import Collection
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from .errors import InputError

Array = np.ndarray[Any, Any]
TaskName = Literal["classification", "part-segmentation", "scene-segmentation"]
Axis = Literal["x", "y", "z"]
Rotation = Literal["none", "z", "so3"]
Feature = Literal["normals", "colour", "intensity", "returns", "position"]
# What the codes in LAS's classification field are: the standard's, or the data's own.
LasClasses = Literal["asprs", "own"]
Unit = Literal["mm", "cm", "m", "in", "ft"]


class TaskKind(NamedTuple):
    """What a network must know of its task. The rest is in `sggnets.tasks`."""

    per_point: bool  # It labels each point, not each cloud.
    categories: bool = False  # It may be told the kind of object.
    scenes: bool = False  # It sees tiles of a scene, at their true size.


TASK_KINDS: dict[TaskName, TaskKind] = {
    "classification": TaskKind(per_point=False),
    "part-segmentation": TaskKind(per_point=True, categories=True),
    "scene-segmentation": TaskKind(per_point=True, scenes=True),
}
TASKS: tuple[TaskName, ...] = get_args(TaskName)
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
LIST_OPTIONS = ("features", "ignore_labels", "merge_labels", "hold_out")
# What a network may read of one cloud.
MIN_POINTS, MOST_POINTS = 32, 65536
# In the order in which networks read them.
FEATURE_CHANNELS: dict[Feature, int] = {
    "normals": 3,
    "colour": 3,
    "intensity": 1,
    "returns": 2,
    "position": 3,
}
METRES: dict[Unit, float] = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254, "ft": 0.3048}


def name_key(name: str) -> str:
    """Equal for two spellings of one class: in another letter case or Unicode form."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise InputError(
            f"unknown {what} {value!r}: expected one of {', '.join(map(str, choices))}"
        )
