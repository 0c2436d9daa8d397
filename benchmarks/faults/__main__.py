"""Print the share of planted faults that each method finds, by kind, duration and histogram.

    python -m benchmarks.faults DATA [SEED]

Every score is cut where it loses `LOSS` of the clean held-out lumisections. For each histogram and kind,
a peer is given the best of its variants in hindsight.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.faults import real
from benchmarks.faults.peers import PEERS
from benchmarks.faults.planting import DURATIONS, KINDS, span
from datacert import Histograms, LumiSet
from datacert.runs import Integers, eras
from training.cert.recipe import train
from training.cert.settings import CertSettings

LOSS = 0.02
SMALL = 1000
"""In bins."""
TRIALS = 8
"""Of each kind, strength and duration, over the folds of a histogram. A large map gets 2."""
ROWS = 4
"""Of a long fault, on which the share found is measured. A large map gets 1."""
Host = tuple[Histograms, Integers]
"""The good lumisections that faults are planted in, and the fold in which each is held out, or -1."""


def hosts(data: Path) -> Iterator[tuple[str, Host]]:
    charge, diagonal = (
        found[golden.contains(found.run, found.lumi)]
        for found, golden in (real.pixel_charge(data), real.main_diagonal(data))
    )
    yield "pixel charge", (charge, eras(charge.run, 4))
    yield "MainDiagonal", (diagonal, eras(diagonal.run, 20) % 5)
    disk = real.pixel_disk(data, runs=12, length=40)
    yield "pixel disk", (disk, np.where(disk.run > 8, 0, -1))


class Methods:
    """All methods, fitted to the same good lumisections."""

    def __init__(self, good: Histograms, settings: CertSettings) -> None:
        self._ours = train([good], LumiSet.of_lumisections(good.run, good.lumi), settings=settings)
        self._peers = {name: fit(good) for name, fit in PEERS.items()}

    def __call__(self, run: Histograms, rows: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        """By method and variant, the scores of some rows of a run. What is unscored counts as flagged."""
        scores = {("hltml", ""): np.nan_to_num(self._ours([run]).lumisections["score"][rows], nan=1e30)}
        for name, peer in self._peers.items():
            found = peer(run.counts[rows].astype(np.float64), run.run[0])
            scores |= {(name, variant): values for variant, values in found.items()}
        return scores


def _faults(runs: list[Histograms], trials: int, rng: np.random.Generator) -> Iterator[tuple]:
    lengths = np.array([len(run) for run in runs])
    for (name, kind), duration, _ in product(KINDS.items(), DURATIONS, range(trials)):
        for rank, strength in enumerate(kind.strengths, 1):
            run = runs[rng.choice(len(runs), p=lengths / lengths.sum())]
            faulty, counts = span(duration, len(run), rng), run.counts.copy()
            whole = counts[faulty].astype(np.int64).reshape(-1, *run.binning.shape)
            counts[faulty] = kind.plant(whole, strength, rng).reshape(len(whole), -1)
            rows = rng.permutation(np.arange(len(run))[faulty])[: ROWS if run.binning.size <= SMALL else 1]
            yield (name, duration, rank), replace(run, counts=counts), rows


def measure(host: Host, seed: int, settings: CertSettings) -> pd.DataFrame:
    """A row for each planted fault, with the share of its lumisections that each variant flags."""
    (good, fold), rng = host, np.random.default_rng(seed)
    folds, clean, planted = np.unique(fold[fold >= 0]), [], []
    trials = max((TRIALS if good.binning.size <= SMALL else 2) // len(folds), 2)
    for index in folds:
        methods = Methods(good[fold != index], settings)
        runs = [good[good.run == run] for run in np.unique(good.run[fold == index])]
        clean += [pd.DataFrame(methods(run, np.arange(len(run)))) for run in runs]
        planted += [(fault, methods(run, rows)) for fault, run, rows in _faults(runs, trials, rng)]
    cuts = pd.concat(clean).quantile(1 - LOSS)
    found = [{key: np.mean(scores[key] > cut) for key, cut in cuts.items()} for _, scores in planted]
    faults = pd.MultiIndex.from_tuples(
        [fault for fault, _ in planted], names=["kind", "duration", "strength"]
    )
    return pd.DataFrame(found, faults, cuts.index)


def best_variants(found: pd.DataFrame) -> pd.DataFrame:
    """A column for each method."""
    parts = []
    for _, rows in found.groupby("kind", sort=False):
        best = rows.mean().groupby(level=0, sort=False).idxmax()
        parts.append(rows[list(best)].droplevel(1, axis=1))
    return pd.concat(parts)


def report(found: pd.DataFrame) -> None:
    """Every histogram weighs the same. Errors are those of the mean over faults."""

    def summary(rows: pd.DataFrame) -> pd.Series:
        hosts = rows.groupby("histogram")
        mean, error = hosts.mean().mean(), np.sqrt((hosts.sem() ** 2).sum()) / hosts.ngroups
        return pd.Series({name: f"{100 * mean[name]:.0f} ± {100 * error[name]:.1f}" for name in rows})

    for level in ("kind", "duration", "strength", "histogram"):
        print(pd.DataFrame({key: summary(rows) for key, rows in found.groupby(level, sort=False)}).T, "\n")
    shapes = found.drop("rate loss", level="kind")
    parts = {
        "all": found,
        "all but rate loss": shapes,
        "those that any finds": found[found.max(axis=1) >= 0.5],
    }
    print(pd.DataFrame({name: summary(rows) for name, rows in parts.items()}).T)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Maximum number of iterations")
    data, seed = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    results = {
        name: best_variants(measure(host, seed, CertSettings(loss=LOSS))) for name, host in hosts(data)
    }
    report(pd.concat(results, names=["histogram"]))
