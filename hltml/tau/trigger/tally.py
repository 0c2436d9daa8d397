"""The histograms of a trigger study, filled chunk by chunk so that memory stays flat."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hltml.tau.trigger.events import TRUE_PRONGS, TRUE_PT, EventReader, Events
from hltml.tau.trigger.settings import TriggerSettings
from nn_core.metrics import Histogram, score_edges
from samples.tau.labelled import Sample
from tauid.chains import STEPS, Chain, Doubles, Mask, Taus, ranked
from tauid.identifier import Choice
from tauid.layout import CLASSES, PILEUP, PRONGS, PT, ProngClass
from tauid.trigger import ISOLATION_TRACKS, Trigger
from training.reweighting import Reweighting, spectrum

#: A histogram's name: what it holds, whether of signal, and then whatever else tells it from the others.
Key = tuple[object, ...]
Tally = dict[Key, Histogram]
Entries = Iterator[tuple[Key, Histogram]]

PT_EDGES = np.array([20, 25, 30, 40, 50, 70, 100, 150, 250, 500, 1000, 7000.0])
PILEUP_EDGES = np.linspace(0, 300, 31)
RESPONSE_EDGES = np.linspace(0, 2, 401)
THRESHOLD_EDGES = np.geomspace(10, 1000, 101)
#: Of the true pT over the threshold.
TURN_ON_EDGES = np.array([0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.2, 1.3, 1.45, 1.6, 2, 2.5, 3.2, 4])
#: A chain fires at the last of these that its margin reaches; the one just above 1 is its working point.
MARGIN_EDGES = np.union1d(np.geomspace(1e-3, 1e3, 2400), [0, np.nextafter(1, 2)])
_ONE_BIN = np.array([0.5, 1.5])


@dataclass(frozen=True)
class Counter:
    """The tasks of the two passes: first the pT spectra, then, given their `factors`, everything else."""

    trigger: Trigger
    settings: TriggerSettings
    read: EventReader
    factors: Mapping[ProngClass, Reweighting] | None = None

    @property
    def identifiers(self) -> tuple[Choice, ...]:
        return self.trigger.identifier.card.identifiers

    def spectra(self, sample: Sample) -> Tally:
        scale = self.trigger.energy_scale
        events = self.read(sample, [ISOLATION_TRACKS, *(scale.variables if scale else ())])
        columns, pt = events.candidates.columns, self.trigger.calibrated_pt(events.candidates)
        unscored = Taus(pt, columns[PRONGS], columns[ISOLATION_TRACKS], np.full(len(pt), np.nan, np.float32))
        return {
            ("spectrum", sample.signal, prongs): spectrum(
                columns[PT][rows], events.weight[events.event[rows]]
            )
            for prongs, rows in self._to_identify(events, unscored).items()
        }

    def everything(self, sample: Sample) -> Tally:
        events = self.read(sample, self.trigger.variables, [PILEUP])
        identifier = self.trigger.identifier
        taus = {
            choice: replace(self.trigger, identifier=replace(identifier, identifier=choice)).taus(
                events.candidates
            )
            for choice in self.identifiers
        }
        best = taus[self.identifiers[0]]
        broken = np.isnan(best.pt + best.flat_score)[events.used]
        entries = [
            (("weight", sample.signal), Histogram.of([1], _ONE_BIN, [events.total_weight])),
            (("unscored", sample.signal), Histogram.of(broken, _ONE_BIN)),
            *self._scores(sample.signal, events, taus),
        ]
        for name, chain in self.trigger.chains.items():
            # One tau is a unit of its own for a chain that needs no other.
            alone = sample.signal and len(chain.thresholds) == 1
            entries += self._chain(name, chain, sample.signal, _each_alone(events) if alone else events, taus)
        if sample.signal:
            entries += [*self._recovery(events, best), *_response(events, best)]
        return dict(entries)

    def _to_identify(self, events: Events, taus: Taus) -> dict[ProngClass, Mask]:
        """By class, the candidates that reach the identification of the lowest leg."""
        leg = self.settings.lowest
        reach = events.used & (taus.pt > leg.thresholds[0]) & leg.track_cuts(taus)[1]
        return {prongs: reach & (taus.prong_class == index) for index, prongs in enumerate(CLASSES)}

    def _scores(self, signal: bool, events: Events, taus: Mapping[Choice, Taus]) -> Entries:
        assert self.factors is not None
        for prongs, rows in self._to_identify(events, taus[self.identifiers[0]]).items():
            weight = events.weight[events.event[rows]]
            if signal:
                weight = weight * self.factors[prongs](events.candidates.columns[PT][rows])
            cuts = 1 - np.array(self.trigger.identifier.card.efficiencies[prongs])
            for choice, scored in taus.items():
                edges = np.union1d(score_edges(), cuts)
                yield (
                    ("flat_score", signal, prongs, choice),
                    Histogram.of(scored.flat_score[rows], edges, weight),
                )

    def _chain(
        self, name: str, chain: Chain, signal: bool, events: Events, taus: Mapping[Choice, Taus]
    ) -> Entries:
        event, count, weight = events.event, len(events.weight), events.weight
        legs, card = len(chain.thresholds), self.trigger.identifier.card
        true_pt = [ranked(events.true_pt, event, count, rank) for rank in range(legs)]
        on_plateau = [
            pt > self.settings.plateau * low for pt, low in zip(true_pt, chain.thresholds, strict=True)
        ]
        counted = np.all(on_plateau, axis=0) if signal else np.ones(count, np.bool_)
        # For the turn-on of the last leg, only the others need be on their plateaus.
        places = {
            "turn_on": (true_pt[-1] / chain.thresholds[-1], TURN_ON_EDGES, np.all(on_plateau[:-1], axis=0))
        }
        if PILEUP in events.candidates.columns:
            mu = ranked(events.candidates.columns[PILEUP].astype(np.float64), event, count, 0)
            places["mu"] = (mu, PILEUP_EDGES, counted)

        for variant in self.settings.variants(chain, self.identifiers):
            cuts, own = chain.model_copy(update={"min_tracks": variant.min_tracks}), taus[variant.identifier]
            pt, margin = np.where(events.used, own.pt, np.nan), cuts.margin(own, card)
            decision = cuts.event_margin(pt, margin, event, count)
            yield (
                ("margin", signal, name, variant),
                Histogram.of(decision[counted], MARGIN_EDGES, weight[counted]),
            )
            for step, passes in zip(STEPS, (events.used, *cuts.track_cuts(own), margin > 1), strict=True):
                fired = cuts.fires(pt, passes, event, count)[counted]
                yield ("step", signal, name, variant, step), Histogram.of(fired, _ONE_BIN, weight[counted])
            if signal:
                for axis, (values, edges, rows) in places.items():
                    yield (axis, signal, name), Histogram.of(values, edges, weight * rows)
                    yield (
                        (axis, signal, name, variant),
                        Histogram.of(values, edges, weight * rows * (decision > 1)),
                    )
            else:
                yield (
                    ("threshold", signal, name, variant),
                    _thresholds(chain, np.where(margin > 1, pt, np.nan), events),
                )
        if not signal:
            yield ("threshold", signal, name), _thresholds(chain, pt, events)

    def _recovery(self, events: Events, taus: Taus) -> Entries:
        """The true taus on the plateau of the lowest leg, and those that pass it with 0, 2 or any tracks."""
        leg, columns = self.settings.lowest.model_copy(update={"min_tracks": 0}), events.candidates.columns
        weight = events.weight[events.event] * (events.true_pt > self.settings.plateau * leg.thresholds[0])
        passes = (taus.pt > leg.thresholds[0]) & (leg.margin(taus, self.trigger.identifier.card) > 1)
        truth = {n: columns[TRUE_PRONGS] == n for n in (1, 3)} if TRUE_PRONGS in columns else {0: events.used}
        places = {"pt": (events.true_pt, PT_EDGES)} | (
            {"mu": (columns[PILEUP], PILEUP_EDGES)} if PILEUP in columns else {}
        )
        groups = {"all": events.used, "any_tracks": passes}
        groups |= {
            "no_track": passes & (taus.core_tracks == 0),
            "two_tracks": passes & (taus.core_tracks == 2),
        }
        for prongs, true in truth.items():
            for axis, (values, edges) in places.items():
                for group, rows in groups.items():
                    yield (
                        ("recovery", True, prongs, axis, group),
                        Histogram.of(values, edges, weight * true * rows),
                    )


def _each_alone(events: Events) -> Events:
    return replace(events, event=np.arange(len(events.event)), weight=events.weight[events.event])


def _thresholds(chain: Chain, pt: Doubles, events: Events) -> Histogram:
    """The highest threshold of the last leg at which each event fires, the other legs moving with it."""
    count, last = len(events.weight), chain.thresholds[-1]
    legs = [ranked(pt, events.event, count, rank) - (low - last) for rank, low in enumerate(chain.thresholds)]
    return Histogram.of(np.min(legs, axis=0), THRESHOLD_EDGES, events.weight)


def _response(events: Events, taus: Taus) -> Entries:
    """The measured over the true pT, in bins of the latter."""
    if TRUE_PT not in events.candidates.columns:
        return
    true_pt = events.true_pt
    for stage, pt in (("raw", events.candidates.columns[PT] / 1000), ("calibrated", taus.pt)):
        for index in range(len(PT_EDGES) - 1):
            rows = (true_pt >= PT_EDGES[index]) & (true_pt < PT_EDGES[index + 1])
            response = Histogram.of(
                pt[rows] / true_pt[rows], RESPONSE_EDGES, events.weight[events.event[rows]]
            )
            yield ("response", True, stage, index), response
