"""Weights that give one sample the pT spectrum of another, so that a classifier cannot learn the spectrum."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.metrics import Histogram

#: Which sample is reweighted, to the spectrum of the other.
Direction = Literal["background", "signal", "none"]

SPECTRUM_EDGES = np.geomspace(1e3, 1e7, 321)  # MeV, in steps of 3%
_FINE_BINS, _SLICES = 200, 24


def spectrum(pt: ArrayLike, weight: ArrayLike) -> Histogram:
    """The finely binned spectrum of pT in MeV. Those of several chunks add up."""
    return Histogram.of(pt, SPECTRUM_EDGES, weight)


@dataclass(frozen=True)
class Reweighting:
    """A factor for each bin of a variable. The first and last bins are open-ended."""

    edges: NDArray[np.float64]
    factors: NDArray[np.float64]

    def __call__(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the factor by which to multiply the weight of each value."""
        return self.factors[np.searchsorted(self.edges, values, side="right")]


def match(source: Histogram, target: Histogram, least: float = 30) -> Reweighting:
    """Find the factors that give `source` the shape and the total weight of `target`.

    Bins are merged until each is worth `least` unweighted entries of both samples. Without that, a few
    entries in a tail would carry most of the weight, and negative weights could turn a factor negative.
    """
    sums, squares = np.array([source.sumw, target.sumw]), np.array([source.sumw2, target.sumw2])
    # Counted bin by bin: on a steep spectrum, the sums of a wide span would see only its first bin.
    worth = np.divide(sums * np.abs(sums), squares, out=np.zeros_like(sums), where=squares > 0)

    def filled(span: slice) -> bool:
        return bool(worth[:, span].sum(axis=1).min() >= least and sums[:, span].sum(axis=1).min() > 0)

    starts = [0]
    for stop in range(1, sums.shape[1]):
        if filled(slice(starts[-1], stop)) and filled(slice(stop, None)):
            starts.append(stop)
    have, want = np.add.reduceat(sums, starts, axis=1)
    factors = np.divide(want, have, out=np.ones(len(starts)), where=(have > 0) & (want > 0))
    return Reweighting(source.edges[np.array(starts[1:], np.intp) - 1], factors)


def balance(
    signal: Histogram, background: Histogram, direction: Direction
) -> tuple[Reweighting, Reweighting]:
    """The factors for signal and for background. Their totals are made equal even for the direction none."""
    unchanged = Reweighting(np.empty(0), np.ones(1))
    if direction == "signal":
        return match(signal, background), unchanged
    return unchanged, match(background, signal) if direction == "background" else match(
        background, signal, 1e30
    )


def matched(
    values: NDArray[Any], weight: ArrayLike, target: NDArray[Any], target_weight: ArrayLike
) -> NDArray[np.float64]:
    """New weights that give `values`, shape (n, 1) or (n, 2), the distribution of `target`.

    The first variable is matched in fine bins, and the second within coarse slices of the first.
    """
    result, wanted = np.array(weight, np.float64), np.asarray(target_weight, np.float64)

    def edges(column: int, bins: int) -> NDArray[np.float64]:
        sides = (side[:, column][np.isfinite(side[:, column])] for side in (values, target))
        shares = np.linspace(0, 1, bins // 2 + 1)[1:-1]
        return np.unique(np.concatenate([[], *(np.quantile(side, shares) for side in sides if len(side))]))

    def adjust(column: int, ours: NDArray[np.bool_] | slice, theirs: NDArray[np.bool_] | slice) -> None:
        x, bins = values[ours, column], fine[column]
        factors = match(
            Histogram.of(x, bins, result[ours]), Histogram.of(target[theirs, column], bins, wanted[theirs])
        )
        result[ours] *= factors(np.nan_to_num(x, nan=-np.inf))

    fine = [edges(column, _FINE_BINS) for column in range(values.shape[1])]
    adjust(0, slice(None), slice(None))
    if values.shape[1] > 1:
        coarse = edges(0, int(np.clip(np.sqrt(min(len(values), len(target))) / 10, 2, _SLICES)))
        ours, theirs = (Histogram.bins(side[:, 0], coarse) for side in (values, target))
        for number in range(len(coarse) + 1):
            adjust(1, ours == number, theirs == number)
        adjust(0, slice(None), slice(None))
    return result
