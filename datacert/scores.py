"""From each histogram's signals to the flags and the global score."""

import numpy as np

from datacert.conditions import Doubles
from datacert.kernels import Floats
from datacert.spec import Spec

HALF_GOOD = 10.0
"""The score at which a group's goodness is one half. Healthy groups, near 1, cost next to nothing."""


def signals(spec: Spec, entries: Floats, raw: Floats) -> Floats:
    """Each signal over its limit.

    Parameters
    ----------
    entries : shape (n, h)
    raw : shape (6, n, h), in the order of `datacert.verdicts.SIGNALS`
    """
    noise, drift = np.array(
        [(histogram.noise, histogram.drift) for histogram in spec.histograms], np.float32
    ).T
    limits = np.array([histogram.limits for histogram in spec.histograms], np.float32)
    scaled = raw / limits.T[:, None]
    scaled[0] /= noise / np.maximum(entries, np.float32(1e-9)) + drift
    # Novelty is the logarithm of a distance. Past its limit the distance itself counts, as with the jumps.
    scaled[1] = np.maximum(scaled[1], np.expm1(np.minimum(raw[1], 60)) / np.expm1(limits[:, 1]))
    if spec.score == "mse":
        scaled[1:] = 0
    return scaled


def fuzzy_and(goodness: Doubles) -> Doubles:
    """``exp(sum(f - 1))`` over the last axis, for values f between 0 (bad) and 1 (good).

    One bad channel is enough to pull it down, and so are several doubtful ones.
    """
    return np.asarray(np.exp((goodness - 1).sum(axis=-1)))


def combine(groups: Doubles) -> Doubles:
    """The score which, if every group had it, would give the fuzzy AND that these scores give.

    Reporting this rather than the fuzzy AND itself keeps the scale: a single group keeps its score.
    The fuzzy AND cannot fall below 1/e for one bad group among healthy ones, and a threshold from noisy
    data may lie beyond that. So the score goes on rising with the worst group, as it does while that is low.
    """
    if groups.shape[-1] == 1:
        return groups[..., 0]
    goodness = 1 / (1 + (groups / HALF_GOOD) ** 4)
    deficit = -np.log(fuzzy_and(goodness)) / groups.shape[-1]
    fuzzy = HALF_GOOD * (np.abs(deficit) / goodness.mean(axis=-1)) ** 0.25
    return np.asarray(np.maximum(fuzzy, groups.max(axis=-1) / groups.shape[-1] ** 0.25))


def flag_scores(spec: Spec, worst: Floats) -> Doubles:
    """Shape (n, flags), from each histogram's worst signal, (n, h). NaN, for unscored, counts as zero."""
    known = np.nan_to_num(worst, posinf=1e30).astype(np.float64)
    by_flag = [
        np.column_stack([known[:, group].max(axis=1) for group in groups]) for groups in spec.flags.values()
    ]
    return np.column_stack([combine(groups) for groups in by_flag])
