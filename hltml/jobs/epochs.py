"""The progress of a training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hltml.jobs.meter import progress
from training.settings import Progress


@contextmanager
def epoch_meter(label: str, epochs: int) -> Iterator[Callable[[Progress], None]]:
    """A progress bar, as the callback that `training.loop.fit` takes."""
    done = 0.0
    with progress(label, epochs) as advance:

        def show(state: Progress) -> None:
            nonlocal done
            now = state.epoch - 1 + state.fraction
            advance(now - done, f"epoch {state.epoch}, loss {state.validation_loss or state.train_loss:.4f}")
            done = now

        yield show
