"""Which class each of a file's label values is: merged, unlabelled, or LAS's."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError
from ..io.classes import GROUND, NEVER_CLASSIFIED
from ..io.cloud import Cloud
from ..names import AXES, Array, Axis, name_key
from ..pipeline.batch import IGNORED
from ..pipeline.pipeline import Pipeline
from .dataset import Request

_UNLABELLED = ("nan", "")
# In ASPRS's codes, none of these lies under the ground, as water and noise may.
_OVER_GROUND = (0, 1, 3, 4, 5, 6)
_POINTS_PER_PILLAR, _FEWEST_PILLARS = 32, 8


def parse_merges(entries: Iterable[str]) -> dict[str, str]:
    """The class of each label, from entries such as 3,4,5=5 and 3+4+5=vegetation."""
    merged: dict[str, str] = {}
    for entry in entries:
        labels, _, name = (part.strip() for part in entry.partition("="))
        keys = [name_key(label) for label in re.split("[,+]", labels)]
        if not (name and all(keys)) or "=" in name:
            raise InputError(f"`merge_labels` has {entry}; expected the like of 3,4,5=5")
        for key in keys:
            if merged.setdefault(key, name) != name:
                raise InputError(f"`merge_labels` puts {key} in both {merged[key]} and {name}")
    for name in merged.values():
        if name_key(other := merged.get(name_key(name), name)) != name_key(name):
            raise InputError(f"`merge_labels` merges into {name}, which it merges into {other}")
    return merged


def unlabelled(pipeline: Pipeline, request: Request) -> set[str]:
    """The keys of the label values that stand for no class."""
    keys = {*_UNLABELLED, *map(name_key, request.ignore_labels or ())}
    merged, zero = pipeline.merged_labels, str(NEVER_CLASSIFIED)
    if pipeline.las_classes == "asprs" and zero not in merged:
        keys.add(zero)
    return keys | {label for label, name in merged.items() if name_key(name) in keys}


def label_numbers(
    class_names: Sequence[str], pipeline: Pipeline, request: Request, *, per_point: bool
) -> dict[str, int]:
    """The class number of each label value, by its name or its name's key."""
    numbers = {name_key(name): number for number, name in enumerate(class_names)}
    numbers |= {name: number for number, name in enumerate(class_names)}
    for merged in (pipeline.merged_labels, parse_merges(request.merge_labels or ())):
        numbers |= {
            label: numbers[name_key(name)]
            for label, name in merged.items()
            if name_key(name) in numbers
        }
    if per_point:
        ignored = [*unlabelled(pipeline, request), *(request.ignore_labels or ())]
        numbers |= dict.fromkeys(ignored, IGNORED)
    return numbers


def is_ground_raised(cloud: Cloud, up: Axis) -> bool | None:
    """Whether class 2 stands on another class, as no ground does. None if the file cannot tell."""
    classes = cloud.asprs_classes
    if classes is None or not (classes == GROUND).any():
        return None
    heights, places = cloud.points[:, AXES.index(up)], np.delete(cloud.points, AXES.index(up), 1)
    low, high = np.quantile(places, [0.01, 0.99], axis=0)
    width = np.sqrt(np.prod(high - low) * _POINTS_PER_PILLAR / len(places))
    if not width > 0:
        return None
    cells = np.floor((places - low) / width)
    found, pillars = np.unique(cells[:, 0] * 2**24 + cells[:, 1], return_inverse=True)

    def mean_heights(code: int) -> Array:
        own = classes == code
        counts = np.bincount(pillars[own], minlength=len(found))
        sums = np.bincount(pillars[own], heights[own], len(found))
        return sums / np.where(counts > 0, counts, np.nan)

    ground, verdicts = mean_heights(GROUND), []
    for code in _OVER_GROUND:
        if np.mean(classes == code) > 0.02:  # A rarer one may be noise under the ground.
            rises = ground - mean_heights(code)
            if len(rises := rises[~np.isnan(rises)]) >= _FEWEST_PILLARS:
                verdicts.append(np.mean(rises > 0) > 0.8)
    return any(verdicts) if verdicts else None
