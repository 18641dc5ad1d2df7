"""An experiment's record as a table, a plot or pictures."""

from pathlib import Path
from statistics import mean, stdev
from typing import Any, cast

import torch

from ..inference.predictor import load
from ..names import PROTOCOL_NAMES
from ..pictures.colours import label_colour
from ..pictures.figures import new_figure, save_figure
from ..pictures.png import draw_gallery
from ..pictures.view import View
from ..pipeline.rotations import random_rotations
from ..tasks import Segmentation
from .catalogue import Cell
from .store import Store

_DECIMALS = {"parameters": 2, "operations": 2, "seconds": 3, None: 1}


def protocol(cell: Cell) -> str:
    return f"{PROTOCOL_NAMES[cell.rotation]}/{PROTOCOL_NAMES[cell.test]}"


def _rows(record: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    rows: dict[str, list[dict[str, Any]]] = {}
    for cell in record["cells"]:
        rows.setdefault(cell["row"], []).append(cell)
    return rows


def _entry(cell: dict[str, Any], seeds: int) -> str:
    values, decimals = cell["ours"], _DECIMALS[cell["cost"]]
    text = f"{mean(values):.{decimals}f}" if values else "not run"
    text += f" ± {stdev(values):.{decimals}f}" if len(values) > 1 else ""
    text += f", {len(values)} of the seeds" if 0 < len(cell["runs"]) < seeds else ""
    return text if cell["paper"] is None else f"{text} ({cell['paper']:.{decimals}f})"


def _heading(record: dict[str, Any]) -> str:
    reduced = " (REDUCED: not the paper's schedule)" if record["changes"] else ""
    return record["title"] + reduced


def markdown(record: dict[str, Any]) -> str:
    rows = _rows(record)
    table = [["Model", *(cell["column"] for cell in next(iter(rows.values())))]]
    table += [
        [name, *(_entry(cell, len(record["seeds"])) for cell in cells)]
        for name, cells in rows.items()
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table]
    notes = ["The paper's figures are in brackets."]
    if record["runs"]:
        seeds = ", ".join(map(str, record["seeds"]))
        several = f"Mean ± standard deviation over seeds {seeds}."
        notes.append(several if len(record["seeds"]) > 1 else f"Seed {seeds}.")
        notes.append(f'"z" turns {record["z"]}.')
    if changes := ", ".join(f"{key} = {value}" for key, value in record["changes"].items()):
        notes.append(f"Changed: {changes}.")
    return "\n".join([f"{record['experiment']}. {_heading(record)}", "", *lines, "", *notes, ""])


def plot(path: Path, record: dict[str, Any], axis: str) -> None:
    """A backbone and its SGG form share a colour."""
    figure = new_figure(7.5, 4.2)
    axes = figure.add_subplot(title=_heading(record), xlabel=axis, ylabel="Accuracy, %")
    for number, (name, cells) in enumerate(_rows(record).items()):
        colour, line = label_colour(number // 2), "o-" if name.startswith("sgg-") else "o--"
        ours = {float(cell["column"]): mean(cell["ours"]) for cell in cells if cell["ours"]}
        paper = {float(cell["column"]): cell["paper"] for cell in cells if cell["paper"]}
        if ours:
            axes.plot(list(ours), list(ours.values()), line, color=colour, label=name, markersize=4)
        if ours and paper:
            label = f"{name} in the paper, SO3/SO3"
            axes.plot(list(paper), list(paper.values()), "*", color=colour, label=label)
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    save_figure(figure, path)


def draw_parts(path: Path, record: dict[str, Any], cells: list[Cell], store: Store) -> None:
    """The first test shape of each category, labelled in a random pose and drawn upright."""
    dataset, views = store.test_set(cells[0]), []
    runs = {cell.model: load(store.run_folder(cell, record["seeds"][0])) for cell in cells}
    generator, kinds = torch.Generator().manual_seed(0), list(dataset.parts)
    for category in dict.fromkeys(str(cell.category) for cell in cells):
        samples = dataset.splits["test"].samples
        shape = next((each for each in samples if each.category == kinds.index(category)), None)
        if shape is None:
            continue
        turned = shape.points @ random_rotations(1, cells[0].test, "z", generator)[0].numpy()
        labels = {"truth": shape.labels}
        for name, run in runs.items():
            labels[name] = cast(Segmentation, run.predict(turned, category=category)).labels
        views += [
            View(shape.points, name, each, dataset.class_names, up=dataset.up or "z")
            for name, each in labels.items()
        ]
    if views:
        draw_gallery(path, views, _heading(record), columns=1 + len(runs))
