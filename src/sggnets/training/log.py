"""What training reports: a line and a record for each epoch, and pictures at the end."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError, reading
from ..io.files import write_atomically
from ..io.progress import note
from ..names import SCORE_NAMES
from ..pictures import figures

METRICS = "metrics.jsonl"
History = list[dict[str, Any]]


def best_epoch(history: History) -> dict[str, Any]:
    """The record with the best validation score; of equals, and without validation, the last.

    The last has a lead, since the best of many noisy scores is mostly luck; and if its norms were
    settled, it comes before all.
    """

    def merit(record: dict[str, Any]) -> tuple[bool, float]:
        return "settled" in record, record.get("validation", 0) + record.get("lead", 0)

    return max(reversed(history), key=merit)


def read_history(folder: Path) -> History:
    if not (path := folder / METRICS).exists():
        return []
    with reading(path):
        return [json.loads(line) for line in path.read_bytes().splitlines()]


class Log:
    def __init__(self, folder: Path, *, talks: bool, tensorboard: bool = False) -> None:
        if tensorboard and find_spec("tensorboard") is None:
            raise InputError("TensorBoard logs need sggnets' [tensorboard] extra")
        self.folder, self.talks, self.tensorboard = folder, talks, tensorboard

    def say(self, *lines: str) -> None:
        for line in lines if self.talks else ():
            note(line)

    def add(self, history: History, epochs: int) -> None:
        """Report the last epoch. The file is rewritten whole, so no epoch stands in it twice."""
        record = history[-1]
        line = f"Epoch {record['epoch']}/{epochs}: loss {record['loss']:.3f}"
        if "validation" in record:
            line += f", validation {SCORE_NAMES[record['metric']]} {record['validation']:.1%}"
        self.say(f"{line} ({record['seconds']:.0f} s)")
        lines = "".join(json.dumps(entry) + "\n" for entry in history)
        write_atomically(self.folder / METRICS, lines.encode())
        if self.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(self.folder / "tensorboard") as writer:
                for name in {"loss", "train_accuracy", "validation"} & record.keys():
                    writer.add_scalar(name, record[name], record["epoch"])

    def finish(
        self, history: History, confusion_matrix: list[list[int]] | None, names: list[str]
    ) -> None:
        figures.draw_curves(self.folder / "curves.png", history)
        if confusion_matrix:
            figures.draw_confusion(self.folder / "confusion.png", confusion_matrix, names)
