"""Results as text, on standard output."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ..io.progress import printable
from ..names import PROTOCOL_NAMES, ROTATIONS, SCORE_NAMES

_DETAILS = {
    "per_class": "accuracy by class",
    "per_class_iou": "IoU by class",
    "per_category_iou": "mIoU by category",
}


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def with_flags(text: str) -> str:
    """The library's messages name Python keywords in backticks; the command's name flags."""

    def flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2]
        return f"--{name}" if value in (None, "True") else f"--{name} {value}"

    return re.sub(r"`([a-z_]+)(?:=\"?([^`\"]+)\"?)?`", flag, text)


def print_table(rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()) -> None:
    """Aligned columns that are never cut or wrapped; those in `numbers` align to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            c.rjust(w) if i in numbers else c.ljust(w)
            for i, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def safe(cell: Any) -> Any:
        risky = (
            isinstance(cell, str)
            and re.match(r"\s*[=+@-]|[\t\r]", cell)
            and not re.fullmatch(r"-\d+", cell)
        )
        return (
            f"'{printable(cell)}" if risky else printable(cell) if isinstance(cell, str) else cell
        )

    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [safe(cell) for cell in row] for row in rows
    )


def print_scores(result: dict[str, Any], *, per_class: bool = True) -> None:
    from ..tasks import TASK_CLASSES

    task = TASK_CLASSES[result["task"]]
    protocols = {name: result[name] for name in ROTATIONS if name in result}
    label, shown = PROTOCOL_NAMES, result["display_names"]
    commonest = result["baseline"]["class"]

    def percent(score: float | None) -> str:
        return "absent" if score is None else f"{100 * score:.1f}"

    print(
        f"{result['model']} on {result['clouds']} clouds ({result['split']} split), in %. "
        f"Columns are training/test rotations; z turns about the up axis, {result['up']}. "
        f"The baseline always answers {printable(shown.get(commonest, commonest))}."
    )
    trained = f"{label[result['trained_with']]}/" if result["trained_with"] else ""
    baseline, columns = result["baseline"], list(protocols.values())
    rows = [["", *(trained + label[name] for name in protocols), "baseline"]]
    for key in task.headlines:
        naive = "" if baseline[key] is None else percent(baseline[key])
        rows.append([SCORE_NAMES[key], *(percent(each[key]) for each in columns), naive])
    key = task.breakdown(columns[0])
    if per_class:
        rows.append([_DETAILS[key], *[""] * (len(columns) + 1)])
        for name in columns[0][key]:
            rows.append(
                [f"  {shown.get(name, name)}", *(percent(each[key][name]) for each in columns), ""]
            )
    print_table(rows, range(1, len(rows[0])))
