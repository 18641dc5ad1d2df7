"""The commands that apply a run to files, or draw them."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from cyclopts import Parameter

from ..errors import InputError
from ..io.progress import note
from ..names import Axis
from . import report
from .options import FileOptions, Network
from .process import PREDICTION_BLOCK, find_modules_here, prepare_process


def _open(model: str, network: str | None, up: Axis | None) -> Any:
    from ..inference.predictor import load

    prepare_process(PREDICTION_BLOCK)
    find_modules_here()
    predictor = load(model, network=network)
    if predictor.assumed_up and up is None:
        note(f"This model assumes that {predictor.assumed_up} is up; if it is not, add --up.")
    return predictor


def _exit_on(errors: list[str]) -> None:
    for error in errors:
        note(f"Error: {error}")
    if errors:
        sys.exit(1)


def predict(
    files: list[Path],
    /,
    *,
    model: str = "modelnet40",
    out: Path | None = None,
    picture: Literal["png", "html"] | None = None,
    json: bool = False,
    csv: bool = False,
    category: str | None = None,
    network: Network = None,
    overwrite: bool = False,
    **stated: Unpack[FileOptions],
) -> None:
    """Classify files, or label each of their points.

    Args:
        files: Point files or meshes, or folders of them.
        model: A run folder, or a shipped model.
        out: The folder for a segmenter's labelled copies, and for pictures.
        picture: Also draw each cloud. With a classifier, --out alone draws PNGs.
        json: Print JSON.
        csv: Print CSV.
        category: The kind of object, for a model of parts. It is inferred if left out.
        overwrite: Replace outputs that exist.
    """
    from ..inference.files import predict_files

    if json and csv:
        raise InputError("choose --json or --csv, not both")
    predictor = _open(model, network, stated.get("up"))
    if not predictor.config.task.kind.per_point:
        picture = picture or ("png" if out else None)
    elif out is None:
        note("Add --out FOLDER to save each point's label.")
    options = {"category": category, **stated}
    records = list(
        predict_files(predictor, files, out=out, picture=picture, overwrite=overwrite, **options)
    )
    if json:
        report.print_json(records)
    elif csv:
        report.print_csv(report.prediction_rows(records, exact=True))
    elif len(rows := report.prediction_rows(records, exact=False)) > 1:
        report.print_table(rows)
    _exit_on([record["error"] for record in records if "error" in record])


def embed(
    files: list[Path],
    /,
    *,
    model: str = "modelnet40",
    out: Path | None = None,
    json: bool = False,
    network: Network = None,
    overwrite: bool = False,
    **stated: Unpack[FileOptions],
) -> None:
    """Describe each shape by a unit vector; similar shapes have a large dot product.

    Args:
        files: Point files or meshes, or folders of them.
        model: A run folder, or a shipped model.
        out: An .npz file to write, with the arrays files and embeddings. Without it, prints CSV.
        json: Print JSON.
        overwrite: Replace the output if it exists.
    """
    from ..inference.files import embed_files

    records = embed_files(
        _open(model, network, stated.get("up")), files, out=out, overwrite=overwrite, **stated
    )
    done = [record for record in records if "error" not in record]
    if json:
        report.print_json(records)
    elif out and done:
        print(f"Wrote {len(done)} embeddings to {out}")
    elif done:
        header = ["file", *(f"e{number}" for number in range(len(done[0]["embedding"])))]
        report.print_csv([header, *([record["file"], *record["embedding"]] for record in done)])
    _exit_on([record["error"] for record in records if "error" in record])


def show(
    file: Path,
    /,
    *,
    out: Path | None = None,
    field: str | None = None,
    up: Axis = "z",
    columns: str | None = None,
    overwrite: bool = False,
) -> None:
    """Draw a cloud, coloured by its predictions, labels, colours or height.

    Args:
        file: A point file or mesh.
        out: A .png, or an interactive .html that works offline. By default, NAME.png here.
        field: The field to colour by.
        up: The axis to draw upwards.
        columns: Names for the columns of a table, such as x,y,z,label.
        overwrite: Replace the picture if it exists.
    """
    from ..io.files import claim, unused_name
    from ..pictures.views import draw, view_file

    view = view_file(file, field=field, columns=columns, up=up)
    default = Path(f"{file.stem}.png")
    path = claim(out or (default if overwrite else unused_name(default)), overwrite)
    draw(path, view)
    print(f"Picture: {path}")


def export(
    run: str,
    file: Path,
    /,
    *,
    network: Annotated[Network, Parameter(alias="--model")] = None,
    overwrite: bool = False,
) -> None:
    """Write a run as an ONNX model, with its preprocessing, for any batch and point count.

    Args:
        run: A run folder, or a shipped model.
        file: The .onnx file to write.
        overwrite: Replace the file if it exists.
    """
    from ..inference.export import export as export_run

    find_modules_here()
    export_run(run, file, overwrite=overwrite, network=network)
    print(f"Wrote {file}")
