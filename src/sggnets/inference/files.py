"""Predicting on and embedding files, with a record for each as soon as it is done."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ..errors import InputError
from ..io.cloud import Cloud
from ..io.files import make_folder, replacing, writing
from ..io.labelled import Format, plan_copy, possible_suffixes
from ..io.writers.predictions import Predictions
from ..names import Array, Axis, check_choice
from ..pictures.figures import View
from ..pictures.views import draw
from ..pipeline.pipeline import Conventions
from ..tasks import Segmentation
from .inputs import Input, Inputs
from .meshes import label_mesh
from .predictor import Predictor, Result
from .targets import Guard, Targets

Picture = Literal["png", "html"]
Record = dict[str, Any]


@dataclass(frozen=True)
class Records:
    """A record for each file, with its answer or its `error`. Iterating does the work.

    Attributes:
        columns: The keys that a table of the records has.
    """

    inputs: Inputs
    columns: list[str]
    _records: Generator[Record, None, None]

    def __iter__(self) -> Iterator[Record]:
        return self._records

    def close(self) -> None:
        """Stop early, and save what was done."""
        self._records.close()


def predict_files(
    predictor: Predictor,
    paths: Sequence[str | PathLike[str]],
    *,
    out: str | PathLike[str] | None = None,
    picture: Picture | None = None,
    format: Format | None = None,
    overwrite: bool = False,
    category: str | None = None,
    **stated: Any,
) -> Records:
    """Predict on files and folders. Outputs that are in the way are refused before any work.

    Args:
        out: The folder for a segmenter's labelled copies, and for pictures.
        picture: Also draw each cloud. For a classifier, `out` alone draws PNGs.
        format: That of the copies. By default LAS and LAZ stay so, and the rest becomes PLY,
            unless PLY cannot hold all of it.
    """
    task = predictor.config.task
    per_point = task.kind.per_point
    if out is not None and not per_point:
        picture = picture or "png"
    _check_outputs(out, picture, format, per_point)
    task.category_number(category)
    inputs, read = Inputs(paths), _reader(predictor, stated)
    targets = None if out is None else Targets(inputs, Path(out), overwrite)
    if targets:
        for file in targets.files:
            if per_point:
                choose = partial(_copy_suffix, read, file.path, format)
                targets.check(file, possible_suffixes(file.path, format), choose)
            if picture:
                targets.check(file, [f".{picture}"])
        make_folder(targets.folder)

    def record(file: Input, cloud: Cloud, result: Result) -> Record:
        summary, predictions = _for_file(cloud, result)
        errors = []
        if targets and predictions:
            try:
                copy = plan_copy(cloud, format)
                copy.write(path := targets.path(file, copy.suffix), predictions)
                summary["output"] = str(path)
                if copy.lacks:
                    summary["not_copied"] = list(copy.lacks)
            except InputError as error:
                errors.append(str(error))
        if targets and picture:
            view = _view(cloud, result, file.path.name, _up(predictor, cloud, stated.get("up")))
            try:
                with writing(path := targets.path(file, f".{picture}")):
                    draw(path, view)
                summary["picture"] = str(path)
            except InputError as error:
                errors.append(str(error))
        return summary | ({"error": "; ".join(errors)} if errors else {})

    apply = partial(predictor.predict_many, keep_going=True, category=category, **stated)
    records = (
        {"file": str(file.path)}
        | ({"error": str(done)} if isinstance(done, InputError) else record(file, *done))
        for file, done in inputs.results(read, apply)
    )
    columns = {
        "file": True,
        "label": not per_point,
        "category": bool(task.parts),
        "points": per_point,
        "confidence": True,
        "counts": per_point,
        "output": per_point and out is not None,
        "picture": bool(picture),
        "error": True,
        "strays": True,
    }
    return Records(inputs, [name for name, is_there in columns.items() if is_there], records)


def embed_files(
    predictor: Predictor,
    paths: Sequence[str | PathLike[str]],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    **stated: Any,
) -> Records:
    """Embed files and folders.

    Args:
        out: An .npz file for the arrays files and embeddings. It gets what was done, however
            the work ends.
    """
    inputs, target = Inputs(paths), None if out is None else Path(out)
    predictor.embed_many([], **stated)  # It refuses a model without embeddings.
    if target:
        if target.suffix.lower() != ".npz":
            raise InputError(f"{target}: expected a name that ends in .npz")
        Guard(inputs, overwrite).check(target)
        make_folder(target.parent)

    def records() -> Generator[Record, None, None]:
        embedded: list[tuple[str, Array]] = []
        apply = partial(predictor.embed_many, keep_going=True, **stated)
        try:
            for file, done in inputs.results(_reader(predictor, stated), apply):
                if isinstance(done, InputError):
                    yield {"file": str(file.path), "error": str(done)}
                    continue
                if target:
                    embedded.append((str(file.path), done[1]))
                yield {"file": str(file.path), "embedding": done[1].tolist()}
        finally:
            if target and embedded:
                files, vectors = zip(*embedded, strict=True)
                with writing(target), replacing(target) as temporary, temporary.open("wb") as npz:
                    np.savez(npz, files=files, embeddings=np.array(vectors, np.float32))

    return Records(inputs, ["file", "embedding"], records())


def _check_outputs(
    out: object, picture: Picture | None, format: Format | None, per_point: bool
) -> None:
    if picture:
        check_choice("picture", picture, get_args(Picture))
        if out is None:
            raise InputError("`picture` needs `out`, the folder to put the pictures in")
    if format and not per_point:
        raise InputError("`format` is that of labelled copies, and a classifier writes none")
    if format and out is None:
        raise InputError("`format` needs `out`, the folder to put the labelled copies in")


def _reader(predictor: Predictor, stated: dict[str, Any]) -> Callable[[Path], Cloud]:
    return partial(predictor.config.pipeline.read, stated=Conventions(**stated))


def _copy_suffix(read: Callable[[Path], Cloud], path: Path, format: Format | None) -> str | None:
    with suppress(InputError):  # It will be reported in its turn.
        return plan_copy(read(path), format).suffix
    return None


def _for_file(cloud: Cloud, result: Result) -> tuple[Record, Predictions | None]:
    """A result's summary and labels for the file's own rows, or its vertices and faces."""
    if not isinstance(result, Segmentation):
        return result.summary(), None
    rows, faces, of_faces = result.for_rows(cloud), None, {}
    if cloud.mesh is not None:
        rows, on_faces = label_mesh(cloud, rows)
        faces = Predictions(on_faces.labels, on_faces.confidence, result.class_names)
        of_faces = {"faces": len(faces), "face_counts": on_faces.summary()["counts"]}
    predictions = Predictions(rows.labels, rows.confidence, result.class_names, faces)
    return rows.summary() | of_faces, predictions


def _up(predictor: Predictor, cloud: Cloud, stated: Axis | None) -> Axis:
    declared = cloud.declared.up if predictor.config.pipeline.follow_declared_up else None
    return stated or declared or predictor.assumed_up or "z"


def _view(cloud: Cloud, result: Result, name: str, up: Axis) -> View:
    if isinstance(result, Segmentation):
        return View(cloud.points, name, result.labels, result.class_names, up=up)
    title = f"{name}: {result.label} ({result.confidence:.0%})"
    return View(cloud.points, title, colours=cloud.colours, up=up)
