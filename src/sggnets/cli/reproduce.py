"""`sgg reproduce`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..errors import InputError
from ..names import Rotation
from . import report
from .process import TRAINING_BLOCK, prepare_process

_Several = Parameter(consume_multiple=True)


def _duration(seconds: float) -> str:
    """In a unit of which there are at least five, so that rounding changes little."""
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def reproduce(
    names: list[str] | None = None,
    /,
    *,
    out: Path = Path("paper"),
    data: Annotated[list[str] | None, _Several] = None,
    seeds: Annotated[list[int] | None, _Several] = None,
    models: Annotated[list[str] | None, _Several] = None,
    columns: Annotated[list[str] | None, _Several] = None,
    epochs: int | None = None,
    points: int | None = None,
    fraction: float | None = None,
    hold_out: Annotated[list[str] | None, _Several] = None,
    config: str | None = None,
    rotation: Rotation = "so3",
    estimate: bool = False,
    accept_terms: bool = False,
) -> None:
    """Run the paper's experiments, and show our figures beside its own. With no name, list them.

    Args:
        names: Such as table-4 and figure-7; or all.
        out: The folder for the reports and their runs, which are resumed and shared.
        data: Benchmarks that are on disk, as NAME=FOLDER. The others are downloaded.
        seeds: Train each cell once with each of these. Default: 0.
        models: Run only these rows.
        columns: Run only these columns.
        epochs: A shorter schedule. It marks the output as reduced, as the next four do.
        points: Fewer points.
        fraction: A share of the training clouds.
        hold_out: S3DIS's test areas or rooms, in place of Area_5.
        config: Training options to lay over every recipe: a TOML file, or short.
        rotation: Train and test figures under this protocol.
        estimate: Only check the data, and say how long it would take.
        accept_terms: Download benchmarks whose terms you have accepted.
    """
    from ..experiments.catalogue import read_experiments

    if not names:
        report.print_table([[name, each.title] for name, each in read_experiments().items()])
        return
    if any("=" not in entry for entry in data or []):
        raise InputError("--data takes NAME=FOLDER, such as modelnet40=modelnet40_ply_hdf5_2048")
    from ..experiments.reproduce import Reproduction

    prepare_process(TRAINING_BLOCK)
    budget: dict[str, Any] = {"epochs": epochs, "points": points, "fraction": fraction}
    budget["hold_out"] = hold_out
    reproduction = Reproduction(
        [name.lower() for name in names],
        out,
        data={
            name: Path(place).expanduser() for name, place in (e.split("=", 1) for e in data or [])
        },
        seeds=seeds or [0],
        models=models or [],
        columns=columns or [],
        rotation=rotation,
        config=config,
        accept_terms=accept_terms,
        **{name: value for name, value in budget.items() if value is not None},
    )
    runs, seconds, not_downloaded = reproduction.estimate()
    text = f"Runs to train: {runs}, in about {_duration(seconds)} on this machine, with testing."
    if not_downloaded:
        text += f" Not downloaded yet, so counted as published: {', '.join(not_downloaded)}."
    if estimate:
        print(text)
        return
    if runs:
        print(f"{text} After Ctrl-C, the same command goes on.", file=sys.stderr)
    for record in reproduction.run():
        if report.is_first_process():
            print(f"{record['text']}Files: {', '.join(record['files'])}\n", flush=True)
