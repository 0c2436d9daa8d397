"""The limit of each signal, from its values in held-out good data. These have shape (n, h)."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.kernels import Floats
from datacert.runs import Integers
from datacert.spec import LASTING_RATE, Period
from nn_core.metrics import weighted_quantile

TAIL = 5
"""The fewest lumisections beyond a quantile that is read off the sample. Further out, it is extrapolated."""
ENOUGH_RUNS = 8
"""To say how well an autoencoder rebuilds the worst of good runs."""
MANY_RUNS = 30
MOST_MARGIN = 3
CHANCE_PULL = 8
"""About the largest squared pull that counting gives in a hundred bins."""
LEAST_PERSISTENT = 0.7
LEAST_LASTING_NOVELTY = 0.5
OUTLIER = 4.0
"""Times a signal's 80th percentile: five standard deviations, for Gaussian noise."""
WORTH = {
    "shape": 2, "local": 3, "novelty": 1, "rate_jump": 2, "shape_jump": 1, "region_jump": 1, "stretch": 0.5,
    "known": 1,
}  # fmt: skip
"""Of tightening each limit by the same factor. The local test sees most kinds of fault, however long."""
SQUARED = ("local", "region_jump", "stretch")


def margin(runs: int) -> float:
    """On what varies between runs. The fewer training has seen, the further the next may stray from them."""
    return float(np.clip(MANY_RUNS / runs, 1, MOST_MARGIN))


def run_medians(values: NDArray[np.floating], run: Integers) -> tuple[Integers, Floats]:
    """The runs, and the median of each column in each. The rows are in the order of their runs."""
    numbers, starts = np.unique(run, return_index=True)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The median of nothing.
        return numbers, np.array([np.nanmedian(part, axis=0) for part in np.split(values, starts[1:])])


def floors(period: Period, noise: Doubles) -> dict[str, Doubles]:
    """No limit is tighter than counting noise, however steady the training runs happened to be."""
    one, rate = (
        np.ones(len(noise)),
        np.sqrt(noise / [histogram.usual_entries for histogram in period.histograms]),
    )
    return {
        "shape": 3 * one if period.score == "signals" else 1e-30 * one,
        "local": 14 * one,
        "novelty": 2 * one,
        "rate_jump": 3 * rate,
        "shape_jump": 3 * np.sqrt(noise),
        "region_jump": 12 * noise,
        "stretch": 3 * noise,
        "known": np.full(1, 0.3**2),
        "balance": LASTING_RATE[0] * one,
        "lasting_rate": np.maximum(LASTING_RATE[0], 2 * rate),
        "lasting_shape": 4 * noise,
    }


def brief_limits(
    signals: Mapping[str, Floats], least: Mapping[str, Doubles], weight: Doubles, loss: float
) -> dict[str, Doubles]:
    """The tightest limits that together flag no more than `loss` of the rows.

    Good data has oddities, such as dead time and beam scans, which give some signals a long tail. Beyond
    them a limit is blunt, and just inside them it is sharp. So the loss is spent step by step, wherever it
    tightens a kind of signal most. Within a kind, each histogram's limit lies equally far out in its
    own tail.
    """
    shares = loss * np.geomspace(1 / 30, 1, 16)
    choices, flagged, bluntness = {}, {}, {}
    for name, values in signals.items():
        start, further = np.quantile(values, [0.9, 0.99], axis=0)
        scale = np.maximum(further - start, 0.05 * least[name])
        worst = ((values - start) / scale).max(axis=1)
        choices[name] = np.maximum(start + np.outer(_beyond(worst, weight, shares), scale), least[name])
        flagged[name] = np.array([(values > limit).any(axis=1) for limit in choices[name]])
        bluntness[name] = WORTH[name] * np.log(choices[name]).mean(axis=1)

    step, weight = dict.fromkeys(signals, 0), weight / weight.sum()
    while True:
        lost = np.any([flagged[name][at] for name, at in step.items()], axis=0)
        offers = [(0.0, "", 0)]
        for name, at in step.items():
            # The overlap of two tails in this sample is partly chance, so no step is free.
            cost = (flagged[name] & ~lost) @ weight + 0.2 * (shares - shares[at])
            for to in range(at + 1, len(shares)):
                if lost @ weight + cost[to] <= loss:
                    offers.append(((bluntness[name][at] - bluntness[name][to]) / cost[to], name, to))
        gain, name, to = max(offers)
        if gain <= 0:
            return {name: choices[name][at] for name, at in step.items()}
        step[name] = to


def _beyond(values: Floats, weight: Doubles, shares: Doubles) -> Doubles:
    """The values that these shares of the rows exceed, with an exponential tail where they run out."""
    seen = np.maximum(shares, min(TAIL / len(values), 0.1))
    near, far = (weighted_quantile(values, 1 - each, weight) for each in (4 * np.minimum(seen, 0.2), seen))
    return np.asarray(far + (far - near) * np.log(seen / shares) / np.log(4))


def lasting_limits(signals: Mapping[str, Floats], least: Mapping[str, Doubles]) -> dict[str, Doubles]:
    """A false alarm of these costs much of a run, so they keep a margin.

    Those of the rates follow the bulk: a step that a person accepted must not excuse the next one.
    """
    balance, rate, shape = (
        np.quantile(signals[name], quantile, axis=0)
        for name, quantile in (("balance", 0.9), ("rate_step", 0.95), ("shape_step", 0.98))
    )
    return {
        "balance": np.maximum(3 * balance, least["balance"]),
        "lasting_rate": np.maximum(np.minimum(2 * rate, LASTING_RATE[1]), least["lasting_rate"]),
        "lasting_shape": np.maximum(4 * shape, least["lasting_shape"]),
    }


def persistent_limit(misfit: Doubles, run: Integers) -> Doubles:
    """On the level of the misfit, which is 1 at the limit for a single lumisection."""
    numbers, medians = run_medians(misfit, run)
    if len(numbers) < ENOUGH_RUNS:
        return np.ones(misfit.shape[1])
    # The level of a few lumisections, at the end of a run, is noisier than the median of a run.
    levels = (
        np.quantile(medians[np.searchsorted(numbers, run)], 0.99, axis=0),
        np.quantile(misfit, 0.9, axis=0),
    )
    limit = 1.3 * margin(len(numbers)) * np.maximum(*levels)
    # A limit far above the bulk was set by drift, not by counting, and drift does not average out.
    return np.asarray(np.where(limit < 0.5, 1, np.clip(limit, LEAST_PERSISTENT, 1)))


def lasting_novelty_limit(novelty: Doubles, run: Integers) -> Doubles:
    """On the level of the novelty, which is 1 at the limit for a single lumisection.

    Dead time and beam scans set that limit, and would hide a whole run that lies apart from the good ones.
    """
    numbers, starts, sizes = np.unique(run, return_index=True, return_counts=True)
    if len(numbers) < ENOUGH_RUNS:
        return np.ones(novelty.shape[1])
    highest = np.array([np.quantile(part, 0.8, axis=0) for part in np.split(novelty, starts[1:])])
    furthest = np.quantile(np.repeat(highest, sizes, axis=0), 0.99, axis=0)
    return np.asarray(np.clip(1.6 * margin(len(numbers)) * furthest, LEAST_LASTING_NOVELTY, 1))


def with_margins(
    found: Mapping[str, Doubles], signals: Mapping[str, Floats], run: Integers
) -> dict[str, Doubles]:
    """Wider limits, if there are few runs, on what varies between runs."""
    if (wider := margin(runs := len(np.unique(run)))) == 1:
        return {}
    local = run_medians(signals["local"], run)[1].max(axis=0)
    # The worst of a large map's many windows is high by chance, and no drift multiplies that.
    local += (wider - 1) * np.minimum(local, CHANCE_PULL)
    return {
        "shape": wider * found["shape"],
        "local": np.maximum(found["local"], local),
        "novelty": found["novelty"] * (1 + wider / runs),
    }


def outliers(signals: Mapping[str, Floats], least: Mapping[str, Doubles]) -> np.ndarray:
    """The rows of unlabelled data in which a signal lies far beyond the bulk."""
    far = [
        values
        > np.maximum(
            OUTLIER * np.quantile(values, 0.8, axis=0), (2 if name in SQUARED else 1.5) * least[name]
        )
        for name, values in signals.items()
        if name in least
    ]
    return np.asarray(np.any(far, axis=(0, 2)))
