"""Labels LAS and LAZ files piece by piece, from disk to disk, with their neighbours about them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..errors import InputError
from ..io.progress import progress_bar
from ..io.spill import Spill
from ..io.writers.predictions import Predictions
from ..names import METRES, MIN_POINTS, Array
from ..ops.cache import cache_folder
from ..pipeline.batch import IGNORED
from ..pipeline.pipeline import Conventions, Prepared
from .jobs import Job, Member
from .pieces import Grid, Piece, plan_pieces
from .predictor import Predictor
from .scans import Scan, as_cloud, read_scan
from .threads import in_threads

_ANSWER = np.dtype([("row", "i8"), ("label", "i2"), ("confidence", "f4")])


@dataclass(frozen=True)
class _StoredColumn:
    spill: Spill
    name: str
    size: int
    missing: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.size)
        values = np.full(stop - start, self.missing, _ANSWER[self.name])
        for block in self.spill.blocks(start, stop):
            own = block[slice(*np.searchsorted(block["row"], [start, stop]))]
            values[own["row"] - start] = own[self.name]
        return values


class Labelled:
    """A file's answers, which lie on disk."""

    def __init__(self, scan: Scan, predictor: Predictor) -> None:
        self._spill = Spill(scan.spill.path.with_suffix(".answers"), _ANSWER, 1)
        self._counts = np.zeros(len(predictor.class_names), np.int64)
        self._confidence, self._strays = 0.0, scan.noise
        self.predictions = Predictions(
            _StoredColumn(self._spill, "label", scan.rows, IGNORED),
            _StoredColumn(self._spill, "confidence", scan.rows, 0),
            predictor.class_names,
            coding=predictor.config.coding,
        )

    def add(self, answers: Array, strays: int) -> None:
        answers = answers[answers["label"] != IGNORED]
        answers = answers.take(np.argsort(answers["row"], kind="stable"))
        self._spill.append(answers, answers["row"][:, None])
        self._counts += np.bincount(answers["label"], minlength=len(self._counts))
        self._confidence += float(answers["confidence"].sum(dtype=np.float64))
        self._strays += strays

    def summary(self) -> dict[str, Any]:
        """As `Segmentation`'s."""
        counts = zip(self.predictions.class_names, self._counts.tolist(), strict=True)
        return {
            "points": len(self.predictions),
            "confidence": self._confidence / max(1, int(self._counts.sum())),
            "counts": {name: count for name, count in counts if count},
            "strays": self._strays,
        }

    def remove(self) -> None:
        self._spill.remove()


class Survey:
    """Does some jobs, from any threads. Each file is read once, and kept while a job needs it."""

    def __init__(self, predictor: Predictor, stated: Conventions, jobs: Iterable[Job]) -> None:
        self.predictor, self.stated = predictor, stated
        self._uses = Counter(each.number for job in jobs for each in (*job.members, *job.lenders))
        self._scans: dict[int, Scan | InputError] = {}
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._reading: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._folder: Path | None = None

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def labelled(self, job: Job, *, progress: bool) -> Iterator[list[Labelled | InputError]]:
        """The answers for each of the job's members, which last as long as the block."""
        files = [*job.members, *job.lenders]
        with progress_bar(progress) as bar:
            scans = [self._scan(each) for each in bar.track(files, description="Reading")]
        members, lenders = scans[: len(job.members)], scans[len(job.members) :]
        own, lent = ([s for s in some if isinstance(s, Scan)] for some in (members, lenders))
        answers = [Labelled(scan, self.predictor) for scan in own]
        results: Iterator[Labelled | InputError] = iter(answers)
        try:
            try:
                if own:
                    self._label(own, lent, answers, progress)
            except InputError as error:
                results = iter([InputError(str(error))] * len(own))
            finally:
                self._release(files)
            yield [next(results) if isinstance(scan, Scan) else scan for scan in members]
        finally:
            for each in answers:
                each.remove()

    def _store(self, file: Member) -> Path:
        with self._lock:
            if self._folder is None:
                cache_folder().mkdir(parents=True, exist_ok=True)
                folder = TemporaryDirectory(prefix="pieces-", dir=cache_folder())
                self._folder = Path(self._stack.enter_context(folder))
            return self._folder / f"{file.number}.points"

    def _scan(self, file: Member) -> Scan | InputError:
        with self._lock:
            lock = self._reading[file.number]
        with lock:
            if file.number not in self._scans:
                pipeline, store = self.predictor.config.pipeline, self._store(file)
                try:
                    scan = read_scan(file.path, file.points, store, pipeline, self.stated)
                    self._scans[file.number] = scan
                except InputError as error:
                    self._scans[file.number] = InputError(str(error))
            return self._scans[file.number]

    def _release(self, files: Iterable[Member]) -> None:
        for file in files:
            store = self._store(file)
            with self._lock:
                self._uses[file.number] -= 1
                if not self._uses[file.number]:
                    del self._scans[file.number]
                    store.unlink(missing_ok=True)

    def _label(
        self, own: list[Scan], lent: list[Scan], answers: list[Labelled], progress: bool
    ) -> None:
        limit, grid = self.predictor.piece_points, Grid.joined([scan.grid for scan in own])
        pieces = plan_pieces(grid, [scan.grid for scan in lent], limit)
        # The widest stands for the whole in the checks of units, so it goes first.
        pieces.sort(key=lambda piece: (piece.cells, piece.points), reverse=True)
        portion = min(1.0, pieces[0].points / int(grid.counts.sum()))
        calls = (
            (piece.points, partial(self._label_piece, piece, own, lent, 0 if number else portion))
            for number, piece in enumerate(pieces)
        )
        with progress_bar(progress) as bar:
            task = bar.add_task("Labelling", total=int(grid.counts.sum()))
            for found in in_threads(calls, limit):
                for labelled, (records, strays) in zip(answers, found, strict=True):
                    labelled.add(records, strays)
                    bar.advance(task, len(records))

    def _label_piece(
        self, piece: Piece, own: Sequence[Scan], lent: Sequence[Scan], portion: float
    ) -> list[tuple[Array, int]]:
        """For each of the `own` files, the answers for its points here, and how many are strays."""
        parts = [scan.seen_by(piece) for scan in (*own, *lent)]
        edges = np.cumsum([0, *map(len, parts)])[: len(own) + 1]
        records = np.concatenate(parts)
        del parts
        is_own = piece.labels(own[0].ground.places(records["point"]))
        answers = np.zeros(len(records), _ANSWER)
        answers["row"], answers["label"] = records["row"], IGNORED
        prepared, left_out = self._prepare(records, own[0], portion), np.ones(len(records), bool)
        del records
        if prepared:
            result = self.predictor.label_scene(prepared, quiet=not portion)
            left_out = prepared.left_out
            answers["label"], answers["confidence"] = result.labels, result.confidence
        return [
            (answers[rows][is_own[rows]], int(np.count_nonzero(left_out[rows] & is_own[rows])))
            for rows in map(slice, edges[:-1], edges[1:])
        ]

    def _prepare(self, records: Array, scan: Scan, portion: float) -> Prepared | None:
        """None for a speck. `portion` is the piece's part of the whole, if it stands for that."""
        pipeline, stated, declared = self.predictor.config.pipeline, self.stated, scan.declared
        if portion:
            radii = pipeline.radii and [radius * portion**0.5 for radius in pipeline.radii]
            cloud = as_cloud(records, scan.source, declared)
            return replace(pipeline, radii=radii).prepare(cloud, stated)
        if len(records) <= MIN_POINTS:
            return None
        metres = METRES[stated.units or pipeline.units]
        declared = replace(declared, metres=declared.metres or (metres, metres))
        try:
            return pipeline.prepare(as_cloud(records, scan.source, declared), stated)
        except InputError:  # With units and ranges settled, it can only lack distinct points.
            return None
