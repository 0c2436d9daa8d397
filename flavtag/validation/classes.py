"""How a tagger separates its classes, what passes its working points, and if vertex charges are right."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from flavtag.classes import is_signed
from flavtag.events import B, C, Floats, Jets
from flavtag.results import Tagged
from nn_core.metrics import Estimate, Roc, score_edges
from nn_core.stats.tally import FLAG_EDGES, Tally

_SCORE_EDGES = score_edges(1600)
# Each heavy quark's code, and the sign of its charge.
_QUARKS = {"b": (B, -1), "c": (C, 1)}


@dataclass(frozen=True)
class VertexCharge:
    """The share of a flavour's jets with a charged vertex, and the share of those with the quark's sign."""

    charged: Estimate
    right: Estimate


@dataclass(frozen=True, eq=False)
class ClassTally:
    """Sums over the jets of each of the classes `names`. They add up over the chunks of a sample."""

    names: tuple[str, ...]
    histograms: Tally[tuple[str, ...]]

    @classmethod
    def of(
        cls, names: Sequence[str], classes: NDArray[np.int8], jets: Jets, tagged: Tagged, weight: Floats
    ) -> "ClassTally":
        """`classes` index `names`. A jet of weight 0 does not count."""
        tally: Tally[tuple[str, ...]] = Tally()
        members = {name: np.flatnonzero((classes == k) & (weight != 0)) for k, name in enumerate(names)}
        for name, rows in members.items():
            tally.fill(("jets", name), np.ones(len(rows)), FLAG_EDGES)
            for point, passes in tagged.passes.items():
                tally.fill(("pass", point, name), passes[rows], FLAG_EDGES, weight[rows])
        for pair in permutations([name for name in names if name in tagged.probabilities], 2):
            for name in pair:
                signal, other = (
                    tagged.probabilities[each][members[name]].astype(np.float64) for each in pair
                )
                score = signal / (signal + other + 1e-300)
                tally.fill(("pair", *pair, name), score, _SCORE_EDGES, weight[members[name]])
        if jets.parton is not None and is_signed(jets):
            for (name, (code, sign)), charge in zip(
                _QUARKS.items(), tagged.reconstruction.vertex_charge.T, strict=True
            ):
                own = weight * (np.abs(jets.parton) == code)
                tally.fill(("charged", name), charge != 0, FLAG_EDGES, own)
                tally.fill(("right", name), sign * charge * jets.parton > 0, FLAG_EDGES, own * (charge != 0))
        return cls(tuple(names), tally)

    def __add__(self, other: "ClassTally") -> "ClassTally":
        return ClassTally(self.names, Tally.sum((self.histograms, other.histograms)))

    @property
    def counts(self) -> dict[str, int]:
        """The jets of each class that has some, without weights."""
        return {name: count for name in self.names if (count := round(self.histograms["jets", name].total))}

    def rocs(self) -> dict[str, dict[str, Roc]]:
        """By signal and background, the curve of a cut on p_signal / (p_signal + p_background)."""
        found: dict[str, dict[str, Roc]] = {}
        for pair in permutations(self.counts, 2):
            if ("pair", *pair, pair[0]) in self.histograms:
                sides = (self.histograms["pair", *pair, name] for name in pair)
                found.setdefault(pair[0], {})[pair[1]] = Roc(*sides)
        return found

    def passing(self, point: str) -> dict[str, Estimate]:
        """The share of each class that passes a working point."""
        return {name: self.histograms.share(("pass", point, name)) for name in self.counts}

    def vertex_charges(self) -> dict[str, VertexCharge]:
        """For b and c, if the truth has signs."""
        return {
            name: VertexCharge(*(self.histograms.share((kind, name)) for kind in ("charged", "right")))
            for name in _QUARKS
            if ("right", name) in self.histograms and self.histograms["right", name].total > 0
        }
