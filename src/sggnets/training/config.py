"""The options of training, which the command and the function share."""

import tomllib
from dataclasses import dataclass, field, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, get_type_hints

from ..errors import InputError, reading
from ..names import (
    LIST_OPTIONS,
    MIN_POINTS,
    MOST_POINTS,
    Axis,
    Feature,
    LasClasses,
    Rotation,
    TaskName,
    Unit,
    check_choice,
)

RECIPES = Path(__file__).with_name("recipes.toml")


def _option(
    group: str, default: Any, help: str, low: float | None = None, high: float | None = None
) -> Any:
    return field(default=default, metadata={"group": group, "help": help, "ge": low, "le": high})


_model, _data, _augment, _optimise = (
    partial(_option, group) for group in ("Model", "Data", "Augmentation", "Optimisation")
)


@dataclass(frozen=True)
class TrainConfig:
    """An option that is None takes its value from the data or the model.

    Our own networks lay a recipe over these defaults; see `recipes.toml`.
    """

    __pydantic_config__: ClassVar = {"allow_inf_nan": False, "coerce_numbers_to_str": True}

    model: str | None = _model(
        None,
        "sggnet, or for scenes sggnet-local, by default. Also sggnet-large; dgcnn, pointnet2, "
        "riconvpp or parot, each also with the plugin, as sgg-dgcnn; or package.module:factory.",
    )
    invariant: bool = _model(False, "Make a backbone exactly invariant; sggnet always is.")
    upright: bool | None = _model(
        None, "Be invariant only about the up axis, as scenes are by default."
    )
    keep_scale: bool = _model(False, "Let the network see the size, for classes that differ by it.")
    features: tuple[Feature, ...] | None = _model(
        None, "What it reads beside xyz: by default nothing, or colour on S3DIS."
    )
    points: int | None = _model(
        None, "Points that it reads: 1024 to 4096, by task.", MIN_POINTS, MOST_POINTS
    )
    model_options: dict[str, Any] | None = _model(
        None, "Further arguments of create_model, as JSON."
    )
    finetune: str | None = _model(None, "Start from this run or shipped model, and its network.")

    task: TaskName | None = _data(None, "By default, the data's layout gives it.")
    up: Axis | None = _data(None, "The data's up axis: a benchmark's own, or else z.")
    units: Unit = _data("m", "The units of files that declare none; the others are converted.")
    columns: str | None = _data(
        None,
        "The columns of tables: names in order, such as x,y,z,label, or picked from the header.",
    )
    label_field: str | None = _data(None, "The field with each point's label.")
    ignore_labels: tuple[str, ...] | None = _data(None, "Label values that mean unlabelled.")
    merge_labels: tuple[str, ...] | None = _data(
        None, "Labels that make one class, such as 3,4,5=5 or 3+4+5=vegetation."
    )
    las_classes: LasClasses | None = _data(
        None,
        "Whether LAS's classification field has ASPRS's codes, where 0 means unlabelled, or the "
        "data's own. By default the data shows it.",
    )
    colour_range: float | None = _data(
        None, "The brightest colour value, such as 255, if the files leave it unclear.", 1e-9
    )
    intensity_range: float | None = _data(
        None, "The highest intensity, such as 4095, if the files leave it unclear.", 1e-9
    )
    subset: str | None = _data(None, "ScanObjectNN's variant, or FG3D's category.")
    hold_out: tuple[str, ...] | None = _data(
        None, "S3DIS's test areas or rooms (Area_5), or six-fold."
    )
    tile: float | None = _data(None, "The diameter of a scene's tiles, or training crops.", 1e-9)
    resolution: float | None = _data(
        None,
        "The distance between sggnet-local's finest samples; by default from the density.",
        1e-9,
    )
    validation: float = _data(
        0.1, "The share of training clouds that picks the epoch and calibrates.", 0, 0.9
    )
    fraction: float = _data(1.0, "Train on only this share of the clouds.", 0.001, 1)

    rotation: Rotation = _augment("z", "Turn clouds about the up axis, freely, or not at all.")
    stretch: float | None = _augment(
        None,
        "Stretch or shrink each axis: 0.3 is by a factor of up to 1.3. By default 0.3 on "
        "benchmarks of objects, and otherwise 0.",
        0,
        4,
    )
    warp: float = _augment(
        0.0, "Stretch and squeeze each axis locally, by up to this share.", 0, 0.9
    )
    mirror: bool | None = _augment(
        None, "Also train on mirror images: by default on benchmarks only."
    )
    thin: float = _augment(
        0.6, "Point dropout: drop up to this share of the points, evenly or in patches.", 0, 0.95
    )
    corrupt: float = _augment(
        0.0,
        "The share of clouds that become simulated scans: one-sided, occluded, noisy, with strays "
        "or a patch of floor.",
        0,
        1,
    )
    sparse: float = _augment(
        0.0, "The share of clouds that keep only some points, down to 48.", 0, 1
    )
    scale: float = _augment(
        0.0, "Enlarge or shrink the whole cloud: 0.25 is by a factor of up to 1.25.", 0, 4
    )
    shift: float = _augment(0.0, "Move the normalised cloud by up to this along each axis.", 0)
    hide_category: float = _augment(
        0.1, "How often the category is withheld, so that it can be inferred.", 0, 1
    )

    epochs: int | None = _optimise(
        None, "Passes over the data: 30, or 12 for sggnet-local; more on a small set.", 1
    )
    batch_size: int = _optimise(32, "Clouds in a step, over all processes.", 1)
    accumulate: int = _optimise(
        1,
        "Take each batch in this many pieces, each with its own norm statistics, to save memory. "
        "It doubles by itself when a single GPU runs out.",
        1,
    )
    optimizer: Literal["adamw", "muon", "adam", "sgd"] = _optimise(
        "adamw", "adam and sgd decay all parameters, by an L2 term in the gradient."
    )
    learning_rate: float = _optimise(3e-3, "The peak of the schedule.", 0)
    weight_decay: float = _optimise(0.05, "adamw and muon apply it to the weight matrices only.", 0)
    schedule: Literal["one-cycle", "cosine", "step"] = _optimise(
        "one-cycle",
        "one-cycle warms up, then follows a cosine; the others change only between epochs.",
    )
    lowest_rate: float = _optimise(0.0, "The learning rate at the end of the schedule.", 0)
    step_epochs: int = _optimise(20, "Epochs between the step schedule's steps.", 1)
    step_factor: float = _optimise(0.7, "What each step multiplies the rate by.", 0, 1)
    halve_norm_momentum: bool = _optimise(
        False, "Halve batch norm's momentum at each step, down to 0.01."
    )
    label_smoothing: float = _optimise(
        0.2, "The share of each label that goes to the other classes.", 0, 0.49
    )
    balance: float | None = _optimise(
        None,
        "How much more rare classes weigh in the loss: 0 is no more, and 1 makes all classes weigh "
        "the same. By default 0.5 for objects, 0.25 in segmentation and 0 on benchmarks.",
        0,
        1,
    )
    overlap: float = _optimise(
        0.0, "In segmentation, the weight of an IoU loss that is added to the cross-entropy.", 0
    )
    repeat_rare: float = _optimise(
        0.0,
        "Repeat the shapes of rare categories of parts: 0 shows each shape once an epoch, and "
        "1 shows each category as often as the commonest.",
        0,
        1,
    )
    precision: Literal["auto", "float32", "bfloat16"] = _optimise(
        "auto", "auto takes bfloat16 for sggnets' own networks, where the hardware has it."
    )
    seed: int = _optimise(0, "Of the weights, the split, the order and the augmentation.", 0, 2**32)


def option_types() -> dict[str, Any]:
    hints = get_type_hints(TrainConfig)
    return {option.name: hints[option.name] for option in fields(TrainConfig)}


def read_recipes() -> dict[str, dict[str, Any]]:
    return tomllib.loads(RECIPES.read_text("utf-8"))


def read_options(config: str | PathLike[str]) -> dict[str, Any]:
    """Options from a TOML file, spelled with underscores or hyphens, or from a named recipe."""
    path = Path(config)
    if not path.is_file() and not path.suffix:
        check_choice("file or recipe", str(config), recipes := read_recipes())
        return recipes[str(config)]
    with reading(path):
        table = tomllib.loads(path.read_text("utf-8-sig"))
    options = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        make_config(options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return options


def make_config(options: dict[str, Any]) -> TrainConfig:
    from pydantic import TypeAdapter, ValidationError  # Here, so that `sgg predict` starts sooner.

    options = dict(options)
    for name, value in options.items():
        check_choice("option", name, [option.name for option in fields(TrainConfig)])
        if isinstance(value, PathLike):
            options[name] = str(value)
        elif name in LIST_OPTIONS and isinstance(value, str | int):
            options[name] = [value]
    try:
        return TypeAdapter(TrainConfig).validate_python(options)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}: {first['msg']}, got {first['input']!r}") from None
