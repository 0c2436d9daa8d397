"""What explains a histogram's rate: luminosity, a new prescale column, pile-up and the other histograms."""

import warnings
from itertools import pairwise

import numpy as np

from datacert.conditions import Conditions, Doubles
from datacert.kernels import Floats
from datacert.runs import Run
from datacert.spec import Period

EITHER_SIDE = 5
"""The lumisections that measure the step at a change of prescale column."""
COUNTING_ERRORS = 3
"""So many are forgiven before a rate counts as out of balance."""


def exposure_of(run: Run, entries: Floats, period: Period, conditions: Conditions) -> Floats:
    """What to divide the entries by, so that what is left changes only by a fault. Shapes are (h, n).

    `entries` is NaN where unusable.
    """
    exposure = np.ones(entries.shape, np.float32)
    if conditions.luminosity is None or np.isnan(entries).all():
        return exposure
    recorded, pileup = conditions.luminosity.at(run.number, run.lumi)
    lit = (recorded > 0) & np.isfinite(recorded)
    follows = np.array([histogram.counted for histogram in period.histograms])
    if not period.luminosity:
        # The model knows rates at the luminosities of ordinary lumisections, and not whether they follow it.
        recorded = recorded / np.quantile(recorded[lit], 0.75)
        changes = np.diff(np.log(entries[:, lit]))
        left = changes - np.diff(np.log(recorded[lit]))
        follows &= np.nansum(np.abs(left), axis=1) < np.nansum(np.abs(changes), axis=1)
    exposure[follows] = np.where(lit, recorded, 1)
    column = conditions.luminosity.prescale_at(run.number, run.lumi)
    rows = np.flatnonzero(np.isfinite(entries).any(axis=0) & np.isfinite(column))
    if (starts := rows[1:][np.diff(column[rows]) != 0]).size:
        exposure *= _prescales(np.log(entries / exposure), starts.tolist(), period, run.number, pileup)
    return exposure


def _prescales(log_rate: Floats, starts: list[int], period: Period, run: int, pileup: Doubles) -> Floats:
    """The factor by which each prescale column changed the rates, against the one that training knows best.

    A prescale acts on a whole dataset, so a step in one of its histograms is not explained away.
    """
    parts, steps = np.split(log_rate, starts, axis=1), np.zeros((len(log_rate), len(starts) + 1), np.float32)
    groups = np.array([histogram.group for histogram in period.histograms])
    counted = np.array([histogram.counted for histogram in period.histograms])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The median of nothing.
        for index, (before, after) in enumerate(pairwise(parts), 1):
            ends = before[:, np.isfinite(before).any(axis=0)][:, -EITHER_SIDE:], after[:, :EITHER_SIDE]
            step = np.nanmedian(ends[1], axis=1) - np.nanmedian(ends[0], axis=1)
            for members in ((groups == group) & counted for group in np.unique(groups)):
                steps[members, index] = np.nan_to_num(np.nanmedian(step[members]))
        strays = -np.array([part.shape[1] for part in parts])
        if period.ranges:
            relative = relative_rates(period, log_rate, pileup)
            # Where the balance cannot tell the columns apart, the usual rate decides.
            stray = np.abs(imbalance(period, relative, patterns_for(period, run))) + 0.05 * np.abs(relative)
            strays = np.array([np.nanmean(part) for part in np.split(stray, starts, axis=1)])
    offsets = np.cumsum(steps, axis=1)
    offsets -= offsets[:, [np.argmin(np.nan_to_num(strays, nan=np.inf))]]
    return np.asarray(np.exp(np.repeat(offsets, [part.shape[1] for part in parts], axis=1)))


def relative_rates(period: Period, log_rate: Floats, pileup: Doubles) -> Floats:
    """Each log rate less what good data has at that pile-up, shape (h, n)."""
    a, b, c = np.array([histogram.rate for histogram in period.histograms], np.float32).T[..., None]
    if not period.luminosity:
        return np.asarray(log_rate - a)
    x = pileup_term(period, pileup)
    return np.asarray(log_rate - (a + x * (b + x * c)))


def pileup_term(period: Period, pileup: Doubles) -> Floats:
    """The variable of `Monitored.rate`: the log of the pile-up over its median in good data."""
    return np.asarray(np.log(np.maximum(pileup, 0.1)) - period.ranges[-1][1], np.float32)


def patterns_for(period: Period, run: int) -> Floats:
    """The patterns that hold for a run, shape (patterns, h). Before the training runs, all do."""
    held = [pattern for pattern in period.patterns if pattern.first_run <= run] or period.patterns
    return np.array([pattern.offsets for pattern in held] or [(0.0,) * len(period.names)], np.float32)


def imbalance(period: Period, relative: Floats, patterns: Floats) -> Floats:
    """How far each log rate lies from the nearest of the patterns, shape (h, n).

    Good rates span a factor of several as luminosity decays, which would hide a lasting loss. But they move
    together, so where the model has no luminosity the median histogram stands in for it.
    """
    counted = np.array([histogram.counted for histogram in period.histograms])
    free = counted & (not period.luminosity)
    nearest = np.zeros(1, np.intp)
    if len(patterns) > 1:
        known, values = np.isfinite(relative).astype(np.float32), np.nan_to_num(relative)
        distance = patterns**2 @ known - 2 * patterns @ values
        common = values[free].sum(axis=0) - patterns[:, free] @ known[free]
        nearest = np.argmin(distance - common**2 / np.maximum(known[free].sum(axis=0), 1), axis=0)
    residual = relative - patterns[nearest].T
    if free.any():
        # Of two middle values the upper is taken, since most faults lower a rate. NaN sorts last.
        ranked = np.sort(np.ascontiguousarray(residual[free].T), axis=1)
        residual[free] -= ranked[np.arange(len(ranked)), np.isfinite(ranked).sum(axis=1) // 2]
    return np.asarray(residual)


def beyond_counting(period: Period, residual: Floats, entries: Floats) -> Floats:
    """The size of an imbalance, less what counting could give."""
    forgiven = np.array([[COUNTING_ERRORS * item.counted] for item in period.histograms], np.float32)
    return np.asarray(np.maximum(np.abs(residual) - forgiven / np.sqrt(np.maximum(entries, 1)), 0))
