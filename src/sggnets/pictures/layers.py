"""The ways to colour a view: by prediction, truth, errors, confidence, own colours or height."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..io.classes import ASPRS_NAMES
from ..names import Array, name_key
from .colours import Colour, class_colours, rgb
from .solid import Solid
from .view import View

_UNLABELLED, _PLAIN = rgb("#dcdcdc"), rgb("#8fb8e0")
_VERDICTS = {"right": rgb("#c3d3e0"), "wrong": rgb("#f0281e"), "not scored": rgb("#f5e6b0")}
_CONFIDENCE_STEPS = (0.5, 0.7, 0.9)
_CONFIDENCES = {
    "under 50%": rgb("#c2186b"),
    "50 to 70%": rgb("#f57a36"),
    "70 to 90%": rgb("#fad96b"),
    "90% or more": rgb("#c3d3e0"),
}
_HEIGHTS = np.array([rgb(code) for code in ("#4a6fc4", "#35a9bd", "#62c97a", "#d5dd55", "#fff0a8")])


class Entry(NamedTuple):
    """A line of a legend. It counts the view's points or triangles, drawn or not."""

    name: str
    colour: Colour
    total: int


class Layer(NamedTuple):
    """A colour for each ball or triangle of a solid.

    Attributes:
        values: `[M]`, indexing `legend`; or without a legend, the colours' bytes `[M, 3]`.
        of_classes: The legend is one of classes.
    """

    name: str
    values: Array
    legend: Sequence[Entry] = ()
    of_classes: bool = False

    @property
    def colours(self) -> Array:
        if not self.legend:
            return self.values
        return np.array([entry.colour for entry in self.legend], np.uint8)[self.values]


def layers(view: View, solid: Solid) -> list[Layer]:
    """Those that the view has, the main one first."""
    found = [] if view.labels is None else _label_layers(view, view.labels, solid.rows)
    if view.colours is not None and np.ptp(view.colours, axis=0).any():
        colours = (255 * view.colours[solid.rows].clip(0, 1)).round().astype(np.uint8)
        found.append(Layer("Colour", colours))
    if solid.radii is None:
        return [*found, Layer("Shape", np.full((len(solid.rows), 3), _PLAIN, np.uint8))]
    return [*found, Layer("Height", _by_height(solid.points[:, 2]))]


def lids(layer: Layer) -> list[str]:
    """The classes that are hidden at first, since they would cover all the others."""
    names = [entry.name for entry in layer.legend]
    return [name for name in names if name_key(name) == "ceiling" and len(names) > 1]


def _label_layers(view: View, labels: Array, rows: Array) -> list[Layer]:
    names = [_spelt(name, view.asprs) for name in view.class_names]
    # A file has "2" where a model may have "2 ground".
    own = {name.split()[0]: name for name in names if name[:1].isdigit()}
    own |= {name_key(name): name for name in names}
    true_names = [own.get(name_key(name)) or _spelt(name, view.asprs) for name in view.truth_names]
    colours = class_colours(names, true_names)

    def layer(title: str, values: Array, legend: list[tuple[str, Colour]]) -> Layer:
        legend = [*legend, ("unlabelled", _UNLABELLED)]
        values = np.where(values < 0, np.int32(len(legend) - 1), values)
        counts = np.bincount(values)
        present = np.flatnonzero(counts)
        entries = [Entry(*legend[each], int(counts[each])) for each in present]
        return Layer(title, np.searchsorted(present, values[rows]), entries)

    def of_classes(title: str, values: Array, names: list[str]) -> Layer:
        legend = [(name, colours[name]) for name in names]
        return layer(title, values, legend)._replace(of_classes=True)

    found = [of_classes("Prediction" if view.predicted else "Labels", labels, names)]
    if view.truth is not None:
        found.append(of_classes("Truth", view.truth, true_names))
        numbers = {name: number for number, name in enumerate(names)}
        wanted = np.array([*(numbers.get(name, -1) for name in true_names), -1])[view.truth]
        if (wanted >= 0).any():
            verdicts = np.select([wanted < 0, wanted != labels], [2, 1], 0)
            found.append(layer("Errors", verdicts, list(_VERDICTS.items())))
    if view.confidence is not None:
        steps = np.where(labels < 0, -1, np.digitize(view.confidence, _CONFIDENCE_STEPS))
        found.append(layer("Confidence", steps, list(_CONFIDENCES.items())))
    return found


def _spelt(name: str, asprs: bool) -> str:
    return f"{name} {ASPRS_NAMES[name]}" if asprs and name in ASPRS_NAMES else name


def _by_height(heights: Array) -> Array:
    low, high = np.quantile(heights, [0.01, 0.99])
    steps = np.linspace(low, high, len(_HEIGHTS))
    return np.stack([np.interp(heights, steps, each) for each in _HEIGHTS.T], 1).astype(np.uint8)
