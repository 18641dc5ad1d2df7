"""Matplotlib's figures, and the plots of training."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.files import replacing
from ..names import SCORE_NAMES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 110


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    return Figure((width, height), dpi=DPI, layout="constrained")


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
