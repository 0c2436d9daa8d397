"""Print how much of each lasting fault stays golden, and the loss on clean runs, with default settings.

    python -m benchmarks.faults.lasting DATA [SEED]

The model is trained on 40 simulated runs of 13 histograms, and each fault is put into ten later runs.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.faults import real
from datacert import Certifier, Conditions, Histograms, Luminosity, LumiSet, Verdicts
from datacert.performance import over_runs, share
from samples.simulation.dqm.runs import SimulatedRun, SimulationSettings, simulate_run
from training.cert.recipe import merged, train

SETTINGS = SimulationSettings(histograms=13, bins=50, lumisections=200)
ONE, DATASET = "ZeroBias:PixelPhase1/occupancy_phi_1", "ZeroBias:"
Data = list[Histograms]
Result = tuple[str, Verdicts, LumiSet]
"""A case, the verdicts on it, and the lumisections that count."""


class Year:
    """Simulated runs, and what is known about them."""

    def __init__(self, runs: Sequence[SimulatedRun]) -> None:
        self.data = merged(item for run in runs for item in run.histograms)
        self.run, self.lumi = self.data[0].run, self.data[0].lumi
        good, self.powered, self.recorded, self.pileup = (
            np.concatenate([getattr(run, name) for run in runs])
            for name in ("good", "powered", "recorded", "pileup")
        )
        self.golden, self.dcs = self.where(good), Conditions(self.where(True))

    def where(self, rows: np.ndarray | bool) -> LumiSet:
        return LumiSet.of_lumisections(self.run[rows & self.powered], self.lumi[rows & self.powered])

    def lit(self, factor: np.ndarray | float = 1) -> Conditions:
        return replace(
            self.dcs, luminosity=Luminosity.of(self.run, self.lumi, factor * self.recorded, self.pileup)
        )


def simulated(seed: int, first: int, count: int, faults: float = 0) -> list[SimulatedRun]:
    settings = SETTINGS.model_copy(update={"faults": faults})
    return [simulate_run(index, settings, seed) for index in range(first, first + count)]


def changed(data: Data, rows: np.ndarray, change: Callable[[np.ndarray], np.ndarray], only: str = "") -> Data:
    """With `change` applied to these rows of the histograms whose names start with `only`."""
    assert any(item.name.startswith(only) for item in data)
    return [
        replace(item, counts=np.where(rows[:, None], change(item.counts), item.counts))
        if item.name.startswith(only)
        else item
        for item in data
    ]


def thinned(kept: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda counts: np.random.default_rng(0).binomial(counts.astype(np.int64), kept)


def hot_tail(counts: np.ndarray) -> np.ndarray:
    """100 more in the bin whose mean is nearest to 0.035."""
    at = np.arange(counts.shape[1]) == np.argmin(np.abs(counts.mean(axis=0) - 0.035))
    return counts + np.random.default_rng(0).poisson(100 * at, counts.shape)


def later_runs(model: Certifier, late: Year, conditions: Conditions) -> Iterator[Result]:
    start, end, whole = late.lumi <= 30, late.lumi >= 60, late.powered
    sparse = min(late.data, key=lambda item: np.abs(item.counts.mean(axis=0) - 0.035).min()).name
    yield "clean", model(late.data, conditions), late.golden
    for name, rows, change, only in (
        ("the first 30 lumisections at half rate", start, thinned(0.5), ""),
        ("every rate halves at lumisection 60", end, thinned(0.5), ""),
        ("one rate falls by 20% at lumisection 60", end, thinned(0.8), ONE),
        ("one histogram loses 40%", whole, thinned(0.6), ONE),
        ("100 counts in a tail bin that holds 0.035", whole, hot_tail, sparse),
    ):
        yield name, model(changed(late.data, rows, change, only), conditions), late.where(rows)
    yield "no recorded luminosity", model(late.data, late.lit(0)), late.golden


def simulation(seed: int) -> Iterator[Result]:
    runs = simulated(seed, 0, 40, SETTINGS.faults)
    early, late, far = Year(runs), Year(simulated(seed, 43, 10)), Year(simulated(seed, 53, 60))
    model = train(early.data, early.golden, early.dcs)
    yield from later_runs(model, late, late.dcs)
    yield "clean, the next 60 runs", model(far.data, far.dcs), far.golden
    lit = train(early.data, early.golden, early.lit())
    yield from ((f"--lumi: {name}", *rest) for name, *rest in later_runs(lit, late, late.lit()))
    yield "--lumi: clean, the next 60 runs", lit(far.data, far.lit()), far.golden

    new, every = Year(simulated(seed, 40, 3)), np.ones(len(late.run), bool)
    accepted = changed(new.data, new.powered, thinned(0.5), DATASET)
    prescaled = changed(late.data, every, thinned(0.5), DATASET)
    both = Year([*runs, *simulated(seed, 40, 3)])
    for name, after in (
        ("retrained", train(early.data + accepted, both.golden, both.dcs)),
        ("updated", train(accepted, new.golden, new.dcs, update=model)),
    ):
        yield f"{name} with a prescale: clean", after(prescaled, late.dcs), late.golden
        for kind, data in (("prescaled", prescaled), ("as before", late.data)):
            verdicts = after(changed(data, every, thinned(0.6), ONE), late.dcs)
            yield f"{name}, {kind}: one histogram loses 40%", verdicts, late.golden


def real_histograms(data: Path, seed: int) -> Iterator[Result]:
    def keys(item: Histograms) -> LumiSet:
        return LumiSet.of_lumisections(item.run, item.lumi)

    charge, golden = real.pixel_charge(data)
    model, run = train([charge[charge.run != 297056]], golden), charge[charge.run == 297056]
    faulty = changed([run], run.lumi >= 85, thinned(0.5))
    yield "pixel charge: the rate of run 297056 halves", model(faulty), keys(run[run.lumi >= 85])

    disk = real.pixel_disk(data, runs=20, length=30, seed=seed)
    model, late = train([disk[disk.run <= 10]], keys(disk)), disk[disk.run > 10]
    yield "pixel disk: clean", model([late]), keys(late)
    maps, rng = late.counts.reshape(-1, *late.binning.shape).copy(), np.random.default_rng(seed)
    filled = np.argwhere(maps.mean(axis=0) > 0.2 * np.quantile(maps.mean(axis=0), 0.99))
    for number, (y, x) in zip(np.unique(late.run), rng.choice(filled, 10), strict=True):
        maps[late.run == number, max(y - 5, 0) : y + 5, max(x - 5, 0) : x + 5] = 0
    yield "pixel disk: 10 by 10 dead bins", model([replace(late, counts=maps)]), keys(late)


def report(name: str, verdicts: Verdicts, counted: LumiSet) -> None:
    table = verdicts.lumisections
    table = table[counted.contains(table["run"], table["lumi"])]
    golden = verdicts.golden.contains(table["run"], table["lumi"])
    found = f"{golden.sum()} of {len(table)} golden"
    if "clean" in name:
        found = f"{over_runs(share, table['run'], ~golden, np.ones(len(table))) * 100} % lost"
    print(
        f"{name}: {found}; {len(verdicts.review())} rows to review in {len(verdicts.runs)} runs", flush=True
    )


if __name__ == "__main__":
    seed = int(sys.argv[2]) if sys.argv[2:] else 2
    for results in (simulation(seed), real_histograms(Path(sys.argv[1]), seed)):
        for result in results:
            report(*result)
