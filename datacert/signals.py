"""A run's signals, each over its limit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.covariances import packed
from datacert.extrapolation import leverage
from datacert.features import Observation
from datacert.kernels import Floats
from datacert.neighbours import Series, compare
from datacert.rates import beyond_counting, imbalance, patterns_for, relative_rates
from datacert.scan import SCALES, Scanned, scan
from datacert.scores import HIGHEST
from datacert.spec import BRIEF, SIGNALS, Period

CHANCE_JUMP = np.float32(4)
"""In counting errors. No smaller jump of a rate is a fault, so a rate far below training's loses no more."""
EXTRAPOLATION = np.float32(0.1)
"""Of the squared pull of a mean beyond those of good data: the misfit that an autoencoder is allowed for it.
Whether the mean may lie there is for the novelty to say."""
LINEAR = np.float32(0.3)
"""In units of its RMS. A peak that has moved further no longer drifts in the directions that training saw."""
PLAIN_MISFIT = 6
"""Times its limit. Such a histogram is bad whatever its neighbours are, and must not be their reference."""
DRIFTED = np.float32(1.5)
"""The level of novelty to which the lesser part of a run may drift, as a long fill's luminosity decays."""
LEVELS = {"shape": "persistent", "local": "persistent", "novelty": "lasting_novelty"}
"""The signals that compare a lumisection with training, and those of their running medians."""


@dataclass(frozen=True, eq=False)
class Signals:
    """Of h histograms in n lumisections.

    Attributes
    ----------
    ratios : by signal, shape (h, n), where 1 is the limit; 0 for what is unusable
    imbalance : shape (h, n), each log rate less what the other histograms or the luminosity lead to expect
    """

    ratios: dict[str, Floats]
    imbalance: Floats
    scanned: Scanned


def _medians(ratios: Floats, usable: NDArray[np.bool_]) -> Floats:
    """Of each histogram's usable lumisections, shape (h, 1). The others are 0, and so sort first."""
    middle = usable.shape[1] - 1 - usable.sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(ratios, axis=1), middle, axis=1)


class Gauge:
    """Measures runs against one period's limits."""

    def __init__(self, period: Period) -> None:
        self.period, self.limits = period, period.limits()
        learnt = [histogram.covariances for histogram in period.histograms if histogram.covariances]
        binnings = [histogram.binning for histogram in period.histograms]
        self.learnt = packed(learnt, binnings, self.limits["lasting_shape"].ravel())
        self._scans = bool(learnt)
        self._counted = np.array([[histogram.counted] for histogram in period.histograms], bool)

    def __call__(self, seen: Observation, novelty: Floats) -> Signals:
        """`novelty` has shape (h, n). The brief signals are divided by the threshold too."""
        period, table, usable = self.period, seen.run.table, seen.unusable == 0
        relative = relative_rates(period, seen.log_rate, seen.pileup)
        residual = imbalance(period, relative, patterns_for(period, seen.run.number))
        if (further := leverage(period, seen.log_rate, seen.pileup)) > 1:
            # Without luminosity, a rate that no histogram's shape explains stays as novel as it is.
            shared = 0 if period.luminosity else np.fmin.reduce(novelty[self._counted[:, 0]]) * self._counted
            novelty = np.maximum(novelty / np.float32(further), shared)
        raw = {"shape": table["error"], "local": table["local"], "novelty": novelty}
        raw["balance"] = beyond_counting(period, residual, seen.entries)
        # A usable histogram that somehow gives no number must not pass.
        ratios = {name: self._scaled(name, np.fmin(x, np.float32(1e30)) * usable) for name, x in raw.items()}
        if self._scans:
            beyond, wider = seen.beyond_training(), np.float32(further**0.5)
            allowed = 1 + EXTRAPOLATION * wider * np.fmax(beyond * seen.entries, 0) / self.limits["local"]
            ratios |= {name: ratios[name] / allowed for name in ("shape", "local")}

        misfit = np.maximum(ratios["shape"], ratios["local"])
        surprise = np.maximum.reduce([misfit, ratios["novelty"], ratios["balance"]])
        series = Series(usable, seen.log_rate, misfit, ratios["novelty"], surprise)
        along = compare(table, seen.run.lumi, series, self.limits["lasting_rate"].ravel(), period.neighbours)
        scanned = scan(table, usable & (misfit < PLAIN_MISFIT), self.learnt, period.neighbours)
        found = along._asdict() | dict(zip(SCALES, scanned.signals, strict=False))
        ratios |= {name: self._scaled(name, values) for name, values in found.items() if name in SIGNALS}

        if self._scans:
            for name in ("summed", "lasting_shape"):
                ratios[name] /= 1 + beyond / LINEAR**2
            ratios["summed"] /= wider
            most = np.maximum(_medians(ratios["lasting_novelty"], usable), along.lasting_novelty / DRIFTED)
            np.minimum(ratios["lasting_novelty"], most, out=ratios["lasting_novelty"])
            errors = along.rate_jump * np.sqrt(np.exp(along.usual_rate) * seen.exposure) / CHANCE_JUMP
            np.minimum(ratios["rate_jump"], errors, out=ratios["rate_jump"], where=self._counted)
            # A run that lies near a limit throughout is judged by its level, and not by each fluctuation.
            for name, level in LEVELS.items():
                ratios[name] /= np.maximum(2 * found[level] * (ratios[level] <= 1), 1)
        return Signals(ratios, residual, scanned)

    def _scaled(self, name: str, values: Floats) -> Floats:
        limits = self.limits[name] * np.float32(self.period.threshold if name in BRIEF else 1)
        return np.asarray(np.minimum(values * (1 / limits), np.float32(HIGHEST)))
