"""From a run's reduced histograms to the inputs of both steps. Training and certification share this."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Conditions, Doubles
from datacert.kernels import Floats, pool
from datacert.rates import exposure_of
from datacert.runs import Run
from datacert.spec import Monitored, Period
from datacert.verdicts import Cause

QUANTITIES = ("log rate", "mean x", "log RMS x", "skew x", "mean y", "log RMS y", "skew y")
PILEUP = ("pile-up", "log pile-up")
LEAST_PILEUP = 0.1
PILEUP_MARGIN = 1.15
"""How far, as a factor, the dependence on pile-up is trusted beyond the training range."""
PILEUP_SPAN = 2.7
"""Of ordinary fills, as a factor. A few runs cover only a part of it, by chance."""


def trusted_pileup(period: Period) -> tuple[float, float]:
    """The range outside which a model with luminosity calls the conditions new."""
    low, _, high = period.ranges[-len(PILEUP)]
    return min(low / PILEUP_MARGIN, high / PILEUP_SPAN), max(high * PILEUP_MARGIN, low * PILEUP_SPAN)


def quantities(histogram: Monitored) -> tuple[str, ...]:
    """What a histogram is reduced to."""
    return QUANTITIES[: 1 + 3 * len(histogram.binning.axes)]


def feature_names(period: Period) -> list[str]:
    """The columns of `Observation.features` and of `Observation.summed`."""
    names = [f"{item.name}: {quantity}" for item in period.histograms for quantity in quantities(item)]
    return names + list(PILEUP if period.luminosity else ())


def feature_slices(period: Period) -> list[slice]:
    """Each histogram's own features."""
    ends = accumulate((len(quantities(histogram)) for histogram in period.histograms), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


@dataclass(frozen=True, eq=False)
class Observation:
    """A run as the model sees it, for h histograms and n lumisections.

    Attributes
    ----------
    unusable : shape (h, n), the `Cause` that keeps a histogram from being scored, or 0
    entries, exposure, log_rate : shape (h, n). The rate is the entries over the exposure; NaN where unusable.
    recorded, pileup : shape (n,); NaN where not known
    features : shape (n, features), NaN where unusable
    """

    run: Run
    period: Period
    unusable: NDArray[np.int8]
    entries: Floats
    exposure: Floats
    log_rate: Floats
    recorded: Doubles
    pileup: Doubles
    features: Floats

    def beyond_training(self) -> Floats:
        """How far each mean along x lies beyond good data, in units of the RMS and squared, shape (h, n)."""
        ranges = [self.period.ranges[own.start + 1] for own in feature_slices(self.period)]
        low, _, high = np.array(ranges, np.float32).T[..., None]
        mean, rms = self.run.table["moments"][..., 0], self.run.table["moments"][..., 1]
        beyond = np.where(self.unusable == 0, mean - np.clip(mean, low, high), np.float32(0))
        return np.asarray(np.nan_to_num(beyond**2 / np.maximum(rms, 0.1) ** 2))

    def summed(self, rows: NDArray[np.bool_] | bool = True) -> Floats:
        """The features of the histograms summed over these lumisections, shape (features,)."""
        # An empty histogram belongs to the sum, where it lowers the rate.
        counted = (self.unusable <= Cause.EMPTY) & rows
        pooled, lit = pool(self.run.table, counted, self.exposure), counted.any(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            pileup = np.sum((self.pileup * self.recorded)[lit], keepdims=True) / self.recorded[lit].sum()
            summed = _features(np.log(pooled[:, :1]), pooled[:, None, 1:], pileup, self.period)[0]
        return np.where(np.isfinite(summed), summed, np.float32(np.nan))


def observe(run: Run, period: Period, conditions: Conditions) -> Observation:
    """Work out a run's features. Lumisections that cannot be scored take no part, even as neighbours."""
    entries = np.ascontiguousarray(run.table["entries"])
    unusable = np.zeros(entries.shape, np.int8)
    least = np.array([[histogram.min_entries] for histogram in period.histograms], np.float32)
    digest, varies = run.table["digest"], np.array([[histogram.varies] for histogram in period.histograms])
    unusable[:, 1:][(digest[:, 1:] == digest[:, :-1]) & varies] = Cause.FROZEN
    unusable[entries < least] = Cause.LOW_STATISTICS
    unusable[entries == 0] = Cause.EMPTY
    unusable[entries < 0] = Cause.INVALID
    unusable[np.isnan(entries)] = Cause.MISSING

    recorded = pileup = np.full(len(run.lumi), np.nan)
    if conditions.luminosity:
        recorded, pileup = conditions.luminosity.at(run.number, run.lumi)
        if period.luminosity and period.ranges:
            low, high = trusted_pileup(period)
            unusable[:, (pileup < low) | (pileup > high)] = Cause.NEW_CONDITIONS
        lit = (recorded > 0) & np.isfinite(recorded + pileup if period.luminosity else recorded)
        unusable[:, ~lit] = Cause.NO_LUMINOSITY
    unusable[:, ~conditions.powered(run.number, run.lumi)] = Cause.DCS_OFF

    usable = np.where(unusable == 0, entries, np.float32(np.nan))
    exposure = exposure_of(run, usable, period, conditions)
    log_rate = np.log(usable / exposure)
    features = _features(log_rate, run.table["moments"], pileup, period)
    return Observation(run, period, unusable, entries, exposure, log_rate, recorded, pileup, features)


def _features(
    log_rate: Floats | Doubles, moments: Floats | Doubles, pileup: Doubles, period: Period
) -> Floats:
    """From shapes (h, n), (h, n, 6) and (n,)."""
    starts = np.array([own.start for own in feature_slices(period)])
    maps = np.array([histogram.binning.y is not None for histogram in period.histograms])
    size = starts[-1] + len(quantities(period.histograms[-1]))
    features = np.empty((size + len(PILEUP) * period.luminosity, len(pileup)), np.float32)
    features[starts], void = log_rate, log_rate * 0
    for k in range(6 if maps.any() else 3):
        own = slice(None) if k < 3 else maps
        values = moments[own, :, k] + void[own]
        features[starts[own] + 1 + k] = np.log(values) if k % 3 == 1 else values
    if period.luminosity:
        features[size:] = pileup, np.log(np.maximum(pileup, LEAST_PILEUP))
    return np.ascontiguousarray(features.T)
