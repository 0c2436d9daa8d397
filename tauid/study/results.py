"""The figures of a trigger study, from its histograms."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from nn_core import InputError
from nn_core.metrics import Estimate, Histogram, Roc, fraction, weighted_quantile
from nn_core.stats.jackknife import jackknife
from nn_core.stats.triggers import Curve, efficiency_curve, rate_curve, rate_of
from tauid import working_points
from tauid.chains import STEPS, Chain, Doubles
from tauid.checks import far_out_note
from tauid.layout import CLASSES, ProngClass
from tauid.study.settings import StudySettings, Variant
from tauid.study.tally import PT_EDGES, Counts
from tauid.trigger import Trigger

# Fewer effective entries than this give no response worth showing.
_FEWEST_FOR_RESPONSE = 30
_ONE_SIGMA = (0.15865, 0.5, 0.84135)


@dataclass(frozen=True)
class VariantResult:
    """A chain with one identifier and one track rule. Rates are in Hz, or shares of the background events.

    Attributes
    ----------
    cut_flow : the efficiency and the rate after each step
    efficiency_at_equal_rate : with the identification moved until the rate is the reference's
    gain : that minus the reference's efficiency. Both see the same events, so its error is from a jackknife.
    rates : with the threshold of the last leg at each edge
    """

    variant: Variant
    efficiency: Estimate
    rate: Estimate
    efficiency_at_equal_rate: Estimate
    gain: Estimate
    cut_flow: dict[str, tuple[Estimate, Estimate]]
    turn_on: Curve
    against_pileup: Curve | None
    rates: Curve


@dataclass(frozen=True)
class ChainResult:
    """The reference comes first among the variants, and the chain as it is set last."""

    variants: list[VariantResult]
    rates_without_cuts: Curve


@dataclass(frozen=True)
class SameRejection:
    """The network's working point with the rejection of one of the BDT's: ``flat_score > cut``."""

    rejection: Estimate
    bdt_efficiency: Estimate
    network_efficiency: Estimate
    gain: Estimate
    cut: float


@dataclass(frozen=True)
class Recovery:
    """The share of some true taus that pass: with any number of tracks, with none, and with two."""

    overall: dict[str, Estimate]
    against: dict[str, dict[str, Curve]]


@dataclass(frozen=True)
class Response:
    """The median of measured over true pT, and half the central 68% over that median."""

    median: Curve
    resolution: Curve


@dataclass(frozen=True)
class Study:
    """All figures of ``hltml tau trigger``. ``rate_unit`` is ``Hz`` or ``relative``."""

    rate_unit: str
    chains: dict[str, ChainResult]
    same_rejection: dict[ProngClass, dict[str, SameRejection]]
    recovery: dict[int, Recovery]
    response: dict[str, Response]
    notes: list[str]


def _passing(histogram: Histogram) -> Estimate:
    """The share of a histogram of booleans that is true."""
    return fraction(histogram.sumw[1], histogram.sumw2[1], histogram.total, histogram.sumw2.sum())


def _efficiency_at(roc: Roc, mistag: Estimate) -> Estimate:
    """The efficiency at a mistag rate that is itself uncertain."""
    middle = roc.efficiency_at(mistag.value)
    shifted = roc.efficiency_at(np.maximum(mistag.value + np.array([-1, 1]) * mistag.error, 0)).value
    moves = np.abs(shifted - middle.value)
    from_background = moves[np.isfinite(moves)].mean() if np.isfinite(moves).any() else np.nan
    return Estimate(middle.value, np.hypot(middle.error, from_background)).as_share()


def measure_chain(
    tally: Counts, name: str, chain: Chain, variants: list[Variant], per_weight: float
) -> ChainResult:
    """``per_weight`` is the rate that a background event of weight 1 stands for."""

    def rates(*key: object) -> Curve:
        return rate_curve(tally["threshold", False, name, *key], per_weight)

    def step(variant: Variant, which: str) -> tuple[Estimate, Estimate]:
        taus, jets = (tally["step", signal, name, variant, which] for signal in (True, False))
        return _passing(taus), rate_of(jets, per_weight)

    def against(axis: str, variant: Variant, scale: float = 1.0) -> Curve:
        return efficiency_curve(tally[axis, True, name, variant], tally[axis, True, name], scale)

    def margins(variant: Variant, without: int | None = None) -> Roc:
        return Roc(*(tally.without(("margin", signal, name, variant), without) for signal in (True, False)))

    def gain_of(variant: Variant, without: int | None) -> Doubles:
        keys = (("step", signal, name, variants[0], STEPS[-1]) for signal in (True, False))
        taus, jets = (_passing(tally.without(key, without)).value for key in keys)
        return margins(variant, without).efficiency_at(jets).value - taus

    reference_efficiency = step(variants[0], STEPS[-1])[0]
    reference_share = _passing(tally["step", False, name, variants[0], STEPS[-1]])
    results = []
    for variant in variants:
        flow = {which: step(variant, which) for which in STEPS}
        if variant == variants[0]:
            equal, gain = reference_efficiency, Estimate(0, 0)
        elif not reference_share.value > 0:
            equal = gain = Estimate(np.nan, np.nan)
        else:
            equal = _efficiency_at(margins(variant), reference_share)
            gain = jackknife(partial(gain_of, variant), range(tally.groups))
        pileup = against("mu", variant) if ("mu", True, name) in tally else None
        turn_on = against("turn_on", variant, chain.thresholds[-1])
        results.append(
            VariantResult(variant, *flow[STEPS[-1]], equal, gain, flow, turn_on, pileup, rates(variant))
        )
    return ChainResult(results, rates())


def same_rejection(tally: Counts, prongs: ProngClass, efficiencies: list[float]) -> dict[str, SameRejection]:
    """For each of the BDT's working points that lets some background through."""

    def curves(without: int | None) -> Iterator[Roc]:
        for choice in ("bdt", "network"):
            yield Roc(
                *(tally.without(("flat_score", signal, prongs, choice), without) for signal in (True, False))
            )

    def gains(without: int | None) -> Doubles:
        bdt, network = curves(without)
        return network.efficiency_at(bdt.mistag[places].value).value - bdt.efficiency[places].value

    bdt, network = curves(None)
    places = np.searchsorted(bdt.thresholds, 1 - np.array(efficiencies))
    gain, points = jackknife(gains, range(tally.groups)), {}
    for index, (name, at) in enumerate(zip(working_points.NAMES, places, strict=True)):
        mistag, old = bdt.mistag[at], bdt.efficiency[at]
        if mistag.value > 0 and np.isfinite(old.value):
            new = _efficiency_at(network, mistag)
            # With the roles swapped, this is the cut that keeps the same share of the jets.
            cut = float(Roc(network.background, network.signal).threshold_at(mistag.value))
            points[name] = SameRejection(mistag.inverse(), old, new, gain[index], cut)
    return points


def recovery(tally: Counts) -> dict[int, Recovery]:
    """By the true number of prongs; 0 stands for all taus of a sample that does not say."""
    found = {}
    for prongs in (0, 1, 3):
        overall, against = {}, defaultdict[str, dict[str, Curve]](dict)
        for axis, group in product(("pt", "mu"), ("any_tracks", "no_track", "two_tracks")):
            if (key := ("recovery", True, prongs, axis, group)) in tally:
                passed, everything = tally[key], tally[*key[:-1], "all"]
                overall[group], against[axis][group] = (
                    passed.share_of(everything),
                    efficiency_curve(passed, everything),
                )
        if overall:
            found[prongs] = Recovery(overall, dict(against))
    return found


def response(tally: Counts, stage: str) -> Response | None:
    """``stage`` is raw or calibrated. None without truth. The errors are those of a Gaussian response."""
    keys = [("response", True, stage, index) for index in range(len(PT_EDGES) - 1)]
    rows = {}
    for index, histogram in enumerate(tally[key] for key in keys if key in tally):
        if histogram.total**2 > _FEWEST_FOR_RESPONSE * histogram.sumw2.sum():
            places = np.concatenate([histogram.edges[:1], histogram.centres, histogram.edges[-1:]])
            low, median, high = weighted_quantile(places, _ONE_SIGMA, histogram.sumw)
            error = (high - low) / 2 * np.sqrt(histogram.sumw2.sum()) / histogram.total
            rows[index] = (median, 1.25 * error, (high - low) / 2 / median, 0.96 * error / median)
    if not rows:
        return None
    first, end = min(rows), max(rows) + 1
    table = np.array([rows.get(index, (np.nan,) * 4) for index in range(first, end)]).T
    edges = PT_EDGES[first : end + 1]
    return Response(Curve(edges, Estimate(*table[:2])), Curve(edges, Estimate(*table[2:])))


def measure(tally: Counts, trigger: Trigger, settings: StudySettings, notes: list[str]) -> Study:
    """All figures of a study. What the reader should know is added to `notes`."""
    card = trigger.identifier.card
    for signal, what in ((True, "true tau"), (False, "background candidate")):
        unscored = tally["unscored", signal]
        if not unscored.total:
            raise InputError(" ".join([f"there is no {what} to study.", *notes]))
        if unscored.sumw[1]:
            notes.append(
                f"{unscored.sumw[1]:,.0f} of {unscored.total:,.0f} {what}s could not be scored, and fail."
            )
    notes += far_out_note(tally["far_out", signal] for signal in (True, False))
    per_weight, identifiers = settings.per_weight(tally["weight", False].total, notes), card.identifiers
    stages = ("raw", "calibrated") if trigger.energy_scale else ("raw",)
    return Study(
        "Hz" if settings.hertz else "relative",
        {
            name: measure_chain(tally, name, chain, settings.variants(chain, identifiers), per_weight)
            for name, chain in settings.chains.items()
        },
        {
            p: same_rejection(tally, p, card.efficiencies[p])
            for p in CLASSES
            if len(trigger.identifier.choices(p)) > 1
        },
        recovery(tally),
        {stage: found for stage in stages if (found := response(tally, stage))},
        notes,
    )
