"""A run at an ordinary pile-up that training, with its few runs, happened not to see.

What follows the pile-up strays the further, the greater the run's `leverage`. So the novelty is taken over
the leverage. The run's sum, and the misfit of a peak that has moved, already have margins, and get its root.
"""

import numpy as np

from datacert.conditions import Doubles
from datacert.features import PILEUP_SPAN
from datacert.kernels import Floats
from datacert.rates import pileup_term, relative_rates
from datacert.spec import Period

LEAST_HALF_SPAN = 0.1
"""In the log of the pile-up. Training's drifts never come from so narrow a range alone."""


def log_pileup(period: Period, log_rate: Floats, pileup: Doubles) -> Floats:
    """Up to a constant, where it is known. Without luminosity, the median histogram's rate stands in.

    `log_rate` has shape (h, n).
    """
    complete = np.isfinite(log_rate).all(axis=0)
    if period.luminosity:
        return pileup_term(period, pileup[complete])
    counted = [histogram.counted for histogram in period.histograms]
    rates = relative_rates(period, log_rate, pileup)[counted][:, complete]
    return np.median(rates, axis=0) if any(counted) else np.empty(0, np.float32)


def leverage(period: Period, log_rate: Floats, pileup: Doubles) -> float:
    """How many times as far as any training run this one lies from their middle; at least 1."""
    if period.pileups is None:
        return 1
    low, high = period.pileups
    if high - low >= np.log(PILEUP_SPAN) or not len(values := log_pileup(period, log_rate, pileup)):
        return 1
    half = max((high - low) / 2, LEAST_HALF_SPAN)
    distance = min(abs(float(np.median(values)) - (low + high) / 2), np.log(PILEUP_SPAN) - half)
    return max(distance / half, 1)
