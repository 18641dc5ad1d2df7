"""Prints the record of each file as soon as it is done."""

import json
import signal
import sys
import textwrap
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..io.progress import note, printable
from .report import print_csv, with_flags

if TYPE_CHECKING:
    from ..inference.files import Records
    from ..inference.outputs import Record

UNKNOWN = "unknown"


class Printer(ABC):
    @abstractmethod
    def add(self, record: "Record") -> None: ...

    def end(self, *, saved: bool) -> None:  # noqa: B027 (few have anything to add)
        """Called however the work ends. `saved`: no error has kept it from being written."""


def print_records(records: "Records", printer: Printer) -> None:
    """Errors also go to standard error, and any of them makes the exit status 1."""
    failed = saved = False
    try:
        try:
            for record in records:
                if "error" in record:
                    record["error"], failed = with_flags(record["error"]), True
                    note(f"Error: {record['error']}")
                if lacks := record.get("not_copied"):
                    note(f"{record['output']} lacks its input's {'; '.join(lacks)}.")
                if codes := record.get("not_in_classification"):
                    note(
                        f"{record['output']} has {', '.join(codes)} only in the field prediction: "
                        "its point format has no room for such classes."
                    )
                with _uninterrupted():
                    printer.add(record)
                    sys.stdout.flush()
        except KeyboardInterrupt:
            records.close()
            saved = True
            raise
        saved = True
    finally:
        records.close()
        printer.end(saved=saved)
        _note_skipped(records.inputs.skipped)
    if failed:
        sys.exit(1)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the block is done, so that no record is printed by half."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []
    usual = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    if sys.platform != "win32":  # Even a signal that is handled cuts an unbuffered write short.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, usual)
    if received:
        signal.raise_signal(signal.SIGINT)


def _note_skipped(skipped: Iterable[tuple[Path, str]]) -> None:
    by_reason = defaultdict(list)
    for path, reason in skipped:
        by_reason[reason].append(path)
    for reason, (first, *others) in by_reason.items():
        files = f"{1 + len(others):,} files, such as {first}" if others else f"1 file, {first}"
        note(f"Skipped {files}: {reason}.")


class JsonList(Printer):
    def __init__(self) -> None:
        self._is_open = False

    def add(self, record: "Record") -> None:
        text = textwrap.indent(json.dumps(record, indent=2), "  ")
        text, self._is_open = f"{',' if self._is_open else '['}\n{text}", True
        sys.stdout.write(text)

    def end(self, *, saved: bool) -> None:
        print("\n]" if self._is_open else "[]")


class PredictionCsv(Printer):
    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        print_csv([columns])

    def add(self, record: "Record") -> None:
        print_csv([[_flat(record.get(key, "")) for key in self._columns]])


class PredictionTable(Printer):
    """Its columns are as wide as their `expected` cells, and grow if others are wider."""

    def __init__(
        self,
        columns: Sequence[str],
        expected: Mapping[str, Iterable[str]],
        display_names: Mapping[str, str],
    ) -> None:
        self._display_names = display_names
        keys = [key for key in columns if key not in ("error", "strays", "known")]
        keys.sort(key=lambda key: key == "counts")  # No width suits it, so it comes last.
        self._widths = {key: max(map(len, [key, *expected.get(key, ())])) for key in keys}
        self._has_header = False

    def add(self, record: "Record") -> None:
        if "confidence" not in record:
            return
        counts = record.get("counts", {})
        record = record | {"counts": {self._display_names[name]: n for name, n in counts.items()}}
        remarks = [f"(strays: {record['strays']:,})"] if record.get("strays") else []
        if not record.get("known", True):
            if kind := next((key for key in ("label", "category") if key in record), None):
                remarks.insert(0, f"(nearest: {printable(record[kind])})")
                record[kind] = UNKNOWN
            else:
                remarks.insert(0, f"({UNKNOWN} kind of object)")
        cells = {key: printable(_flat(record.get(key, ""))) for key in self._widths}
        cells["confidence"] = f"{record['confidence']:.1%}"
        self._widths = {key: max(width, len(cells[key])) for key, width in self._widths.items()}
        if not self._has_header:
            print(self._line(self._widths).rstrip())
            self._has_header = True
        print("  ".join([self._line(cells.values()), *remarks]).rstrip())

    def _line(self, cells: Iterable[str]) -> str:
        return "  ".join(map(str.ljust, cells, self._widths.values()))


class EmbeddingCsv(Printer):
    def __init__(self) -> None:
        self._has_header = False

    def add(self, record: "Record") -> None:
        if not (vector := record.get("embedding")):
            return
        if not self._has_header:
            print_csv([["file", *(f"e{number}" for number in range(len(vector)))]])
            self._has_header = True
        print_csv([[record["file"], *vector]])


class EmbeddingCount(Printer):
    def __init__(self, out: Path) -> None:
        self._out, self._count = out, 0

    def add(self, record: "Record") -> None:
        if "embedding" in record:
            self._count += 1

    def end(self, *, saved: bool) -> None:
        if saved and self._count:
            print(f"Wrote {self._count} embeddings to {printable(self._out)}")


def _flat(value: Any) -> Any:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, dict):
        return ", ".join(f"{name}: {number}" for name, number in value.items())
    return value
