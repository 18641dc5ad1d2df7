"""Our data for anyone's training loop."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..names import MIN_POINTS, MOST_POINTS, Array, Axis
from ..pipeline.batch import collate
from ..pipeline.pipeline import Pipeline
from ..pipeline.tiles import cut_out
from .dataset import Dataset, Split
from .framing import fit_pipeline
from .sources import make_request, read_dataset

Item = dict[str, Tensor]


class PointDataset(torch.utils.data.Dataset[Item]):
    """See `load_dataset`.

    Attributes:
        class_names: What the labels index.
        parts: The labels of each category of object, in order of category number.
        up: The axis that points up in the items.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        pipeline: Pipeline,
        transform: Callable[[Item], Item] | None,
    ) -> None:
        self.task, self.class_names, self.parts = dataset.task, dataset.class_names, dataset.parts
        self.up: Axis = pipeline.network_up
        self.pipeline, self.transform, self._samples = pipeline, transform, split.samples
        self._items: list[tuple[int, Array | None]] = [(row, None) for row in range(len(split))]
        if tiling := pipeline.tiling:
            self._items = [
                (row, tile.seen)
                for row, scene in enumerate(split.samples)
                for tile in tiling.cover(scene.points, pipeline.points)
            ]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Item:
        row, tile = self._items[index]
        if tile is None:
            batch = self.pipeline.sample(collate([self._samples[row]]), reorder=True)
        else:
            batch = collate([cut_out(self._samples[row], tile)], self.pipeline.points)
        names = "points", "features", "label", "category"
        parts = zip(names, self.pipeline.normalise(batch), strict=True)
        item = {name: part[0] for name, part in parts if part is not None}
        return self.transform(item) if self.transform else item


def load_dataset(
    data: str | PathLike[str],
    split: str = "train",
    *,
    points: int | None = None,
    keep_scale: bool = False,
    tile: float | None = None,
    transform: Callable[[Item], Item] | None = None,
    accept_terms: bool = False,
    **options: Any,
) -> PointDataset:
    """A folder or a benchmark as a PyTorch `Dataset`, of clouds as our networks read them.

    Each is evenly sampled, centred and scaled into the unit ball. A scene gives one item for each
    of its tiles. All splits have the same classes and the same scale.

    Args:
        data: A benchmark's name, or a folder or archive.
        split: "train", "validation" or "test". A folder without splits is all "train".
        points: Of each item: by default 1,024, 2,048 or 4,096, by task.
        keep_scale: Divide all objects by the training objects' median radius, not each by its own.
        tile: The diameter of a scene's tiles.
        transform: Applied to each item; see `sggnets.transforms`.
        accept_terms: Download a benchmark whose terms you have accepted.
        **options: Training's options for the data, such as `task`, `features` and `label_field`.

    Shapes:
        An item has "points" `[N, 3]`, and "label" `[]` or `[N]`, with -1 for unlabelled. If the
        data has them, also "features" `[N, F]` and "category" `[]`.
    """
    if points is not None and not MIN_POINTS <= points <= MOST_POINTS:
        raise InputError(f"`points` must be from {MIN_POINTS} to {MOST_POINTS}, got {points}")
    split = "validation" if split == "val" else split
    request = make_request(options | {"points": points}, ("train", split))
    dataset = read_dataset(data, request, accept_terms)
    if not dataset.splits.get(split):
        raise InputError(f"{data}: it has no {split} split, only {', '.join(dataset.splits)}")
    pipeline = fit_pipeline(
        dataset,
        dataset.splits.get("train") or dataset.splits[split],
        points=points,
        up=request.up,
        units=request.units,
        keep_scale=keep_scale,
        tile=tile,
    )
    return PointDataset(dataset, dataset.splits[split], pipeline, transform)
