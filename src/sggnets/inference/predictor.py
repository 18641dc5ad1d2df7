"""A trained run, applied to clouds of any size, pose, place and units."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal, NamedTuple, TypedDict, TypeVar, Unpack, overload

import numpy as np
import torch

from ..errors import InputError, reading
from ..io.cloud import FEATURE_FIELDS, Cloud
from ..io.limits import check_count
from ..io.progress import progress_bar
from ..models import PointNetwork
from ..names import Array, Axis, Unit
from ..pipeline.pipeline import Conventions, Prepared
from ..runs.config import RunConfig
from ..runs.folder import NetworkCode, read_run
from ..tasks import Classification, Segmentation
from ..tasks.base import device_of
from .batching import in_batches
from .devices import Device, Placement, advising_on_memory, choose_device, is_automatic
from .pieces import PIECE_POINTS, needs_pieces, prepared_pieces

Source = Cloud | str | PathLike[str] | Array | torch.Tensor
Result = Classification | Segmentation
Output = TypeVar("Output")


class Stated(TypedDict, total=False):
    """The fields of `Conventions`, as keywords."""

    columns: str | None
    up: Axis | None
    units: Unit | None
    colour_range: float | None
    intensity_range: float | None


class _Input(NamedTuple):
    prepared: Prepared
    file: Cloud | None  # Set if the labels are to follow its rows.


class Predictor:
    """See `load`. `model` is the network, and `config` what its run folder says of it.

    A local network labels a larger scene in pieces of `piece_points`, which bounds its memory.

    Where clouds differ from the training files, each method takes keywords that say so:

    - `columns`: Names for the columns of tables, such as "id,x,y,z".
    - `up`: The up axis, if it is not `assumed_up` or what the file declares.
    - `units`: The units of clouds that declare none, for a model that keeps scale.
    - `colour_range`, `intensity_range`: The highest value, for clouds that declare none.
    """

    def __init__(
        self, config: RunConfig, model: PointNetwork, *, may_use_gpu: bool = False
    ) -> None:
        self.config, self.model, self._may_use_gpu = config, model.eval(), may_use_gpu
        self.piece_points = PIECE_POINTS

    @property
    def class_names(self) -> list[str]:
        return self.config.class_names

    @property
    def assumed_up(self) -> Axis | None:
        """The axis that is taken to point up unless told otherwise; None if the pose is free."""
        pipeline = self.config.pipeline
        free = self.model.invariant and self.model.up is None
        return None if free and "position" not in pipeline.features else pipeline.up

    def predict(
        self, cloud: Source, *, category: str | None = None, **stated: Unpack[Stated]
    ) -> Result:
        """A `Classification` or a `Segmentation`, according to the model's task.

        Args:
            cloud: A `Cloud`, a path, or an `[N, 3]` array, with any features that the model reads.
            category: The kind of object, for a model of parts that has kinds. Inferred if None.
        """
        return next(self.predict_many([cloud], category=category, **stated))

    @overload
    def predict_many(
        self,
        clouds: Iterable[Source],
        *,
        category: str | None = None,
        keep_going: Literal[False] = False,
        **stated: Unpack[Stated],
    ) -> Iterator[Result]: ...

    @overload
    def predict_many(
        self,
        clouds: Iterable[Source],
        *,
        category: str | None = None,
        keep_going: bool,
        **stated: Unpack[Stated],
    ) -> Iterator[Result | InputError]: ...

    def predict_many(
        self,
        clouds: Iterable[Source],
        *,
        category: str | None = None,
        keep_going: bool = False,
        **stated: Unpack[Stated],
    ) -> Iterator[Result | InputError]:
        """`predict` for each cloud, in order and in batches.

        With `keep_going`, a bad cloud yields its `InputError` in place of a result.
        """
        number = self.config.task.category_number(category)

        def results(model: PointNetwork, inputs: Sequence[_Input]) -> Iterator[Result]:
            clouds = [prepared for prepared, _ in inputs]
            found: Sequence[Result]
            if needs_pieces(clouds[0], self.config.pipeline, self.piece_points):
                found = [self._label_in_pieces(model, scene) for scene in clouds]
            else:
                found = self._results(model, clouds, number)
            for result, (_, file) in zip(found, inputs, strict=True):
                if isinstance(result, Segmentation):
                    result = replace(
                        result.for_rows(file) if file else result, coding=self.config.coding
                    )
                yield result

        return self._apply(results, clouds, Conventions(**stated), keep_going)

    def label_scene(self, scene: Prepared, *, quiet: bool = False) -> Segmentation:
        """For a scene, or a piece of one, that the pipeline has prepared.

        Args:
            quiet: Make no notes, because another piece speaks for the scene.
        """
        placement = Placement(self.model, self.config.pipeline, automatic=self._may_use_gpu)
        with advising_on_memory():
            return placement.apply(
                lambda model: self._label(model, scene, quiet), 1, len(scene.places)
            )

    def _label(self, model: PointNetwork, scene: Prepared, quiet: bool) -> Segmentation:
        with torch.inference_mode():
            (result,) = self._results(model, [scene], None, quiet=quiet)
        assert isinstance(result, Segmentation)
        return result

    def _results(
        self,
        model: PointNetwork,
        clouds: Sequence[Prepared],
        category: int | None,
        *,
        quiet: bool = False,
    ) -> list[Result]:
        task = self.config.task
        samples = [prepared.sample._replace(category=category) for prepared in clouds]
        answers = task.answer(model, self.config.pipeline, samples, progress=not quiet)
        return [task.result(*each) for each in zip(answers, clouds, strict=True)]

    def _label_in_pieces(self, model: PointNetwork, scene: Prepared) -> Segmentation:
        size = len(scene.places)
        labels, confidence = np.empty(size, np.int64), np.empty(size, np.float32)
        with progress_bar() as bar:
            task = bar.add_task("Labelling", total=size)
            pieces = prepared_pieces(scene, self.config.pipeline, self.piece_points)
            for number, (rows, piece) in enumerate(pieces):
                result = self._label(model, piece, quiet=number > 0)
                labels[rows], confidence[rows] = result.labels, result.confidence
                bar.advance(task, len(result.labels))
        return Segmentation(labels, confidence, self.class_names, strays=scene.sample.strays)

    def embed(self, cloud: Source, **stated: Unpack[Stated]) -> Array:
        """A unit vector that describes the shape: similar shapes have a large dot product."""
        return next(self.embed_many([cloud], **stated))

    @overload
    def embed_many(
        self,
        clouds: Iterable[Source],
        *,
        keep_going: Literal[False] = False,
        **stated: Unpack[Stated],
    ) -> Iterator[Array]: ...

    @overload
    def embed_many(
        self, clouds: Iterable[Source], *, keep_going: bool, **stated: Unpack[Stated]
    ) -> Iterator[Array | InputError]: ...

    def embed_many(
        self, clouds: Iterable[Source], *, keep_going: bool = False, **stated: Unpack[Stated]
    ) -> Iterator[Array | InputError]:
        """`embed` for each cloud, as `predict_many` is to `predict`."""
        pipeline = self.config.pipeline
        if pipeline.tiling:
            raise InputError("a model of scenes has no embedding of a whole cloud")

        def vectors(model: PointNetwork, inputs: Sequence[_Input]) -> Iterable[Array]:
            samples = [prepared.sample for prepared, _ in inputs]
            batch, _ = pipeline.network_input(
                samples, device_of(model), reorder=not model.order_free
            )
            return model.embed(batch.points, batch.features).cpu().numpy()

        return self._apply(vectors, clouds, Conventions(**stated), keep_going)

    def _apply(
        self,
        compute: Callable[[PointNetwork, Sequence[_Input]], Iterable[Output]],
        clouds: Iterable[Source],
        stated: Conventions,
        keep_going: bool,
    ) -> Iterator[Output | InputError]:
        def attempt(source: Source) -> _Input | InputError:
            try:
                cloud = self._as_cloud(source, stated)
                prepared = self.config.pipeline.prepare(cloud, stated)
            except InputError as error:
                if not keep_going:
                    raise
                return InputError(str(error))  # Its traceback would hold the cloud.
            return _Input(prepared, None if cloud is source else cloud)

        def size(item: _Input | InputError) -> int:
            return len(item.prepared.places) if isinstance(item, _Input) else 0

        placement = Placement(self.model, self.config.pipeline, automatic=self._may_use_gpu)

        def answers(inputs: list[_Input]) -> list[Output]:
            points = sum(map(size, inputs))
            return placement.apply(lambda model: list(compute(model, inputs)), len(inputs), points)

        for batch in in_batches(map(attempt, clouds), self.config.pipeline, size):
            inputs = [item for item in batch if isinstance(item, _Input)]
            outputs: list[Output | InputError]
            try:
                with torch.inference_mode(), advising_on_memory():
                    outputs = list(answers(inputs)) if inputs else []
            except InputError as error:  # A scene that does not fit; it is alone in its batch.
                if not keep_going:
                    raise
                outputs = [InputError(str(error))] * len(inputs)
            for item in batch:
                yield outputs.pop(0) if isinstance(item, _Input) else item

    def _as_cloud(self, source: Source, stated: Conventions) -> Cloud:
        if isinstance(source, Cloud):
            return source
        if isinstance(source, str | PathLike):
            return self.config.pipeline.read(source, stated)
        features = self.config.pipeline.features
        return array_cloud(source, [name for each in features for name in FEATURE_FIELDS[each]])


def array_cloud(source: Array | torch.Tensor, fields: Sequence[str] = ()) -> Cloud:
    """The cloud of a caller's array, whose columns are x, y, z and these fields."""
    names = ["x", "y", "z", *fields]
    with reading("the array"):
        array = np.asarray(source.detach().cpu() if isinstance(source, torch.Tensor) else source)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise ValueError(
                f"expected [N, {len(names)}] ({', '.join(names)}), got {list(array.shape)}"
            )
        check_count(len(array))
        if array.dtype.kind not in "iuf":
            raise ValueError(f"expected real numbers, got {array.dtype}")
        columns = dict(zip(fields, array.T[3:], strict=True))
        return Cloud(array[:, :3].astype(np.float64, copy=False), columns, "the array")


def load(
    run: str | PathLike[str],
    device: Device = None,
    *,
    network: NetworkCode = None,
) -> Predictor:
    """Open a run folder, or a shipped model such as "modelnet40".

    Args:
        device: Such as "cpu" or "cuda:1". By default the network stays on the CPU, and a call with
            hundreds of clouds or a large scene runs a copy of it on a GPU, if one works.
        network: For a network of your own that is not registered in this process: its factory, or
            "package.module:factory". A run folder alone never has code imported.
    """
    config, model = read_run(run, network)
    if is_automatic(device):
        return Predictor(config, model, may_use_gpu=True)
    return Predictor(config, model.to(choose_device(device)))
