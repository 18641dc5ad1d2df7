"""What a picture is to show."""

from collections.abc import Sequence
from typing import NamedTuple

from ..names import Array, Axis


class View(NamedTuple):
    """A cloud or mesh to draw: coloured by its labels, else by its own colours, else by height.

    Attributes:
        points: `[N, 3]`; or for a mesh `[N, 3, 3]`, the corners of each triangle.
        labels: `[N]`, indexing `class_names`; negative if unlabelled.
        colours: `[N, 3]`, from 0 to 1.
        predicted: The labels are a model's.
        confidence: `[N]`: that of the predictions.
        truth: `[N]`, indexing `truth_names`: what the predictions are judged against.
        asprs: A class that is named by a bare number has LAS's meaning of that number.
        unit: That of the coordinates, if it is known.
        scene: It is also drawn from above.
    """

    points: Array
    title: str = ""
    labels: Array | None = None
    class_names: Sequence[str] = ()
    colours: Array | None = None
    up: Axis = "z"
    predicted: bool = False
    confidence: Array | None = None
    truth: Array | None = None
    truth_names: Sequence[str] = ()
    asprs: bool = False
    unit: str | None = None
    scene: bool = False

    @property
    def is_mesh(self) -> bool:
        return self.points.ndim == 3
