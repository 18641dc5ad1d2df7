"""A trained run, applied to clouds of any size, pose, place and units."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import torch

from ..data.dataset import IGNORED, Sample
from ..data.preprocess import distinct_points
from ..errors import InputError, reading
from ..io.cloud import Cloud
from ..io.limits import check_count
from ..io.reading import read_cloud
from ..io.runs import RunConfig, read_run
from ..models import PointNetwork
from ..names import AXES, METRES, Array, Axis, Unit, check_choice
from ..pipeline.rotations import change_up, turned
from .engine import Answer, Engine

Source = Cloud | str | PathLike[str] | Array | torch.Tensor

# An object this many times smaller or larger than any in training is in other units.
_SIZE_MARGIN = 20
_POINTS_HELD = 2_000_000
_COLUMNS = {
    "normals": ["nx", "ny", "nz"],
    "colour": ["red", "green", "blue"],
    "intensity": ["intensity"],
    "position": [],
}


@dataclass(frozen=True)
class Classification:
    """`probabilities` has one entry for each of `class_names`; `label` is the likeliest."""

    label: str
    confidence: float
    probabilities: Array
    class_names: list[str]


@dataclass(frozen=True)
class Segmentation:
    """`labels` indexes `class_names`, for each point of a `Cloud`, or row of a file or array.

    A row that is not finite has label -1 and confidence 0. `category` is the one given or inferred.
    """

    labels: Array
    confidence: Array
    class_names: list[str]
    category: str | None = None

    def for_rows(self, cloud: Cloud) -> "Segmentation":
        """From one label for each of the cloud's points to one for each row of its file."""
        if len(self.labels) == len(cloud.rows):
            return self
        labels, confidence = (
            np.full(len(cloud.rows), IGNORED),
            np.zeros(len(cloud.rows), np.float32),
        )
        labels[cloud.valid], confidence[cloud.valid] = self.labels, self.confidence
        return Segmentation(labels, confidence, self.class_names, self.category)


class Predictor:
    """See `load`. `model` is the network, and `config` what its run folder says of it."""

    def __init__(self, config: RunConfig, model: PointNetwork) -> None:
        self.config, self.model = config, model
        self._engine = Engine(model, config)

    @property
    def class_names(self) -> list[str]:
        return self.config.class_names

    @property
    def assumed_up(self) -> Axis | None:
        """The axis that is taken to point up unless told otherwise; None if the pose is free."""
        free = self.model.invariant and self.model.config.up is None
        return None if free else self.config.training.get("up", self.config.preprocessing.up)

    def predict(
        self,
        cloud: Source,
        *,
        category: str | None = None,
        up: Axis | None = None,
        units: Unit | None = None,
    ) -> Any:
        """A `Classification` or a `Segmentation`, according to the model's task.

        Args:
            cloud: A `Cloud`, a path, or an `[N, 3]` array, with any features that the model reads.
            category: The kind of object, for a model of parts that has kinds. Inferred if None.
            up: The cloud's up axis, if it is not `assumed_up`.
            units: The cloud's units, if the model keeps scale and was trained in others.
        """
        return next(self.predict_many([cloud], category=category, up=up, units=units))

    def predict_many(
        self,
        clouds: Iterable[Source],
        *,
        category: str | None = None,
        up: Axis | None = None,
        units: Unit | None = None,
        keep_going: bool = False,
    ) -> Iterator[Any]:
        """`predict` for each cloud, in order and in batches.

        With `keep_going`, a bad cloud yields its `InputError` in place of a result.
        """
        number = self._category_number(category)
        for group in self._groups(clouds, up, units, keep_going):
            samples = [
                item.sample._replace(category=number)
                for item in group
                if isinstance(item, _Prepared)
            ]
            try:
                answers = iter(self._engine.answer(samples, progress=True) if samples else [])
            except InputError as error:  # Only a scene can fail here, and it is alone in its group.
                if not keep_going:
                    raise
                group[-1] = error
            for item in group:
                yield self._result(item, next(answers)) if isinstance(item, _Prepared) else item

    def embed(self, cloud: Source, *, up: Axis | None = None, units: Unit | None = None) -> Array:
        """A unit vector that describes the shape: similar shapes have a large dot product."""
        return next(self.embed_many([cloud], up=up, units=units))

    def embed_many(
        self,
        clouds: Iterable[Source],
        *,
        up: Axis | None = None,
        units: Unit | None = None,
        keep_going: bool = False,
    ) -> Iterator[Any]:
        """`embed` for each cloud, as `predict_many` is to `predict`."""
        if self.config.task == "scene-segmentation":
            raise InputError("a model of scenes has no embedding of a whole cloud")
        for group in self._groups(clouds, up, units, keep_going):
            samples = [item.sample for item in group if isinstance(item, _Prepared)]
            vectors = iter(self._engine.embed(samples).numpy() if samples else [])
            yield from (next(vectors) if isinstance(item, _Prepared) else item for item in group)

    def _category_number(self, category: str | None) -> int | None:
        if category is None:
            return None
        if not self.config.parts:
            raise InputError("this model takes no category")
        names = {name.lower(): number for number, name in enumerate(self.config.parts)}
        if str(category).lower() not in names:
            check_choice("category", category, self.config.parts)
        return names[category.lower()]

    def _groups(
        self, clouds: Iterable[Source], up: Axis | None, units: Unit | None, keep_going: bool
    ) -> Iterator[list["_Prepared | InputError"]]:
        check_choice("up axis", up or "z", AXES)
        check_choice("unit", units or "m", METRES)
        most = 1 if self.config.task == "scene-segmentation" else self._engine.batch_size
        group: list[_Prepared | InputError] = []
        for cloud in clouds:
            try:
                group.append(self._prepare(cloud, up, units))
            except InputError as error:
                if not keep_going:
                    raise
                group.append(error)
            held = sum(len(item.places) for item in group if isinstance(item, _Prepared))
            if len(group) == most or held > _POINTS_HELD:
                yield group
                group = []
        yield group

    def _prepare(self, source: Source, up: Axis | None, units: Unit | None) -> "_Prepared":
        prepare, cloud = self.config.preprocessing, self._as_cloud(source)
        points, rows, places = distinct_points(cloud)
        if prepare.units and units:
            points *= METRES[units] / METRES[prepare.units]
        if prepare.radii:
            radius, (low, high) = np.linalg.norm(points, axis=1).max(), prepare.radii
            if not low / _SIZE_MARGIN < radius < high * _SIZE_MARGIN:
                raise InputError(
                    f"{cloud.source}: its radius is {radius:.3g} {prepare.units}, and the model "
                    f"knows {low:.3g} to {high:.3g}; give its units with --units"
                )
        features = cloud.features(prepare.features)
        sample = Sample(
            points, None if features is None else features[rows], np.array(0), name=cloud.source
        )
        up = up or self.assumed_up
        if self.assumed_up and up and up != prepare.up:
            sample = turned(
                sample, change_up(up, prepare.up).numpy(), "normals" in prepare.features
            )
        return _Prepared(sample, places, None if cloud is source else cloud)

    def _as_cloud(self, source: Source) -> Cloud:
        if isinstance(source, Cloud):
            return source
        if isinstance(source, str | PathLike):
            return read_cloud(source)
        names = ["x", "y", "z"]
        for feature in self.config.preprocessing.features:
            names += _COLUMNS[feature]
        with reading("the array"):
            array = np.asarray(
                source.detach().cpu() if isinstance(source, torch.Tensor) else source
            )
            if array.ndim != 2 or array.shape[1] != len(names):
                raise ValueError(
                    f"expected [N, {len(names)}] ({', '.join(names)}), got {list(array.shape)}"
                )
            check_count(len(array))
            if array.dtype.kind not in "iuf":
                raise ValueError(f"expected real numbers, got {array.dtype}")
            fields = dict(zip(names[3:], array.T[3:], strict=True))
            return Cloud(array[:, :3].astype(np.float64, copy=False), fields, "the array")

    def _result(self, item: "_Prepared", answer: Answer) -> Classification | Segmentation:
        names = self.class_names
        if answer.probabilities is not None:
            label, confidence = names[int(answer.labels)], float(answer.confidence)
            return Classification(label, confidence, answer.probabilities.numpy(), names)
        category = None if answer.category is None else list(self.config.parts)[answer.category]
        labels = answer.labels.numpy()[item.places].astype(np.int64, copy=False)
        result = Segmentation(labels, answer.confidence.numpy()[item.places], names, category)
        return result.for_rows(item.file) if item.file else result


@dataclass(frozen=True)
class _Prepared:
    sample: Sample
    places: Array  # Of the cloud's points among the sample's.
    file: Cloud | None  # Set if the labels are to follow its rows.


def load(run: str | PathLike[str], device: str | torch.device | None = None) -> Predictor:
    """Open a run folder, or a shipped model such as "modelnet40", on CUDA if there is one."""
    config, model = read_run(run)
    return Predictor(config, model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")))
