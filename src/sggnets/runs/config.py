"""A run's description, which is its `config.json`."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from .. import __version__
from ..io.classes import Coding
from ..models import PointNetwork, create_model
from ..models.registry import Factory, from_factory
from ..names import AXES, FEATURE_CHANNELS, METRES, MOST_POINTS
from ..pipeline.features import IntensityScale
from ..pipeline.pipeline import Pipeline
from ..pipeline.tiles import Tiling
from ..tasks import TASK_CLASSES, Task
from ..tasks.calibration import Calibration
from .migrations import FORMAT_VERSION, migrate


@dataclass(frozen=True)
class RunConfig:
    """All that prediction needs beside the weights, and a record of the training.

    Attributes:
        model: The network's name.
        model_options: The other arguments of `create_model`, with the defaults filled in.
        class_names: One for each output.
        pipeline: How files are read, and how the network wants its clouds.
        parts: The labels of each category of object, in order of category number.
        training: The options that it was trained with, the seed among them.
        data: The training data's name and size, and the options that choose its test split.
        architecture_version: That of the network which the weights are for.
        checksummed: Whether the weights file carries a checksum, as from format 3 on.
        calibration: What was fitted to the weights, and is stored in their file.
    """

    model: str
    model_options: dict[str, Any]
    class_names: list[str]
    pipeline: Pipeline
    parts: dict[str, list[int]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    architecture_version: int = 1
    checksummed: bool = True
    calibration: Calibration | None = field(default=None, repr=False, compare=False)

    @cached_property
    def task(self) -> Task:
        return TASK_CLASSES[self.model_options["task"]](
            self.class_names, self.parts, self.calibration
        )

    @property
    def coding(self) -> Coding:
        pipeline = self.pipeline
        return Coding(pipeline.las_classes, pipeline.merged_labels, pipeline.noise_classes)

    @property
    def display_names(self) -> dict[str, str]:
        """What people are shown for each class: LAS's codes get their names, as in "2 ground"."""
        return self.coding.display_names(self.class_names)

    def create_model(self, factory: Factory | None = None) -> PointNetwork:
        """The untrained network: by its name, or from a factory that takes that name's place."""
        if factory is not None:
            return from_factory(factory, len(self.class_names), self.model_options)
        return create_model(self.model, len(self.class_names), **self.model_options)

    def describing(self, model: PointNetwork) -> "RunConfig":
        """With what only the built network knows: its version, and its task's defaults."""
        options = self.model_options | model.resolved
        return replace(self, model_options=options, architecture_version=model.architecture_version)

    def to_json(self) -> dict[str, Any]:
        content = asdict(replace(self, calibration=None))
        del content["calibration"]
        return {"format_version": FORMAT_VERSION, "written_by": __version__, **content}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "RunConfig":
        """Of any released format."""
        content = migrate(content)
        content.pop("written_by", None)
        options = content.pop("pipeline")
        for name, kind in (("tiling", Tiling), ("intensity", IntensityScale)):
            options[name] = options.get(name) and kind(**options[name])
        config = cls(**content, pipeline=Pipeline(**options), calibration=None)
        if not config._is_sound():
            raise ValueError("some of its values are damaged")
        return config

    def _is_sound(self) -> bool:
        pipeline, tiling, intensity = self.pipeline, self.pipeline.tiling, self.pipeline.intensity
        positive = [
            pipeline.unit_length,
            pipeline.colour_range,
            pipeline.spacing,
            pipeline.resolution,
        ]
        positive += [*(pipeline.radii or ()), tiling.diameter if tiling else None]
        positive += [intensity.high - intensity.low, intensity.mean] if intensity else []
        names = [self.model, *self.class_names, *self.parts, *self.training, *self.data]
        names += dict(pipeline.merged_labels).values()
        return (
            self.model_options["task"] in TASK_CLASSES
            and pipeline.up in AXES
            and pipeline.points in range(1, MOST_POINTS + 1)
            and pipeline.units in METRES
            and set(pipeline.features) <= FEATURE_CHANNELS.keys()
            and all(value is None or value > 0 for value in positive)
            and (tiling is not None) == self.task.kind.scenes
            and all(isinstance(name, str) for name in names)
        )
