"""Matplotlib's figures, and the plots of training."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.files import replacing
from ..names import SCORE_NAMES, Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 110
_MOST_NAMED = 60


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    return Figure((width, height), dpi=DPI, layout="constrained")


def _with_plain_texts(figure: "Figure") -> "Figure":
    from matplotlib.text import Text

    for text in figure.findobj(Text):  # A dollar sign in a name is no formula.
        text.set_parse_math(False)
        text.set_text(_drawable(text.get_text()))
    return figure


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as temporary:
        _with_plain_texts(figure).savefig(temporary, format="png")


def figure_image(figure: "Figure") -> Array:
    """uint8 `[H, W, 3]`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(_with_plain_texts(figure))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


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


def draw_confusion(
    path: Path, confusion: list[list[int]], names: Sequence[str], title: str = "Validation split"
) -> None:
    """`names` are those of the columns, of which there may be more than true classes."""
    counts = np.array(confusion)
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    is_legible, letters = len(counts) <= _MOST_NAMED, len(_brief(counts.max()))
    cell = 0.1 + 0.065 * max(letters, 2) if is_legible else 0.05
    side = float(np.clip(2.5 + cell * len(names), 5, 22 if is_legible else 12))
    figure = new_figure(side + 1, side)
    axes = figure.add_subplot(title=title, xlabel="Predicted", ylabel="True")
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class", shrink=0.7
    )
    if is_legible:
        ticks = [_drawable(name)[:30] for name in names]  # Drawing sets their texts anew.
        axes.set_xticks(range(len(names)), ticks, rotation=90, fontsize=8)
        axes.set_yticks(range(len(counts)), ticks[: len(counts)], fontsize=8)
        style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
        style["size"] = 10 if len(names) <= 6 else 7
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 50 else "black"
            axes.text(column, row, _brief(counts[row, column]), color=colour, **style)
    save_figure(figure, path)


def _brief(count: int) -> str:
    if count < 100_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 10_000_000 else f"{count / 1e6:.0f}M"
