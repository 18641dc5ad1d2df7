"""Predicting on, embedding and drawing files: many at a time, one bad file costing only itself."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..io.cloud import Cloud
from ..io.files import claim, replacing
from ..io.labelled import write_labelled
from ..io.listing import list_folder
from ..pictures.figures import View
from ..pictures.views import draw
from ..pipeline.pipeline import Conventions
from ..tasks import Classification, Segmentation
from .predictor import Predictor

Picture = Literal["png", "html"]


def expand(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each file, with its path below the folder that was given for it."""
    files = []
    for path in paths:
        inside = (
            [each for each in list_folder(path).clouds if each != path] if path.is_dir() else []
        )
        files += [(file, file.relative_to(path)) for file in inside] or [(path, Path(path.name))]
    return files


def for_each_file(
    files: Sequence[Path],
    read: Callable[[Path], Cloud],
    apply: Callable[[Iterable[Cloud]], Iterator[Any]],
) -> Iterator[tuple[Cloud | None, Any]]:
    """Each file's cloud with what `apply` makes of it, or an `InputError`, in order."""
    pending: deque[Cloud | InputError] = deque()

    def clouds() -> Iterator[Cloud]:
        for file in files:
            try:
                cloud = read(file)
            except InputError as error:
                pending.append(InputError(str(error)))  # Its traceback would hold the file's data.
            else:
                pending.append(cloud)
                yield cloud

    for result in apply(clouds()):
        while isinstance(item := pending.popleft(), InputError):
            yield None, item
        yield item, result
    yield from ((None, error) for error in pending)


def predict_files(
    predictor: Predictor,
    paths: Sequence[Path],
    *,
    out: Path | None = None,
    picture: Picture | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """A record for each file, with its answer or its `error`.

    In `out`, a segmenter writes labelled copies, and `picture` adds a picture of each cloud.
    """
    files = expand(paths)
    if picture and out is None:
        raise InputError("`picture` needs `out`, the folder to put the pictures in")
    segments = predictor.config.task.kind.per_point
    targets = _targets(files, out, segments, picture, overwrite)
    apply = partial(predictor.predict_many, keep_going=True, **options)
    results = for_each_file([file for file, _ in files], _reader(predictor, options), apply)
    for (file, _), outputs, (cloud, result) in zip(files, targets, results, strict=True):
        if cloud is None or isinstance(result, InputError):
            yield {"file": str(file), "error": str(result)}
            continue
        up = options.get("up") or predictor.assumed_up or "z"
        if "picture" in outputs:
            draw(outputs["picture"], _view(cloud, result, file.name)._replace(up=up))
        if "output" in outputs:
            rows = result.for_rows(cloud)
            write_labelled(outputs["output"], cloud, rows.labels, rows.confidence, rows.class_names)
        yield {"file": str(file), **result.summary()} | {
            key: str(path) for key, path in outputs.items()
        }


def embed_files(
    predictor: Predictor,
    paths: Sequence[Path],
    *,
    out: Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """A record for each file, with its `embedding` or its `error`; `out` gets them as arrays."""
    files = [file for file, _ in expand(paths)]
    if out:
        if out.suffix.lower() != ".npz" or out.resolve() in {file.resolve() for file in files}:
            raise InputError(f"{out}: expected a name that ends in .npz, and is none of the inputs")
        claim(out, overwrite)
    results = for_each_file(
        files,
        _reader(predictor, options),
        partial(predictor.embed_many, keep_going=True, **options),
    )
    records = [
        {"file": str(file)}
        | (
            {"error": str(result)}
            if isinstance(result, InputError)
            else {"embedding": result.tolist()}
        )
        for file, (_, result) in zip(files, results, strict=True)
    ]
    if out and (done := [record for record in records if "error" not in record]):
        embeddings = np.array([record["embedding"] for record in done], np.float32)
        with replacing(out) as temporary, temporary.open("wb") as stream:
            np.savez(stream, files=[record["file"] for record in done], embeddings=embeddings)
    return records


def _targets(
    files: list[tuple[Path, Path]],
    out: Path | None,
    segments: bool,
    picture: Picture | None,
    overwrite: bool,
) -> list[dict[str, Path]]:
    """Where each file's outputs go. All are checked before any work, and none is an input."""
    inputs, taken = {file.resolve() for file, _ in files}, set()
    targets: list[dict[str, Path]] = []
    for file, relative in files:
        suffixes = {"picture": f".{picture}"} if picture else {}
        if segments:
            suffixes["output"] = (
                file.suffix.lower() if file.suffix.lower() in (".las", ".laz") else ".ply"
            )
        if out is None or not file.is_file():
            targets.append({})
            continue
        stems = (
            relative.with_suffix("") if n == 1 else f"{relative.with_suffix('')}-{n}"
            for n in count(1)
        )
        stem = next(stem for stem in stems if str(stem).lower() not in taken)
        taken.add(str(stem).lower())
        targets.append({key: out / f"{stem}{suffix}" for key, suffix in suffixes.items()})
        for path in targets[-1].values():
            if path.resolve() in inputs:
                raise InputError(f"{path}: that is one of the inputs; choose another `out`")
            claim(path, overwrite)
    return targets


def _view(cloud: Cloud, result: Classification | Segmentation, name: str) -> View:
    if isinstance(result, Segmentation):
        return View(cloud.points, name, result.labels, result.class_names)
    return View(
        cloud.points, f"{name}: {result.label} ({result.confidence:.0%})", colours=cloud.colours
    )


def _reader(predictor: Predictor, options: dict[str, Any]) -> Callable[[Path], Cloud]:
    return partial(predictor.config.pipeline.read, stated=Conventions(options.get("columns")))
