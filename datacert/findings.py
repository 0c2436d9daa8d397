"""A flagged histogram in a shifter's words: which bins, which way and by how much."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.cells import Cells, cell_counts
from datacert.conditions import Doubles
from datacert.features import Observation, feature_slices
from datacert.histograms import Binning
from datacert.kernels import CELLS, Floats
from datacert.scan.contrasts import pull
from datacert.scan.filters import FLAT, SHIFT_X, SHIFT_Y, SMEARING, WHOLE
from datacert.verdicts import Cause
from nn_core import ops

NOVEL = ("novelty", "lasting_novelty")
RATES = ("rate_jump", "rate_stretch", "lasting_rate")
END_AGAINST_START = " at the end of the run against its start"
NEAREST = 20
"""Good lumisections, with which a change within a run is measured."""


def finding(
    seen: Observation, row: int, column: int, signal: str, good: NDArray[np.bool_], imbalance: float
) -> str:
    """What a signal saw in one histogram of one lumisection. `good` marks the certified lumisections."""
    record, binning = seen.run.table[column, row], seen.period.histograms[column].binning
    if seen.unusable[column, row]:
        return str(Cause(seen.unusable[column, row]))
    if signal == "balance":
        against = "the luminosity" if seen.period.luminosity else "the other histograms"
        return f"rate {by_how_much(np.exp(imbalance))} for {against}"
    if signal in ("shape", "local", "persistent") and np.isfinite(record["ratio"]):
        return (
            f"{where(binning, binning.rectangle(*record['window'].tolist()))} {by_how_much(record['ratio'])}"
        )
    usable, rows = np.flatnonzero(seen.unusable[column] == 0), nearest_good(seen, row, column, good)
    since = ""
    if not len(rows) and signal == "lasting_rate":
        # Both sides of the change are held back, so its size is given, from the start of the run to its end.
        row, rows, since = usable[-2], _ends(usable)[0], END_AGAINST_START
    if signal in NOVEL or not len(rows):
        return _against_training(seen, row, column)
    if signal in RATES:
        ratio = np.exp(seen.log_rate[column, row] - np.median(seen.log_rate[column, rows]))
        return f"rate {by_how_much(ratio)}{since}"
    found, usual = record["moments"], np.median(seen.run.table[column, rows]["moments"], axis=0)
    worst = max((0, 1, 3, 4), key=lambda at: abs(found[at] - usual[at]) / usual[at // 3 * 3 + 1])
    if worst % 3:
        return f"RMS{_along(binning, worst // 3)} {by_how_much(found[worst] / usual[worst])}"
    return _shifted(binning, worst // 3, found[worst] - usual[worst])


@dataclass(frozen=True)
class Fault:
    """What one of `datacert.scan.SCALES` found: a template of `datacert.scan.filters`, and its amplitude."""

    signal: str
    template: int
    amplitude: float

    def described(
        self, seen: Observation, rows: NDArray[np.intp], column: int, good: NDArray[np.bool_]
    ) -> str:
        """The fault lies in these rows. `good` marks the certified lumisections."""
        binning = seen.period.histograms[column].binning
        cells = Cells.of(binning)
        if not self.amplitude:
            return "no bins stand out"
        if self.template in (SHIFT_X, SHIFT_Y):
            axis = int(self.template == SHIFT_Y)
            return _shifted(
                binning, axis, self.amplitude * binning.axes[axis].bins / cells.binning.axes[axis].bins
            )
        if self.template == SMEARING:
            width = abs(self.amplitude) ** 0.5 * binning.x.bins / cells.binning.x.bins
            return f"{'smeared' if self.amplitude > 0 else 'sharpened'} by {width:.2g} bins"
        if self.template == FLAT:
            way = "up" if self.amplitude > 0 else "down"
            return f"flat background {way} by {100 * abs(self.amplitude):.2g}% of the entries"
        size, first = divmod(self.template - WHOLE, CELLS)
        members = [first + k for k in cells.binning.window(size) if first + k < cells.binning.size]
        place = where(binning, cells.bins(first, members[-1]))
        if self.signal == "summed":
            # Unlike the counts, the amplitude is free of the run's drift. It is the pull of this ratio.
            ratios = np.append(0, np.geomspace(1e-3, 1e4, 2000))
            return f"{place} {by_how_much(np.interp(self.amplitude, pull(ratios, 1), ratios))}"
        others, since = nearest_good(seen, rows[0], column, good), ""
        if not len(others):
            (others, rows), since = _ends(np.flatnonzero(seen.unusable[column] == 0)), END_AGAINST_START
        found, usual = (cell_counts(seen.run.table[column, each]).sum(axis=0) for each in (rows, others))
        odds = [part[members].sum() / max(part.sum() - part[members].sum(), 1e-9) for part in (found, usual)]
        return f"{place} {by_how_much(odds[0] / max(odds[1], 1e-12))}{since}"


def _ends(rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Those that stand for the start of a run, and for its end."""
    count = min(NEAREST, len(rows) // 4 + 1)
    return rows[:count], rows[-count:]


def _along(binning: Binning, axis: int) -> str:
    return f" in {'xy'[axis]}" * (binning.y is not None)


def _shifted(binning: Binning, axis: int, bins: float) -> str:
    return f"shifted {'up' if bins > 0 else 'down'}{_along(binning, axis)} by {abs(bins):.2g} bins"


def locate(pulls: ops.WindowPulls, counts: Floats, expected: Floats) -> tuple[NDArray[np.intp], Doubles]:
    """The first and last bin of each row's worst window, and its counts over those expected."""
    rows, bins = np.arange(len(counts)), counts.shape[1]
    shares = expected / counts.sum(axis=1, keepdims=True)
    found, members = [], [np.zeros(1, np.intp)]
    for shift, weight, (excess, squares) in zip(
        pulls.shifts, pulls.weights, pulls.windows(counts, shares), strict=True
    ):
        members.append(np.concatenate([members[-1], members[-1] + shift]) if shift else members[0])
        first = squares.argmax(axis=1)
        found.append((weight * squares[rows, first], first, excess[rows, first]))
    by_size = np.array(found)
    size = by_size[:, 0].argmax(axis=0)
    window, excess, held = (
        np.tile(by_size[size, 1, rows, None].astype(np.intp), 2),
        by_size[size, 2, rows],
        0.0 * rows,
    )
    for chosen in np.unique(size):
        own = np.flatnonzero(size == chosen)
        places = window[own, :1] + members[chosen + 1]
        held[own] = (counts[own[:, None], places % bins] * (places < bins)).sum(axis=1)
        window[own, 1] = np.minimum(places[:, -1], bins - 1)
    return window, held / np.maximum(held - excess, 1e-4 * held + 1e-30)


def nearest_good(seen: Observation, row: int, column: int, good: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The rows against which a change within a run is measured."""
    return nearest(np.flatnonzero(good & (seen.unusable[column] == 0) & (np.arange(len(good)) != row)), row)


def nearest(rows: NDArray[np.intp], row: int) -> NDArray[np.intp]:
    """Up to `NEAREST` of the rows, the nearest first."""
    return rows[np.argsort(np.abs(rows - row), kind="stable")[:NEAREST]]


@dataclass(frozen=True, eq=False)
class Trend:
    """A histogram's rate, mean or RMS in each lumisection of a run, and the range that good data had."""

    quantity: str
    values: Doubles
    low: float
    high: float


def trend(seen: Observation, row: int, column: int, signal: str) -> Trend | None:
    """For the signals that show in one number rather than in the bins."""
    if signal not in (*NOVEL, *RATES, "balance"):
        return None
    own, histogram = feature_slices(seen.period)[column], seen.period.histograms[column]
    worst = _furthest(seen, row, own) if signal in NOVEL else 0
    values = np.append(seen.features[:, own.start + worst], seen.period.ranges[own.start + worst][::2])
    if worst == 0:
        per = " / luminosity" if seen.period.luminosity and histogram.counted else ""
        quantity, values = f"Entries{per}", np.exp(values)
    else:
        axis, is_mean = histogram.binning.axes[(worst - 1) // 3], worst % 3 == 1
        values = (axis.high - axis.low) / axis.bins * (
            values if is_mean else np.exp(values)
        ) + is_mean * axis.low
        quantity = ("Mean" if is_mean else "RMS") + _along(histogram.binning, (worst - 1) // 3)
    return Trend(quantity, values[:-2].astype(np.float64), *values[-2:].tolist())


def by_how_much(ratio: float) -> str:
    """Such as "40% low" or "25 times as high"."""
    if ratio >= 3:
        return f"{ratio:.0f} times as high" if ratio < 1000 else "over 1000 times as high"
    return (
        "empty"
        if ratio == 0
        else f"{float(f'{100 * abs(ratio - 1):.2g}'):g}% {'low' if ratio < 1 else 'high'}"
    )


def where(binning: Binning, place: tuple[slice, slice]) -> str:
    """Bins are numbered from 1, as in ROOT."""
    parts = []
    for name, axis, span in zip("xy", binning.axes, reversed(place), strict=False):
        bins = f"bin {span.stop}" if span.stop - span.start == 1 else f"bins {span.start + 1} to {span.stop}"
        low, high = (axis.low + (axis.high - axis.low) * edge / axis.bins for edge in (span.start, span.stop))
        parts.append(f"{f'{name} ' * (binning.y is not None)}{bins} ({low:.5g} to {high:.5g})")
    return " by ".join(parts)


def _furthest(seen: Observation, row: int, own: slice) -> int:
    """Of a histogram's features, the rate, mean or RMS that lies furthest from good data."""
    low, middle, high = np.array(seen.period.ranges[own]).T
    offset = seen.features[row, own] - middle
    pulls = np.abs(offset) / np.maximum(np.where(offset < 0, middle - low, high - middle), 1e-9)
    pulls[3::3] = 0  # The skews.
    return int(np.argmax(pulls))


def _against_training(seen: Observation, row: int, column: int) -> str:
    found = trend(seen, row, column, "novelty")
    assert found is not None
    value, low, high = found.values[row], found.low, found.high
    name = "rate" if found.quantity.startswith("Entries") else found.quantity.replace("Mean", "mean")
    if low <= value <= high:
        return f"{name} {_rounded(value)}: good data never had this rate, mean and RMS together"
    side = "low" if value < low else "high"
    return f"{name} {side}: {_rounded(value)}, where training had {_rounded(low)} to {_rounded(high)}"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.4g}'):g}"
