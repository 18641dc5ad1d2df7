"""The commands that train and score."""

from json import loads
from pathlib import Path
from typing import Annotated, Any, Unpack

from cyclopts import Parameter

from ..errors import reading
from ..io.progress import note, printable
from ..names import ROTATIONS, SCORE_NAMES, Rotation
from . import report
from .options import DataOptions, Network, TestOptions, TrainOptions
from .process import TRAINING_BLOCK, find_modules_here, prepare_process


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


def inspect(
    data: str, /, *, json: bool = False, accept_terms: bool = False, **options: Unpack[DataOptions]
) -> None:
    """Show what training would understand of a data set, and its advice; train nothing.

    Args:
        data: A folder of your own, or a benchmark's name, folder or archive.
        json: Print JSON, which names every file that was skipped or is a copy.
        accept_terms: Download a benchmark whose terms you have accepted.
    """
    from ..training import inspection

    prepare_process(TRAINING_BLOCK)
    summary = inspection.inspect(data, accept_terms=accept_terms, **options)
    if json:
        report.print_json(summary)
    else:
        print(
            *(printable(report.with_flags(line)) for line in inspection.describe(summary)), sep="\n"
        )


def train(
    data: str,
    /,
    *,
    out: Path,
    config: str | None = None,
    folds: int | None = None,
    resume: bool = False,
    accept_terms: bool = False,
    tensorboard: bool = False,
    compile: bool = False,
    **options: Unpack[TrainOptions],
) -> None:
    """Train a network, and save it in a run folder.

    Args:
        data: A folder of your own, or a benchmark's name, folder or archive.
        out: The run folder, which must be new or empty.
        config: A TOML file of options, or a published recipe such as dgcnn-classification.
        folds: Cross-validate: train so many runs, each without a part of the training clouds.
        resume: Go on with the run in --out from where it stopped.
        accept_terms: Download a benchmark whose terms you have accepted.
        tensorboard: Also write TensorBoard logs.
        compile: Train through torch.compile. It is for long runs on a GPU.
    """
    from ..training import start

    prepare_process(TRAINING_BLOCK)
    find_modules_here()
    given: dict[str, Any] = dict(options)
    if "model_options" in given:
        with reading("--model-options"):
            given["model_options"] = loads(given["model_options"])
    try:
        best = start.train(
            data,
            out,
            config=config,
            folds=folds,
            resume=resume,
            accept_terms=accept_terms,
            tensorboard=tensorboard,
            compile=compile,
            **given,
        )
    except KeyboardInterrupt:
        note("Stopped. Add --resume to go on.")
        raise
    if not report.is_first_process():
        return
    if "folds" in best:
        report.print_scores(best)
        print(printable(f"Saved {len(best['folds'])} folds in {out}"))
        note("For a model that learns from all the clouds, train without `folds`.")
    else:
        epoch = f"epoch {best['epoch']}" if "epoch" in best else "six folds"
        score = (
            f" (validation {SCORE_NAMES[best['metric']]} {best['validation']:.1%})"
            if "metric" in best
            else ""
        )
        print(printable(f"Saved {epoch}{score} in {out}"))
        if lacking := best.get("validation_lacks"):
            print(printable(f"That score covers no {', '.join(lacking)}."))


def evaluate(
    run: str,
    data: str,
    /,
    *,
    out: Path | None = None,
    overwrite: bool = False,
    forest: Annotated[bool, Parameter(negative="--no-forest")] = True,
    json: bool = False,
    rotations: Annotated[list[Rotation] | None, Parameter(consume_multiple=True)] = None,
    seed: int = 0,
    network: Annotated[Network, Parameter(alias="--model")] = None,
    accept_terms: bool = False,
    **options: Unpack[TestOptions],
) -> None:
    """Score a run on test clouds: unrotated, turned about the up axis, and turned freely.

    Args:
        run: A run folder, a shipped model, or a folder of folds.
        data: A folder of your own, or a benchmark's name, folder or archive.
        out: A folder for the errors: a confusion matrix, a table of the wrong files, and a page.
        overwrite: Replace those files if they exist.
        forest: Fit the baseline on the data's training clouds, which takes some seconds.
        json: Print JSON, with scores from 0 to 1.
        rotations: The protocols. By default all, but the table leaves so3 out for a model that is
            invariant only about the up axis.
        seed: Of the rotations.
        accept_terms: Download a benchmark whose terms you have accepted.
    """
    from ..training import error_report, evaluation

    prepare_process(TRAINING_BLOCK)
    find_modules_here()
    result = evaluation.evaluate(
        run,
        data,
        out=out,
        overwrite=overwrite,
        forest=forest,
        rotations=rotations or (ROTATIONS if json else None),
        seed=seed,
        network=network,
        accept_terms=accept_terms,
        **options,
    )
    if not report.is_first_process():
        return
    if result["skipped"]:
        note(f"Skipped {result['skipped']} tables without coordinates.")
    if result["strays"]:
        note(f"Stray points, which the network did not see: {result['strays']:,}.")
    if result["split"] == "held-out":
        note("Left out: the run's training clouds, but not those that picked its epoch.")
    (report.print_json if json else report.print_scores)(result)
    if out:
        note(f"To see the errors, open {out / error_report.PAGE}")


def import_checkpoint(
    checkpoint: Path,
    /,
    *,
    out: Path,
    plugin: bool = False,
    class_names: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    k: int | None = None,
    points: int | None = None,
) -> None:
    """Make a run folder from a public PointNet++ or DGCNN checkpoint.

    Args:
        checkpoint: Weights saved by yanx27/Pointnet_Pointnet2_pytorch or antao97/dgcnn.pytorch.
        out: The run folder, which must be new or empty.
        plugin: Widen the network with the plugin. Its answers stay until it is fine-tuned.
        class_names: In the order of the outputs, if they are not the benchmark's.
        k: The neighbours that a DGCNN was trained with, if not the public code's default.
        points: How many it was trained on, likewise.
    """
    from ..runs import importing

    run = importing.import_checkpoint(
        checkpoint, out, plugin=plugin, class_names=class_names, k=k, points=points
    )
    print(
        printable(
            f"Saved {run.model} for {run.task.name}, of {len(run.class_names)} classes, in {out}"
        )
    )
