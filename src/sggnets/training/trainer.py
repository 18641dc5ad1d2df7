"""The one training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from ..data.dataset import IGNORED
from ..errors import InputError
from ..io.progress import progress_bar
from ..io.runs import write_weights
from ..models import PointNetwork
from ..pipeline.rotations import random_rotations
from .batches import augmented, draw_batch, steps_per_epoch
from .checkpoint import CHECKPOINT, Position, load_checkpoint, save_checkpoint
from .log import Log, best_epoch
from .losses import overlap_loss, weighted_loss
from .optimiser import create_optimisers, learning_rate, norm_momentum
from .plan import Plan
from .scoring import score

_SECONDS_BETWEEN_CHECKPOINTS = 60


def seed_torch(*stream: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(stream).generate_state(1)[0]))


class Trainer:
    """Every random draw is seeded by the step, so a resumed run is the run that was interrupted."""

    def __init__(self, plan: Plan, model: PointNetwork, log: Log, accelerator: Accelerator) -> None:
        self.plan, self.config, self.log, self.accelerator = plan, plan.config, log, accelerator
        device, precision = accelerator.device, plan.config.precision
        self.bfloat16 = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
        self.model = model.to(device)
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimisers = create_optimisers(model, self.config, dtype)
        self.position = Position()
        if (log.folder / CHECKPOINT).is_file():
            self.position = load_checkpoint(log.folder, model, self.optimisers)
        self.network = accelerator.prepare(model)
        self.norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d)]
        self.class_weights = torch.from_numpy(plan.class_weights).to(device)
        parts = [torch.tensor(labels) for labels in plan.run.possible_labels.values()]
        self.parts = pad_sequence(parts, batch_first=True, padding_value=IGNORED).to(device)
        self.epochs = self.config.epochs or 1
        self.steps_per_epoch = steps_per_epoch(plan, accelerator.num_processes)

    def fit(self) -> None:
        position, steps = self.position, self.steps_per_epoch * self.epochs
        self._save()
        saved = time.monotonic()
        with progress_bar(self.log.talks) as bar, _deferred_interrupt() as interrupted:
            task = bar.add_task("Training", total=steps, completed=position.step)
            while position.step < steps:
                began = time.monotonic()
                self._step()
                position.step += 1
                position.seconds += time.monotonic() - began
                ended = position.step % self.steps_per_epoch == 0
                new_best = ended and self._end_epoch()
                stop = interrupted.is_set()
                if (
                    new_best
                    or stop
                    or position.step == steps
                    or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS
                ):
                    self._save()
                    saved = time.monotonic()
                if stop:
                    raise KeyboardInterrupt
                bar.advance(task)
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self.log.finish(position.history, position.confusion, self.plan.run.class_names)
            (self.log.folder / CHECKPOINT).unlink()
        self.accelerator.wait_for_everyone()

    def _save(self) -> None:
        if self.accelerator.is_main_process:
            save_checkpoint(self.log.folder, self.model, self.optimisers, self.position)

    def _step(self) -> None:
        config, accelerator, step = self.config, self.accelerator, self.position.step
        seed_torch(config.seed, 1 + step, accelerator.process_index)
        batch = draw_batch(self.plan, step, accelerator.process_index, accelerator.num_processes)
        batch = batch.to(accelerator.device)
        points, features, labels, category = augmented(self.plan, batch)
        assert labels is not None
        self.network.train()
        for norm in self.norms:
            norm.momentum = norm_momentum(config, step, self.steps_per_epoch)
        with torch.autocast(accelerator.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits, penalty = self.network(points, features, category, with_penalty=True)
        loss = weighted_loss(logits, labels, self.class_weights, config.label_smoothing) + penalty
        if config.overlap:  # By the true category, even where it is hidden from the network.
            rows = torch.zeros_like(labels[:, 0]) if batch.category is None else batch.category
            loss = loss + config.overlap * overlap_loss(logits, labels, self.parts[rows])
        accelerator.backward(loss)

        count = (labels != IGNORED).sum()
        sums = torch.stack([loss.detach() * count, (logits.argmax(-1) == labels).sum(), count])
        totals = accelerator.reduce(sums, "sum").tolist()
        if not np.isfinite(totals[0]):
            raise InputError(f"the loss is not finite at step {step}; lower the learning rate")
        self.position.sums = [a + b for a, b in zip(self.position.sums, totals, strict=True)]
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(config, step, self.steps_per_epoch, self.epochs)
            optimiser.step()
            optimiser.zero_grad()

    def _end_epoch(self) -> bool:
        """Validate and log, and save the weights if they are the best so far."""
        position, validation, run = self.position, self.plan.validation, self.plan.run
        loss, right, count = position.sums
        record: dict[str, Any] = {
            "epoch": position.step // self.steps_per_epoch,
            "seconds": round(position.seconds, 1),
            "loss": loss / max(count, 1),
            "train_accuracy": right / max(count, 1),
        }
        confusion = None
        if validation:
            if self.accelerator.num_processes > 1:  # All must score the weights that are saved.
                for buffer in self.model.buffers():
                    torch.distributed.broadcast(buffer, 0)
            generator = torch.Generator().manual_seed(self.config.seed)
            turns = random_rotations(
                len(validation), self.config.rotation, run.preprocessing.up, generator
            )
            scores = score(self.model, run, validation, turns, self.accelerator).scores()
            record |= {"metric": self.plan.metric, "validation": scores[self.plan.metric] or 0.0}
            confusion = scores["confusion"]
        position.sums = [0.0, 0.0, 0.0]
        position.history.append(record)
        is_best = best_epoch(position.history) is record
        if is_best:
            position.confusion = confusion
        if self.accelerator.is_main_process:
            if is_best:
                write_weights(self.log.folder, self.model.state_dict())
            self.log.add(position.history, self.epochs)
        return is_best


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Note the first Ctrl-C, so that the step can end and be saved. A second one acts at once."""
    interrupted = threading.Event()
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
