"""A page of a run's wrong answers, in one file that needs no network."""

import os
from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from ..io.progress import printable, progress_bar
from ..names import Array
from .page import write_filled
from .png import cloud_image, thumbnail
from .view import View

_MOST_CARDS, _MOST_CONFUSIONS, _MOST_IN_MATRIX, _THUMBNAIL = 3000, 12, 60, 200


class Card(NamedTuple):
    """One wrong file.

    Attributes:
        lines: Each has a name and a figure.
        cells: Those of the confusion matrix that show it when they are picked.
        view: What to draw, or what reads it.
    """

    file: str
    verdict: str
    lines: Sequence[tuple[str, str]]
    cells: Sequence[tuple[int, int]]
    view: View | Callable[[], View] | None


def write_error_page(
    path: Path,
    heading: tuple[str, str],
    names: Sequence[str],
    counts: Array,
    confusions: Sequence[tuple[int, int, int]],
    cards: Sequence[Card],
    *,
    per_point: bool,
) -> None:
    """Its size is bounded: of very many cards, it has the first and those with a view.

    Args:
        heading: A title, and a line of scores.
        names: Of the columns of `counts`, whose rows are the true classes.
        confusions: The commonest first, as a true class, an answer and a count.
    """
    listed = [card for place, card in enumerate(cards) if place < _MOST_CARDS or card.view]
    # The folder that all are in would only take room.
    shared = os.path.commonpath([Path(card.file).parent for card in listed] or [Path()])
    with progress_bar() as bar:
        described = [
            _described(card, shared, per_point) for card in bar.track(listed, description="Drawing")
        ]
    data = {
        "title": printable(heading[0]),
        "scores": printable(heading[1]),
        "perPoint": per_point,
        "names": [printable(name) for name in names],
        "counts": counts.tolist() if len(counts) <= _MOST_IN_MATRIX else None,
        "confusions": confusions[:_MOST_CONFUSIONS],
        "folder": printable(shared),
        "total": len(cards),
        "cards": described,
    }
    write_filled(path, "errors.html", "errors.js", data)


def _described(card: Card, folder: str, per_point: bool) -> dict[str, Any]:
    described: dict[str, Any] = {
        "file": printable(card.file.removeprefix(folder + os.sep)),
        "verdict": printable(card.verdict),
        "lines": [(printable(name), figure) for name, figure in card.lines],
        "cells": card.cells,
    }
    if card.view is not None:
        view = card.view() if callable(card.view) else card.view
        image = cloud_image(view) if per_point else thumbnail(view, _THUMBNAIL, _THUMBNAIL)[0]
        described["picture"] = _as_address(image)
    return described


def _as_address(image: Array) -> str:
    from PIL import Image

    Image.fromarray(image).save(file := BytesIO(), "webp", quality=80, method=2)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"
