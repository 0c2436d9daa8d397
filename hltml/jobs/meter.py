"""Progress: a bar on a terminal, and a plain line now and then in a batch log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_FRAMES = 0.1


class Advance(Protocol):
    """Count some more work as done, with a few words on how it is going."""

    def __call__(self, amount: float = 1, note: str = "") -> None: ...


@contextmanager
def progress(label: str, total: float) -> Iterator[Advance]:
    """Show, on standard error, how much of `total` has been done."""
    with (_bar if sys.stderr.isatty() else _lines)(label, total) as advance:
        yield advance


@contextmanager
def _lines(label: str, total: float) -> Iterator[Advance]:
    started = shown = time.monotonic()
    done = 0.0

    def advance(amount: float = 1, note: str = "") -> None:
        nonlocal done, shown
        done += amount
        now = time.monotonic()
        # Work that ends before its first line is due stays silent.
        if now - shown >= SECONDS_BETWEEN_LINES or (done >= total and shown > started):
            shown = now
            elapsed = timedelta(seconds=round(now - started))
            line = f"{label}: {done / (total or 1):.0%} after {elapsed}"
            print(f"{line}, {note}" if note else line, file=sys.stderr, flush=True)

    yield advance


@contextmanager
def _bar(label: str, total: float) -> Iterator[Advance]:
    from rich import progress as widgets
    from rich.console import Console

    # No refresh thread: workers are forked while the bar is up.
    bar = widgets.Progress(
        widgets.TextColumn("{task.description}", markup=False),
        widgets.BarColumn(),
        widgets.TaskProgressColumn(),
        widgets.TimeRemainingColumn(elapsed_when_finished=True),
        widgets.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=total, note="")
    shown = 0.0

    def advance(amount: float = 1, note: str = "") -> None:
        nonlocal shown
        due = time.monotonic() - shown >= _SECONDS_BETWEEN_FRAMES
        bar.update(task, advance=amount, note=note, refresh=due)
        if due:
            shown = time.monotonic()

    with bar:
        yield advance
