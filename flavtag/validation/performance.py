"""Purity, efficiency and the shapes of every stage, from sums that add up over the chunks of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.events import LIGHT, UNKNOWN, B, C, Events, Floats, Integers, flavours
from flavtag.results import TAGS, Tagged
from flavtag.validation.stages import OBSERVABLES, observe
from nn_core.metrics import Estimate, Histogram, Roc, fraction, score_edges

FLAVOURS = {"b": B, "c": C, "light": LIGHT, "unlabelled": UNKNOWN}
LABELLED = ("b", "c", "light")
CLASSES = {"btag": ("b", ("c", "light")), "ctag": ("c", ("b", "light")), "bctag": ("c", ("b",))}
"""The signal and the backgrounds of each tag. The bc tag picks charm where only b competes."""

_SCORE_EDGES = score_edges(800)


@dataclass(frozen=True, eq=False)
class Sums:
    """One histogram for each group of events and each of `FLAVOURS`.

    Attributes
    ----------
    weights : (2, groups, flavours, bins + 2)
        Sums of weights and of their squares, laid out as in `Histogram`.
    """

    edges: NDArray[np.float64]
    weights: NDArray[np.float64]

    def histogram(self, names: Sequence[str], without: int | None = None) -> Histogram:
        """These flavours together, from all groups or from all but one."""
        groups = self.weights[:, :, [list(FLAVOURS).index(name) for name in names]].sum(axis=2)
        sumw, sumw2 = (groups if without is None else np.delete(groups, without, axis=1)).sum(axis=1)
        return Histogram(self.edges, sumw, sumw2)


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


@dataclass(frozen=True, eq=False)
class Census:
    """All that a report needs to know of a sample. Its size does not depend on the sample's.

    Attributes
    ----------
    shapes
        By the names of `OBSERVABLES`.
    scores
        By tag, in bins fine enough for curves. A jet that could not be tagged counts, and passes no cut.
    jets : (flavours,)
        How many were counted, without weights.
    untagged
        How many of those jets could not be tagged.
    weightless
        How many more were left out because their event's weight is not finite.
    """

    shapes: dict[str, Sums]
    scores: dict[str, Sums]
    jets: NDArray[np.int64]
    untagged: int
    weightless: int

    @classmethod
    def of(cls, events: Events, tagged: Tagged, selection: Selection | None = None) -> "Census":
        """Count the tagged jets of some events; by default all of them, with weight 1."""
        selection = selection or Selection(np.ones(len(events)), np.zeros(len(events), np.int64))
        event = events.jets.event
        truth = np.full(len(event), UNKNOWN) if events.jets.flavour is None else flavours(events.jets.flavour)
        flavour = np.equal.outer(truth, list(FLAVOURS.values())).argmax(axis=1)
        weight, group = selection.weight[event], selection.group[event].astype(np.int64)
        counted = (
            (group >= 0) & np.isfinite(weight) & ~(np.abs(events.jets.cos_theta) > selection.max_cos_theta)
        )
        cell = group * len(FLAVOURS) + flavour

        def fill(edges: NDArray[np.float64], bins: Integers, jet: Integers) -> Sums:
            keep, shape = counted[jet], (selection.groups, len(FLAVOURS), len(edges) + 1)
            index, weights = (cell[jet] * shape[2] + bins)[keep], weight[jet[keep]]
            sums = [np.bincount(index, w, int(np.prod(shape))).reshape(shape) for w in (weights, weights**2)]
            return Sums(edges, np.array(sums, np.float64))

        shapes, scores = {}, {}
        for name, (values, jet) in observe(events, tagged).items():
            edges, known = OBSERVABLES[name].edges, ~np.isnan(values)
            shapes[name] = fill(edges, 1 + np.searchsorted(edges[1:-1], values[known], "right"), jet[known])
        fair = np.arange(len(event))
        if selection.trained_on is not None:
            fair = fair[~selection.trained_on[event]]
        for tag, score in zip(TAGS, tagged.tags[fair].T, strict=True):
            bins = np.where(np.isnan(score), 0, 1 + np.searchsorted(_SCORE_EDGES[1:-1], score, "right"))
            scores[tag] = fill(_SCORE_EDGES, bins, fair)
        untagged = int(np.isnan(tagged.tags[counted]).any(axis=1).sum())
        weightless = int(np.count_nonzero((group >= 0) & ~np.isfinite(weight)))
        return cls(
            shapes, scores, np.bincount(flavour[counted], minlength=len(FLAVOURS)), untagged, weightless
        )

    def __add__(self, other: "Census") -> "Census":
        def both(ours: dict[str, Sums], theirs: dict[str, Sums]) -> dict[str, Sums]:
            return {
                name: Sums(sums.edges, sums.weights + theirs[name].weights) for name, sums in ours.items()
            }

        shapes, scores = both(self.shapes, other.shapes), both(self.scores, other.scores)
        lost = self.untagged + other.untagged, self.weightless + other.weightless
        return Census(shapes, scores, self.jets + other.jets, *lost)

    @property
    def groups(self) -> int:
        """How many groups the events were dealt into."""
        return int(self.scores[TAGS[0]].weights.shape[1])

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
        return tuple(name for name in LABELLED if self.shapes["n_tracks"].histogram((name,)).total > 0)

    @property
    def judged(self) -> tuple[str, ...]:
        """Those that count in the curves, where events that the model was trained on do not."""
        return tuple(name for name in LABELLED if self.scores[TAGS[0]].histogram((name,)).total > 0)

    def roc(self, tag: str, background: str | None = None, without: int | None = None) -> Roc:
        """A tag's signal against one background, or against all of its own as the sample mixes them."""
        signal, backgrounds = CLASSES[tag]
        against = backgrounds if background is None else (background,)
        return Roc(*(self.scores[tag].histogram(names, without) for names in ((signal,), against)))

    def vertex_shares(self, flavour: str) -> Estimate:
        """The shares of a flavour's jets that have one, two, and three or more vertices."""
        counts = self.shapes["NumVertices"].histogram((flavour,))
        sumw, sumw2 = (np.add.reduceat(sums, [1, 2, 3]) for sums in (counts.sumw, counts.sumw2))
        return fraction(sumw, sumw2, sumw.sum(), sumw2.sum())
