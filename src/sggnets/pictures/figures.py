"""PNG pictures of clouds and of training."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..io.files import replacing
from ..names import AXES, SCORE_NAMES, Array, Axis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNLABELLED = "#b0b0b0"
_COLOURS = [
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#d62728",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#17becf",
    "#bcbd22",
    "#393b79",
    "#aec7e8",
    "#ffbb78",
    "#98df8a",
    "#ff9896",
    "#c5b0d5",
    "#c49c94",
    "#f7b6d2",
    "#9edae5",
    "#dbdb8d",
    "#637939",
]
_MOST_POINTS, _MOST_IN_LEGEND = 150_000, 30
# The frame leaves out this share of the points on each side, then grows by this share of its size.
_OUTSIDE_SHARE, _MARGIN, _FEWEST_TO_FRAME = 0.025, 0.5, 20


class View(NamedTuple):
    """A cloud to draw: coloured by its labels, else by its own colours, else by height."""

    points: Array  # [N, 3]
    title: str = ""
    labels: Array | None = None  # [N], indexing `class_names`; negative if unlabelled
    class_names: Sequence[str] = ()
    colours: Array | None = None  # [N, 3], from 0 to 1
    up: Axis = "z"

    def for_drawing(self) -> "View":
        """Thinned, without points that lie far outside, centred, and with z up."""
        rows = np.arange(len(self.points))
        if len(rows) > _MOST_POINTS:
            rows = np.random.default_rng(0).choice(len(rows), _MOST_POINTS, replace=False)
        framed = _in_frame(self.points[rows])
        left_out = "" if framed.all() else " (far points left out)"
        rows = rows[framed]
        points = np.roll(self.points[rows], 2 - AXES.index(self.up), axis=1)
        return self._replace(
            title=self.title and self.title + left_out,
            points=points - (points.min(axis=0) + points.max(axis=0)) / 2,
            labels=None if self.labels is None else self.labels[rows],
            colours=None if self.colours is None else self.colours[rows],
            up="z",
        )

    def legend(self) -> list[tuple[int, str, str]]:
        """The number, name and colour of each label that is present."""
        return [
            (n, "unlabelled", UNLABELLED) if n < 0 else (n, self.class_names[n], label_colour(n))
            for n in ([] if self.labels is None else np.unique(self.labels).tolist())
        ]


def _in_frame(points: Array) -> Array:
    """bool `[N]`: the points near the box that holds most of them."""
    distinct = np.unique(points, axis=0)  # A sensor can write one value for half of its points.
    low = np.quantile(distinct, _OUTSIDE_SHARE, axis=0, method="higher")
    high = np.quantile(distinct, 1 - _OUTSIDE_SHARE, axis=0, method="lower")
    margin = _MARGIN * (high - low).max()
    framed = ((low - margin <= points) & (points <= high + margin)).all(axis=1)
    return framed if len(distinct) >= _FEWEST_TO_FRAME else np.ones_like(framed)


def label_colour(label: int) -> str:
    return _COLOURS[label % len(_COLOURS)]


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    return Figure((width, height), dpi=110, layout="constrained")


def save_figure(figure: "Figure", path: Path) -> None:
    from matplotlib.text import Text

    for text in figure.findobj(Text):  # A dollar sign in a name is no formula.
        text.set_parse_math(False)
        text.set_text(_drawable(text.get_text()))
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png")


def _drawable(text: str) -> str:
    """With the code of each letter that the fonts lack, for which Matplotlib would warn."""
    from matplotlib import font_manager, rcParams

    if text.isascii() and text.isprintable():
        return text
    families = (font_manager.FontProperties(family=[name]) for name in rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    return "".join(
        letter
        if letter == "\n" or any(font.get_char_index(ord(letter)) for font in fonts)
        else letter.encode("unicode_escape").decode()
        for letter in text
    )


def draw_clouds(path: Path, views: Sequence[View], title: str = "", columns: int = 4) -> None:
    """Each cloud from above and to one side, far points first."""
    from matplotlib.lines import Line2D

    columns = min(columns, len(views))
    rows, side = math.ceil(len(views) / columns), 6.5 if len(views) == 1 else 2.6
    figure = new_figure(side * columns + 1.5 * (len(views) == 1), side * rows + 0.3)
    figure.suptitle(title)
    turn, tilt = math.radians(35), math.radians(25)
    right = np.array([math.cos(turn), math.sin(turn), 0])
    toward = np.array([math.sin(turn), -math.cos(turn), math.tan(tilt)]) * math.cos(tilt)
    legend: dict[str, str] = {}
    for number, view in enumerate(map(View.for_drawing, views), 1):
        x, y, depth = (view.points @ np.stack([right, np.cross(toward, right), toward], 1)).T
        order, colours = np.argsort(depth), view.points[:, 2]
        if view.labels is not None:
            palette = np.array([*map(label_colour, range(len(view.class_names))), UNLABELLED])
            colours = palette[view.labels]
        elif view.colours is not None:
            colours = view.colours.clip(0, 1)
        axes = figure.add_subplot(rows, columns, number, title=view.title)
        size = np.clip(900 * side**2 / len(x), 0.5, 4 * side)
        axes.scatter(x[order], y[order], size, colours[order], linewidths=0)
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_axis_off()
        axes.title.set_fontsize(10)
        legend |= {name: colour for _, name, colour in view.legend()}
    if entries := list(legend.items())[:_MOST_IN_LEGEND]:
        marks = [Line2D([], [], color=colour, marker="o", linestyle="") for _, colour in entries]
        figure.legend(
            marks, [name for name, _ in entries], loc="outside right center", frameon=False
        )
    save_figure(figure, path)


def draw_curves(path: Path, history: list[dict[str, Any]]) -> None:
    figure = new_figure(9, 3.5)
    left, right = (
        figure.add_subplot(1, 2, 1, title="Training loss"),
        figure.add_subplot(1, 2, 2, title="Score (%)"),
    )
    epochs = [record["epoch"] for record in history]
    left.plot(epochs, [record["loss"] for record in history], marker=".")
    curves = {"train_accuracy": "training accuracy"}
    if "validation" in history[0]:
        curves["validation"] = f"validation {SCORE_NAMES[history[0]['metric']]}"
    for key, name in curves.items():
        right.plot(epochs, [100 * record[key] for record in history], marker=".", label=name)
    right.legend(frameon=False)
    for axes in (left, right):
        axes.set_xlabel("Epoch")
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    save_figure(figure, path)


def draw_confusion(path: Path, confusion: list[list[int]], names: Sequence[str]) -> None:
    counts = np.array(confusion)
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    side = float(np.clip(2.5 + 0.22 * len(names), 5, 16))
    figure = new_figure(side + 1, side)
    axes = figure.add_subplot(title="Validation split", xlabel="Predicted", ylabel="True")
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class", shrink=0.7
    )
    if len(names) <= 60:
        ticks = [_drawable(name)[:30] for name in names]  # Drawing sets their texts anew.
        axes.set_xticks(range(len(names)), ticks, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), ticks, fontsize=8)
    for row, column in np.argwhere(shares >= 0.5) if len(names) <= 15 else []:
        colour = "white" if shares[row, column] > 50 else "black"
        axes.text(column, row, f"{shares[row, column]:.0f}", color=colour, ha="center", va="center")
    save_figure(figure, path)
