"""The histograms that an evaluation needs, filled chunk by chunk so that memory stays flat."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.metrics import Doubles, score_edges
from nn_core.stats.jackknife import GROUPS, event_groups
from nn_core.stats.tally import FLAG_EDGES, Tally
from tauid import working_points
from tauid.candidates import Candidates
from tauid.identifier import Identifier
from tauid.layout import ETA, PILEUP, PT, Decider, ProngClass


@dataclass(frozen=True)
class Axis:
    """A variable to show performance against. `unit` turns the ntuple's values into those of `edges`."""

    variable: str
    edges: NDArray[np.float64]
    unit: float = 1.0


AXES = {
    "pt": Axis(
        PT, np.array([5, 10, 15, 20, 25, 30, 40, 50, 70, 100, 150, 250, 500, 1000, 2000, 7000.0]), 1e-3
    ),
    "eta": Axis(ETA, np.linspace(-5, 5, 21)),
    "mu": Axis(PILEUP, np.linspace(0, 300, 31)),
}
SHAPE_EDGES = np.linspace(0, 1, 41)


class Key(NamedTuple):
    """Names a histogram: of `quantity`, for one class and kind of candidate, perhaps past a working point."""

    prongs: ProngClass
    signal: bool
    quantity: str
    identifier: str = ""
    point: str = ""


def count(
    identifier: Identifier,
    candidates: Candidates,
    signal: bool,
    chosen: NDArray[np.bool_],
    weights: Doubles,
    event: NDArray[np.int64],
) -> Tally[Key]:
    """Score the candidates with each of the model's identifiers, and histogram the `chosen` ones."""
    columns, choices = candidates.columns, identifier.card.identifiers
    scores = {choice: replace(identifier, identifier=choice).scores(candidates) for choice in choices}
    tally: Tally[Key] = Tally(GROUPS)
    for prongs, rows in candidates.by_class(chosen).items():
        weight = weights[rows]
        places = {
            name: columns[a.variable][rows] * a.unit for name, a in AXES.items() if a.variable in columns
        }
        decided = scores[choices[0]]["identifier"][rows]
        tally.fill(Key(prongs, signal, "decided"), decided, np.arange(len(Decider) + 1.0))
        tally.fill(Key(prongs, signal, "far_out"), scores[choices[0]]["far_out"][rows], FLAG_EDGES)
        for name, values in places.items():
            tally.fill(Key(prongs, signal, name), values, AXES[name].edges, weight)
        for choice, table in scores.items():
            tally.fill(Key(prongs, signal, "score", choice), table["score"][rows], SHAPE_EDGES, weight)
            key, group = Key(prongs, signal, "flat_score", choice), event_groups(event[rows])
            tally.fill(key, table["flat_score"][rows], score_edges(), weight, group)
            for point in working_points.NAMES:
                passed = table[f"pass_{point}"][rows]
                for name, values in places.items():
                    key = Key(prongs, signal, name, choice, point)
                    tally.fill(key, values[passed], AXES[name].edges, weight[passed])
    return tally
