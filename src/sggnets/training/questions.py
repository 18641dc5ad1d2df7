"""A data set's examples as a run sees them: prepared as for prediction, and with its classes."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..data.dataset import Request
from ..data.examples import Example, Examples
from ..data.folders import class_numbers, raise_together
from ..data.identity import TrainedOn
from ..data.labels import label_numbers
from ..errors import InputError
from ..inference.pieces import prepared_pieces
from ..io.classes import NEVER_CLASSIFIED
from ..io.cloud import label_name
from ..io.columns import NotACloud
from ..io.progress import progress_bar
from ..models import PointNetwork
from ..names import Array
from ..pipeline.batch import IGNORED, Sample
from ..pipeline.pipeline import Conventions, Prepared
from ..runs.config import RunConfig
from .processes import Processes
from .scoring import Question

_UNKNOWN = -2


class Subject(NamedTuple):
    """What is scored.

    Attributes:
        fold: Its name, if it is one of several runs whose counts are pooled.
        held_out: In cross-validation, the only clouds that count.
    """

    config: RunConfig
    model: PointNetwork
    trained_on: TrainedOn | None = None
    fold: str | None = None
    held_out: TrainedOn | None = None


def labelled(question: Question) -> Sample:
    """Its prepared cloud, with the true labels."""
    _, prepared, truth = question
    return prepared.sample._replace(labels=truth[prepared.rows] if truth.ndim else truth)


class Questions:
    """One process's share of the examples."""

    def __init__(
        self,
        subject: Subject,
        examples: Examples,
        request: Request,
        stated: Conventions,
        processes: Processes,
    ) -> None:
        self.subject, self.examples, self.stated = subject, examples, stated
        self.processes = processes
        self.counts: Counter[str] = Counter()
        self.errors: list[str] = []
        config = subject.config
        self.numbers = label_numbers(
            config.class_names, config.pipeline, request, per_point=config.task.kind.per_point
        )

    def unseen(self, notice: Callable[[Question], None]) -> Iterator[Question]:
        """Those that count, in pieces that fit in memory. `notice` gets each one whole."""
        readers, processes = self.examples.readers, self.processes
        with progress_bar(processes.is_first) as bar:
            rows = range(processes.rank, len(readers), processes.size)
            for row in bar.track(rows, description="Testing"):
                try:
                    question = self._if_unseen(row, readers[row]())
                except NotACloud:
                    self.counts["skipped"] += 1
                except InputError as error:
                    self.errors.append(str(error))
                else:
                    if question and not self.errors:  # After one, only further ones matter.
                        notice(question)
                        yield from self._in_pieces(question)

    def usable(self, rows: list[int]) -> Iterator[tuple[Question, bool]]:
        """Those of the rows that have no fault, and whether the run was trained on each."""
        config, trained_on = self.subject.config, self.subject.trained_on
        with progress_bar(self.processes.is_first) as bar:
            for row in bar.track(rows, description="Reading for the baseline"):
                with suppress(InputError):
                    example = self.examples.readers[row]()
                    prepared = config.pipeline.prepare(example.cloud, self.stated)
                    is_known = trained_on is not None and trained_on.has(example.cloud, prepared)
                    yield self._question(row, example, prepared), is_known

    def _in_pieces(self, question: Question) -> Iterator[Question]:
        for rows, piece in prepared_pieces(question.prepared, self.subject.config.pipeline):
            yield question._replace(prepared=piece, truth=question.truth[rows])

    def totals(self) -> Counter[str]:
        """Over all processes, each of which learns of the others' bad files."""
        raise_together([text for each in self.processes.gather(self.errors) for text in each])
        totals: Counter[str] = sum(self.processes.gather(self.counts), Counter())
        if not totals["clouds"]:
            cause = "it has no test clouds"
            if self.subject.held_out:
                cause = (
                    "these are not the clouds that were cross-validated; "
                    f"for others, name one fold's run, such as {self.subject.fold}"
                )
            elif totals["trained on"]:
                cause = "the run was trained on all of these clouds; test it on others"
            raise InputError(f"{self.examples.name}: {cause}")
        return totals

    def _if_unseen(self, row: int, example: Example) -> Question | None:
        subject, cloud = self.subject, example.cloud
        prepared = subject.config.pipeline.prepare(cloud, self.stated)
        if subject.held_out and not subject.held_out.has(cloud, prepared):
            return None
        # A benchmark's test split is scored whole, as everyone else scores it.
        trained_on = None if self.examples.benchmark else subject.trained_on
        if trained_on and trained_on.has(cloud, prepared):
            self.counts["trained on"] += 1
            return None
        question = self._question(row, example, prepared)
        self.counts.update(clouds=1, strays=prepared.sample.strays)
        return question

    def _question(self, row: int, example: Example, prepared: Prepared) -> Question:
        config = self.subject.config
        truth = self._truth(example, prepared)
        category = config.task.category_number(example.category if config.parts else None)
        sample = prepared.sample._replace(category=category)
        return Question(row, prepared._replace(sample=sample), truth)

    def _truth(self, example: Example, prepared: Prepared) -> Array:
        """Numbered as the run numbers its classes."""
        config, cloud = self.subject.config, example.cloud
        truth = np.asarray(class_numbers(example.labels, self.numbers, _UNKNOWN))
        if truth.ndim:  # Noise is no class of the run's, since training left it out.
            truth[prepared.left_out & (truth == _UNKNOWN)] = IGNORED
            if (codes := cloud.asprs_classes) is not None and np.array_equal(codes, example.labels):
                truth[(codes == NEVER_CLASSIFIED) & (truth == _UNKNOWN)] = IGNORED
            if (marked := config.pipeline.marked_noise(cloud)) is not None:
                truth[marked] = IGNORED
        if (truth == _UNKNOWN).any():
            unknown = label_name(example.labels.item(int(truth.argmin())))
            raise InputError(
                f"{cloud.source}: the run has no class {unknown!r}; "
                f"it knows {', '.join(config.class_names)}"
            )
        return truth
