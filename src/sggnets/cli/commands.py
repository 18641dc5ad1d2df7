"""The commands. Each imports what it needs when it runs, so that help comes at once."""

import sys
from dataclasses import fields
from json import loads
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, Unpack

from cyclopts import App, Group, Parameter

from .. import __version__
from ..errors import InputError, reading
from ..names import SCORE_NAMES, Axis, Unit
from ..training.config import TrainConfig, option_types
from . import report
from .process import PREDICTION_BLOCK, TRAINING_BLOCK, prepare_process
from .reproduce import reproduce

app = App(
    name="sgg",
    help="Classify and segment 3D point clouds in any pose.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)
_GROUPS = {
    name: Group.create_ordered(name)
    for name in ("Parameters", "Model", "Data", "Augmentation", "Optimisation")
}


def _train_option(name: str, kind: Any, default: Any, group: str, help: str) -> Any:
    switch = kind in (bool, bool | None)
    parameter = Parameter(
        help=help + (f" Default: {default}." if default is not None and not switch else ""),
        group=_GROUPS[group],
        negative=f"--no-{name.replace('_', '-')}" if switch else (),
        consume_multiple=name in ("features", "ignore_labels", "hold_out") or None,
    )
    kind = str if name == "model_options" else kind  # It comes as JSON.
    return Annotated[kind, parameter]


# Unlike the dataclass, this tells which options were given, and so which override a config file.
TrainOptions = TypedDict(  # type: ignore[misc]
    "TrainOptions",
    {
        f.name: _train_option(
            f.name, option_types()[f.name], f.default, f.metadata["group"], f.metadata["help"]
        )
        for f in fields(TrainConfig)
    },
    total=False,
)


def _note(text: str) -> None:
    print(report.printable(text), file=sys.stderr)


@app.command(sort_key=1)
def demo(
    *, out: Path = Path("sgg-demo.png"), model: str = "sggnet", overwrite: bool = False
) -> None:
    """Train on generated upright shapes, and test in unseen poses. It downloads nothing.

    Args:
        out: The picture to write. If it exists, a number is added to the name.
        model: The network to train.
        overwrite: Replace the picture if it exists.
    """
    from ..experiments.demo import run_demo
    from ..io.files import claim, unused_name

    prepare_process(TRAINING_BLOCK)
    picture = claim(out if overwrite else unused_name(out), overwrite)
    report.print_scores(run_demo(picture, model), per_class=False)
    print(f"Picture: {picture}")


@app.command(sort_key=2)
def train(
    data: str,
    /,
    *,
    out: Path,
    config: str | None = None,
    resume: bool = False,
    accept_terms: bool = False,
    tensorboard: bool = False,
    **options: Unpack[TrainOptions],
) -> None:
    """Train a network, and save it in a run folder.

    Args:
        data: A folder of your own, or a benchmark's name, folder or archive.
        out: The run folder, which must be new or empty.
        config: A TOML file of options, or a published recipe such as dgcnn-classification.
        resume: Go on with the run in --out from where it stopped.
        accept_terms: Download a benchmark whose terms you have accepted.
        tensorboard: Also write TensorBoard logs.
    """
    from ..training import loop

    prepare_process(TRAINING_BLOCK)
    given: dict[str, Any] = dict(options)
    if "model_options" in given:
        with reading("--model-options"):
            given["model_options"] = loads(given["model_options"])
    try:
        best = loop.train(
            data,
            out,
            config=config,
            resume=resume,
            accept_terms=accept_terms,
            tensorboard=tensorboard,
            **given,
        )
    except KeyboardInterrupt:
        _note("Stopped. Add --resume to go on.")
        raise
    if report.is_first_process():
        epoch = f"epoch {best['epoch']}" if "epoch" in best else "six folds"
        score = (
            f" (validation {SCORE_NAMES[best['metric']]} {best['validation']:.1%})"
            if "metric" in best
            else ""
        )
        print(f"Saved {epoch}{score} in {out}")


@app.command(sort_key=3)
def evaluate(
    run: str,
    data: str,
    /,
    *,
    json: bool = False,
    up: Axis | None = None,
    units: Unit | None = None,
    seed: int = 0,
    accept_terms: bool = False,
) -> None:
    """Score a run on test clouds: unrotated, turned about the up axis, and turned freely.

    Args:
        run: A run folder, or a shipped model.
        data: A folder of your own, or a benchmark's name, folder or archive.
        json: Print JSON, with scores from 0 to 1.
        up: The data's up axis, if it is neither a benchmark's own nor the run's.
        units: The data's units, if the model keeps scale and was trained in others.
        seed: Of the rotations.
        accept_terms: Download a benchmark whose terms you have accepted.
    """
    from ..training import evaluation

    prepare_process(TRAINING_BLOCK)
    result = evaluation.evaluate(
        run, data, up=up, units=units, seed=seed, accept_terms=accept_terms
    )
    if result["split"] == "held-out":
        _note("Left out: the run's training clouds, but not those that picked its epoch.")
    if report.is_first_process():
        (report.print_json if json else report.print_scores)(result)


def _open(model: str, up: Axis | None) -> Any:
    from ..inference.predictor import load

    prepare_process(PREDICTION_BLOCK)
    predictor = load(model)
    if predictor.assumed_up and up is None:
        _note(f"This model assumes that {predictor.assumed_up} is up; if it is not, add --up.")
    return predictor


def _exit_on(errors: list[str]) -> None:
    for error in errors:
        _note(f"Error: {error}")
    if errors:
        sys.exit(1)


@app.command(sort_key=4)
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
    up: Axis | None = None,
    units: Unit | None = None,
    columns: str | None = None,
    overwrite: bool = False,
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
        up: The files' up axis, for a model that depends on pose.
        units: The files' units, if the model keeps scale and was trained in others.
        columns: Names for the columns of tables, such as id,x,y,z.
        overwrite: Replace outputs that exist.
    """
    from ..inference.files import predict_files

    if json and csv:
        raise InputError("choose --json or --csv, not both")
    predictor = _open(model, up)
    if predictor.config.task == "classification":
        picture = picture or ("png" if out else None)
    elif out is None:
        _note("Add --out FOLDER to save each point's label.")
    options = {"columns": columns, "category": category, "up": up, "units": units}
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


@app.command(sort_key=5)
def embed(
    files: list[Path],
    /,
    *,
    model: str = "modelnet40",
    out: Path | None = None,
    json: bool = False,
    up: Axis | None = None,
    units: Unit | None = None,
    columns: str | None = None,
    overwrite: bool = False,
) -> None:
    """Describe each shape by a unit vector; similar shapes have a large dot product.

    Args:
        files: Point files or meshes, or folders of them.
        model: A run folder, or a shipped model.
        out: An .npz file to write, with the arrays files and embeddings. Without it, prints CSV.
        json: Print JSON.
        up: The files' up axis, for a model that depends on pose.
        units: The files' units, if the model keeps scale and was trained in others.
        columns: Names for the columns of tables, such as id,x,y,z.
        overwrite: Replace the output if it exists.
    """
    from ..inference.files import embed_files

    records = embed_files(
        _open(model, up), files, out=out, overwrite=overwrite, columns=columns, up=up, units=units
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


@app.command(sort_key=6)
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


@app.command(sort_key=7)
def export(run: str, file: Path, /, *, overwrite: bool = False) -> None:
    """Write a run as an ONNX model, with its preprocessing, for any batch and point count.

    Args:
        run: A run folder, or a shipped model.
        file: The .onnx file to write.
        overwrite: Replace the file if it exists.
    """
    from ..inference.export import export as export_run

    export_run(run, file, overwrite=overwrite)
    print(f"Wrote {file}")


app.command(reproduce, sort_key=8)
