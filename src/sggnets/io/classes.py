"""How a run's classes are coded in files, and what ASPRS calls the codes of LAS."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..names import LasClasses

CLASSIFICATION = "classification"
# Where a copy whose classification field holds the predictions keeps the earlier classes.
ORIGINAL_CLASSES = "original_classification"
NEVER_CLASSIFIED, UNCLASSIFIED, GROUND, NOISE = 0, 1, 2, 7
# As of LAS 1.4. Codes 8 and 12 are reserved there, and have the meanings of earlier versions.
ASPRS_NAMES = {
    "0": "never classified",
    "1": "unclassified",
    "2": "ground",
    "3": "low vegetation",
    "4": "medium vegetation",
    "5": "high vegetation",
    "6": "building",
    "7": "low noise",
    "8": "model key point",
    "9": "water",
    "10": "rail",
    "11": "road surface",
    "12": "overlap",
    "13": "wire guard",
    "14": "wire conductor",
    "15": "transmission tower",
    "16": "wire connector",
    "17": "bridge deck",
    "18": "high noise",
    "19": "overhead structure",
    "20": "ignored ground",
    "21": "snow",
    "22": "temporal exclusion",
}


def is_code(name: str) -> bool:
    return re.fullmatch(r"0|-?[1-9]\d{0,8}", name) is not None


@dataclass(frozen=True)
class Coding:
    """What the training files' labels were.

    Attributes:
        las_classes: Set if they were LAS's classification field.
        merged: For each label that was merged, its class's name.
        noise: The LAS classes that are noise.
    """

    las_classes: LasClasses | None = None
    merged: Mapping[str, str] = field(default_factory=dict)
    noise: Sequence[int] = ()

    def codes(self, class_names: Sequence[str]) -> list[int] | None:
        """None if the labels are words. A class that was merged into a word has its first code."""
        first = {name: label for label, name in reversed(list(self.merged.items()))}
        labels = [name if is_code(name) else first.get(name, name) for name in class_names]
        return list(map(int, labels)) if all(map(is_code, labels)) else None

    def display_names(self, class_names: Sequence[str]) -> dict[str, str]:
        """What people are shown for each class, such as "2 ground"."""
        known = ASPRS_NAMES if self.las_classes == "asprs" else {}
        return {name: f"{name} {known[name]}" if name in known else name for name in class_names}
