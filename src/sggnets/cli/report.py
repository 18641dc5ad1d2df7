"""Results as text, on standard output."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ..io.progress import printable
from ..io.spreadsheet import write_rows
from ..names import PROTOCOL_NAMES, ROTATIONS, SCORE_NAMES

_DETAILS = {
    "per_class": "accuracy by class",
    "per_class_iou": "IoU by class",
    "per_category_iou": "mIoU by category",
}
# Scores that only some runs have.
_FURTHER = {"calibration_error": "calibration error", "refused": "refused as unknown"}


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
    write_rows(sys.stdout, rows)


def _percent(score: float | None, missing: str = "") -> str:
    return missing if score is None else f"{100 * score:.1f}"


def _about_baseline(result: dict[str, Any]) -> str:
    baseline = result["baseline"]
    if baseline["method"] == "commonest":
        name = result["display_names"].get(baseline["class"], baseline["class"])
        return f"The baseline always answers {printable(name)}."
    seen = " and ".join(name for name in ("size", "up") if baseline[f"sees_{name}"])
    tested = ["unrotated"] if baseline["sees_up"] else []
    tested += ["on a sample"] if baseline["sampled"] else []
    return (
        f"The baseline is a forest on hand-made features of {baseline['training_clouds']} "
        f"training clouds; like the run, it sees {seen or 'neither size nor up'}."
        + (f" It is tested {', '.join(tested)}." if tested else "")
    )


def print_scores(result: dict[str, Any], *, per_class: bool = True) -> None:
    from ..tasks import TASK_CLASSES

    task = TASK_CLASSES[result["task"]]
    protocols = [name for name in ROTATIONS if name in result]
    label, shown = PROTOCOL_NAMES, result["display_names"]
    print(
        f"{result['model']} on {result['clouds']} clouds ({result['split']} split), in %. "
        f"Columns are training/test rotations; z turns about the up axis, {result['up']}. "
        + _about_baseline(result)
    )
    trained = f"{label[result['trained_with']]}/" if result["trained_with"] else ""
    baseline, columns = result["baseline"], [result[name] for name in protocols]
    rows = [["", *(trained + label[name] for name in protocols), "baseline"]]
    for key in task.headlines:
        own = (_percent(each[key], "absent") for each in columns)
        rows.append([SCORE_NAMES[key], *own, _percent(baseline[key])])
    for key, title in _FURTHER.items():
        if columns[0].get(key) is not None:
            rows.append([title, *(_percent(each[key]) for each in columns), ""])
    if "folds" in result:
        rows += _fold_rows(result, [*protocols, "baseline"], task.headlines[0])
    key = task.breakdown(columns[0])
    if per_class:
        rows.append([_DETAILS[key], *[""] * (len(columns) + 1)])
        forest = baseline[key] if baseline["method"] == "forest" else {}
        for name in columns[0][key]:
            own = (_percent(each[key][name], "absent") for each in columns)
            rows.append([f"  {shown.get(name, name)}", *own, _percent(forest.get(name))])
    print_table(rows, range(1, len(rows[0])))


def _fold_rows(result: dict[str, Any], columns: list[str], key: str) -> list[list[str]]:
    lines = result["folds"] | {"mean": result["mean"], "standard deviation": result["spread"]}
    return [
        [f"{SCORE_NAMES[key]} by fold", *[""] * len(columns)],
        *(
            [f"  {name}", *(_percent(scores[column][key]) for column in columns)]
            for name, scores in lines.items()
        ),
    ]
