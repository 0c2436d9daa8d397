"""The usual rates: their dependence on pile-up, and the patterns in which good runs had them."""

import numpy as np

from datacert.conditions import Doubles
from datacert.kernels import Floats
from datacert.rates import beyond_counting, imbalance, pileup_term, relative_rates
from datacert.runs import Integers
from datacert.spec import LASTING_RATE, Pattern, Period
from training.cert.limits import run_medians
from training.cert.sample import Sample

SAME_PATTERN = 0.05
"""In log rate. Runs in which every histogram agrees so well share a pattern."""
MOST_PATTERNS = 64


def with_usual_rates(period: Period, sample: Sample) -> Period:
    """Fill in `Monitored.rate`. Occupancy is not linear in pile-up, so a model with luminosity fits that."""
    histograms = []
    for histogram, values, usable in zip(period.histograms, sample.log_rate.T, sample.usable.T, strict=True):
        rate = float(np.median(values[usable])), 0.0, 0.0
        if period.luminosity:
            rate = _parabola(pileup_term(period, sample.pileup[usable]), values[usable] - rate[0], rate[0])
        histograms.append(histogram.model_copy(update={"rate": rate}))
    return period.model_copy(update={"histograms": tuple(histograms)})


def _parabola(x: Floats, y: Floats, start: float) -> tuple[float, float, float]:
    """By least absolute deviation, so that a few runs with other prescales do not bend it."""
    terms, weight = np.vander(x.astype(np.float64), 3, increasing=True), np.ones(len(x))
    for _ in range(20):
        # A slight ridge keeps the slopes finite where training saw a single pile-up.
        normal = terms.T @ (weight[:, None] * terms) + 1e-5 * weight.sum() * np.diag([0, 1, 1])
        fit = np.linalg.solve(normal, terms.T @ (weight * y))
        weight = 1 / np.maximum(np.abs(y - terms @ fit), 0.01)
    return start + float(fit[0]), float(fit[1]), float(fit[2])


def fit_patterns(period: Period, sample: Sample) -> tuple[tuple[Pattern, ...], Floats]:
    """The patterns, and the signal `balance` with each run's own left out, shape (n, h).

    A new prescale adds a pattern instead of widening the limits, so it makes no other loss harder to see.
    """
    relative = relative_rates(period, sample.log_rate.T, sample.pileup)
    (numbers, medians), radius = _offsets(period, relative, sample.run), SAME_PATTERN
    while (member := _clusters(medians, radius)).max() >= MOST_PATTERNS:
        radius *= 1.5

    def centres(chosen: Integers) -> Floats:
        return np.array(
            [medians[chosen[member[chosen] == k]].mean(axis=0) for k in np.unique(member[chosen])]
        )

    every, residual = np.arange(len(numbers)), np.empty_like(relative)
    for index, number in enumerate(numbers):
        others, rows = every[every != index] if len(every) > 1 else every, sample.run == number
        residual[:, rows] = imbalance(period, relative[:, rows], centres(others))
    firsts = numbers[np.unique(member, return_index=True)[1]].tolist()
    patterns = zip(firsts, centres(every).astype(np.float64).round(4).tolist(), strict=True)
    return (
        tuple(Pattern(first_run=first, offsets=tuple(offsets)) for first, offsets in patterns),
        beyond_counting(period, residual, sample.entries.T).T,
    )


def other_prescales(period: Period, sample: Sample, rng: np.random.Generator) -> Floats:
    """What to add to each log rate, shape (n, h), to put its lumisection under a random one of the patterns.

    A prescale that training saw at one luminosity holds at all others too.
    """
    relative = relative_rates(period, sample.log_rate.T, sample.pileup)
    numbers, medians = _offsets(period, relative, sample.run)
    patterns = np.array([pattern.offsets for pattern in period.patterns], np.float32)
    shifts = rng.choice(patterns, len(sample.run)) - medians[np.searchsorted(numbers, sample.run)]
    return np.asarray(shifts * (np.abs(shifts) > LASTING_RATE[0]))


def _offsets(period: Period, relative: Floats, run: Integers) -> tuple[Integers, Floats]:
    """The runs, and the pattern of each."""
    numbers, medians = run_medians(
        imbalance(period, relative, np.zeros((1, len(relative)), np.float32)).T, run
    )
    return numbers, np.nan_to_num(medians)


def _clusters(rows: Floats | Doubles, radius: float) -> Integers:
    """Each row joins the nearest earlier leader within the radius, or leads a new cluster."""
    leaders, member = [0], np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        distance = np.abs(rows[leaders] - row).max(axis=1)
        member[index] = np.argmin(distance) if distance.min() <= radius else len(leaders)
        leaders += [index] * int(member[index] == len(leaders))
    return member
