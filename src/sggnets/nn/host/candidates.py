"""Every way to read a stage's output that the shapes allow."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .clouds import Clouds
from .inputs import has_size, is_index_vector
from .layouts import COMMON, count_rows, size
from .locate import INPUT_BATCH, Call, PointsFunction, Reading, Source
from .nested import Path


class Hints(NamedTuple):
    """What the user has said about a stage; see `attach`."""

    output: Path | None = None
    layout: str | None = None
    points: str | PointsFunction | None = None
    channels_first: bool | None = None


class Candidate(NamedTuple):
    """Readings that give the same features and the same points, the most direct first."""

    readings: list[Reading]
    clouds: Clouds


def likeliest_features(outputs: dict[Path, Tensor], count: int) -> Path:
    """Features of points come before those of edges, attention maps and coordinates."""

    def doubts(path: Path) -> tuple[bool, bool, bool, int]:
        tensor = outputs[path]
        is_per_point = tensor.ndim > 2 or (tensor.ndim == 2 and len(tensor) > count)
        is_minor = (tensor.ndim < 4 and has_size(tensor, (3,))) or _is_attention(tensor)
        return not is_per_point, is_minor, tensor.squeeze().ndim > 3, -tensor.numel()

    return min(outputs, key=doubts)


def _is_attention(tensor: Tensor) -> bool:
    sums = [tensor.float().sum(dim) for dim in range(1, tensor.ndim)]
    return bool((tensor >= 0).all()) and any(((each - 1).abs() < 0.02).all() for each in sums)


def possible_layouts(features: Tensor, count: int, stage: nn.Module, hints: Hints) -> list[str]:
    """For features of `count` clouds: at most one layout for each place that N can have."""
    if hints.layout is not None:
        return [hints.layout] if len(hints.layout) == features.ndim else []
    widths = {len(weight) for weight in stage.parameters() if weight.ndim}
    layouts = [
        layout
        for layout in COMMON
        if len(layout) == features.ndim
        and size(features, layout, "B") in (1, count)
        and count_rows(features, layout) > count
        and size(features, layout, "N") > 1
        and (features.ndim == 2 or hints.channels_first in (None, layout[1] == "C"))
    ]
    # Nudges cannot tell channels from neighbours, but the stage's weights can.
    layouts.sort(key=lambda layout: size(features, layout, "C") not in widths)
    by_place: dict[int, str] = {}
    for layout in layouts:
        by_place.setdefault(layout.index("N"), layout)
    return list(by_place.values())


def find_candidates(
    call: Call,
    stage: str,
    output: Path,
    features: Tensor,
    layout: str,
    hints: Hints,
) -> list[Candidate]:
    """For a stage that has just returned."""
    sources = _sources(call, stage, count_rows(features, layout))
    blank = Reading(output, layout, size(features, layout, "C"), INPUT_BATCH, False, None, False)
    owners = _Owners(call.clouds)
    candidates: list[Candidate] = []
    for source, tensor in sources.items():
        is_features = (source.kind, source.module, source.path) == ("returned", stage, output)
        if is_features or not tensor.is_floating_point() or not _is_allowed(source, hints):
            continue
        for channels_first in (False, True) if tensor.ndim > 2 else (False,):
            start = blank._replace(points=source, points_channels_first=channels_first)
            for reading, clouds in _completed(call, start, features, sources, owners):
                # Sampling loops compute shifted clouds by the hundred.
                if source.kind == "computed" and not reading.from_input:
                    continue
                for candidate in candidates:
                    if same_clouds(candidate.clouds, clouds):
                        candidate.readings.append(reading)
                        break
                else:
                    candidates.append(Candidate([reading], Clouds(clouds[0].clone(), clouds[1])))
    return sorted(candidates, key=lambda candidate: not candidate.readings[0].from_input)


def same_clouds(first: Clouds, second: Clouds) -> bool:
    return torch.equal(first.points.reshape(-1, 3), second.points.reshape(-1, 3)) and torch.equal(
        first.cloud_numbers(), second.cloud_numbers()
    )


def _sources(call: Call, stage: str, rows: int) -> dict[Source, Tensor]:
    """The best first: the input, since a learned transform may only start as the identity."""
    seen = dict(reversed(call.seen.items()))
    own = {source: seen[source] for source in seen if source.module == stage}
    given = {source: seen[source] for source in seen if source.kind == "input"}
    computed = sorted(call.computed(stage, rows).items(), key=lambda item: item[0].path[2])
    return given | own | seen | dict(computed)


def _is_allowed(source: Source, hints: Hints) -> bool:
    if hints.points is None:
        return source.kind != "function"
    if callable(hints.points):
        return source.kind == "function"
    if hints.points == "input":
        return source.kind == "input"
    return source.kind in ("returned", "given") and source.module == hints.points


class _Owners:
    """Looks points up among the input's."""

    def __init__(self, clouds: Clouds) -> None:
        self.points, self.numbers = clouds.points.reshape(-1, 3), clouds.cloud_numbers()
        self.known: dict[tuple[float, ...], int] = dict(
            zip(map(tuple, self.points.tolist()), self.numbers.tolist(), strict=True)
        )

    def of(self, points: Tensor) -> list[int] | None:
        """Each point's cloud, if all are among the input's."""
        numbers = []
        for part in points.reshape(-1, 3).tensor_split([4]):  # Most tensors fail at once.
            numbers += [self.known.get(tuple(point), -1) for point in part.tolist()]
            if -1 in numbers:
                return None
        return numbers


def _completed(
    call: Call, reading: Reading, features: Tensor, sources: dict[Source, Tensor], owners: _Owners
) -> Iterator[tuple[Reading, Clouds]]:
    """A reading of points, with each batch vector that may go with them."""
    source, points = reading.points, sources[reading.points]
    rows = count_rows(features, reading.layout)
    vectors = [each for each in sources if is_index_vector(sources[each])]
    vectors = [each for each in vectors if len(sources[each]) == rows and points.ndim == 2]
    beside = [each for each in vectors if each[:2] == source[:2]]
    batches: list[Source | None]
    if call.clouds.batch is not None:
        batches = [*dict.fromkeys([*beside, *vectors]), None]
    elif rows == len(owners.points):
        batches = [None]
    else:  # Dense clouds need not stay of one size when they are thinned.
        batches = [*beside, None]
    for batch in batches:
        clouds = call.fitted(points, None if batch is None else sources[batch], reading, features)
        if clouds is None:
            continue
        numbers, true_numbers = clouds.cloud_numbers(), owners.of(clouds.points)
        if true_numbers is not None:
            fits = true_numbers == numbers.tolist()
        else:
            is_near = batch is None or batch == INPUT_BATCH or batch in beside
            fits = is_near and torch.equal(numbers.unique(), owners.numbers.unique())
        if fits:
            yield reading._replace(batch=batch, from_input=true_numbers is not None), clouds
