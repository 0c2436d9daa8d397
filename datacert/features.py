"""From a run's reduced histograms to the inputs of both steps. Training and certification share this."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Conditions, Doubles
from datacert.kernels import Floats, running_median, troughs
from datacert.runs import Run
from datacert.spec import Monitored, Spec
from datacert.verdicts import Cause

QUANTITIES = ("log rate", "mean x", "log RMS x", "skew x", "mean y", "log RMS y", "skew y")
PILEUP = ("pile-up", "log pile-up")


def quantities(histogram: Monitored) -> tuple[str, ...]:
    """What a histogram is reduced to."""
    return QUANTITIES[: 1 + 3 * len(histogram.binning.axes)]


def feature_names(spec: Spec) -> list[str]:
    """The columns of `Observation.features` and of `Observation.summed`."""
    names = [
        f"{histogram.name}: {quantity}" for histogram in spec.histograms for quantity in quantities(histogram)
    ]
    return names + list(PILEUP if spec.luminosity else ())


@dataclass(frozen=True, eq=False)
class Observation:
    """A run as the model sees it, for n lumisections and h histograms.

    Attributes
    ----------
    unusable : shape (n, h), the `Cause` that keeps a histogram from being scored, or 0
    features : shape (n, features), NaN where unusable
    comparisons : shape (4, n, h), the signals that need no trained graph: the distance of the log rate from
        the neighbours' median, the same for mean and RMS in statistical errors, the depth of a lasting dip
        in the log rate, and the rate balance
    summed : shape (features,), the features of the run's summed histograms
    """

    unusable: NDArray[np.int8]
    features: Floats
    comparisons: Floats
    summed: Floats


def observe(run: Run, spec: Spec, conditions: Conditions) -> Observation:
    """Work out a run's features. Lumisections with the DCS bits off take no part, even as neighbours."""
    exposure, pileup = np.ones(len(run.lumi)), np.ones(len(run.lumi))
    if spec.luminosity and conditions.luminosity:
        exposure, pileup = conditions.luminosity.at(run.number, run.lumi)
    off = ~conditions.powered(run.number, run.lumi)
    unlit = ~((exposure > 0) & np.isfinite(exposure + pileup))
    unusable = _unusable(run.entries, spec)
    unusable[unlit], unusable[off] = Cause.NO_LUMINOSITY, Cause.DCS_OFF

    entries = np.where(unusable == 0, run.entries, np.float32(np.nan))
    moments = np.where(unusable[..., None] == 0, run.moments, np.float32(np.nan))
    log_rate = np.log(entries / exposure[:, None]).astype(np.float32)
    level = _level(log_rate, spec.neighbours)
    trough = troughs(level.T, spec.neighbours).T
    maps = np.array([histogram.binning.y is not None for histogram in spec.histograms])
    shift = _shift(moments[..., :2], spec.neighbours)
    shift[:, maps] += _shift(moments[:, maps, 3:5], spec.neighbours)

    # An empty histogram belongs to the run's sum, where it lowers the rate.
    counted = np.isin(unusable, (Cause.NONE, Cause.LOW_STATISTICS, Cause.EMPTY))
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = np.where(counted, run.entries, 0).astype(np.float64)
        rate = weight.sum(axis=0) / np.where(counted, exposure[:, None], 0).sum(axis=0)
        lit = ~(off | unlit)
        mean_pileup = np.sum(pileup[lit] * exposure[lit], keepdims=True) / exposure[lit].sum()
        summed = _features(np.log(rate)[None], _pooled(weight, run.moments)[None], mean_pileup, spec)[0]
    return Observation(
        unusable=unusable,
        features=_features(log_rate, moments, pileup, spec),
        comparisons=np.stack(
            [np.abs(log_rate - level), np.sqrt(shift * entries), trough, _balance(log_rate, spec)]
        ),
        summed=np.where(np.isfinite(summed), summed, np.float32(np.nan)),
    )


def _unusable(entries: Floats, spec: Spec) -> NDArray[np.int8]:
    cause = np.zeros(entries.shape, np.int8)
    cause[entries < [histogram.min_entries for histogram in spec.histograms]] = Cause.LOW_STATISTICS
    cause[entries == 0] = Cause.EMPTY
    cause[entries < 0] = Cause.INVALID
    cause[np.isnan(entries)] = Cause.MISSING
    return cause


def _level(values: Floats, neighbours: int) -> Floats:
    """The median around each value. It follows a lasting step, such as a new prescale."""
    return running_median(np.ascontiguousarray(values.T), neighbours).T


def _balance(log_rate: Floats, spec: Spec) -> Floats:
    """How far each histogram's rate, relative to its usual one, is from that of the median histogram.

    Good rates span a factor of several as luminosity decays, which hides a lasting loss. But they move
    together, so the other histograms stand in for the luminosity where that is not known.
    """
    if spec.luminosity:
        return np.zeros_like(log_rate)
    relative = log_rate - np.log([histogram.usual_entries for histogram in spec.histograms], dtype=np.float32)
    # Of two middle values the upper is taken, since most faults lower a rate. NaN sorts last.
    middle = np.isfinite(relative).sum(axis=1, keepdims=True) // 2
    return np.asarray(np.abs(relative - np.take_along_axis(np.sort(relative, axis=1), middle, axis=1)))


def _shift(moments: Floats, neighbours: int) -> Floats:
    """The squared jump of the mean and the RMS along one axis, relative to the RMS."""
    mean, rms = moments[..., 0], moments[..., 1]
    return np.asarray(sum((each - _level(each, neighbours)) ** 2 for each in (mean, rms)) / rms**2)


def _pooled(weight: Doubles, moments: Floats) -> Doubles:
    """The moments of the sum over lumisections, shape (h, 6), from those of its terms."""
    share = (weight / weight.sum(axis=0))[..., None]
    mean, rms, skew = (np.where(share > 0, moments[..., k::3], 0) for k in range(3))
    centre = (share * mean).sum(axis=0)
    offset, square = mean - centre, rms * rms
    variance = (share * (square + offset * offset)).sum(axis=0)
    third = (share * (skew * square * rms + (3 * square + offset * offset) * offset)).sum(axis=0)
    return np.stack([centre, np.sqrt(variance), third / variance**1.5], axis=-1).reshape(-1, 6)


def _features(log_rate: Floats | Doubles, moments: Floats | Doubles, pileup: Doubles, spec: Spec) -> Floats:
    every = np.concatenate([log_rate[..., None], moments], axis=-1, dtype=np.float32)
    every[..., 2::3] = np.log(every[..., 2::3])
    used = np.arange(len(QUANTITIES)) < np.array(
        [[len(quantities(histogram))] for histogram in spec.histograms]
    )
    extra = [pileup, np.log(np.maximum(pileup, 0.1))] if spec.luminosity else []
    return np.column_stack([every[:, used], *extra]).astype(np.float32, copy=False)
