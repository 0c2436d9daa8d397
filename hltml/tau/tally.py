"""The histograms that an evaluation needs, filled chunk by chunk so that memory stays flat."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nn_core.metrics import Histogram, score_edges
from samples.io.reader import Source
from samples.tau.labelled import Labelled, Sample, Selection, read_labelled
from tauid import working_points
from tauid.identifier import Identifier
from tauid.layout import CLASSES, ETA, PILEUP, PT, Decider, ProngClass
from training.reweighting import Reweighting, spectrum
from training.splits import Part, Split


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


Tally = dict[Key, Histogram]
Name = TypeVar("Name")


def added(tallies: Iterable[Mapping[Name, Histogram]]) -> dict[Name, Histogram]:
    """The sum of the tallies of all chunks."""
    total: dict[Name, Histogram] = {}
    for tally in tallies:
        for key, histogram in tally.items():
            total[key] = total[key] + histogram if key in total else histogram
    return total


@dataclass(frozen=True)
class Counter:
    """The tasks of the two passes: first the pT spectra, then, given their `factors`, everything else."""

    identifier: Identifier
    selection: Selection
    trained_on: tuple[Source, ...]
    factors: Mapping[tuple[ProngClass, bool], Reweighting] | None = None

    def spectra(self, sample: Sample) -> Tally:
        labelled = read_labelled(sample, self.selection)
        pt = labelled.candidates.columns[PT]
        tally = {}
        for prongs, rows in self._classes(sample, labelled).items():
            tally[Key(prongs, sample.signal, "spectrum")] = spectrum(pt[rows], labelled.weight[rows])
        return tally

    def performance(self, sample: Sample) -> Tally:
        assert self.factors is not None
        identifiers = self.identifier.card.identifiers
        against = [axis.variable for axis in AXES.values()]
        labelled = read_labelled(sample, self.selection, self.identifier.variables, against)
        columns = labelled.candidates.columns
        scores = {c: replace(self.identifier, identifier=c).scores(labelled.candidates) for c in identifiers}
        tally = {}
        for prongs, rows in self._classes(sample, labelled).items():
            weight = labelled.weight[rows] * self.factors[prongs, sample.signal](columns[PT][rows])
            places = {
                name: columns[a.variable][rows] * a.unit for name, a in AXES.items() if a.variable in columns
            }
            key = Key(prongs, sample.signal, "")
            decided = scores[identifiers[0]]["identifier"][rows]
            tally[key._replace(quantity="decided")] = Histogram.of(decided, np.arange(len(Decider) + 1.0))
            for name, values in places.items():
                tally[key._replace(quantity=name)] = Histogram.of(values, AXES[name].edges, weight)
            for choice, table in scores.items():
                key = key._replace(identifier=choice)
                for quantity, edges in (("score", SHAPE_EDGES), ("flat_score", score_edges())):
                    tally[key._replace(quantity=quantity)] = Histogram.of(
                        table[quantity][rows], edges, weight
                    )
                for point in working_points.NAMES:
                    passed = table[f"pass_{point}"][rows]
                    for name, values in places.items():
                        histogram = Histogram.of(values[passed], AXES[name].edges, weight[passed])
                        tally[key._replace(quantity=name, point=point)] = histogram
        return tally

    def _classes(self, sample: Sample, labelled: Labelled) -> dict[ProngClass, NDArray[np.intp]]:
        """The rows to count. Of a file that the model was trained on, those are only its test events."""
        chosen = labelled.chosen
        if sample.chunk.source in self.trained_on:
            chosen = chosen & (Split(**self.identifier.card.split).parts(labelled.event) == Part.TEST)
        category = labelled.candidates.prong_class
        return {prongs: np.flatnonzero(chosen & (category == index)) for index, prongs in enumerate(CLASSES)}
