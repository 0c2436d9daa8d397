"""What training keeps of the runs: a sample of good lumisections, some bad ones, and each run's sum."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Conditions, Doubles
from datacert.features import feature_names, observe
from datacert.histograms import Histograms
from datacert.kernels import Floats
from datacert.lumiset import Keys, LumiSet, keys_of, positions
from datacert.neighbours import Series, compare, running_median
from datacert.runs import Integers, Run
from datacert.spec import Period
from training.cert.screen import RunFeatures

COMPARED = ("rate_jump", "rate_stretch", "shape_jump", "rate_step")
BAD_OF_A_RUN = 50
"""The most bad lumisections taken from one run. More would only repeat them."""


@dataclass(frozen=True, eq=False)
class Material:
    """What training needs of the data: every run in reduced form, and the bins of a sample of lumisections.

    Parameters
    ----------
    runs : gives the runs anew on each call, with the histograms of `sample` in that order
    sample : for each histogram, its rows for the lumisections that `choose_sample` chose
    golden : the good lumisections. With None, all that have their DCS bits on, less the outliers.
    held_out : runs to leave out: a fold of a cross-validation, or those that have no label
    bad : the bad lumisections. With None, all that are not golden.
    """

    runs: Callable[[], Iterable[Run]]
    sample: Sequence[Histograms]
    golden: LumiSet | None
    conditions: Conditions
    held_out: tuple[int, ...] = ()
    bad: LumiSet | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """n lumisections with rising `keys`.

    Attributes
    ----------
    entries, log_rate : shape (n, h); the rate is NaN where a histogram is unusable
    features, levels : shape (n, features): those of `datacert.features`, and their running median
    comparisons : shape (n, `COMPARED`, h), with the good lumisections around each
    """

    keys: Keys
    weight: Doubles
    pileup: Doubles
    entries: Floats
    log_rate: Floats
    features: Floats
    levels: Floats
    comparisons: Floats

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Sample":
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def run(self) -> Integers:
        """The run of each row."""
        return self.keys >> 32

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Shape (n, h)."""
        return np.isfinite(self.log_rate)

    @property
    def complete(self) -> NDArray[np.bool_]:
        """Where every histogram is usable."""
        return np.asarray(self.usable.all(axis=1))

    def compared(self, name: str) -> Floats:
        """One of `COMPARED`, shape (n, h); NaN where unusable."""
        return np.where(self.usable, self.comparisons[:, COMPARED.index(name)], np.float32(np.nan))

    def counts(self, histograms: Histograms, column: int) -> Floats:
        """The bins of one histogram, for the rows in which it is usable."""
        keys, first = np.unique(histograms.keys, return_index=True)
        return histograms.counts[first[positions(self.keys[self.usable[:, column]], keys)]]


def good_runs(
    material: Material, period: Period, columns: Sequence[int], left_out: Keys
) -> Iterator[tuple[Run, NDArray[np.bool_]]]:
    """Each run, with its histograms and lumisections that are good and usable, shape (h, n)."""
    for whole in material.runs():
        run = whole.columns(columns)
        good = positions(keys_of(run.number, run.lumi), left_out) < 0
        good &= material.golden is None or material.golden.contains(run.number, run.lumi)
        yield run, (observe(run, period, material.conditions).unusable == 0) & good


def observed(
    material: Material, period: Period, columns: Sequence[int]
) -> tuple[Sample, Sample, RunFeatures]:
    """The good sample, the bad one, and the runs. `columns` are the period's histograms in the material."""
    chosen = np.unique(np.concatenate([item.keys for item in material.sample]))
    conditions, golden = material.conditions, material.golden
    good_rows, bad_rows, runs = [], [], []
    for whole in material.runs():
        on = conditions.powered(whole.number, whole.lumi)
        if not on.any() or whole.number in material.held_out:
            continue
        run = whole.columns(columns)
        seen, keys = observe(run, period, conditions), keys_of(run.number, run.lumi)
        good = on if golden is None else on & golden.contains(run.number, run.lumi)
        bad = on & ~good & (True if material.bad is None else material.bad.contains(run.number, run.lumi))

        nothing, unlimited = np.zeros_like(seen.log_rate), np.full(len(columns), np.inf, np.float32)
        series = Series((seen.unusable == 0) & good, seen.log_rate, nothing, nothing, nothing)
        found = compare(run.table, run.lumi, series, unlimited, period.neighbours)
        complete, levels = ~seen.unusable.any(axis=0), np.full_like(seen.features, np.nan)
        levels[complete] = running_median(seen.features[complete], period.neighbours)
        weight = np.ones(len(keys)) if conditions.luminosity is None else seen.recorded
        comparisons = np.stack([getattr(found, name) for name in COMPARED]).transpose(2, 0, 1)
        every = keys, weight, seen.pileup, seen.entries.T, seen.log_rate.T, seen.features, levels, comparisons

        faulty, sampled = np.flatnonzero(bad & complete), positions(keys, chosen) >= 0
        good_rows.append([field[sampled] for field in every])
        bad_rows.append([field[faulty[:: len(faulty) // BAD_OF_A_RUN + 1]] for field in every])
        mostly_bad = good.sum() < 0.5 * on.sum()
        runs.append((run.number, mostly_bad, on.sum(), seen.summed(on if mostly_bad else good)))
    numbers, spoilt, lengths, summed = map(np.array, zip(*runs, strict=True))
    sound, faults = (Sample(*map(np.concatenate, zip(*rows, strict=True))) for rows in (good_rows, bad_rows))
    return sound, faults, RunFeatures(numbers, spoilt, tuple(feature_names(period)), summed, lengths)
