"""What is made of a file's answer: its record, its labelled copy and its picture."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..io.classes import CLASSIFICATION
from ..io.cloud import Cloud
from ..io.files import writing
from ..io.formats.las import read_chunks
from ..io.labelled import Format, plan_copy, possible_suffixes
from ..io.writers.las_classes import classes_too_high
from ..io.writers.predictions import Predictions
from ..names import Axis
from ..pictures.view import View
from ..pictures.views import draw, view_cloud, with_predictions
from ..pipeline.pipeline import Conventions
from ..tasks import Segmentation
from .inputs import Input
from .meshes import label_mesh
from .predictor import Predictor, Result
from .surveys import Labelled
from .targets import Targets

Picture = Literal["png", "html"]
Record = dict[str, Any]

_LAS = (".las", ".laz")
_MOST_DRAWN = 1_000_000
_drawing = threading.Lock()  # Matplotlib is not safe in threads.


@dataclass(frozen=True)
class Outputs:
    predictor: Predictor
    stated: Conventions
    targets: Targets | None
    picture: Picture | None
    format: Format | None

    def read(self, path: Path) -> Cloud:
        return self.predictor.config.pipeline.read(path, stated=self.stated)

    def of_cloud(self, file: Input, cloud: Cloud, result: Result) -> Record:
        summary, predictions = _for_file(cloud, result)
        return self._write(
            file, summary, predictions, lambda: cloud, lambda: self._view(file, cloud, result)
        )

    def of_scan(self, file: Input, labelled: Labelled) -> Record:
        def cloud() -> Cloud:
            if possible_suffixes(file.path, self.format)[0] in _LAS:  # That copy is streamed.
                return Cloud(np.empty((0, 3)), source=str(file.path))
            return self.read(file.path)

        def view() -> View:
            return self._view(file, *_thinned(file.path, labelled.predictions))

        return self._write(file, labelled.summary(), labelled.predictions, cloud, view)

    def _write(
        self,
        file: Input,
        summary: Record,
        predictions: Predictions | None,
        cloud: Callable[[], Cloud],
        view: Callable[[], View],
    ) -> Record:
        errors = []
        if self.targets and predictions:
            try:
                copy = plan_copy(cloud(), self.format)
                copy.write(path := self.targets.path(file, copy.suffix), predictions)
                summary["output"] = str(path)
                if copy.lacks:
                    summary["not_copied"] = list(copy.lacks)
                if copy.suffix in _LAS and predictions.coding.las_classes:
                    too_high = classes_too_high(path, predictions)
                    if found := [name for name in too_high if name in summary["counts"]]:
                        summary["not_in_classification"] = found
            except InputError as error:
                errors.append(str(error))
        if self.targets and self.picture:
            try:
                with _drawing, writing(path := self.targets.path(file, f".{self.picture}")):
                    draw(path, view())
                summary["picture"] = str(path)
            except InputError as error:
                errors.append(str(error))
        return summary | ({"error": "; ".join(errors)} if errors else {})

    def _view(self, file: Input, cloud: Cloud, result: Result) -> View:
        config, name = self.predictor.config, file.path.name
        declared = cloud.declared.up if config.pipeline.follow_declared_up else None
        up: Axis = self.stated.up or declared or self.predictor.assumed_up or "z"
        pipeline = config.pipeline
        unit = self.stated.units or (pipeline.units if pipeline.tiling else None)
        view = view_cloud(cloud, name, up, unit)
        if not isinstance(result, Segmentation):
            label = result.label if result.known else f"unknown, nearest to {result.label}"
            return view._replace(title=f"{name}: {label} ({result.confidence:.0%})")
        if cloud.mesh is not None:
            result = label_mesh(cloud, result.for_rows(cloud))[1]
        answers = result.labels, result.confidence, result.class_names
        view = with_predictions(view, cloud, *answers, pipeline.label_field, config.coding.merged)
        asprs = view.asprs or config.coding.las_classes == "asprs"
        return view._replace(scene=config.task.kind.scenes, asprs=asprs)


def _for_file(cloud: Cloud, result: Result) -> tuple[Record, Predictions | None]:
    """A result's summary and labels for the file's own rows, or its vertices and faces."""
    if not isinstance(result, Segmentation):
        return result.summary(), None
    rows, faces, of_faces = result.for_rows(cloud), None, {}
    names, coding = result.class_names, result.coding
    if cloud.mesh is not None:
        rows, on_faces = label_mesh(cloud, rows)
        faces = Predictions(on_faces.labels, on_faces.confidence, names, coding=coding)
        of_faces = {"faces": len(faces), "face_counts": on_faces.summary()["counts"]}
    predictions = Predictions(rows.labels, rows.confidence, names, faces, coding)
    return rows.summary() | of_faces, predictions


def _thinned(path: Path, predictions: Predictions) -> tuple[Cloud, Segmentation]:
    """As much of a LAS file as a picture can show."""
    step, start, parts = 1 + len(predictions) // _MOST_DRAWN, 0, []
    for chunk in read_chunks(path):
        rows, chosen = slice(start, start + len(chunk.rows)), np.flatnonzero(chunk.valid)[::step]
        columns = (
            chunk.rows,
            predictions.labels[rows],
            predictions.confidence[rows],
            chunk.fields[CLASSIFICATION],
        )
        parts.append([column[chosen] for column in columns])
        start = rows.stop
    points, labels, confidence, classes = map(np.concatenate, zip(*parts, strict=True))
    result = Segmentation(labels, confidence, list(predictions.class_names))
    return Cloud(
        points, {CLASSIFICATION: classes}, declared=replace(chunk.declared, withheld=None)
    ), result
