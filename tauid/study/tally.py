"""The histograms of a trigger study, filled chunk by chunk so that memory stays flat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nn_core.metrics import score_edges
from nn_core.stats.jackknife import GROUPS
from nn_core.stats.reweighting import SPECTRUM_EDGES, Reweighting
from nn_core.stats.tally import FLAG_EDGES, Tally
from nn_core.stats.triggers import TURN_ON_EDGES, ranked, threshold_edges
from tauid.candidates import Candidates
from tauid.chains import STEPS, Chain, Doubles, Mask, Taus
from tauid.identifier import Choice
from tauid.layout import PILEUP, PRONGS, PT, TRUE_PRONGS, TRUE_PT, ProngClass
from tauid.study.settings import StudySettings
from tauid.trigger import Trigger, isolation_tracks

#: A histogram's name is what it holds, whether of signal, and then whatever else tells it from the others.
Counts = Tally[tuple[object, ...]]

PT_EDGES = np.array([20, 25, 30, 40, 50, 70, 100, 150, 250, 500, 1000, 7000.0])
PILEUP_EDGES = np.linspace(0, 300, 31)
RESPONSE_EDGES = np.linspace(0, 2, 401)
#: A chain fires at the last of these that its margin reaches; the one just above 1 is its working point.
MARGIN_EDGES = np.union1d(np.geomspace(1e-3, 1e3, 2400), [0, np.nextafter(1, 2)])


@dataclass(frozen=True)
class Events:
    """``n`` candidates in ``m`` events.

    Attributes
    ----------
    event : (n,) the index of each candidate's event
    used : (n,) in an event that counts and, in a signal file, matched to a true tau
    weight : (m,) 0 for an event that does not count
    group : (m,) for the jackknife
    total_weight : that of the chunk's events, with or without a candidate
    """

    signal: bool
    candidates: Candidates
    event: NDArray[np.intp]
    used: Mask
    weight: Doubles
    group: NDArray[np.int64]
    total_weight: float

    @property
    def true_pt(self) -> Doubles:
        """The visible pT in GeV; without truth, the candidate's own. NaN for a candidate that is not used."""
        columns = self.candidates.columns
        return np.where(self.used, columns.get(TRUE_PT, columns[PT]).astype(np.float64) / 1000, np.nan)


@dataclass(frozen=True)
class Counter:
    """The two passes over the events: first the pT spectra, then, given their factors, everything else."""

    trigger: Trigger
    settings: StudySettings

    def spectra(self, events: Events) -> Counts:
        columns, pt = events.candidates.columns, self.trigger.calibrated_pt(events.candidates)
        unscored = Taus(
            pt, columns[PRONGS], isolation_tracks(events.candidates), np.full(len(pt), np.nan, np.float32)
        )
        tally = Counts()
        for prongs, rows in self._to_identify(events, unscored).items():
            weight = events.weight[events.event[rows]]
            tally.fill(("spectrum", events.signal, prongs), columns[PT][rows], SPECTRUM_EDGES, weight)
        return tally

    def everything(self, factors: Mapping[ProngClass, Reweighting], events: Events) -> Counts:
        identifier, signal, tally = self.trigger.identifier, events.signal, Counts(GROUPS)
        taus = {
            choice: replace(self.trigger, identifier=replace(identifier, identifier=choice)).taus(
                events.candidates
            )
            for choice in identifier.card.identifiers
        }
        best = next(iter(taus.values()))
        tally.fill(("weight", signal), [1], FLAG_EDGES, [events.total_weight])
        tally.fill(("unscored", signal), np.isnan(best.pt + best.flat_score)[events.used], FLAG_EDGES)
        tally.fill(("far_out", signal), (best.far_out & events.used)[events.used], FLAG_EDGES)
        for prongs, rows in self._to_identify(events, best).items():
            weight = events.weight[events.event[rows]]
            if signal:
                weight = weight * factors[prongs](events.candidates.columns[PT][rows])
            edges = np.union1d(score_edges(), 1 - np.array(identifier.card.efficiencies[prongs]))
            for choice, scored in taus.items():
                key, group = ("flat_score", signal, prongs, choice), events.group[events.event[rows]]
                tally.fill(key, scored.flat_score[rows], edges, weight, group)
        for name, chain in self.trigger.chains.items():
            # One tau is a unit of its own for a chain that needs no other.
            alone = signal and len(chain.thresholds) == 1
            self._chain(tally, name, _each_alone(events) if alone else events, taus)
        if signal:
            self._recovery(tally, events, best)
        if signal and TRUE_PT in events.candidates.columns:
            _response(tally, events, best)
        return tally

    def _to_identify(self, events: Events, taus: Taus) -> dict[ProngClass, NDArray[np.intp]]:
        """By class, the candidates that reach the identification of the lowest leg."""
        leg = self.settings.lowest
        return events.candidates.by_class(
            events.used & (taus.pt > leg.thresholds[0]) & leg.track_cuts(taus)[1]
        )

    def _chain(self, tally: Counts, name: str, events: Events, taus: Mapping[Choice, Taus]) -> None:
        chain, card = self.trigger.chains[name], self.trigger.identifier.card
        signal, event, count, weight = events.signal, events.event, len(events.weight), events.weight
        true_pt = [ranked(events.true_pt, event, count, rank) for rank in range(len(chain.thresholds))]
        on_plateau = [
            pt > self.settings.plateau * low for pt, low in zip(true_pt, chain.thresholds, strict=True)
        ]
        counted = np.all(on_plateau, axis=0) if signal else np.ones(count, np.bool_)
        weighed, scan = (weight[counted], events.group[counted]), threshold_edges(chain.thresholds[-1])
        # For the turn-on of the last leg, only the others need be on their plateaus.
        places = {
            "turn_on": (true_pt[-1] / chain.thresholds[-1], TURN_ON_EDGES, np.all(on_plateau[:-1], axis=0))
        }
        if PILEUP in events.candidates.columns:
            mu = ranked(events.candidates.columns[PILEUP].astype(np.float64), event, count, 0)
            places["mu"] = (mu, PILEUP_EDGES, counted)
        for axis, (values, edges, rows) in places.items() if signal else ():
            tally.fill((axis, signal, name), values, edges, weight * rows)

        for variant in self.settings.variants(chain, card.identifiers):
            cuts, own = chain.model_copy(update={"min_tracks": variant.min_tracks}), taus[variant.identifier]
            pt, margin = np.where(events.used, own.pt, np.nan), cuts.margin(own, card)
            decision = cuts.event_margin(pt, margin, event, count, events.candidates.columns)
            tally.fill(("margin", signal, name, variant), decision[counted], MARGIN_EDGES, *weighed)
            for step, passes in zip(STEPS, (events.used, *cuts.track_cuts(own), margin > 1), strict=True):
                fired = cuts.fires(pt, passes, event, count, events.candidates.columns)[counted]
                tally.fill(("step", signal, name, variant, step), fired, FLAG_EDGES, *weighed)
            if signal:
                for axis, (values, edges, rows) in places.items():
                    tally.fill((axis, signal, name, variant), values, edges, weight * rows * (decision > 1))
            else:
                highest = _highest_threshold(chain, np.where(margin > 1, pt, np.nan), events)
                tally.fill(("threshold", signal, name, variant), highest, scan, weight)
        if not signal:
            tally.fill(("threshold", signal, name), _highest_threshold(chain, pt, events), scan, weight)

    def _recovery(self, tally: Counts, events: Events, taus: Taus) -> None:
        """The true taus on the plateau of the lowest leg, and those that pass it with 0, 2 or any tracks."""
        leg, columns = self.settings.lowest.model_copy(update={"min_tracks": 0}), events.candidates.columns
        weight = events.weight[events.event] * (events.true_pt > self.settings.plateau * leg.thresholds[0])
        passes = (taus.pt > leg.thresholds[0]) & (leg.margin(taus, self.trigger.identifier.card) > 1)
        truth = {n: columns[TRUE_PRONGS] == n for n in (1, 3)} if TRUE_PRONGS in columns else {0: events.used}
        places = {"pt": (events.true_pt, PT_EDGES)}
        if PILEUP in columns:
            places["mu"] = columns[PILEUP], PILEUP_EDGES
        groups = {
            "all": events.used,
            "any_tracks": passes,
            "no_track": passes & (taus.core_tracks == 0),
            "two_tracks": passes & (taus.core_tracks == 2),
        }
        for prongs, true in truth.items():
            for axis, (values, edges) in places.items():
                for group, rows in groups.items():
                    tally.fill(("recovery", True, prongs, axis, group), values, edges, weight * true * rows)


def _each_alone(events: Events) -> Events:
    own = events.event
    return replace(events, event=np.arange(len(own)), weight=events.weight[own], group=events.group[own])


def _highest_threshold(chain: Chain, pt: Doubles, events: Events) -> Doubles:
    """The highest threshold of the last leg at which each event fires, the other legs moving with it."""
    legs = [pt - (low - chain.thresholds[-1]) for low in chain.thresholds]
    return chain.weakest(legs, events.event, len(events.weight), events.candidates.columns)


def _response(tally: Counts, events: Events, taus: Taus) -> None:
    """The measured over the true pT, in bins of the latter."""
    true_pt, weight = events.true_pt, events.weight[events.event]
    for stage, pt in (("raw", events.candidates.columns[PT] / 1000), ("calibrated", taus.pt)):
        for index in range(len(PT_EDGES) - 1):
            rows = (true_pt >= PT_EDGES[index]) & (true_pt < PT_EDGES[index + 1])
            tally.fill(
                ("response", True, stage, index), pt[rows] / true_pt[rows], RESPONSE_EDGES, weight[rows]
            )
