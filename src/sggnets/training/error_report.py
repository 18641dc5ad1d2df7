"""The files of `evaluate`'s `out`: a confusion matrix, a table of the wrong files, and a page."""

import os
from collections.abc import Iterable, Sequence
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.files import check_new, write_atomically, writing
from ..io.spreadsheet import write_rows
from ..names import Array
from ..pictures.error_page import Card, write_error_page
from ..pictures.figures import draw_confusion
from ..runs.config import RunConfig
from .baseline import in_turns
from .mistakes import TOP, WrongClass, WrongPoints, commonest_confusions, worst_first

PAGE, ERRORS = "errors.html", "errors.csv"
CONFUSION_PICTURE, CONFUSION_TABLE = "confusion.png", "confusion.csv"
_NO_LABEL = "no label"
# Pictures go to the surest errors, and to each confusion in turn.
_SUREST, _IN_TURNS = 60, 260


def check_place(out: Path, data: object, overwrite: bool) -> None:
    """Before the work, not after it."""
    for name in (PAGE, ERRORS, CONFUSION_PICTURE, CONFUSION_TABLE):
        check_new(out / name, overwrite)
    existing = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing}: expected a folder; choose another `out`")
    is_folder = isinstance(data, str | PathLike) and Path(data).is_dir()
    if is_folder and out.resolve().is_relative_to(Path(str(data)).resolve()):
        raise InputError(
            f"{out}: in the data's folder, its tables would be taken for clouds; "
            "choose another `out`"
        )


def write_report(
    out: Path,
    run: RunConfig,
    heading: tuple[str, str],
    counts: Array,
    mistakes: tuple[list[WrongClass], list[WrongPoints]],
) -> None:
    """`counts` is a tally's confusion matrix; `heading` is a title and a line of scores."""
    per_point, names = run.task.kind.per_point, [*run.display_names.values(), _NO_LABEL]
    if not counts[:, -1].any():
        counts = counts[:, :-1]
    if per_point:
        table, cards = _of_points(worst_first(mistakes[1], run.task.kind.scenes), names)
    else:
        table, cards = _of_classes(mistakes[0], names)
    names, counted = names[: counts.shape[1]], "points" if per_point else "clouds"
    matrix = [[name, *row] for name, row in zip(names, counts.tolist(), strict=False)]
    with writing(path := out / ERRORS):
        _write_table(path, table)
    with writing(path := out / CONFUSION_TABLE):
        _write_table(path, [["true", *names], *matrix])
    with writing(path := out / CONFUSION_PICTURE):
        draw_confusion(path, counts.tolist(), names, f"Counts of {counted}")
    with writing(path := out / PAGE):
        write_error_page(
            path, heading, names, counts, commonest_confusions(counts), cards, per_point=per_point
        )


def _write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    write_rows(text := StringIO(), rows)
    write_atomically(path, text.getvalue().encode())


def _header(*columns: str) -> list[str]:
    return [f"{column}_{rank}" for rank in range(1, TOP + 1) for column in columns]


def _filled(rows: list[list[Any]]) -> list[list[Any]]:
    return [row + [""] * (len(rows[0]) - len(row)) for row in rows]


def _of_classes(wrong: list[WrongClass], names: list[str]) -> tuple[list[list[Any]], list[Card]]:
    """The surest first, since those are the likeliest to be labelled wrongly."""
    wrong = sorted(wrong, key=lambda each: (-each.top[0][1], each.file))
    pairs = [(each.truth, each.top[0][0]) for each in wrong]
    drawn = {*range(_SUREST), *in_turns(pairs, shuffle=False)[:_IN_TURNS]}
    rows: list[list[Any]] = [
        ["file", "true", *_header("class", "probability"), "true_probability", "known"]
    ]
    cards = []
    for number, (each, pair) in enumerate(zip(wrong, pairs, strict=True)):
        top = [cell for label, share in each.top for cell in (names[label], round(share, 4))]
        top += [""] * (2 * TOP - len(top))
        known = "true" if each.known else "false"
        rows.append([each.file, names[each.truth], *top, round(each.true_probability, 4), known])
        lines = [(names[label], f"{share:.0%}") for label, share in each.top]
        if not each.known:
            lines.append(("Refused as unknown", ""))
        view = each.view if number in drawn else None
        cards.append(Card(each.file, f"True: {names[each.truth]}", lines, [pair], view))
    return rows, cards


def _of_points(wrong: list[WrongPoints], names: list[str]) -> tuple[list[list[Any]], list[Card]]:
    rows: list[list[Any]] = [
        ["file", "points", "wrong", "accuracy", "miou", *_header("true", "predicted", "points")]
    ]
    cards = []
    for each in wrong:
        share = each.wrong / each.points
        named = [(names[row], names[column], count) for row, column, count in each.confusions[:TOP]]
        scores = each.points, each.wrong, round(1 - share, 4), round(each.miou, 4)
        rows.append([each.file, *scores, *(cell for cells in named for cell in cells)])
        verdict = f"{each.wrong:,} of {each.points:,} points wrong ({share:.1%})"
        lines = [(f"{truth} → {answer}", f"{count:,}") for truth, answer, count in named]
        pairs = [(truth, answer) for truth, answer, _ in each.confusions]
        cards.append(Card(each.file, f"{verdict}, mIoU {each.miou:.1%}", lines, pairs, each.view))
    return _filled(rows), cards
