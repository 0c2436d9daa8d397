"""Purity, efficiency and the shapes of every stage, from sums that add up over the chunks of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from flavtag.events import LIGHT, UNKNOWN, B, C, Events, Floats, Integers, Jets, flavours
from flavtag.results import TAGS, Tagged
from flavtag.validation.stages import OBSERVABLES, observe
from nn_core.metrics import Estimate, Histogram, Roc, fraction, score_edges
from nn_core.stats.tally import Tally

FLAVOURS = {"b": B, "c": C, "light": LIGHT, "unlabelled": UNKNOWN}
LABELLED = ("b", "c", "light")
CLASSES = {"btag": ("b", ("c", "light")), "ctag": ("c", ("b", "light")), "bctag": ("c", ("b",))}
"""The signal and the backgrounds of each tag. The bc tag picks charm where only b competes."""

WORKING_POINTS = {"btag": (0.5, 0.6, 0.7, 0.8, 0.9), "ctag": (0.3, 0.4, 0.5, 0.6), "bctag": (0.5, 0.7, 0.9)}
"""The efficiencies at which tables are given."""

_SCORE_EDGES = score_edges(800)


@dataclass(frozen=True)
class Selection:
    """Which jets to count, and how.

    Attributes
    ----------
    weight : (events,)
    group : (events,)
        From 0 to ``groups - 1``, or -1 to leave the event out. Groups serve to estimate errors.
    max_cos_theta
        Jets closer to the beams are left out.
    trained_on : (events,), optional
        These events count in the shapes, but not in the purities, which they would flatter.
    """

    weight: Floats
    group: Integers
    groups: int = 1
    max_cos_theta: float = 1.0
    trained_on: NDArray[np.bool_] | None = None

    def counts(self, jets: Jets) -> NDArray[np.bool_]:
        """Which jets are counted."""
        chosen = ((self.group >= 0) & np.isfinite(self.weight))[jets.event]
        return np.asarray(chosen & ~(np.abs(jets.cos_theta) > self.max_cos_theta))


@dataclass(frozen=True, eq=False)
class JetTally:
    """All that a report needs to know of a sample. Its size does not depend on the sample's.

    Attributes
    ----------
    histograms
        By name and flavour. The names are those of `OBSERVABLES` and, in bins fine enough for curves,
        ``btag curve`` and so on. There a jet that could not be tagged counts, and passes no cut.
    jets : (flavours,)
        How many were counted, without weights.
    untagged
        How many of those jets could not be tagged.
    weightless
        How many more were left out because their event's weight is not finite.
    """

    histograms: Tally[tuple[str, str]]
    jets: NDArray[np.int64]
    untagged: int
    weightless: int

    @classmethod
    def of(
        cls, events: Events, tagged: Tagged, selection: Selection | None = None, stored: bool = False
    ) -> "JetTally":
        """Count the tagged jets of some events; by default all of them, with weight 1. See `observe`."""
        selection = selection or Selection(np.ones(len(events)), np.zeros(len(events), np.int64))
        event = events.jets.event
        truth = np.full(len(event), UNKNOWN) if events.jets.flavour is None else flavours(events.jets.flavour)
        flavour = np.equal.outer(truth, list(FLAVOURS.values())).argmax(axis=1)
        weight, group = selection.weight[event], selection.group[event].astype(np.int64)
        counted = selection.counts(events.jets)
        histograms: Tally[tuple[str, str]] = Tally(selection.groups)

        def fill(name: str, values: Floats | Integers, edges: NDArray[np.float64], jet: Integers) -> None:
            inside = np.clip(values.astype(np.float64), edges[0], edges[-2])
            for index, label in enumerate(FLAVOURS):
                rows = np.flatnonzero((counted & (flavour == index))[jet])
                histograms.fill((name, label), inside[rows], edges, weight[jet[rows]], group[jet[rows]])

        for name, (values, jet) in observe(events, tagged, stored).items():
            fill(name, values[~np.isnan(values)], OBSERVABLES[name].edges, jet[~np.isnan(values)])
        fair = np.arange(len(event))
        if selection.trained_on is not None:
            fair = fair[~selection.trained_on[event]]
        for tag, score in zip(TAGS, tagged.tags[fair].T, strict=True):
            fill(f"{tag} curve", score, _SCORE_EDGES, fair)
        untagged = int(tagged.untagged[counted].sum())
        weightless = int(np.count_nonzero((group >= 0) & ~np.isfinite(weight)))
        return cls(histograms, np.bincount(flavour[counted], minlength=len(FLAVOURS)), untagged, weightless)

    def __add__(self, other: "JetTally") -> "JetTally":
        lost = self.untagged + other.untagged, self.weightless + other.weightless
        return JetTally(Tally.sum((self.histograms, other.histograms)), self.jets + other.jets, *lost)

    def histogram(self, name: str, flavours: Sequence[str], without: int | None = None) -> Histogram:
        """The jets of these flavours together, from all groups of events or from all but one."""
        return reduce(add, (self.histograms.without((name, flavour), without) for flavour in flavours))

    @property
    def counts(self) -> dict[str, int]:
        """The jets of each of `FLAVOURS`."""
        return dict(zip(FLAVOURS, self.jets.tolist(), strict=True))

    @property
    def losses(self) -> str:
        """In words, the jets that could not be used as the others were."""
        weightless = (
            f", and {self.weightless:,} are left out for want of a finite weight" if self.weightless else ""
        )
        return f"{self.untagged:,} jets could not be tagged{weightless}"

    @property
    def labelled(self) -> tuple[str, ...]:
        """The true flavours of which the sample has jets with some weight."""
        return tuple(name for name in LABELLED if self.histogram("n_tracks", (name,)).total > 0)

    @property
    def judged_tags(self) -> list[str]:
        """The tags that have both signal and background, in events that the model was not trained on."""
        present = {name for name in LABELLED if self.histograms["btag curve", name].total > 0}
        return [tag for tag, (signal, rest) in CLASSES.items() if signal in present and present & set(rest)]

    def roc(self, tag: str, background: str | None = None, without: int | None = None) -> Roc:
        """A tag's signal against one background, or against all of its own as the sample mixes them."""
        signal, backgrounds = CLASSES[tag]
        against = backgrounds if background is None else (background,)
        return Roc(*(self.histogram(f"{tag} curve", names, without) for names in ((signal,), against)))

    def vertex_shares(self, flavour: str) -> Estimate:
        """The shares of a flavour's jets that have one, two, and three or more vertices."""
        counts = self.histogram("NumVertices", (flavour,))
        sumw, sumw2 = (np.add.reduceat(sums, [1, 2, 3]) for sums in (counts.sumw, counts.sumw2))
        return fraction(sumw, sumw2, sumw.sum(), sumw2.sum())
