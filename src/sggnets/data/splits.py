"""Which clouds train, which pick the epoch, and which each fold holds out."""

import numpy as np

from ..errors import InputError
from ..names import TASK_KINDS, Array
from ..pipeline.batch import IGNORED
from ..pipeline.cleaning import FEWEST_POINTS
from .dataset import Dataset, Split
from .identity import copy_groups

_FEWEST_SCENES, _BLOCKS, _DRAWS = 10, 50, 20


def splits_by_area(dataset: Dataset) -> bool:
    """Whether it has too few scenes to give whole ones up for validation."""
    few = len(dataset.splits.get("train", ())) < _FEWEST_SCENES
    return TASK_KINDS[dataset.task].scenes and few and not dataset.splits.get("validation")


def training_splits(
    dataset: Dataset, validation_share: float, fraction: float, seed: int, *, by_area: bool
) -> tuple[Split, Split]:
    """The data's own validation split, or else a share of its training clouds; or none, at 0.

    With `by_area`, that share is of each scene's area, and the scenes are in both splits.
    """
    train, validation = dataset.splits.get("train"), dataset.splits.get("validation", Split([]))
    if not train:
        raise InputError(f"{dataset.name}: it has no training clouds")
    if not validation_share:
        train, validation = Split([*train.samples, *validation.samples]), Split([])
    elif by_area:
        train, validation = split_areas(train, validation_share, seed)
    elif not validation:
        train, validation = split_off(train, validation_share, seed)
    if fraction < 1:
        train = split_off(train, 1 - fraction, seed)[0]
        validation = validation and split_off(validation, 1 - fraction, seed)[0]
    return train, validation


def strata(split: Split) -> Array:
    """What is kept in proportion: each cloud's class, or in segmentation its category."""
    return np.array([s.category or 0 if s.labels.ndim else s.labels for s in split.samples], int)


def deal_folds(kinds: Array, groups: Array, count: int, seed: int) -> Array:
    """Each cloud's fold. Every kind is spread evenly, and a group of copies stays together."""
    _, firsts, members, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    held = np.zeros((kinds.max() + 1, count), np.int64)
    folds = np.empty(len(firsts), np.int64)
    for group in shuffled[np.lexsort([kinds[firsts[shuffled]], -sizes[shuffled]])]:
        own = held[kinds[firsts[group]]]
        folds[group] = np.lexsort([held.sum(axis=0), own])[0]
        own[folds[group]] += sizes[group]
    return folds[members]


def split_off(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Keep some clouds and hold out the rest: `share` of each class, identical ones together."""
    kinds, groups = strata(split), np.array(copy_groups(split.samples))
    firsts = np.random.default_rng(seed).permutation(np.unique(groups, return_index=True)[1])
    held = []
    for kind in np.unique(kinds):
        members = firsts[kinds[firsts] == kind]
        held.extend(members[: min(round(share * len(members)), len(members) - 1)])
    is_held = np.isin(groups, groups[held])
    for kind in np.unique(kinds):  # Groups can span classes, and no class may go untrained.
        if is_held[kinds == kind].all():
            is_held[np.isin(groups, groups[kinds == kind])] = False
    return split.select(np.flatnonzero(~is_held)), split.select(np.flatnonzero(is_held))


def _blocks(points: Array, across: int) -> Array:
    """Each point's block, of `across` by `across` that hold equally many; sorted by x."""
    blocks = np.empty(len(points), np.int16)
    for strip, rows in enumerate(np.array_split(np.arange(len(points)), across)):
        ranks = points[rows, 1].argsort(kind="stable").argsort()
        blocks[rows] = strip * across + ranks * across // max(len(rows), 1)
    return blocks


def split_areas(scenes: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Hold out blocks of the scenes. Each side has the other's points about it, unlabelled."""
    across = max(2, round(np.sqrt(_BLOCKS / len(scenes))))
    blocks = [_blocks(scene.points, across) for scene in scenes.samples]
    classes = 1 + max(int(scene.labels.max()) for scene in scenes.samples)
    counts = np.zeros((len(scenes), across**2, classes + 1), np.int64)  # The last is IGNORED.
    for own, scene, table in zip(blocks, scenes.samples, counts, strict=True):
        np.add.at(table, (own, scene.labels), 1)
    counts = counts[..., :-1].reshape(len(scenes) * across**2, classes)

    def imbalance(chosen: Array) -> float:
        """How far the class that is served worst is from having its share held out."""
        shares = (counts[chosen].sum(0) + 1e-3) / (counts.sum(0) + 1e-3 / share)
        return float(np.abs(np.log(shares / share)).max()) if shares.max() < 0.9 else np.inf

    random, number = np.random.default_rng(seed), max(1, round(share * len(counts)))
    chosen = min((random.permutation(len(counts))[:number] for _ in range(_DRAWS)), key=imbalance)
    kept, held = [], []
    for first, own, scene in zip(
        range(0, len(counts), across**2), blocks, scenes.samples, strict=True
    ):
        is_held, about = np.isin(own, chosen - first), np.zeros(len(own), bool)
        kept.append(scene._replace(labels=np.where(is_held, IGNORED, scene.labels)))
        for block in np.unique(own[is_held]):
            inside = scene.points[own == block, :2]
            offsets = np.abs(scene.points[:, :2] - (inside.min(0) + inside.max(0)) / 2)
            about |= (offsets <= 2.5 * np.ptp(inside, axis=0).max()).all(axis=1)
        if about.sum() >= FEWEST_POINTS:
            held.append(
                scene._replace(labels=np.where(is_held, scene.labels, IGNORED)).select(
                    np.flatnonzero(about)
                )
            )
    return Split(kept), Split(held)
