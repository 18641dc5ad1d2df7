"""The one training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..inference.devices import advising_on_memory, has_bfloat16
from ..io.progress import progress_bar
from ..models import PointNetwork
from ..ops.host import send
from ..pipeline.batch import IGNORED, Batch, Sample
from ..pipeline.whole_scenes import HEIGHT_CHANNELS
from ..runs.folder import seed_torch, write_weights
from ..tasks.base import LossOptions
from .batches import augmented, draw_batch, steps_per_epoch
from .calibration import calibrate
from .checkpoint import CHECKPOINT, Position, load_checkpoint, save_checkpoint
from .log import Log, best_epoch
from .optimiser import create_optimisers, learning_rate, norm_momentum
from .plan import Plan
from .processes import Processes
from .scoring import Question, draw_rotations, score

_SECONDS_BETWEEN_CHECKPOINTS = 60
# The norms' momentum changes at each of these, and each change would be compiled anew.
_STEPS_BEFORE_COMPILING = 10
_TO_NEED_LESS = "raise `accumulate`, or lower `batch_size` or `points`"
_SETTLING_BATCHES = 30


class Trainer:
    """Every random draw is seeded by the step, so a resumed run is the run that was interrupted."""

    def __init__(
        self,
        plan: Plan,
        model: PointNetwork,
        log: Log,
        processes: Processes,
        *,
        compile: bool = False,
    ) -> None:
        self.plan, self.config, self.log, self.processes = plan, plan.config, log, processes
        config, device = plan.config, processes.device
        # In bfloat16, a network that measures distances by products finds wrong neighbours.
        automatic = config.precision == "auto" and model.built_in and has_bfloat16(device)
        self.bfloat16 = automatic or config.precision == "bfloat16"
        self.model = model.to(device)
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimisers = create_optimisers(model, config, dtype)
        self.position = Position()
        if (log.folder / CHECKPOINT).is_file():
            self.position = load_checkpoint(log.folder, model, self.optimisers)
        self.network = processes.parallel(model, may_skip_parameters=not model.built_in)
        self.compiled = torch.compile(self.network) if compile else self.network
        self.pieces = config.accumulate
        # A user's norms keep their own momentum, unless the recipe schedules it.
        schedules = model.built_in or config.halve_norm_momentum
        kinds = nn.BatchNorm1d | nn.BatchNorm2d
        self.norms = [each for each in model.modules() if schedules and isinstance(each, kinds)]
        weights = torch.from_numpy(plan.class_weights).to(device)
        self.loss_options = LossOptions(weights, config.label_smoothing, config.overlap)
        self.epochs = config.epochs or 1
        self.steps_per_epoch = steps_per_epoch(plan, processes.size)

    def fit(self) -> None:
        position, steps = self.position, self.steps_per_epoch * self.epochs
        self._save()
        saved = time.monotonic()
        with progress_bar(self.log.talks) as bar, _deferred_interrupt() as interrupted:
            task = bar.add_task("Training", total=steps, completed=position.step)
            while position.step < steps:
                began = time.monotonic()
                with advising_on_memory(_TO_NEED_LESS):
                    self._step()
                position.step += 1
                position.seconds += time.monotonic() - began
                if position.step == steps and self.model.whole_scenes:
                    self._settle_norms()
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
        # While the checkpoint is there, so that a run which is cut short now can be resumed.
        if self.plan.run.checksummed:  # One that an earlier format began ends as it would have.
            self._calibrate()
        self.processes.wait()
        if self.processes.is_first:
            self.log.finish(position.history, position.confusion, self.plan.run.class_names)
            (self.log.folder / CHECKPOINT).unlink()
        self.processes.wait()

    def _calibrate(self) -> None:
        plan, train = self.plan, self.plan.train.samples
        if plan.run.pipeline.has_heights:
            train = [_without_heights(scene) for scene in train]
        with advising_on_memory():
            calibrate(
                self.log.folder,
                self.model,
                plan.run,
                train,
                plan.validation.samples,
                self.processes,
            )

    def _save(self) -> None:
        if self.processes.is_first:
            save_checkpoint(self.log.folder, self.model, self.optimisers, self.position)

    def _step(self) -> None:
        config, processes, step = self.config, self.processes, self.position.step
        seed_torch(config.seed, 1 + step, processes.rank, device=processes.device)
        # On the CPU, whose kernels sample a batch sooner than a GPU could be told how to.
        batch = draw_batch(self.plan, step, processes.rank, processes.size)
        inputs = augmented(self.plan, batch)
        self.network.train()
        for norm in self.norms:
            norm.momentum = norm_momentum(config, step, self.steps_per_epoch)
        totals = processes.add_up(self._fit_in_memory(inputs, batch.category)).tolist()
        if not np.isfinite(totals[0]):
            raise InputError(f"the loss is not finite at step {step}; lower `learning_rate`")
        self.position.sums = [a + b for a, b in zip(self.position.sums, totals, strict=True)]
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(config, step, self.steps_per_epoch, self.epochs)
            optimiser.step()
            optimiser.zero_grad()

    def _fit_in_memory(self, inputs: Batch, category: Tensor | None) -> Tensor:
        """`_accumulate`, in twice as many pieces each time that the GPU's memory runs out."""
        most = max(1, len(inputs.points) // 2)  # A batch norm needs two clouds.
        while True:
            try:
                return self._accumulate(inputs, category, min(self.pieces, most))
            except torch.OutOfMemoryError:
                # Other processes may be waiting for this one's gradients.
                if self.pieces >= most or self.processes.size > 1:
                    raise
            self.pieces *= 2
            self.model.zero_grad()
            self.log.say(f"The GPU's memory is short: going on with `accumulate` {self.pieces}.")

    def _accumulate(self, inputs: Batch, category: Tensor | None, pieces: int) -> Tensor:
        """Add up a batch's gradients. Gives the sums of the loss, right answers and labels."""
        processes, size, sums = self.processes, len(inputs.points), []
        for piece in range(pieces):
            rows = slice(size * piece // pieces, size * (piece + 1) // pieces)
            *parts, truth = (
                None if part is None else send(part[rows], processes.device)
                for part in (*inputs, category)
            )
            last = piece == pieces - 1
            with nullcontext() if last else processes.keeping_gradients(self.network):
                sums.append(self._learn(Batch._make(parts), truth, (rows.stop - rows.start) / size))
        return torch.stack(sums).sum(0)

    def _learn(self, inputs: Batch, true_category: Tensor | None, share: float) -> Tensor:
        points, features, labels, category = inputs
        assert labels is not None
        network = self.network if self.position.step < _STEPS_BEFORE_COMPILING else self.compiled
        with torch.autocast(self.processes.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits, penalty = network(points, features, category, with_penalty=True)
        truth = inputs._replace(category=true_category)  # Even where the network is not told it.
        loss = self.plan.run.task.loss(logits, truth, self.loss_options) + penalty
        (share * loss).backward()
        count = (labels != IGNORED).sum()
        return torch.stack([loss.detach() * count, (logits.argmax(-1) == labels).sum(), count])

    @torch.no_grad()
    def _settle_norms(self) -> None:
        """Crops differ so much that a running mean of the last few batches is a poor estimate."""
        processes = self.processes
        for number in range(_SETTLING_BATCHES):
            step = self.position.step + number
            batch = draw_batch(self.plan, step, processes.rank, processes.size)
            for norm in self.norms:
                norm.momentum = 1 / (number + 1)
            self.model(*augmented(self.plan, batch).to(processes.device)[:2])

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
        if self.model.whole_scenes and record["epoch"] == self.epochs:
            record["settled"] = True
        confusion_matrix = None
        if validation:
            processes, protocol = self.processes, self.config.rotation
            processes.share_buffers(self.model)  # All must score the weights that are saved.
            rotations = draw_rotations(run, [protocol], len(validation), self.config.seed)
            rows = range(processes.rank, len(validation), processes.size)
            questions = (Question.of_sample(row, validation.samples[row]) for row in rows)
            scores = score(self.model.eval(), run, questions, rotations, processes)[
                protocol
            ].scores()
            record |= {"metric": self.plan.metric, "validation": scores[self.plan.metric] or 0.0}
            if record["epoch"] == self.epochs and not run.task.kind.scenes:
                record["lead"] = 2 * _standard_error(record["validation"], len(validation))
            if lacking := run.data.get("validation_lacks"):
                record["validation_lacks"] = lacking
            confusion_matrix = scores["confusion"]
        position.sums = [0.0, 0.0, 0.0]
        position.history.append(record)
        is_best = best_epoch(position.history) is record
        if is_best:
            position.confusion = confusion_matrix
        if self.processes.is_first:
            if is_best:
                write_weights(self.log.folder, self.model.state_dict())
            self.log.add(position.history, self.epochs)
        return is_best


def _standard_error(share: float, count: int) -> float:
    """With one more right answer and one more wrong, so that a perfect score has an error too."""
    share = (share * count + 1) / (count + 2)
    return float(np.sqrt(share * (1 - share) / count))


def _without_heights(scene: Sample) -> Sample:
    """Training's scenes have them for their crops' sake, and prediction adds them itself."""
    assert scene.features is not None
    features = scene.features[:, :-HEIGHT_CHANNELS]
    return scene._replace(features=features if features.shape[1] else None)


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
