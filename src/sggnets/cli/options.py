"""Options that several commands share."""

from collections.abc import Iterable
from dataclasses import Field, fields
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from cyclopts import Group, Parameter

from ..names import LIST_OPTIONS, Axis, Unit
from ..training.config import TrainConfig, option_types, read_recipes

_GROUPS = {
    name: Group.create_ordered(name)
    for name in ("Parameters", "Model", "Data", "Augmentation", "Optimisation")
}
_RECIPES = {
    name: recipe
    for name, recipe in read_recipes().items()
    if name in ("objects", "parts", "scenes")
}

Network = Annotated[
    str | None,
    Parameter(help="The code of a run's network, if it is your own: package.module:factory."),
]


def _annotation(option: Field[Any]) -> Any:
    name, kind, help = option.name, option_types()[option.name], option.metadata["help"]
    switch = kind in (bool, bool | None)
    if option.default is not None and not switch:
        own = [f"{recipe[name]} for {kind}" for kind, recipe in _RECIPES.items() if name in recipe]
        help += f" Default: {option.default}"
        help += f"; with our own networks, {', '.join(own)}." if own else "."
    parameter = Parameter(
        help=help,
        group=_GROUPS[option.metadata["group"]],
        negative=f"--no-{name.replace('_', '-')}" if switch else (),
        consume_multiple=name in LIST_OPTIONS or None,
    )
    kind = str if name == "model_options" else kind  # It comes as JSON.
    return Annotated[kind, parameter]


def _keywords(title: str, names: Iterable[str], **others: Any) -> Any:
    """Unlike the dataclass, this tells which options were given, and so override a config file."""
    options = {option.name: option for option in fields(TrainConfig)}
    annotations = {name: _annotation(options[name]) for name in names}
    return TypedDict(title, others | annotations, total=False)  # type: ignore[operator]


def _stated(kind: Any, help: str) -> Any:
    return Annotated[kind, Parameter(help=help, group=_GROUPS["Data"])]


_OF_DATA = [option.name for option in fields(TrainConfig) if option.metadata["group"] == "Data"]
_OF_FILES = ["columns", "colour_range", "intensity_range"]
_UP_AND_UNITS = {
    "up": _stated(Axis, "The up axis, if it is neither the run's nor what the data declares."),
    "units": _stated(Unit, "The units of files that declare none, if they are not the run's."),
}
if TYPE_CHECKING:  # A type checker cannot follow how they are made.

    class TrainOptions(TypedDict): ...

    class DataOptions(TypedDict): ...

    class TestOptions(TypedDict): ...

    class FileOptions(TypedDict, total=False):
        up: Axis
else:
    TrainOptions = _keywords("TrainOptions", [option.name for option in fields(TrainConfig)])
    DataOptions = _keywords(
        "DataOptions", [*_OF_DATA, "features", "keep_scale", "upright", "points", "seed"]
    )
    FileOptions = _keywords("FileOptions", _OF_FILES, **_UP_AND_UNITS)
    TestOptions = _keywords(
        "TestOptions",
        [*_OF_FILES, "label_field", "ignore_labels", "merge_labels", "subset", "hold_out"],
        **_UP_AND_UNITS,
    )
