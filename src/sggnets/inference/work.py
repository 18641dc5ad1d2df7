"""Takes each file the way that suits it, over threads and processes, and keeps their order."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

from ..errors import InputError
from ..io.cloud import Cloud
from .inputs import Input, outcomes
from .jobs import Job, Team, deal, plan_jobs
from .outputs import Outputs, Record
from .predictor import Result
from .surveys import Survey
from .threads import in_threads, runs_alone

Apply = Callable[[Iterable[Cloud]], Iterator[Result | InputError]]
Done = tuple[int, Record | InputError]  # With its file's number


def predict_all(
    files: Sequence[Input], apply: Apply, outputs: Outputs, team: Team | None
) -> Generator[Record | InputError, None, None]:
    """A record for each file, in order. Every process of a team gets all of them."""
    predictor = outputs.predictor
    pipeline, limit = predictor.config.pipeline, predictor.piece_points
    jobs = plan_jobs(files, pipeline, outputs.stated, limit)
    team = team if team and team.size > 1 else None
    rounds = [each[team.rank] for each in deal(jobs, team.size, limit)] if team else [jobs]
    is_first = not team or team.rank == 0
    streamed = [job for some in rounds for job in some if job.streamed]

    def whole(some: Sequence[Job]) -> Iterator[Done]:
        numbers = [job.members[0].number for job in some]
        found = outcomes([files[number] for number in numbers], outputs.read, apply)
        for number, done in zip(numbers, found, strict=True):
            yield (
                number,
                done if isinstance(done, InputError) else outputs.of_cloud(files[number], *done),
            )

    def one(job: Job) -> list[Done]:
        if not job.streamed:
            return list(whole([job]))
        with survey.labelled(job, progress=runs_alone(job.points, limit) and is_first) as found:
            return [
                (n, done if isinstance(done, InputError) else outputs.of_scan(files[n], done))
                for (n, _, _), done in zip(job.members, found, strict=True)
            ]

    def work(some: Sequence[Job]) -> Generator[Done, None, None]:
        if pipeline.resolution is None:  # Objects and tiles go in batches, which fill the cores.
            yield from whole(some)
            return
        for done in in_threads(((job.points, partial(one, job)) for job in some), limit):
            yield from done

    ahead: dict[int, Record | InputError] = {}
    turn = 0
    if team:
        team.gather(None)  # All have looked for outputs in the way before any is written.
    with closing(Survey(predictor, outputs.stated, streamed)) as survey:
        for some in rounds:
            with closing(work(some)) as own:
                shares = team.gather(list(own)) if team else [own]
                for number, outcome in chain.from_iterable(shares):
                    ahead[number] = outcome
                    while turn in ahead:
                        yield ahead.pop(turn)
                        turn += 1
