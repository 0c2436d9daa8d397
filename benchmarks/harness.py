"""Side-by-side timing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Row:
    """One line of the table. Smaller is better; ``target`` is the least ratio of theirs to ours."""

    work: str
    ours: float
    unit: str = "µs"
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    note: str = ""


def race(*contenders: Callable[[], object], seconds: float = 1.0, least: int = 3) -> list[float]:
    """The median seconds of each contender, after a warm-up. They take turns, so drift hits all alike."""
    for contender in contenders:
        contender()
    times: list[list[float]] = [[] for _ in contenders]
    stop = time.perf_counter() + seconds
    while len(times[0]) < least or time.perf_counter() < stop:
        for contender, taken in zip(contenders, times, strict=True):
            start = time.perf_counter()
            contender()
            taken.append(time.perf_counter() - start)
    return [float(np.median(taken)) for taken in times]


def latency(
    call: Callable[[object], object], arguments: Sequence[object], rounds: int = 5
) -> tuple[float, float]:
    """The median and the 99th percentile of single calls, in seconds."""
    times = []
    for argument in [*arguments] * (rounds + 1):
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
    median, tail = np.percentile(times[len(arguments) :], [50, 99])
    return float(median), float(tail)


def agree(ours: object, theirs: object, tolerance: float = 1e-5) -> None:
    """Stop unless both sides give the same answers."""
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=0, atol=tolerance)
