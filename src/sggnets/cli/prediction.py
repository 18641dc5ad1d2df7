"""The commands that apply a run to files, or draw them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from cyclopts import Parameter

from ..errors import InputError
from ..io.progress import note, printable
from ..names import Axis
from .options import FileOptions, Network
from .process import PREDICTION_BLOCK, find_modules_here, prepare_process
from .records import (
    UNKNOWN,
    EmbeddingCount,
    EmbeddingCsv,
    JsonList,
    PredictionCsv,
    PredictionTable,
    Printer,
    print_records,
)
from .report import is_first_process


def _open(model: str, network: str | None, up: Axis | None, device: Any = None) -> Any:
    from ..inference.predictor import load
    from ..ops.dispatch import stop_putting_off

    prepare_process(PREDICTION_BLOCK)
    find_modules_here()
    predictor = load(model, device, network=network)
    if predictor.config.pipeline.tiling:  # Without the kernels, a scene takes far too long.
        stop_putting_off()
    if predictor.assumed_up and up is None and is_first_process():
        note(f"This model assumes that {predictor.assumed_up} is up; if it is not, add --up.")
    return predictor


def predict(
    files: list[Path],
    /,
    *,
    model: str = "modelnet40",
    out: Path | None = None,
    picture: Literal["png", "html"] | None = None,
    format: Literal["ply", "csv", "npz", "las", "laz", "same"] | None = None,
    json: bool = False,
    csv: bool = False,
    category: str | None = None,
    network: Network = None,
    overwrite: bool = False,
    **stated: Unpack[FileOptions],
) -> None:
    """Classify files, or label each of their points.

    Under torchrun, the processes share the files, and the first prints for all.

    Args:
        files: Point files or meshes, or folders of them.
        model: A run folder, or a shipped model.
        out: The folder for a segmenter's labelled copies, and for pictures.
        picture: Also draw each cloud. With a classifier, --out alone draws PNGs.
        format: That of the labelled copies; same is each input's own. By default LAS and LAZ
            stay so, and the rest becomes PLY, unless PLY cannot hold all of it.
        json: Print JSON.
        csv: Print CSV.
        category: The kind of object, for a model of parts. It is inferred if left out.
        overwrite: Replace outputs that exist.
    """
    from ..inference.files import predict_files
    from ..training.processes import join_processes

    if json and csv:
        raise InputError("choose --json or --csv, not both")
    with join_processes(start_on_cpu=True) as processes:
        device = processes.device if processes.size > 1 else None
        predictor = _open(model, network, stated.get("up"), device)
        config = predictor.config
        if config.task.kind.per_point and out is None and format is None and processes.is_first:
            note("Add --out FOLDER to save each point's label.")
        records = predict_files(
            predictor,
            files,
            out=out,
            picture=picture,
            format=format,
            overwrite=overwrite,
            category=category,
            team=processes,
            **stated,
        )
        if not processes.is_first:
            for _ in records:
                pass
            return
        if json:
            printer: Printer = JsonList()
        elif csv:
            printer = PredictionCsv(records.columns)
        else:
            inputs = records.inputs.files
            outputs = [f"{out}/{file.name}-2.ply" for file in inputs]
            longest = {
                "file": [str(file.path) for file in inputs],
                "output": outputs,
                "picture": outputs,
                "label": [*config.class_names, UNKNOWN],
                "category": config.task.parts,
            }
            printer = PredictionTable(records.columns, longest, config.display_names)
        print_records(records, printer)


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
    printer = JsonList() if json else EmbeddingCount(out) if out else EmbeddingCsv()
    print_records(records, printer)


def show(
    file: Path,
    /,
    *,
    out: Path | None = None,
    field: str | None = None,
    up: Axis | None = None,
    columns: str | None = None,
    overwrite: bool = False,
) -> None:
    """Draw a cloud, coloured by its predictions, labels, colours or height.

    Args:
        file: A point file or mesh.
        out: A .png, or an interactive .html that works offline. By default, NAME.png here.
        field: The field to colour by.
        up: The axis to draw upwards. By default the file's own, or z.
        columns: Names for the columns of a table, such as x,y,z,label.
        overwrite: Replace the picture if it exists.
    """
    from ..io.files import claim, unused_name
    from ..pictures.views import draw, view_file

    view = view_file(file, field=field, columns=columns, up=up)
    default = Path(f"{file.stem}.png")
    path = claim(out or (default if overwrite else unused_name(default)), overwrite)
    draw(path, view)
    print(f"Picture: {printable(path)}")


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
    print(f"Wrote {printable(file)}")
