"""Clouds and meshes as PNG files, with a title, legends and a scale."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..names import Array
from .figures import DPI, figure_image, new_figure, save_figure
from .layers import Entry, layers, lids
from .raster import render
from .solid import Solid, camera, oblique_angles
from .view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Sizes are in pixels.
_WIDE_PANEL, _PANEL, _SMALL_PANEL = 700, 560, 280
_LINE, _GAP, _LETTER, _LEGEND_COLUMN = 22, 12, 9, 280
_MOST_IN_LEGEND, _LONGEST_NAME = 30, 28
_SIDE_BY_SIDE = ("Truth", "Errors")


class _Sheet:
    """A picture that grows downwards. Images keep their pixels, which Matplotlib would resample."""

    def __init__(self, width: int, title: str) -> None:
        self.width, self.bottom = width, _GAP
        self._figure = new_figure(1, 1)
        self._figure.set_layout_engine("none")
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        for line in textwrap.wrap(title, width // 12, max_lines=3):
            self.text(width / 2, self.bottom + _LINE / 2, line, size=12.5, ha="center")
            self.bottom += _LINE + 4

    def text(self, x: float, y: float, text: str, size: float = 10, ha: str = "left") -> None:
        self._axes.text(x, y, text, size=size, ha=ha, va="center")

    def panel(self, x: int, caption: str, image: Array) -> None:
        height, width, _ = image.shape
        top = self.bottom + _LINE + _GAP // 2
        self.text(x + width / 2, top - _LINE / 2, _short(caption, width // _LETTER), ha="center")
        self._axes.imshow(image, extent=(x, x + width, top + height, top), interpolation="none")

    def scale(self, x: int, width: int, length: float, unit: str | None) -> None:
        """A bar of a round length, under a panel of `width` pixels that spans `length`."""
        power = 10.0 ** math.floor(math.log10(length / 4))
        bar = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= length / 4)
        start, y = x + 2 * _GAP, self.bottom + _LINE / 2
        end = start + width * bar / length
        self._axes.plot([start, start, end, end], [y - 4, y + 2, y + 2, y - 4], "k", linewidth=1.2)
        self.text(end + 6, y, f"{bar:g} {unit or ('unit' if bar == 1 else 'units')}", size=9)

    def legend(self, x: int, width: int, lines: Sequence[tuple[Entry, str]]) -> int:
        """Each entry with a remark, in columns. Returns the height that they took."""
        shown = lines[:_MOST_IN_LEGEND]
        rows = math.ceil(len(shown) / max(1, width // _LEGEND_COLUMN))
        for number, (entry, remark) in enumerate(shown):
            column, row = divmod(number, rows)
            left, y = x + 2.5 * _GAP + column * _LEGEND_COLUMN, self.bottom + (row + 0.5) * _LINE
            self._axes.plot(left, y, "s", color=np.divide(entry.colour, 255), markersize=9)
            self.text(left + 14, y, _short(entry.name, _LONGEST_NAME - len(remark)) + remark, 9.5)
        if more := len(lines) - len(shown):
            self.text(x + 2 * _GAP, self.bottom + (rows + 0.5) * _LINE, f"and {more} more", 9.5)
            rows += 1
        return rows * _LINE

    def finished(self) -> "Figure":
        height = self.bottom + _GAP
        self._axes.set(xlim=(0, self.width), ylim=(height, 0), aspect="auto")
        self._figure.set_size_inches(self.width / DPI, height / DPI)
        return self._figure


def draw_cloud(path: Path, view: View) -> None:
    """From one side, and a scene also from above; beside its truth and errors, if it has them."""
    save_figure(_cloud_figure(view), path)


def cloud_image(view: View) -> Array:
    """What `draw_cloud` draws, as uint8 `[H, W, 3]`."""
    return figure_image(_cloud_figure(view))


def thumbnail(view: View, width: int, height: int) -> tuple[Array, Sequence[Entry]]:
    """uint8 `[H, W, 3]` in the view's main colours, and their legend."""
    solid = Solid.of(view)
    layer = layers(view, solid)[0]
    raster = render(solid, camera(*oblique_angles(view, solid)), width, height)
    return raster.painted(layer.colours), layer.legend


def _cloud_figure(view: View) -> "Figure":
    solid = Solid.of(view)
    main, *others = layers(view, solid)
    hidden = lids(main)
    covered = np.zeros(len(solid.rows), bool)
    for number, entry in enumerate(main.legend):
        if entry.name in hidden:
            covered |= main.values == number
    shown = [main, *(layer for layer in others if layer.name in _SIDE_BY_SIDE)]
    cameras = {"": camera(*oblique_angles(view, solid))}
    if view.scene:
        cameras[", from above"] = camera(0, 90)
    width = _WIDE_PANEL if len(shown) == 1 else _PANEL
    # A single layer's two looks share a row.
    rows = [list(cameras)] if len(shown) == 1 else [[name] for name in cameras]
    title = f"{view.title} ({solid.note})".strip() if solid.note else view.title
    sheet = _Sheet(width * len(shown) * len(rows[0]), title)
    for row in rows:
        height = max(_height(solid, cameras[look], width) for look in row)
        rasters = [render(solid.select(~covered), cameras[look], width, height) for look in row]
        for place, (look, raster) in enumerate(zip(row, rasters, strict=True)):
            for column, layer in enumerate(shown, place):
                sheet.panel(
                    column * width, layer.name + look, raster.painted(layer.colours[~covered])
                )
        sheet.bottom += height + _LINE + _GAP
        for place, raster in enumerate(rasters):
            sheet.scale(place * width, width, raster.width, view.unit)
        sheet.bottom += _LINE + _GAP // 2
    taken, room = 0, sheet.width if len(shown) == 1 else _LEGEND_COLUMN
    for column, layer in enumerate(shown):
        lines = [
            (entry, ", hidden" if layer is main and entry.name in hidden else _share(entry, view))
            for entry in layer.legend
        ]
        taken = max(taken, sheet.legend(column * width, room, lines))
    sheet.bottom += taken
    return sheet.finished()


def draw_gallery(path: Path, views: Sequence[View], title: str = "", columns: int = 4) -> None:
    """A small picture of each view under its title. Each row has a legend, if it has classes."""
    columns = min(columns, len(views))
    sheet = _Sheet(columns * _SMALL_PANEL, title)
    for start in range(0, len(views), columns):
        entries: dict[str, Entry] = {}
        for column, view in enumerate(views[start : start + columns]):
            image, legend = thumbnail(view, _SMALL_PANEL, _SMALL_PANEL - 30)
            sheet.panel(column * _SMALL_PANEL, view.title, image)
            entries |= {entry.name: entry for entry in legend}
        sheet.bottom += _SMALL_PANEL + _GAP // 2
        sheet.bottom += sheet.legend(0, sheet.width, [(entry, "") for entry in entries.values()])
    save_figure(sheet.finished(), path)


def _height(solid: Solid, camera: Array, width: int) -> int:
    """That of a panel which the solid fills, but no higher than wide."""
    across, upward, _ = np.ptp(solid.framed @ camera, axis=0)
    return width if upward >= across else max(round(width * upward / across), width // 4)


def _share(entry: Entry, view: View) -> str:
    share = entry.total / len(view.points)
    return ", under 0.1%" if share < 0.001 else f", {share:.1%}"


def _short(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"
