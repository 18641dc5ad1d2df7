"""Several runs in one folder, each of which holds out another part of the data."""

import json
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from ..data.benchmarks.s3dis import AREAS
from ..data.dataset import Dataset, Split
from ..data.identity import copy_groups, fingerprint, signatures
from ..data.splits import deal_folds, strata
from ..errors import InputError, reading
from ..io.files import write_atomically
from ..names import Array
from ..runs.folder import CONFIG, check_known
from ..runs.lock import is_empty, locked
from .config import make_config
from .processes import Processes

FOLDS, HELD_OUT = "folds.json", "held_out.safetensors"
SIX_FOLD = ("six-fold",)


class Scheme(NamedTuple):
    """What `folds.json` holds, so that the folds which have not begun can be resumed too.

    Attributes:
        folds: How many the clouds are dealt into; None for S3DIS's areas.
        options: Those that were given.
        fingerprint: Of the clouds that were dealt.
    """

    folds: int | None
    options: dict[str, Any]
    fingerprint: str | None = None

    @property
    def names(self) -> list[str]:
        return [f"fold_{n}" for n in range(1, self.folds + 1)] if self.folds else list(AREAS)


def read_scheme(folder: Path) -> Scheme | None:
    if (path := folder / FOLDS).is_file():
        with reading(path):
            scheme = Scheme(**json.loads(path.read_bytes()))
            _check_count(scheme.folds)
            make_config(scheme.options)
            return scheme
    # Six folds that version 0.3 wrote have no such file.
    is_six_fold = (folder / AREAS[0] / CONFIG).is_file()
    return Scheme(None, {"hold_out": SIX_FOLD}) if is_six_fold else None


def read_held_out(folder: Path, fold: str) -> Array:
    """The signatures of the clouds that a fold of a cross-validation was not given."""
    with reading(path := folder / HELD_OUT):
        return safetensors.numpy.load_file(path)[fold]


def _check_count(folds: object) -> None:
    if folds is not None and not (isinstance(folds, int) and folds >= 2):
        raise InputError(f"`folds` must be a whole number of at least 2, got {folds!r}")


def choose_scheme(
    folder: Path, folds: int | None, options: dict[str, Any], resume: bool
) -> Scheme | None:
    """None for a single run."""
    _check_count(folds)
    config = make_config(options)
    if resume and (earlier := read_scheme(folder)):
        if folds not in (None, earlier.folds):
            raise InputError(
                f"{folder}: it has {len(earlier.names)} folds, so it cannot resume with {folds}"
            )
        if "model" not in options and earlier.options.get("model"):
            check_known(folder, earlier.options["model"], "model")
        # The first fold's run refuses options that differ from its own.
        return earlier._replace(options=earlier.options | options)
    if folds is None and config.hold_out != SIX_FOLD:
        return None
    given = {name: value for name, value in asdict(config).items() if name in options}
    return Scheme(folds, given)


def deal(dataset: Dataset, scheme: Scheme) -> dict[str, tuple[Dataset, Split]]:
    """For each fold, its data and the clouds that it holds out. The test split is in neither."""
    assert scheme.folds is not None
    if dataset.benchmark:
        raise InputError(f"{dataset.name}: `folds` is for your own files; this has its test split")
    pool = _pool(dataset)
    groups = np.array(copy_groups(pool.samples) if pool else [])
    if (different := len(np.unique(groups))) < scheme.folds:
        raise InputError(
            f"{dataset.name}: it has {different} different training clouds, "
            f"too few for `folds={scheme.folds}`"
        )
    folds = deal_folds(strata(pool), groups, scheme.folds, make_config(scheme.options).seed)
    return {
        name: (
            replace(dataset, splits={"train": pool.select(np.flatnonzero(folds != number))}),
            pool.select(np.flatnonzero(folds == number)),
        )
        for number, name in enumerate(scheme.names)
    }


def _pool(dataset: Dataset) -> Split:
    splits = (dataset.splits.get(name, Split([])) for name in ("train", "validation"))
    return Split([sample for split in splits for sample in split.samples])


def for_dataset(scheme: Scheme, dataset: Dataset, folder: Path) -> Scheme:
    """Bound to these clouds. One that is bound to others refuses them."""
    mark = fingerprint(dataset.class_names, _pool(dataset).samples)
    if scheme.fingerprint not in (None, mark):
        raise InputError(f"{dataset.name}: this is not the data that {folder} began with")
    return scheme._replace(fingerprint=mark)


def check_free(folder: Path, resume: bool) -> None:
    begun = read_scheme(folder) is not None
    if not (is_empty(folder) or (resume and begun)):
        advice = "add `resume=True` to go on with it, or " if begun else ""
        raise InputError(f"{folder}: it exists and is not empty; {advice}choose another `out`")


@contextmanager
def recorded(
    folder: Path, scheme: Scheme, held_out: dict[str, Split], processes: Processes
) -> Iterator[None]:
    """Hold the folder, with the scheme in it. If no fold begins, nothing is left behind."""
    processes.wait()  # All have found the folder as it was.
    if not processes.is_first:
        yield
        return
    with locked(folder):
        if not (folder / FOLDS).exists():
            write_atomically(
                folder / FOLDS, (json.dumps(scheme._asdict(), indent=2) + "\n").encode()
            )
        if held_out and not (folder / HELD_OUT).exists():
            marks = {name: signatures(split.samples)[0] for name, split in held_out.items()}
            write_atomically(folder / HELD_OUT, safetensors.numpy.save(marks))
        try:
            yield
        finally:
            if not any((folder / name / CONFIG).exists() for name in scheme.names):
                for name in (FOLDS, HELD_OUT):
                    (folder / name).unlink(missing_ok=True)


def over_folds(folds: dict[str, dict[str, Any]], headlines: tuple[str, ...]) -> dict[str, Any]:
    """The `mean` and the standard deviation, `spread`, of each protocol's and the baseline's."""
    found: dict[str, Any] = {"folds": folds, "mean": {}, "spread": {}}
    for column in next(iter(folds.values())):
        found["mean"][column], found["spread"][column] = {}, {}
        for key in headlines:
            values = [score for each in folds.values() if (score := each[column][key]) is not None]
            found["mean"][column][key] = statistics.fmean(values) if values else None
            found["spread"][column][key] = statistics.stdev(values) if len(values) > 1 else None
    return found
