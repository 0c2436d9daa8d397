"""The one training loop."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from nn_core import InputError, Model
from nn_core.ops import Node
from nn_core.runtime.description import describe
from training.batches import Feed
from training.checkpoint import Checkpoint
from training.device import prepared
from training.examples import Examples
from training.initial import initialised
from training.losses import Loss, loss_function, split_head
from training.network import Network
from training.optimiser import Optimiser
from training.settings import Epoch, Progress, TrainingSettings
from training.team import Team

PROGRESS_SECONDS = 0.2
VALIDATION_BATCH = 1024


@dataclass(frozen=True)
class Fit:
    """The outcome of a training."""

    graph: Node
    """With the weights of the best epoch. Nodes that depend on no weight are the very ones given."""
    history: tuple[Epoch, ...]
    best_epoch: int
    """An index into ``history``."""
    skipped: int
    """Examples left out because an input, the target or the weight was NaN or infinite."""
    resumed: int
    """The epochs that came from the checkpoint."""


def fit(
    graph: Node,
    train: Examples,
    validation: Examples,
    loss: Loss,
    settings: TrainingSettings | None = None,
    checkpoint: Path | None = None,
    progress: Callable[[Progress], None] | None = None,
    *,
    initialise: bool = True,
) -> Fit:
    """Train a graph, and keep the weights of the epoch with the lowest validation loss.

    The same data, settings and seed give the same weights, bit for bit, on the same kind of machine with
    the same number of threads, whether or not the training was interrupted.

    Parameters
    ----------
    graph : the architecture, from physical inputs to the output.
    loss : ``binary`` or ``multiclass`` cross-entropy, for a graph that ends in a sigmoid, a softmax or bare
        logits; ``squared_error``; or a function from outputs and targets to the loss of each example
    checkpoint : a file that is written after each epoch, and resumed from unless the data, the graph or the
        settings have changed. The caller deletes it once the model is saved.
    initialise : start from fresh weights, drawn from the seed, rather than from those of the graph
    """
    settings = settings or TrainingSettings()
    logits, with_head = split_head(graph, loss)
    with prepared(settings) as device:
        start = initialised(logits, settings.seed) if initialise else logits
        run = _Run(start, train, validation, loss, settings, device)
        fingerprint = run.fingerprint(logits, initialise) if checkpoint else ""
        if checkpoint and (saved := Checkpoint.read(checkpoint, fingerprint)):
            run.restore(saved)
        resumed = len(run.history)
        run.team.require_same((fingerprint, resumed))
        while not run.finished:
            run.epoch(progress or (lambda _: None))
            if checkpoint and run.team.rank == 0:
                run.snapshot().write(checkpoint, fingerprint)
            if progress:
                progress(run.progress(len(run.history), 1.0, run.history[-1].train_loss))
        skipped = len(train) + len(validation) - run.train.count - run.validation.count
        return Fit(with_head(run.best_graph()), tuple(run.history), run.best_epoch, skipped, resumed)


class _Run:
    def __init__(
        self,
        graph: Node,
        train: Examples,
        validation: Examples,
        loss: Loss,
        settings: TrainingSettings,
        device: torch.device,
    ) -> None:
        self.settings, self.loss, self.team = settings, loss_function(loss), Team.here()
        self.network = Network(graph, settings.dropout, settings.input_dropout).to(device)
        self.train, self.validation = (Feed(self.network.front, e, device) for e in (train, validation))
        for name, feed in (("training", self.train), ("validation", self.validation)):
            if not feed.total_weight > 0:
                raise InputError(
                    f"the {name} sample has {feed.count} usable examples, whose weights add up to "
                    f"{feed.total_weight:g}; it needs a positive sum"
                )
        self.optimiser = Optimiser(self.network, settings, self.team)
        self.best = self.optimiser.result.clone()
        self.history: list[Epoch] = []

    def fingerprint(self, graph: Node, initialise: bool) -> str:
        """A digest of all that the result depends on."""
        architecture, arrays = describe(Model({"output": graph}))
        # A job may come back on another machine, and carry on there.
        without_effect = {"device", "threads"} | (set() if self.settings.input_dropout else {"input_dropout"})
        choices = self.settings.model_dump_json(exclude=without_effect), initialise
        loss_name = getattr(self.loss, "__qualname__", type(self.loss).__qualname__)
        weights = [(array.shape, hashlib.sha256(array.tobytes()).hexdigest()) for array in arrays.values()]
        data = self.train.fingerprint, self.validation.fingerprint
        return hashlib.sha256(repr((architecture, weights, choices, loss_name, data)).encode()).hexdigest()

    @property
    def best_epoch(self) -> int:
        return int(np.argmin([epoch.validation_loss for epoch in self.history]))

    @property
    def finished(self) -> bool:
        done = len(self.history)
        return done == self.settings.epochs or (
            done > 0 and done - 1 - self.best_epoch >= self.settings.patience
        )

    def progress(self, epoch: int, fraction: float, train_loss: float) -> Progress:
        validation_loss = self.history[-1].validation_loss if self.history else None
        return Progress(epoch, self.settings.epochs, fraction, train_loss, validation_loss)

    def epoch(self, report: Callable[[Progress], None]) -> None:
        epoch = Epoch(self._descend(report), self._validate())
        if not math.isfinite(epoch.train_loss + epoch.validation_loss):
            raise InputError(
                f"the loss became NaN or infinite in epoch {len(self.history) + 1}: look for extreme input "
                "values or event weights, or lower the learning rate"
            )
        self.history.append(epoch)
        if self.best_epoch == len(self.history) - 1:
            self.best = self.optimiser.result.clone()

    def _descend(self, report: Callable[[Progress], None]) -> float:
        done, count = len(self.history), self.train.count
        rng = np.random.default_rng([self.settings.seed, done])
        torch.manual_seed(int(rng.integers(2**63)) + self.team.rank)
        self.network.train()
        self.optimiser.use(self.optimiser.weights)
        total, seen, reported = self.best.new_zeros(()), 0, time.monotonic()
        for batch in self.train.batches(self.settings.batch_size, rng, self.team):
            size = batch.size
            summed = self.loss(self.network(batch), batch.targets) @ batch.weights
            self.optimiser.step(summed / size, (done + (seen + size / 2) / count) / self.settings.epochs)
            total += summed.detach() / count
            seen += size
            if time.monotonic() - reported > PROGRESS_SECONDS and seen < count:
                report(self.progress(done + 1, seen / count, float(total) * self.team.size * count / seen))
                reported = time.monotonic()
        return float(self.team.summed(total))

    def _validate(self) -> float:
        self.network.eval()
        self.optimiser.use(self.optimiser.result)
        with torch.no_grad():
            batches = self.validation.batches(max(self.settings.batch_size, VALIDATION_BATCH), team=self.team)
            total = sum(float(self.loss(self.network(b), b.targets) @ b.weights) for b in batches)
        return (
            float(self.team.summed(self.best.new_tensor(total, dtype=torch.float64))) / self.validation.count
        )

    def best_graph(self) -> Node:
        self.optimiser.use(self.best)
        return self.network.graph()

    def snapshot(self) -> Checkpoint:
        losses = np.array([(epoch.train_loss, epoch.validation_loss) for epoch in self.history])
        state, best = self.optimiser.state.numpy(force=True), self.best.numpy(force=True)
        return Checkpoint(state, np.array(self.optimiser.steps), best, losses)

    def restore(self, saved: Checkpoint) -> None:
        self.optimiser.state.copy_(torch.from_numpy(saved.optimiser))
        self.optimiser.steps = int(saved.steps)
        self.best.copy_(torch.from_numpy(saved.best))
        self.history = [Epoch(*losses) for losses in saved.losses.tolist()]
