"""The paper's experiments as data: cells, each a network, its training and a test."""

import math
import tomllib
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..names import Rotation, TaskName
from ..training.config import read_recipes


class Benchmark(NamedTuple):
    task: TaskName
    recipe: str  # The end of the names of its recipes.
    schedule: dict[str, Any]  # What the paper changes in them.
    points: int
    # The published sizes of the training and test splits, by subset; only to estimate time.
    clouds: dict[str | None, tuple[int, int]]


_CLASSIFY, _PARTS = {"batch_size": 32, "epochs": 300}, {"batch_size": 16, "epochs": 200}
_MODELNET = Benchmark("classification", "classification", _CLASSIFY, 1024, {None: (9843, 2468)})
BENCHMARKS = {
    "modelnet40": _MODELNET,
    "modelnet40-normals": _MODELNET,
    "scanobjectnn": _MODELNET._replace(clouds={"OBJ_BG": (2309, 581), "PB_T50_RS": (11416, 2882)}),
    "fg3d": _MODELNET._replace(
        clouds={"airplane": (3441, 732), "car": (7010, 1315), "chair": (11124, 1930)}
    ),
    "shapenetpart": Benchmark("part-segmentation", "parts", _PARTS, 2048, {None: (14007, 2874)}),
    "s3dis": Benchmark("scene-segmentation", "scenes", {}, 4096, {None: (204, 68)}),
}


@dataclass(frozen=True)
class Cell:
    """One figure of a table or a plot.

    Attributes:
        paper: The paper's figure, if it has one.
        rotation: Of training; `test` is that of testing.
        cost: Measure this of the untrained network, in place of a score.
        category: Score this kind of object alone.
        keep: Test on this many of the points.
        noise: Test with noise of this deviation.
    """

    row: str
    column: str
    paper: float | None
    data: str
    subset: str | None = None
    rotation: Rotation = "so3"
    test: Rotation = "so3"
    model_options: dict[str, Any] = field(default_factory=dict)
    cost: Literal["parameters", "operations", "seconds"] | None = None
    category: str | None = None
    keep: int | None = None
    noise: float = 0.0

    @property
    def model(self) -> str:
        return self.row.split()[0]

    def training_options(self) -> dict[str, Any]:
        """The backbone's published recipe, on the paper's schedule."""
        recipes, benchmark = read_recipes(), BENCHMARKS[self.data]
        backbone = self.model.removeprefix("sgg-")
        # PaRot has no recipe for scenes, and takes that for parts.
        names = (f"{backbone}-{end}" for end in (self.data, benchmark.recipe, "parts"))
        options: dict[str, Any] = next(recipes[name] for name in names if name in recipes)
        options |= benchmark.schedule
        options["model_options"] = options.get("model_options", {}) | self.model_options
        if self.data == "modelnet40-normals":
            options["features"] = ["normals"]
        # Calling the third coordinate up makes "z" turn about it, as published code does.
        own = {"model": self.model, "rotation": self.rotation, "subset": self.subset, "up": "z"}
        return options | own | {"points": benchmark.points}


class Experiment(NamedTuple):
    title: str
    kind: Literal["table", "curves", "pictures"]
    axis: str  # What the columns of curves are.
    cells: list[Cell]


def read_experiments() -> dict[str, Experiment]:
    entries = tomllib.loads(Path(__file__).with_name("paper.toml").read_text("utf-8"))
    experiments = {}
    for name, entry in entries.items():
        columns, cells = entry["columns"], []
        columns = entries[columns]["columns"] if isinstance(columns, str) else columns
        for row, figures in entry["rows"].items():
            normals = {"data": "modelnet40-normals"} if row.endswith("with normals") else {}
            for column, figure in zip_longest(columns, figures, fillvalue=math.nan):
                settings = entry["cells"] | columns[column] | normals
                cells.append(
                    Cell(row, str(column), None if math.isnan(figure) else figure, **settings)
                )
        kind, axis = entry.get("kind", "table"), entry.get("axis", "")
        experiments[name] = Experiment(entry["title"], kind, axis, cells)
    return experiments
