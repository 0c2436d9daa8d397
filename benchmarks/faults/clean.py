"""Print the loss on clean later runs, for training samples of many sizes, with default settings.

    python -m benchmarks.faults.clean DATA [SEED]

Each simulated row pools `MODELS` seeds from SEED on, each with a model of its own and twenty later runs.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.faults import real
from benchmarks.faults.labelled import SETTINGS
from benchmarks.faults.lasting import Year
from datacert import Cause, Certifier, Histograms, LumiSet, Status, Verdicts
from datacert.runs import eras
from samples.simulation.dqm.runs import SimulationSettings, simulate_run
from training.cert.lumisections import MIN_LUMISECTIONS
from training.cert.recipe import train

MODELS, LATER = 4, 20
SIZES = (
    (4, 13, 200), (10, 13, 200), (20, 13, 200), (40, 13, 200), (40, 13, 30), (10, 13, 1000), (40, 1, 200),
    (10, 100, 200),
)  # fmt: skip
"""The training runs, the histograms, and the lumisections of an average run."""


def lost(verdicts: Verdicts) -> np.ndarray:
    """For each lumisection with its DCS bits on."""
    table = verdicts.lumisections
    return table["status"][table["cause"] != Cause.DCS_OFF] != Status.GOOD


def report(name: str, sets: Sequence[np.ndarray]) -> None:
    """The error comes from the spread between the sets."""
    losses, sizes = np.array([(100 * each.sum(), len(each)) for each in sets]).T
    mean = losses.sum() / sizes.sum()
    error = np.std(losses - mean * sizes, ddof=1) * len(sets) ** 0.5 / sizes.sum()
    each = losses / sizes
    print(
        f"{name}: {mean:.1f} ± {error:.1f} % lost;"
        f" {np.sum(each > 3)} of {len(sets)} sets above 3%, the worst {each.max():.1f}%",
        flush=True,
    )


def simulated(seed: int, runs: int, settings: SimulationSettings, lit: bool) -> Iterator[np.ndarray]:
    """Sets of ten runs."""
    early = Year([simulate_run(index, settings, seed) for index in range(runs)])
    model = train(early.data, early.golden, early.lit() if lit else early.dcs)
    clean = settings.model_copy(update={"faults": 0})
    for first in range(runs, runs + LATER, 10):
        late = Year([simulate_run(index, clean, seed) for index in range(first, first + 10)])
        yield lost(model(late.data, late.lit() if lit else late.dcs))


def _trained(good: Histograms) -> Certifier:
    return train([good], LumiSet.of_lumisections(good.run, good.lumi), settings=SETTINGS)


def sliding(good: Histograms, runs: int) -> Iterator[np.ndarray]:
    """Models of so many consecutive runs, each on the `LATER` that follow."""
    index = np.unique(good.run, return_inverse=True)[1]
    for stop in range(runs, index.max() - LATER + 2, LATER):
        if len(early := good[(stop - runs <= index) & (index < stop)]) >= MIN_LUMISECTIONS:
            yield lost(_trained(early)([good[(stop <= index) & (index < stop + LATER)]]))


def real_runs(data: Path) -> None:
    found, golden = real.main_diagonal(data)
    good = found[golden.contains(found.run, found.lumi)]
    for runs in (5, 10, 20, 40, 80):
        report(f"MainDiagonal, {runs} runs", list(sliding(good, runs)))
    found, golden = real.wire_timing(data)
    good = found[golden.contains(found.run, found.lumi)]
    period = eras(good.run, 5)
    each = [lost(_trained(good[period != k])([good[period == k]])).mean() for k in range(5)]
    print("wire timing, each period held out:", ", ".join(f"{100 * share:.1f}" for share in each), "% lost")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    start = int(sys.argv[2]) if sys.argv[2:] else 2
    real_runs(Path(sys.argv[1]))
    for runs, histograms, length in SIZES:
        settings = SimulationSettings(histograms=histograms, bins=50, lumisections=length)
        for lit in (False, True):
            sets = [each for k in range(MODELS) for each in simulated(start + k, runs, settings, lit)]
            report(f"{runs} runs, {histograms} histograms, {length} lumisections{', --lumi' * lit}", sets)
