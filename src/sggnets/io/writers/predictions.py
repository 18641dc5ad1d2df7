"""The two fields that a labelled copy adds, and how an input's namesakes make room for them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Protocol

import numpy as np

from ...names import Array
from ..classes import CLASSIFICATION, Coding
from ..contents.content import FACE, VERTEX, Content
from ..notes import CONFIDENCE, PREDICTION, legend_notes, with_legend_moved

CHUNK = 2**16  # How many rows are written at a time.


def chunks(length: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, length)) for start in range(0, length, CHUNK))


class Column(Protocol):
    """An array, or values on disk that are read a range at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Predictions:
    """A label for each row of a file, or each vertex of a mesh.

    Attributes:
        labels: Indices into `class_names`, or -1.
        faces: Those of a mesh's faces.
    """

    labels: Column
    confidence: Column
    class_names: Sequence[str]
    faces: "Predictions | None" = None
    coding: Coding = field(default_factory=Coding)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def are_words(self) -> bool:
        return self.coding.codes(self.class_names) is None

    @cached_property
    def numbers(self) -> Array:
        """For each class the training files' own number, or else its index; then no label's."""
        values = self.coding.codes(self.class_names) or list(range(len(self.class_names)))
        return np.array([*values, min(-1, min(values) - 1)], np.int32)

    @cached_property
    def values(self) -> Array:
        """As `numbers`, for a format that can hold words."""
        return np.array([*self.class_names, ""]) if self.are_words else self.numbers

    @property
    def legend(self) -> list[str]:
        return legend_notes(self._names_by_number)

    @property
    def classification_legend(self) -> list[str]:
        return legend_notes(self._names_by_number, CLASSIFICATION)

    @property
    def _names_by_number(self) -> dict[int, str]:
        shown = self.coding.display_names(self.class_names)
        return dict(
            zip(self.numbers.tolist(), map(shown.__getitem__, self.class_names), strict=False)
        )

    @property
    def by_table(self) -> "dict[str, Predictions]":
        return {VERTEX: self} | ({} if self.faces is None else {FACE: self.faces})

    def columns(self, rows: slice, *, words: bool = False) -> dict[str, Array]:
        return {
            PREDICTION: (self.values if words else self.numbers)[self.labels[rows]],
            CONFIDENCE: self.confidence[rows].astype(np.float32),
        }

    def packed(self, rows: slice, order: str = "<") -> Array:
        """uint8 `[N, 8]`: an int32 and a float32 for each row."""
        columns = list(self.columns(rows).values())
        records = np.rec.fromarrays(columns, np.dtype(f"{order}i4,{order}f4"))
        return np.frombuffer(records, np.uint8).reshape(-1, 8)

    def texts(self, classes: Sequence[str] | None = None) -> Iterator[tuple[str, str]]:
        """Each row's two cells. `classes` spells `values`; by default they are `numbers`."""
        classes = classes or [str(number) for number in self.numbers.tolist()]
        for rows in chunks(len(self)):
            pairs = zip(self.labels[rows].tolist(), self.confidence[rows].tolist(), strict=True)
            yield from ((classes[label], f"{confidence:.6f}") for label, confidence in pairs)

    def check_length(self, found: int) -> None:
        if found != len(self):
            raise ValueError(f"the input has {found} rows for {len(self)} predictions")


def make_room(names: Collection[str]) -> dict[str, str]:
    """New names for an input's own predictions: prediction_1, or if that is taken prediction_2."""
    options = ({name: f"{name}_{n}" for name in (PREDICTION, CONFIDENCE)} for n in count(1))
    return next(new for new in options if not any(name in names for name in new.values()))


def with_room(content: Content) -> Content:
    new = make_room({name for table in content.tables.values() for name in table})
    tables = {
        title: {new.get(name, name): column for name, column in table.items()}
        for title, table in content.tables.items()
    }
    notes = [with_legend_moved(note, new[PREDICTION]) for note in content.notes]
    return replace(content, tables=tables, notes=notes)
