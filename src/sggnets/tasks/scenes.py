"""A class for each point of a scene, which the network sees tile by tile."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..io.progress import note, progress_bar
from ..models import PointNetwork
from ..names import MIN_POINTS, TASK_KINDS
from ..pipeline.batch import Batch, Sample, collate
from ..pipeline.pipeline import Pipeline
from ..pipeline.rotations import rotate_sample
from ..pipeline.tiles import Tiling, cut_out
from .base import Answer, clouds_per_batch, device_of
from .segmentation import POINTS_AT_ONCE, SegmentationTask

# A scene that is sparser than in training by this factor, or denser by its square, is reported.
_USUAL_DENSITY = 3
# A scene of very many nearly empty tiles is in other units than the model's.
_MANY_TILES, _FEWEST_POINTS_PER_TILE = 500, 16


class SceneSegmentationTask(SegmentationTask):
    name = "scene-segmentation"
    kind = TASK_KINDS["scene-segmentation"]
    points, model = 4096, "sggnet-local"
    headlines = ("miou", "mean_class_accuracy", "accuracy")

    @property
    def _temperature(self) -> Tensor | None:
        """One for all, so that a piece of a scene gets the confidence that it has in the whole."""
        return None if self.calibration is None else self.calibration.log_temperature.exp()

    def answer(
        self, model: PointNetwork, pipeline: Pipeline, samples: Sequence[Sample], progress: bool
    ) -> list[Answer]:
        if pipeline.resolution:
            return [self._label_whole(model, pipeline, scene, progress) for scene in samples]
        return [self._label_tiles(model, pipeline, scene, progress) for scene in samples]

    def _label_whole(
        self, model: PointNetwork, pipeline: Pipeline, scene: Sample, progress: bool
    ) -> Answer:
        density = (
            (pipeline.spacing / scene.spacing) ** 2 if pipeline.spacing and scene.spacing else 1
        )
        if progress and not 1 / _USUAL_DENSITY < density < _USUAL_DENSITY**2:
            note(
                f"{scene.name}: it has {density:.2g} times the training scenes' density of points."
            )
        scene, order = pipeline.whole_scene(scene)
        size, device = len(order), device_of(model)
        if size < MIN_POINTS:
            scene = scene.select(np.arange(MIN_POINTS) % size)
        points = torch.from_numpy(scene.points / pipeline.resolution)[None].to(device)
        features = (
            None if scene.features is None else torch.from_numpy(scene.features)[None].to(device)
        )
        probabilities = self.probabilities(model, Batch(points, features))[0, :size]
        answer = self.choose_labels(probabilities.split(POINTS_AT_ONCE), self._temperature)
        places = np.empty_like(order)
        places[order] = np.arange(size)
        detail = None if answer.probabilities is None else answer.probabilities[places]
        return Answer(answer.labels[places], answer.confidence[places], detail)

    def _label_tiles(
        self, model: PointNetwork, pipeline: Pipeline, scene: Sample, progress: bool
    ) -> Answer:
        tiling, device = pipeline.tiling, device_of(model)
        assert tiling is not None
        if model.invariant:
            scene = rotate_sample(scene, tiling.scene_axes(scene.points), pipeline.has_normals)
        _check_fit(scene, tiling, pipeline.units)
        labels = torch.empty(len(scene.points), dtype=torch.int16)
        confidence = torch.empty(len(scene.points))
        detail = torch.empty(len(labels), len(self.class_names)) if self.in_detail else None
        tiles = tiling.cover(scene.points, pipeline.points)
        with progress_bar(progress) as bar:
            task = bar.add_task("Labelling", total=len(labels))
            while group := list(islice(tiles, clouds_per_batch(pipeline))):
                pieces = [cut_out(scene, tile.seen) for tile in group]
                batch = pipeline.normalise(collate(pieces, pipeline.points)).to(device)
                for tile, probabilities in zip(
                    group, self.probabilities(model, batch).cpu(), strict=True
                ):
                    origin = scene.points[tile.seen[0]]
                    seen, own = (torch.from_numpy(scene.points[rows] - origin) for rows in tile)
                    answer = self.label_points(
                        probabilities[: len(seen)], seen, own, self._temperature
                    )
                    labels[tile.labelled] = answer.labels.to(labels.dtype)
                    confidence[tile.labelled] = answer.confidence
                    if detail is not None and answer.probabilities is not None:
                        detail[tile.labelled] = answer.probabilities
                    bar.advance(task, len(own))
        return Answer(labels, confidence, detail)


def _check_fit(scene: Sample, tiling: Tiling, units: str) -> None:
    count = tiling.count(scene.points, tiling.cell_width)
    sparse = count > _MANY_TILES and len(scene.points) < _FEWEST_POINTS_PER_TILE * count
    if sparse or not 0.01 < np.ptp(scene.points, axis=0).max() / tiling.diameter < 1e5:
        raise InputError(
            f"{scene.name}: its size does not suit tiles of {tiling.diameter:g} {units}; "
            "give its units with `units`"
        )
