"""What training understands of a data set."""

from collections import Counter
from os import PathLike
from typing import Any

from ..data.dataset import Dataset, Split
from ..data.framing import label_counts, radii
from ..data.sources import read_dataset
from .advice import advise, describe_advice, is_small
from .config import make_config
from .plan import Plan, make_plan, request_for

_EXAMPLES = 3
_MOST_CLASSES_SHOWN = 60


def inspect(
    data: str | PathLike[str], *, accept_terms: bool = False, **options: Any
) -> dict[str, Any]:
    """Read a data set as `train` would with these options, and train nothing.

    Returns:
        Its `name`, `task`, `label_field`, `features`, `up`, `units`, `colour_range`,
        `intensity_range`, `radii` and `tile`; `splits`, with each one's clouds; `classes`, with
        each one's clouds or points in each split; `validation_lacks`; how many files had their
        units `converted`, and how many points are `strays`; the files that were `skipped`, with
        reasons; groups of `copies`, those `left_out` because a later split has them, and the
        `conflicts`, which are copies under different classes. Of the labels: `las_classes`,
        `merged_labels` and the classes' `display_names`. `advice` is None, or has the `options` by
        which size or up would help, with a forest's cross-validated mean class accuracy `with`
        and `without` them. `small` says that cross-validation is worth its time.
    """
    config = make_config(options)
    dataset = read_dataset(data, request_for(config, ("train", "validation", "test")), accept_terms)
    plan = make_plan(dataset, config)
    advice = advise(dataset, plan, config)
    return summarise(dataset, plan) | {"advice": advice, "small": is_small(dataset, plan)}


def summarise(dataset: Dataset, plan: Plan) -> dict[str, Any]:
    pipeline, findings, names = plan.run.pipeline, dataset.findings, dataset.class_names
    splits = {"train": plan.train, "validation": plan.validation}
    splits |= {"test": dataset.splits["test"]} if dataset.splits.get("test") else {}
    counts = {name: label_counts(split, len(names)).tolist() for name, split in splits.items()}
    sizes = pipeline.radii or radii(Split(plan.train.samples[:: 1 + len(plan.train) // 1000]))
    return {
        "name": dataset.name,
        "task": dataset.task,
        "counted": "points" if plan.run.task.kind.per_point else "clouds",
        "label_field": pipeline.label_field,
        "las_classes": pipeline.las_classes,
        "merged_labels": dict(pipeline.merged_labels),
        "display_names": plan.run.display_names,
        "features": list(pipeline.features),
        "up": pipeline.up,
        "units": pipeline.units,
        "keeps_scale": pipeline.unit_length is not None,
        "colour_range": pipeline.colour_range,
        "intensity_range": pipeline.intensity and [pipeline.intensity.low, pipeline.intensity.high],
        "radii": [min(sizes), max(sizes)],
        "tile": pipeline.tiling and pipeline.tiling.diameter,
        "splits": {name: len(split) for name, split in splits.items()},
        "classes": {
            name: {split: each[number] for split, each in counts.items()}
            for number, name in enumerate(names)
        },
        "validation_lacks": plan.run.data["validation_lacks"],
        "converted": findings.converted,
        "strays": sum(sample.strays for split in splits.values() for sample in split.samples),
        "skipped": [{"file": file, "reason": reason} for file, reason in findings.skipped],
        "copies": findings.copies,
        "left_out": findings.left_out,
        "conflicts": findings.conflicts,
    }


def _some(names: list[str]) -> str:
    more = f", and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
    return ", ".join(names[:_EXAMPLES]) + more


def describe(summary: dict[str, Any]) -> list[str]:
    """A summary as lines of text."""
    splits, classes = summary["splits"], summary["classes"]
    lines = [
        f"{summary['name']}: {summary['task']}, with {len(classes)} classes"
        + (f" in the field {summary['label_field']}." if summary["label_field"] else "."),
        "Clouds: " + ", ".join(f"{count} {name}" for name, count in splits.items()) + ".",
    ]
    rows = [[f"Class ({summary['counted']})", *splits]]
    shown = summary["display_names"]
    rows += [
        [shown[name], *(f"{count:,}" for count in each.values())] for name, each in classes.items()
    ]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows[: 1 + _MOST_CLASSES_SHOWN]:
        lines.append("  ".join(["", name.ljust(first), *map(str.rjust, cells, others)]))
    if len(classes) > _MOST_CLASSES_SHOWN:
        lines.append(f"  and {len(classes) - _MOST_CLASSES_SHOWN} more classes")
    lines += _labels(summary) + _meanings(summary) + _findings(summary)
    return lines + describe_advice(summary.get("advice"), small=summary.get("small", False))


def _labels(summary: dict[str, Any]) -> list[str]:
    lines = []
    if summary["las_classes"] == "asprs":
        zero = "" if "0" in summary["merged_labels"] else ", so 0 means unlabelled"
        lines.append(f'The codes are read as ASPRS\'s{zero}; if wrongly, add `las_classes="own"`.')
    elif summary["las_classes"]:
        lines.append(
            "The codes are read as the data's own, so 0 is a class like any other; if they are "
            'ASPRS\'s, add `las_classes="asprs"`.'
        )
    if merged := summary["merged_labels"]:
        lines.append(f"Merged: {', '.join(f'{old} into {new}' for old, new in merged.items())}.")
    return lines


def _meanings(summary: dict[str, Any]) -> list[str]:
    low, high = summary["radii"]
    units = f"Units: {summary['units']}, where a file declares none (see `units`)."
    units += (
        f" Converted from their own: {summary['converted']} files." if summary["converted"] else ""
    )
    size = f"Radii: {low:.3g} to {high:.3g}"
    size += "." if summary["keeps_scale"] else "; each cloud is scaled to unit size."
    lines = [f"{units} Up: {summary['up']}. {size}"]
    if summary["tile"]:
        lines.append(f"Tiles are {summary['tile']:g} across.")
    if summary["colour_range"]:
        lines.append(f"Colours run to {summary['colour_range']:g}, where a file does not say.")
    if summary["intensity_range"]:
        lines.append("Intensity runs from {:g} to {:g}.".format(*summary["intensity_range"]))
    return lines


def _findings(summary: dict[str, Any]) -> list[str]:
    lines = []
    if summary["strays"]:
        lines.append(f"Stray points, which the network does not see: {summary['strays']:,}.")
    for reason, count in Counter(each["reason"] for each in summary["skipped"]).items():
        files = [each["file"] for each in summary["skipped"] if each["reason"] == reason]
        lines.append(f"Skipped {count} ({reason}): {_some(files)}")
    for key, title in (
        ("copies", "Groups of copies, each kept on one side of the splits"),
        ("conflicts", "Copies under different classes"),
    ):
        if groups := summary[key]:
            lines.append(f"{title}, {len(groups)}: {_some([' = '.join(g[:2]) for g in groups])}")
    if files := summary["left_out"]:
        lines.append(f"Left out {len(files)} that a later split has too: {_some(files)}")
    if lacking := summary["validation_lacks"]:
        shown = ", ".join(summary["display_names"][name] for name in lacking)
        lines.append(f"The validation split, and so its score, lacks: {shown}")
    if not summary["splits"]["validation"]:
        lines.append("There is no validation split, so the last epoch is kept.")
    return lines
