"""Efficiency and rejection, with errors, from the histograms of an evaluation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.metrics import Estimate, Histogram, Roc, binned_efficiency
from nn_core.stats.jackknife import jackknife
from nn_core.stats.tally import Tally
from tauid import working_points
from tauid.identifier import Choice
from tauid.layout import Decider, ProngClass
from tauid.validation.tally import AXES, Key

# A bin that is worth fewer says nothing about flatness, and at either end it would set the scale of a plot.
_LEAST_TAUS = 8


@dataclass(frozen=True)
class Trend:
    """A working point in the bins of a variable, and how far its efficiency is from being flat."""

    edges: NDArray[np.float64]
    efficiency: Estimate
    rejection: Estimate
    chi2: float
    degrees_of_freedom: int


@dataclass(frozen=True)
class Point:
    """One working point of one identifier.

    Attributes
    ----------
    efficiency, rejection : of the model's own cut
    rejection_at_target : of the cut that gives exactly the `target` on this sample
    against : by ``pt`` (GeV), ``eta`` and ``mu``, as far as the files have them
    """

    target: float
    efficiency: Estimate
    rejection: Estimate
    rejection_at_target: Estimate
    against: dict[str, Trend]


@dataclass(frozen=True)
class ClassPerformance:
    """One prong class.

    Attributes
    ----------
    candidates : for signal and background, how many each identifier decided on
    auc, points : by identifier, and then by working point
    gain : by working point, the network's rejection over the BDT's at the target efficiency. Both see the
        same candidates, so its error is from a jackknife over events.
    """

    candidates: dict[str, dict[str, int]]
    auc: dict[Choice, Estimate]
    points: dict[Choice, dict[str, Point]]
    gain: dict[str, Estimate]


def roc(tally: Tally[Key], prongs: ProngClass, identifier: Choice, without: int | None = None) -> Roc:
    """The curve of the flat score, which is what the working points cut on."""
    return Roc(
        *(tally.without(Key(prongs, signal, "flat_score", identifier), without) for signal in (True, False))
    )


def gains(tally: Tally[Key], prongs: ProngClass, efficiencies: ArrayLike) -> Estimate:
    """The network's rejection over the BDT's, with paired errors."""

    def ratio(without: int | None) -> NDArray[np.float64]:
        network, bdt = roc(tally, prongs, "network", without), roc(tally, prongs, "bdt", without)
        return (network.rejection_at(efficiencies) / bdt.rejection_at(efficiencies)).value

    return jackknife(ratio, range(tally.groups))


def measure(
    tally: Tally[Key], prongs: ProngClass, identifiers: tuple[Choice, ...], targets: list[float]
) -> ClassPerformance:
    """Work out the performance of a class, whose working points aim at the efficiencies `targets`."""
    points = {
        choice: {
            name: _point(tally, Key(prongs, True, "pt", choice, name), target, roc(tally, prongs, choice))
            for name, target in zip(working_points.NAMES, targets, strict=True)
        }
        for choice in identifiers
    }
    decided = {
        kind: {d.name.lower(): int(tally[Key(prongs, signal, "decided")].sumw[1 + d]) for d in Decider}
        for kind, signal in (("signal", True), ("background", False))
    }

    gain = {}
    if len(identifiers) > 1:
        ratios = gains(tally, prongs, targets)
        gain = {name: ratios[index] for index, name in enumerate(working_points.NAMES)}
    return ClassPerformance(decided, {c: roc(tally, prongs, c).auc() for c in identifiers}, points, gain)


def _point(tally: Tally[Key], key: Key, target: float, curve: Roc) -> Point:
    def passed_and_all(signal: bool, variable: str) -> tuple[Histogram, Histogram]:
        return tally[key._replace(signal=signal, quantity=variable)], tally[Key(key.prongs, signal, variable)]

    in_both = [
        name for name in AXES if all(Key(key.prongs, signal, name) in tally for signal in (True, False))
    ]
    against = {name: _trend(*passed_and_all(True, name), *passed_and_all(False, name)) for name in in_both}
    efficiency, mistag = (Histogram.share_of(*passed_and_all(signal, "pt")) for signal in (True, False))
    # Where exactly the target is reached is itself uncertain, by the statistics of the taus.
    rejection = curve.rejection_at(np.clip(target + efficiency.error * np.array([-1, 0, 1]), 0, 1))
    with np.errstate(invalid="ignore"):
        error = np.hypot(rejection.error[1], (rejection.value[0] - rejection.value[2]) / 2)
    return Point(target, efficiency, mistag.inverse(), Estimate(rejection.value[1], error), against)


def _trend(taus_passed: Histogram, taus: Histogram, jets_passed: Histogram, jets: Histogram) -> Trend:
    weight, squares = taus.sumw[1:-1], taus.sumw2[1:-1]
    filled = np.flatnonzero(weight > np.sqrt(_LEAST_TAUS * squares))
    shown = filled if len(filled) > 1 else np.flatnonzero(weight > 0)
    first, last = (shown[0], shown[-1] + 1) if len(shown) else (0, len(weight))
    efficiency = binned_efficiency(taus_passed, taus)
    # The variance is that of a flat efficiency: a bin's own estimate of it vanishes where all pass.
    mean = taus_passed.total / taus.total
    variance = mean * (1 - mean) * squares[filled] / weight[filled] ** 2
    chi2 = np.sum((efficiency.value[filled] - mean) ** 2 / variance) if 0 < mean < 1 else 0.0
    rejection = binned_efficiency(jets_passed, jets).inverse()
    edges = taus.edges[first : last + 1]
    return Trend(edges, efficiency[first:last], rejection[first:last], float(chi2), max(len(filled) - 1, 0))
