"""A network with its preprocessing, on clouds near the origin. Prediction and scoring share it."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..data.dataset import Batch, Sample, collate
from ..data.preprocess import even_sample, take
from ..data.scenes import cell_width, covering_tiles, occupied_cells
from ..errors import InputError
from ..io.progress import progress_bar
from ..io.runs import RunConfig
from ..models import PointNetwork
from ..names import Array
from ..nn.layers import interpolate
from ..ops.frames import orient, principal_axes
from ..pipeline.rotations import turned

_POINTS_PER_BATCH = 2**14
_POINTS_PER_LOOKUP = 2**16
# A scene of very many nearly empty tiles is in other units than the model's.
_MANY_TILES, _FEWEST_POINTS_PER_TILE = 500, 16


class Answer(NamedTuple):
    labels: Tensor  # One for the cloud, or [N]
    confidence: Tensor  # Likewise
    probabilities: Tensor | None = None  # [C], in classification
    category: int | None = None


class Engine:
    """Runs in float32 and evaluation mode. A cloud's answer does not depend on the others."""

    def __init__(self, model: PointNetwork, run: RunConfig) -> None:
        self.model, self.run, self.prepare = model.eval(), run, run.preprocessing
        self.device = next(model.parameters()).device
        self.batch_size = max(1, _POINTS_PER_BATCH // self.prepare.points)

    @torch.inference_mode()
    def answer(self, samples: Sequence[Sample], *, progress: bool = False) -> list[Answer]:
        """For up to about `batch_size` clouds. A category that is None is inferred."""
        if self.run.task == "scene-segmentation":
            return [self._label_scene(sample, progress) for sample in samples]
        batch, seen = self._sampled(samples)
        if self.run.task == "classification":
            probabilities = self.probabilities(batch).cpu()
            return [Answer(row.argmax(), row.max(), row) for row in probabilities]
        categories = self._categories(samples, batch)
        probabilities = self.probabilities(batch._replace(category=categories))
        numbers = [None] * len(samples) if categories is None else categories.tolist()
        return [
            self._spread(each, points, torch.from_numpy(sample.points))._replace(category=number)
            for each, points, sample, number in zip(
                probabilities, seen, samples, numbers, strict=True
            )
        ]

    @torch.inference_mode()
    def embed(self, samples: Sequence[Sample]) -> Tensor:
        """`[B, D]` of unit length: what the head reads, averaged over the points if it has them."""
        batch, _ = self._sampled(samples)
        x = self.model.forward_features(batch.points, batch.features)
        return torch.nn.functional.normalize(x if x.ndim == 2 else x.mean(1), dim=1).cpu()

    def _sampled(self, samples: Sequence[Sample]) -> tuple[Batch, Tensor]:
        """The network's input, and where its points lie in the clouds."""
        size, sizes = self.prepare.points, {len(sample.points) for sample in samples}
        bare = [Sample(sample.points, sample.features, np.array(0)) for sample in samples]
        batches = []
        for group in [bare] if len(sizes) == 1 else ([sample] for sample in bare):
            batch = collate(group).to(self.device)
            # Sampling also gives a network that goes by index an order that is not the file's.
            if batch.points.shape[1] != size or not self.model.order_free:
                batch = take(batch, even_sample(batch.points, size))
            batches.append(batch)
        batch = Batch._make(
            None if parts[0] is None else torch.cat(parts) for parts in zip(*batches, strict=True)
        )
        return self.prepare.normalise(batch), batch.points

    def probabilities(self, batch: Batch) -> Tensor:
        """For a preprocessed batch. Only its category's parts are possible for a cloud."""
        logits = self.model(batch.points, batch.features, batch.category)
        if batch.category is not None:
            logits = logits.masked_fill(~self._allowed()[batch.category, None], -torch.inf)
        return logits.softmax(-1)

    def _allowed(self) -> Tensor:
        """bool `[categories, classes]`."""
        classes = range(len(self.run.class_names))
        table = [[label in parts for label in classes] for parts in self.run.parts.values()]
        return torch.tensor(table, device=self.device)

    def _categories(self, samples: Sequence[Sample], batch: Batch) -> Tensor | None:
        if not self.run.parts:
            return None
        given = [-1 if sample.category is None else sample.category for sample in samples]
        categories = torch.tensor(given, device=self.device)
        if min(given) >= 0:
            return categories
        votes = self.probabilities(batch).mean(1) @ self._allowed().float().T
        return categories.where(categories >= 0, votes.argmax(1))

    def _spread(self, probabilities: Tensor, seen: Tensor, points: Tensor) -> Answer:
        """Label every point from the nearest of those that the network saw."""
        chunks = points.to(self.device).split(_POINTS_PER_LOOKUP)
        found = [spread(probabilities[None], seen[None], chunk[None])[0].max(1) for chunk in chunks]
        confidence, labels = (torch.cat(parts).cpu() for parts in zip(*found, strict=True))
        return Answer(labels, confidence)

    def _label_scene(self, scene: Sample, progress: bool) -> Answer:
        tile, columns = self.prepare.tile, self.prepare.columns
        assert tile is not None
        if self.model.invariant:
            scene = self._own_pose(scene)
        count = occupied_cells(scene.points, cell_width(tile, columns), columns)
        sparse = count > _MANY_TILES and len(scene.points) < _FEWEST_POINTS_PER_TILE * count
        if sparse or not 0.01 < np.ptp(scene.points, axis=0).max() / tile < 1e5:
            raise InputError(
                f"{scene.name}: its size does not suit tiles of {tile:g} {self.prepare.units}; "
                "give its units with --units"
            )
        labels = torch.empty(len(scene.points), dtype=torch.int16)
        confidence = torch.empty(len(scene.points))
        tiles = covering_tiles(scene.points, tile, columns, self.prepare.points)
        with progress_bar(progress) as bar:
            task = bar.add_task("Labelling", total=len(labels))
            while group := list(islice(tiles, self.batch_size)):
                pieces = [_piece(scene, each.seen) for each in group]
                batch = self.prepare.normalise(collate(pieces, self.prepare.points).to(self.device))
                for each, probabilities in zip(group, self.probabilities(batch), strict=True):
                    origin = scene.points[each.seen[0]]
                    seen, own = (torch.from_numpy(scene.points[rows] - origin) for rows in each)
                    answer = self._spread(probabilities[: len(seen)], seen.to(self.device), own)
                    labels[each.labelled] = answer.labels.to(labels.dtype)
                    confidence[each.labelled] = answer.confidence
                    bar.advance(task, len(own))
        return Answer(labels, confidence)

    def _own_pose(self, scene: Sample) -> Sample:
        """Lay the tiles out along the scene's own axes, so that they turn with it."""
        axes = _scene_axes(scene.points, upright=self.prepare.columns)
        return turned(scene, axes, "normals" in self.prepare.features)


def spread(values: Tensor, seen: Tensor, points: Tensor) -> Tensor:
    """`interpolate` in any units and at any place: its epsilon presumes about unit size."""
    origin = ops.centroid(seen)
    size = (seen - origin).abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    return interpolate(values, ((seen - origin) / size).float(), ((points - origin) / size).float())


def _scene_axes(points: Array, upright: bool) -> Array:
    centred = torch.from_numpy(points).double().roll(1, dims=1)[None]  # Frames have up first.
    centred -= centred.mean(1, keepdim=True)
    axes = orient(principal_axes(centred, upright=upright), centred, upright=upright)
    return axes[0].roll((-1, -1), dims=(0, 1)).numpy()


def _piece(scene: Sample, rows: Array) -> Sample:
    features = None if scene.features is None else scene.features[rows]
    return Sample(scene.points[rows] - scene.points[rows[0]], features, np.array(0))
