"""Weighted figures of merit with their statistical errors, shared by all three systems.

Weights may be negative. An object passes a threshold if its score is at least that; NaN passes none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Doubles = NDArray[np.float64]
Index = int | slice | NDArray[np.bool_] | NDArray[np.intp]
_quietly = np.errstate(divide="ignore", invalid="ignore")  # as a decorator it is re-entrant


def _doubles(values: ArrayLike) -> Doubles:
    return np.asarray(values, np.float64)


def _weights(weights: ArrayLike | None, like: NDArray[np.generic]) -> Doubles:
    return np.ones(like.shape) if weights is None else np.broadcast_to(_doubles(weights), like.shape)


@dataclass(frozen=True, eq=False, init=False)
class Estimate:
    """A number, or an array of them, with one standard deviation of statistical error."""

    value: Doubles
    error: Doubles

    def __init__(self, value: ArrayLike, error: ArrayLike) -> None:
        object.__setattr__(self, "value", _doubles(value)[()])
        object.__setattr__(self, "error", _doubles(error)[()])

    @property
    @_quietly
    def bounds(self) -> tuple[Doubles, Doubles]:
        """The ends of the error bar."""
        return self.value - self.error, self.value + self.error

    @property
    @_quietly
    def reach(self) -> Doubles:
        """How far the error bar goes down and up, shape (2, ...), as matplotlib takes it."""
        return np.abs(np.array(self.bounds) - self.value)

    @_quietly
    def as_share(self) -> "Estimate":
        """For a number from 0 to 1: with Wilson's interval for the sample size that has this error."""
        share = np.clip(self.value, 0, 1)
        step = np.where(self.error == 0, 0, np.minimum(self.error**2 / (share * (1 - share)), 1))
        return _wilson(self.value, self.error**2, step, step, self.error)

    def __getitem__(self, index: Index) -> "Estimate":
        return Estimate(self.value[index], self.error[index])

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor))

    @_quietly
    def __truediv__(self, other: "Estimate") -> "Estimate":
        """The ratio to an independent estimate."""
        ratio = self.value / other.value
        return Estimate(ratio, np.hypot(self.error, ratio * other.error) / np.abs(other.value))

    @_quietly
    def inverse(self) -> "Estimate":
        """One over this, as rejection is to efficiency. Infinite where nothing passed."""
        return Estimate(1 / np.maximum(self.value, 0), self.error / self.value**2)

    def __str__(self) -> str:
        """Rounded to two digits of the error."""
        if np.ndim(self.value):
            return f"[{', '.join(str(self[index]) for index in range(len(self.value)))}]"
        if not np.isfinite(self.value):
            return "n/a" if np.isnan(self.value) else "\N{INFINITY}"
        if not 0 < self.error < np.inf:
            return f"{self.value:.4g}"
        decimals = 1 - int(np.floor(np.log10(self.error)))
        value, error = float(self.value), float(self.error)
        down, up = self.reach.tolist()
        shown = [f"{round(x, decimals):.{max(decimals, 0)}f}" for x in (value, error, up, down)]
        return ("{0} ± {1}" if abs(up - down) <= 0.2 * self.error else "{0} +{2} \N{MINUS SIGN}{3}").format(
            *shown
        )


@dataclass(frozen=True, eq=False, init=False)
class Interval(Estimate):
    """An estimate whose error bar runs from `low` to `high`, as that of a share must near 0 and 1."""

    low: Doubles
    high: Doubles

    def __init__(self, value: ArrayLike, error: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(value, error)
        object.__setattr__(self, "low", _doubles(low)[()])
        object.__setattr__(self, "high", _doubles(high)[()])

    @property
    def bounds(self) -> tuple[Doubles, Doubles]:
        return self.low, self.high

    def __getitem__(self, index: Index) -> "Interval":
        return Interval(self.value[index], self.error[index], self.low[index], self.high[index])

    def __mul__(self, factor: float) -> "Interval":
        ends = np.sort([self.low * factor, self.high * factor], axis=0)
        return Interval(self.value * factor, self.error * abs(factor), *ends)


def _wilson(
    share: Doubles, variance: Doubles, step: Doubles, inverse_size: Doubles, error: Doubles | None = None
) -> Interval:
    """`step` is the share of one more object on the rarer side."""
    half = np.sqrt(variance + step**2 / 4) / (1 + inverse_size)
    centre = share + step * (0.5 - np.clip(share, 0, 1)) / (1 + inverse_size)
    # Negative weights can take the share itself beyond 0 or 1.
    low, high = (
        np.minimum(np.maximum(centre - half, 0), share),
        np.maximum(np.minimum(centre + half, 1), share),
    )
    return Interval(share, half if error is None else error, low, high)


@_quietly
def fraction(
    passed: ArrayLike, passed_sumw2: ArrayLike, total: ArrayLike, total_sumw2: ArrayLike
) -> Estimate:
    """A part's share of the whole, from the sums of weights and of squared weights of each.

    It has Wilson's interval, generalised to weights, which stays within 0 to 1 and does not vanish when
    nothing, or everything, passes. The error is half its width. An empty whole gives NaN.
    """
    part, part2, whole, whole2 = map(_doubles, (passed, passed_sumw2, total, total_sumw2))
    share = part / np.where(whole == 0, np.nan, whole)
    variance = (part2 * (1 - share) ** 2 + np.maximum(whole2 - part2, 0) * share**2) / whole**2
    effective = whole**2 / whole2
    # One more object on the rarer side would weigh what those already there do, not the average.
    rare, rare2 = np.where(share <= 0.5, (part, part2), (whole - part, whole2 - part2))
    step = np.where(
        (rare > 0) & (rare2 > 0), np.minimum(rare2 / rare / np.abs(whole), 1 / effective), 1 / effective
    )
    return _wilson(share, variance, step, 1 / effective)


def efficiency(passed: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The weighted share of objects that pass, from one boolean each."""
    mask = np.asarray(passed, bool)
    weight = _weights(weights, mask)
    return fraction(weight[mask].sum(), (weight[mask] ** 2).sum(), weight.sum(), (weight**2).sum())


def weighted_quantile(values: ArrayLike, q: ArrayLike, weights: ArrayLike | None = None) -> Doubles:
    """The values below which shares `q` of the weight lie. NaN values are left out.

    With equal weights this is NumPy's ``"hazen"`` method. With no weight at all it is NaN.
    """
    x = _doubles(values)
    weight = _weights(weights, x)
    keep = ~np.isnan(x) & (weight != 0)
    order = np.argsort(x[keep], kind="stable")
    x, weight = x[keep][order], weight[keep][order]
    if not weight.sum() > 0:
        return np.full(np.shape(q), np.nan)[()]
    below = _rising(np.cumsum(weight) - weight / 2)
    return _doubles(np.interp(_doubles(q) * weight.sum(), below, x))[()]


def _rising(sums: Doubles) -> Doubles:
    """Running sums with the dips that negative weights make levelled, without bias to either side."""
    return _doubles(np.maximum.accumulate(sums) + np.minimum.accumulate(sums[::-1])[::-1]) / 2


@dataclass(frozen=True, eq=False)
class Histogram:
    """Sums of weights and of their squares. Histograms of a job's chunks add up to that of the job.

    Parameters
    ----------
    edges
        Shape (bins + 1,). A bin holds its lower edge.
    sumw, sumw2
        Shape (bins + 2,): the underflow, which also takes NaN, then the bins, then the overflow.
    """

    edges: Doubles
    sumw: Doubles
    sumw2: Doubles

    @classmethod
    def of(cls, values: ArrayLike, edges: ArrayLike, weights: ArrayLike | None = None) -> "Histogram":
        """Fill a histogram."""
        bins, bounds = cls.bins(values, edges), _doubles(edges)
        weight = _weights(weights, bins).ravel()
        sums = (_doubles(np.bincount(bins.ravel(), w, len(bounds) + 1)) for w in (weight, weight**2))
        return cls(bounds, *sums)

    @staticmethod
    def bins(values: ArrayLike, edges: ArrayLike) -> NDArray[np.intp]:
        """The place of each value in `sumw`."""
        x = _doubles(values)
        return np.where(np.isnan(x), 0, np.searchsorted(_doubles(edges), x, "right"))

    def __add__(self, other: "Histogram") -> "Histogram":
        if not np.array_equal(self.edges, other.edges):
            raise ValueError("histograms with different bins cannot be added")
        return Histogram(self.edges, self.sumw + other.sumw, self.sumw2 + other.sumw2)

    @property
    def centres(self) -> Doubles:
        """The middle of each bin."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def total(self) -> float:
        """All the weight, that outside the bins included."""
        return float(self.sumw.sum())

    @_quietly
    def shape(self) -> Estimate:
        """Each bin's share of the total."""
        return Estimate(self.sumw[1:-1] / self.total, np.sqrt(self.sumw2[1:-1]) / abs(self.total))

    def share_of(self, whole: "Histogram") -> Estimate:
        """The total as a share of that of a histogram that includes these entries."""
        return fraction(self.total, self.sumw2.sum(), whole.total, whole.sumw2.sum())

    def above(self) -> tuple[Doubles, Doubles]:
        """The sums of weights and of squares at or above each edge, after those of everything."""
        return np.cumsum(self.sumw[::-1])[::-1], np.cumsum(self.sumw2[::-1])[::-1]


def binned_efficiency(passed: Histogram, total: Histogram) -> Estimate:
    """The efficiency in each bin, given the histograms of what passed and of everything."""
    return fraction(passed.sumw, passed.sumw2, total.sumw, total.sumw2)[1:-1]


def score_edges(bins: int = 4000) -> Doubles:
    """Edges from 0 to 1, even in the logit, so that the tails, where working points lie, are resolved."""
    return np.concatenate([[0], 1 / (1 + np.exp(-np.linspace(-16, 16, bins - 1))), [1]])


@dataclass(frozen=True, eq=False)
class Roc:
    """How signal and background pass a rising threshold, from their scores in the same bins.

    The arrays have one element a threshold. Objects that were not scored count, but pass none.
    """

    signal: Histogram
    background: Histogram

    @classmethod
    def of(
        cls,
        signal: ArrayLike,
        background: ArrayLike,
        signal_weights: ArrayLike | None = None,
        background_weights: ArrayLike | None = None,
    ) -> "Roc":
        """The exact curve, with a threshold at every score."""
        edges = np.union1d(_doubles(signal), _doubles(background))
        edges = edges[~np.isnan(edges)]
        return cls(
            Histogram.of(signal, edges, signal_weights), Histogram.of(background, edges, background_weights)
        )

    @cached_property
    def thresholds(self) -> Doubles:
        """Each bin edge, then infinity, which nothing passes."""
        return np.append(self.signal.edges, np.inf)

    @cached_property
    def efficiency(self) -> Estimate:
        """The share of signal that passes."""
        return self._passing(self.signal)

    @cached_property
    def mistag(self) -> Estimate:
        """The share of background that passes."""
        return self._passing(self.background)

    @cached_property
    def purity(self) -> Estimate:
        """The share of signal in what passes, with the two mixed as their weights say."""
        signal, everything = self.signal.above(), (self.signal + self.background).above()
        return fraction(*(np.append(sums[1:], 0) for sums in (*signal, *everything)))

    @_quietly
    def auc(self) -> Estimate:
        """The chance that signal outscores background, ties counting half, with DeLong's error."""
        s, b = self.signal, self.background
        beats = (np.cumsum(b.sumw) - b.sumw / 2) / b.total
        beaten = 1 - (np.cumsum(s.sumw) - s.sumw / 2) / s.total
        area = (s.sumw * beats).sum() / s.total
        variance = sum(
            (h.sumw2 * (share - area) ** 2).sum() / h.total**2 for h, share in ((s, beats), (b, beaten))
        )
        return Estimate(area, np.sqrt(variance)).as_share()

    def mistag_at(self, efficiency: ArrayLike) -> Estimate:
        """The share of background that passes at a signal efficiency; NaN if that cannot be reached."""
        return _read_off(self.mistag, self.efficiency, efficiency)

    def rejection_at(self, efficiency: ArrayLike) -> Estimate:
        """One over `mistag_at`."""
        return self.mistag_at(efficiency).inverse()

    def purity_at(self, efficiency: ArrayLike) -> Estimate:
        """The purity at a signal efficiency."""
        return _read_off(self.purity, self.efficiency, efficiency)

    def efficiency_at(self, mistag: ArrayLike) -> Estimate:
        """The signal efficiency at which this share of background passes."""
        return _read_off(self.efficiency, self.mistag, mistag, loosest=True)

    def threshold_at(self, efficiency: ArrayLike) -> Doubles:
        """The highest threshold that keeps at least this share of signal; NaN if none does."""
        index = np.searchsorted(_rising(self.efficiency.value[::-1]), _doubles(efficiency) - 1e-12)
        return _doubles(np.append(self.thresholds[::-1], np.nan)[index])[()]

    @staticmethod
    def _passing(scores: Histogram) -> Estimate:
        sumw, sumw2 = scores.above()
        return fraction(np.append(sumw[1:], 0), np.append(sumw2[1:], 0), sumw[0], sumw2[0])


@_quietly
def _read_off(wanted: Estimate, known: Estimate, at: ArrayLike, loosest: bool = False) -> Estimate:
    """Interpolate along the curve. Where `known` is level, take its tightest or its loosest point."""
    x, target = _rising(known.value[::-1]), _doubles(at)
    if len(x) < 2 or np.isnan(x).any():
        return Estimate(*np.full((2, *target.shape), np.nan))
    upper = np.clip(np.searchsorted(x, target, "right" if loosest else "left"), 1, len(x) - 1)
    width = x[upper] - x[upper - 1]
    along = np.where(width > 0, np.minimum((target - x[upper - 1]) / width, 1), float(loosest))
    along = np.where(target > x[-1] + 1e-12, np.nan, along)

    def between(y: Doubles) -> Doubles:
        low, high = y[upper - 1], y[upper]
        low = np.where(np.isnan(low), high, low)  # the purity of nothing
        return _doubles(low + along * (high - low))

    return Interval(*(between(y[::-1]) for y in (wanted.value, wanted.error, *wanted.bounds)))


def matthews(truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The Matthews correlation of two sets of booleans; 0 if either is all alike."""
    cells = 2 * np.asarray(truth, bool) + np.asarray(predicted, bool)
    tn, fp, fn, tp = np.bincount(cells, _weights(weights, cells), 4).tolist()
    spread = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return float((tp * tn - fp * fn) / spread**0.5) if spread > 0 else 0.0
