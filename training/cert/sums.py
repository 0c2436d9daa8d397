"""Learning how the cells drift within a run and between runs, and their signals in held-out runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.cells import Cells, cell_counts
from datacert.conditions import Doubles
from datacert.covariances import Covariances, packed
from datacert.kernels import CELLS, Floats
from datacert.lumiset import keys_of, positions
from datacert.runs import Integers, Run
from datacert.scan import EDGE, SCALES, WHOLE_RUN, scan
from datacert.scan.contrasts import contrasts, pull
from datacert.scan.filters import MOST_DIRECTIONS
from datacert.signals import Gauge
from datacert.spec import Monitored, Period
from training.cert.covariances import compact, fit_covariance
from training.cert.limits import margin
from training.cert.sample import Sample

GoodRuns = Callable[[], Iterable[tuple[Run, NDArray[np.bool_]]]]
"""Gives each run anew, with the histograms and lumisections that are good and usable, shape (h, n)."""

CONTRASTS = 5000
"""Of single lumisections. There are a quarter as many stretches and steps."""
TYPICAL_STRETCH = 8
BRIEF_DIRECTIONS = 12
PARTS, SHORTEST_PART = 4, 25
"""A run is summed in up to so many parts, of at least so many lumisections."""
STEP = 0.1
"""Good runs have steps, at a new optics or calibration. They may be this share of the drift between runs."""
LEAST_DRIFT = 0.02
"""Of a histogram's longest wave, between runs, however steady those of training were."""
PEDESTAL_DRIFT = 0.07
"""Of a flat background, times the margin for few runs. It follows the pile-up, of which they saw little."""
MOVED_DRIFT = 0.1
"""Of the change that a person has accepted. The next runs may show it that much more or less."""


@dataclass(frozen=True, eq=False)
class _Rows:
    """Of one histogram and scale: the pulls or counts of the cells, and the entries and run behind each."""

    values: Doubles
    entries: Doubles
    run: Integers


def fit_covariances(
    period: Period, runs: GoodRuns, sample: Sample, fold: Integers
) -> tuple[list[Covariances], dict[str, Floats]]:
    """Each histogram's covariances, and its signals in the sample, shape (n, h), from the other folds.

    `fold` has that shape too. Among the signals, `lasting_shape` is the largest step of the run.
    """
    numbers, first = np.unique(sample.run, return_index=True)
    folds, gathered = np.unique(fold), _gather(period, _sampled(runs, sample), sample)
    fits = [
        _fit(histogram, rows, numbers, fold[first, column], folds, period.neighbours)
        for column, (histogram, rows) in enumerate(zip(period.histograms, gathered, strict=True))
    ]
    binnings, unlimited = [item.binning for item in period.histograms], np.full(len(fits), np.inf, np.float32)
    signals = np.zeros((len(SCALES) + 1, *fold.shape), np.float32)
    for run, good in _sampled(runs, sample):
        rows = np.flatnonzero(sample.run == run.number)
        drifts = [fit[index] for fit, index in zip(fits, np.searchsorted(folds, fold[rows[0]]), strict=True)]
        found = scan(run.table, good, packed(drifts, binnings, unlimited), period.neighbours).signals
        found[EDGE] = found[EDGE].max(axis=1, keepdims=True)
        signals[:, rows] = found[:, :, positions(sample.keys[rows], keys_of(run.number, run.lumi))].swapaxes(
            1, 2
        )
    named = dict(zip(SCALES, signals, strict=False)) | {"lasting_shape": signals[EDGE]}
    return [fit[-1] for fit in fits], named


def moved_covariances(old: Gauge, runs: GoodRuns) -> tuple[list[Covariances], NDArray[np.bool_]]:
    """Centred on the new runs for each histogram in which those lie near the limit, and which these are."""
    period = old.period
    sums, worst = np.zeros((len(period.names), CELLS)), np.zeros(len(period.names))
    for run, good in runs():
        found = scan(run.table, good, old.learnt, period.neighbours).signals[WHOLE_RUN]
        worst = np.maximum(worst, found.max(axis=1))
        sums += [
            cell_counts(records[usable]).sum(axis=0) for records, usable in zip(run.table, good, strict=True)
        ]
    moved, each = worst > 0.5 * old.limits["summed"][:, 0], []
    for histogram, counts, needed in zip(period.histograms, sums, moved, strict=True):
        assert histogram.covariances is not None
        learnt, rows = histogram.covariances, histogram.covariances.rows.astype(np.float64)
        usual, *scales = np.split(rows, learnt.starts[:-1])
        shares = counts[: rows.shape[1]] / counts.sum()
        scales[WHOLE_RUN][0] += learnt.noise / counts.sum() + (MOVED_DRIFT * pull(shares, usual[0])) ** 2
        each.append(Covariances.of(shares, learnt.noise, scales) if needed else learnt)
    return each, moved


def _sampled(runs: GoodRuns, sample: Sample) -> Iterator[tuple[Run, NDArray[np.bool_]]]:
    numbers = set(sample.run.tolist())
    return ((run, good) for run, good in runs() if run.number in numbers)


def _gather(
    period: Period, runs: Iterable[tuple[Run, NDArray[np.bool_]]], sample: Sample
) -> Iterator[list[_Rows]]:
    """For each histogram, the rows of each scale."""
    found: list[list[list[tuple[NDArray[np.number], ...]]]] = [[[] for _ in SCALES] for _ in period.names]
    chosen, reach = sample.keys[:: len(sample.keys) // CONTRASTS + 1], period.neighbours
    for run, good in runs:
        wanted = positions(keys_of(run.number, run.lumi), chosen) >= 0
        for histogram, records, usable, scales in zip(period.histograms, run.table, good, found, strict=True):
            if not len(rows := np.flatnonzero(usable)):
                continue
            cells, counts = Cells.of(histogram.binning).binning.size, cell_counts(records[rows])
            parts = min(max(len(rows) // SHORTEST_PART, 1), PARTS)
            sums = np.add.reduceat(counts[:, :cells], np.arange(parts) * len(rows) // parts, dtype=np.float64)
            spans = _spans(np.flatnonzero(wanted[rows]), len(rows), reach)
            pulls = contrasts(records, rows, cells, np.vstack(spans))
            for scale, values in zip(
                scales, np.split(pulls, np.cumsum([len(s) for s in spans])[:-1]), strict=False
            ):
                scale.append(
                    (values, np.full(len(values), sums.sum() / len(rows)), np.full(len(values), run.number))
                )
            scales[-1].append((sums, sums.sum(axis=1), np.full(parts, run.number)))
    return ([_Rows(*map(np.concatenate, zip(*scale, strict=True))) for scale in scales] for scales in found)


def _spans(starts: Integers, count: int, reach: int) -> list[Integers]:
    """For `contrasts`: single lumisections, stretches and steps at these places of a run."""
    spans = []
    for length, every in ((1, 1), (min(TYPICAL_STRETCH, count // 3), 4), (0, 4)):
        start = starts[::every][(starts[::every] > 0) & (starts[::every] + length < count)]
        after = np.minimum(start + length + reach, count)
        spans.append(
            np.column_stack([np.maximum(start - reach, 0), start, start + length if length else after, after])
        )
    return spans


def _fit(
    histogram: Monitored,
    scales: Sequence[_Rows],
    numbers: Integers,
    fold: Integers,
    folds: Integers,
    reach: int,
) -> list[Covariances]:
    """Without each fold in turn, and last from all runs. `fold` is that of each run in `numbers`."""
    *within, whole = scales
    shape, typical = Cells.of(histogram.binning).binning.shape, histogram.usual_entries
    usual, noise = whole.values.sum(axis=0) / whole.entries.sum(), 1.0
    if not histogram.counted and len(pulls := within[0].values[:, usual > 0]):
        # The means of a profile are known far better than counts of that size would be.
        noise = float(np.clip(np.median(np.mean(pulls**2, axis=0)), 1e-12, 1))

    def folded(rows: _Rows) -> Integers:
        return fold[np.searchsorted(numbers, rows.run)]

    # These have rows enough not to need holding out.
    single, stretch, step = (
        fit_covariance(
            rows.values * np.minimum(typical / rows.entries, 1)[:, None] ** 0.5,
            folded(rows),
            usual,
            shape,
            noise,
        )
        for rows in within
    )
    brief = [_for_one_entry(compact(*each, noise, BRIEF_DIRECTIONS), typical) for each in (single, stretch)]
    drifts = []
    for index in (*folds, None):
        kept = (folded(whole) != index) | np.all(folded(whole) == index)
        counts, entries = whole.values[kept], whole.entries[kept]
        size = float(np.median(entries))
        weight = np.minimum(entries, size)
        shares = counts / entries[:, None]
        usual = weight @ shares / weight.sum()
        pulls = pull(shares, usual) * np.sqrt(weight)[:, None]
        own, shared = fit_covariance(pulls, folded(whole)[kept], usual, shape, noise, LEAST_DRIFT**2 * size)
        # No sum is believed more exactly than training could check.
        own += noise * np.sqrt(2 / len(pulls))
        allowed = STEP**2 * typical * reach / 2 / size
        steps = compact(step[0], step[1] + allowed * shared, noise, MOST_DIRECTIONS)
        pedestal = PEDESTAL_DRIFT * (margin(len(numbers)) - 1) * np.sqrt(size) * _pedestal(usual)
        between = compact(own, shared + np.outer(pedestal, pedestal), noise, MOST_DIRECTIONS)
        drifts.append(
            Covariances.of(
                usual, noise, [*brief, _for_one_entry(steps, typical), _for_one_entry(between, size)]
            )
        )
    return drifts


def _pedestal(usual: Doubles) -> Doubles:
    """The pulls, for one entry, if the flat background under a histogram doubled."""
    lowest, quartile = np.quantile(usual, [0.03, 0.25])
    level = lowest**2 / (quartile + 1e-30)  # A tail that keeps falling is no such background.
    return np.asarray(level * (1 - len(usual) * usual) / np.sqrt(np.maximum(usual, level) + 1e-30))


def _for_one_entry(covariance: Doubles, entries: float) -> Doubles:
    return np.vstack([covariance[:1] / entries, covariance[1:] / np.sqrt(entries)])
