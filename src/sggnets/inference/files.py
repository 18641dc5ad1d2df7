"""Predicting on and embedding files, with a record for each as soon as it is done."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..errors import InputError
from ..io.cloud import Cloud
from ..io.files import make_folder, replacing, writing
from ..io.labelled import Format, plan_copy, possible_suffixes
from ..names import Array, check_choice
from ..pipeline.pipeline import Conventions
from .inputs import Inputs
from .jobs import Team
from .outputs import Outputs, Picture, Record
from .predictor import Predictor
from .targets import Guard, Targets
from .work import predict_all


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
    team: Team | None = None,
    **stated: Any,
) -> Records:
    """Predict on files and folders. Outputs that are in the way are refused before any work.

    A model that labels scenes in pieces streams large LAS and LAZ files, and lets adjacent ones
    lend each other their surroundings.

    Args:
        out: The folder for a segmenter's labelled copies, and for pictures.
        picture: Also draw each cloud. For a classifier, `out` alone draws PNGs.
        format: That of the copies. By default LAS and LAZ stay so, and the rest becomes PLY,
            unless PLY cannot hold all of it.
        team: Processes that all make this call. Each does its share, and gets every record.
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

    apply = partial(predictor.predict_many, keep_going=True, category=category, **stated)
    outputs = Outputs(predictor, Conventions(**stated), targets, picture, format)

    def records() -> Generator[Record, None, None]:
        with closing(predict_all(inputs.files, apply, outputs, team)) as found:
            for file, done in inputs.without_skipped(found):
                record = {"error": str(done)} if isinstance(done, InputError) else done
                yield {"file": str(file.path)} | record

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
        "known": not task.kind.scenes,
    }
    return Records(inputs, [name for name, is_there in columns.items() if is_there], records())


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
