"""The limit of each signal, from its values in held-out good data. These have shape (n, h)."""

import warnings
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.kernels import CELLS, Floats
from datacert.runs import BLOCKS, Integers, eras
from datacert.scan.changes import BY_CHANCE
from datacert.spec import LASTING_RATE, Period
from nn_core.metrics import weighted_quantile

TAIL = 5
"""The fewest lumisections beyond a quantile that is read off the sample. Further out, it is extrapolated."""
ENOUGH_RUNS = 8
"""To say how well an autoencoder rebuilds the worst of good runs."""
MANY_RUNS = 30
MANY_LUMISECTIONS = 1000
MOST_MARGIN = 3
CHANCE_PULL = 8
"""About the largest squared pull that counting gives in a hundred bins."""
LEAST_LASTING = 40
"""A squared significance that counting alone gives a step or a sum in under one run of 1,000."""
LEAST_LASTING_NOVELTY = 0.5
OUTLIER = 4.0
"""Times a signal's 80th percentile: five standard deviations, for Gaussian noise."""
WORTH = {
    "shape": 2, "local": 3, "novelty": 1, "rate_jump": 2, "shape_jump": 1, "rate_stretch": 1,
    "bin_jump": 2, "stretch": 2, "known": 2,
}  # fmt: skip
"""Of tightening each limit by the same factor. The local test sees most kinds of fault, however long."""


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
    cells = np.minimum([histogram.binning.size for histogram in period.histograms], CELLS)

    def chance(trials: Doubles) -> Doubles:
        """The squared pull at which so many trials in each histogram cost a quarter of the loss."""
        tails = period.loss / 8 / len(cells) / trials
        return np.array([NormalDist().inv_cdf(tail) ** 2 - BY_CHANCE for tail in tails])

    return {
        "shape": 3 * one if period.score == "signals" else 1e-30 * one,
        "local": 14 * one,
        "novelty": 2 * one,
        "rate_jump": 3 * rate,
        "shape_jump": 3 * np.sqrt(noise),
        "rate_stretch": np.maximum(rate, 0.02),
        "bin_jump": chance(2 * cells),
        "stretch": chance(8 * cells),
        "summed": LEAST_LASTING * one,
        "known": np.full(1, 0.5),
        "balance": LASTING_RATE[0] * one,
        "lasting_rate": np.maximum(LASTING_RATE[0], 2 * rate),
        "lasting_shape": LEAST_LASTING * one,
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


def lasting_limits(
    signals: Mapping[str, Floats], least: Mapping[str, Doubles], run: Integers
) -> dict[str, Doubles]:
    """A false alarm of these costs much of a run, so they keep a margin.

    Those of the rates follow the bulk: a step that a person accepted must not excuse the next one.
    """
    balance = np.quantile(signals["balance"], 0.9, axis=0)
    rate = np.quantile(signals["rate_step"], 0.95, axis=0)
    # Steps are learnt from lumisections, and sums from runs.
    steps, sums = max(MANY_LUMISECTIONS / len(run), 1) ** 0.25, margin(len(np.unique(run))) ** 0.5
    return {
        "balance": np.maximum(3 * balance, least["balance"]),
        "lasting_rate": np.maximum(np.minimum(2 * rate, LASTING_RATE[1]), least["lasting_rate"]),
        "lasting_shape": steps * _beyond_runs(signals["lasting_shape"], least["lasting_shape"], run),
        "summed": sums * _beyond_runs(signals["summed"], least["summed"], run),
    }


def _beyond_runs(values: Floats, least: Doubles, run: Integers) -> Doubles:
    """Three times what ordinary runs reach, or more if some of the many histograms would often pass that."""

    def limit(rows: Floats) -> Doubles:
        return np.asarray(np.maximum(3 * np.quantile(rows, 0.95, axis=0), least))

    block, worst = eras(run, BLOCKS), np.empty(len(run))
    for held in (block == index for index in np.unique(block)):
        worst[held] = (values[held] / limit(values[~held])).max(axis=1)
    return limit(values) * max(1.5 * float(np.quantile(worst, 0.9)), 1)


def persistent_limit(period: Period, runs: int) -> Doubles:
    """On the level of the misfit, which is 1 at the limit for a single lumisection.

    Where the sums see each bin, they find what is weak and lasts, and this can keep a margin.
    """
    whole = [histogram.binning.size <= CELLS for histogram in period.histograms]
    return np.where(whole, 1.5 * margin(runs) ** 0.5, 1.0)


def lasting_novelty_limit(novelty: Doubles, run: Integers, luminosity: bool) -> Doubles:
    """On the level of the novelty, which is 1 at the limit for a single lumisection.

    Dead time and beam scans set that limit, and would hide a whole run that lies apart from the good ones.
    """
    numbers, starts, sizes = np.unique(run, return_index=True, return_counts=True)
    # A dependence on pile-up that is fitted to a few runs leaves them closer together than the next will be.
    most = 1 + (5 if luminosity else 2) / len(numbers)
    if len(numbers) < ENOUGH_RUNS:
        return np.full(novelty.shape[1], most)
    highest = np.array([np.quantile(part, 0.8, axis=0) for part in np.split(novelty, starts[1:])])
    furthest = np.quantile(np.repeat(highest, sizes, axis=0), 0.99, axis=0)
    return np.asarray(np.clip(1.6 * margin(len(numbers)) * furthest, LEAST_LASTING_NOVELTY, most))


def with_margins(
    found: Mapping[str, Doubles], signals: Mapping[str, Floats], run: Integers
) -> dict[str, Doubles]:
    """Wider limits, if there are few runs, on what varies between runs."""
    # A stretch flags many lumisections at once, so the sample knows its tail less well.
    # The jump of the moments grows with a run's entries, and says little that the jump of the bins does not.
    always = {name: 1.5 * found[name] for name in ("stretch", "shape_jump")}
    if (wider := margin(runs := len(np.unique(run)))) == 1:
        return always
    local = run_medians(signals["local"], run)[1].max(axis=0)
    # The worst of a large map's many windows is high by chance, and no drift multiplies that.
    local += (wider - 1) * np.minimum(local, CHANCE_PULL)
    return always | {
        "shape": wider * found["shape"],
        "local": np.maximum(found["local"], local),
        "novelty": found["novelty"] * (1 + wider / runs),
    }


def outliers(signals: Mapping[str, Floats], least: Mapping[str, Doubles]) -> np.ndarray:
    """The rows of unlabelled data in which a signal lies far beyond the bulk."""
    far = [
        values
        > np.maximum(
            OUTLIER * np.quantile(values, 0.8, axis=0), (2 if name == "local" else 1.5) * least[name]
        )
        for name, values in signals.items()
        if name in least
    ]
    return np.asarray(np.any(far, axis=(0, 2)))
