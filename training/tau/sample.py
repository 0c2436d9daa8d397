"""From ntuples to the labelled, weighted and split candidates of each prong class."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import Model, Ragged, ops
from nn_core.agreement import rows_of
from nn_core.stats import reweighting
from nn_core.stats.requirements import met
from samples.io.sources import naming
from samples.tau.labelled import Sample, read_labelled
from tauid.checks import Checks
from tauid.domains import Sentinels, domain, may_be_undefined, requirement
from tauid.features import REPEATED, model_inputs
from tauid.layout import CLASSES, INPUT_NAMES, PRONGS, PT, SCALARS, ProngClass, name_of
from training.cache import Cache, Table
from training.examples import Examples
from training.ranges import extremes, with_ranges
from training.seen import Seen
from training.sketch import Keys, lowest
from training.splits import Part
from training.tau.identity import candidate_keys
from training.tau.settings import TauSettings


@dataclass(frozen=True)
class Piece:
    """What one chunk adds: a table, ranges, sentinels, and its candidates' keys."""

    table: Table
    ranges: dict[str, NDArray[np.float32]]
    sentinels: set[tuple[ProngClass, str, float]]
    keys: Keys


@dataclass(frozen=True)
class Preparation:
    """The task that turns a chunk into a `Piece`, wherever chunks are run."""

    settings: TauSettings

    @cached_property
    def inputs(self) -> dict[str, ops.Input]:
        return model_inputs(self.settings.variables, networks=self.settings.network.kind != "none")

    @property
    def variables(self) -> list[str]:
        return [f"{group}.{name}" for group, node in self.inputs.items() for name in node.variables]

    @cached_property
    def _front(self) -> Model:
        """The identifier's own sorting, truncation and tests of what is usable."""
        scalar = self.inputs[SCALARS]
        # Whatever sentinel the sample has, the classifiers learn.
        every = {n: domain(SCALARS, n).sentinels for n in scalar.variables if may_be_undefined(n)}
        sentinels = dict.fromkeys(CLASSES, every)
        outputs: dict[str, ops.Node] = {node.name: node for node in self.inputs.values()}
        for prongs in CLASSES:
            for_network, for_bdt = self._reads(prongs)
            network = requirement(self.inputs, prongs, for_network, sentinels)
            outputs[prongs] = met([network, requirement({SCALARS: scalar}, prongs, for_bdt, sentinels)])
        return Model(outputs)

    def _reads(self, prongs: ProngClass) -> tuple[list[str], list[str]]:
        """The high-level variables of a class's network, and those of its BDT."""
        variables, held = self.settings.variables, self.inputs[SCALARS].variables
        network = [*variables.of_network(prongs), *variables.of_flattening, REPEATED]
        return [name for name in network if name in held], [
            *variables.of_forest(prongs),
            *variables.of_flattening,
        ]

    @cached_property
    def _checks(self) -> Checks:
        reads = {prongs: {name_of(PRONGS)}.union(*self._reads(prongs)) for prongs in CLASSES}
        return Checks.of(self.inputs, reads, {prongs: {} for prongs in CLASSES}).known()

    def __call__(self, sample: Sample) -> Piece:
        labelled = read_labelled(sample, self.settings.selection, self.variables)
        candidates, part = labelled.candidates, self.settings.split.parts(labelled.event)
        with naming(sample.chunk.source.path):
            self._checks.require_sound(candidates)
        results = self._front(candidates.inputs(self._front.inputs))
        kept = labelled.chosen & (part != Part.TEST)
        category, sentinels = candidates.prong_class, set()
        whole: Table = {name: results[name] for name in self._front.inputs} | {
            "signal": np.full(len(part), sample.signal),
            "prongs": category.astype(np.int8),
            "pt": candidates.columns[PT],
            "weight": labelled.weight,
            "part": part,
            "usable": np.any([results[prongs] > 0 for prongs in CLASSES], axis=0),
        }
        for index, prongs in enumerate(CLASSES):
            rows = np.flatnonzero(kept & (category == index))
            for name in filter(may_be_undefined, self.inputs[SCALARS].variables):
                found = domain(SCALARS, name).sentinels_in(candidates.columns[f"{SCALARS}.{name}"][rows])
                sentinels |= {(prongs, name, value) for value in found}
        ranges = {}
        for group, node in self.inputs.items():
            columns = zip(node.variables, rows_of(results[node.name][kept]).T, strict=True)
            measured = [np.where(domain(group, name).measured(x), x, np.nan) for name, x in columns]
            ranges[node.name] = extremes(np.column_stack(measured))
        keys = candidate_keys(labelled, self.settings.variables.for_bdt())
        return Piece(
            {name: column[kept] for name, column in whole.items()}, ranges, sentinels, lowest(keys[kept])
        )


@dataclass(frozen=True)
class ClassSample:
    """The training and validation candidates. Apart from `inputs`, arrays have shape (n,).

    Attributes
    ----------
    inputs : what the model takes, memory-mapped
    weight : the event weight, after pT reweighting
    for_trees, tempered : the same from a power of the event weight, with which the BDT and the network learn
    for_network, for_bdt : whether that classifier can use the candidate
    """

    inputs: Mapping[str, NDArray[np.float32] | Ragged]
    signal: NDArray[np.bool_]
    weight: NDArray[np.float32]
    for_trees: NDArray[np.float32]
    tempered: NDArray[np.float32]
    prongs: NDArray[np.int8]
    part: NDArray[np.int8]
    for_network: NDArray[np.bool_]
    for_bdt: NDArray[np.bool_]

    @classmethod
    def of(cls, table: Mapping[str, Any], settings: TauSettings) -> "ClassSample":
        signal, pt, given = table["signal"], table["pt"], table["weight"]

        @cache
        def reweighted(power: float) -> NDArray[np.float32]:
            weight = np.asarray(np.sign(given) * np.abs(given) ** power)
            for own in (table["prongs"] == index for index in range(len(CLASSES))):
                sides = own & signal, own & ~signal
                taus, jets = (reweighting.spectrum(pt[rows], weight[rows]) for rows in sides)
                for rows, factors in zip(
                    sides, reweighting.balance(taus, jets, settings.reweight), strict=True
                ):
                    weight[rows] *= factors(pt[rows])
            return weight

        weight, for_trees, tempered = map(reweighted, (1, *settings.powers()))
        inputs = {name: table[name] for name in INPUT_NAMES.values() if name in table}
        return cls(
            inputs, signal, weight, for_trees, tempered, table["prongs"], table["part"], *table["usable"].T
        )

    def only(self, *classes: ProngClass) -> "ClassSample":
        """With the candidates of other classes marked as unusable."""
        own = np.isin(self.prongs, list(map(CLASSES.index, classes)))
        return replace(self, for_network=self.for_network & own, for_bdt=self.for_bdt & own)

    @property
    def scalar(self) -> NDArray[np.float32]:
        return np.asarray(self.inputs[INPUT_NAMES[SCALARS]])

    def rows(self, usable: NDArray[np.bool_], part: Part) -> NDArray[np.intp]:
        return np.flatnonzero(usable & (self.part == part))

    def take(self, rows: NDArray[np.intp]) -> dict[str, NDArray[np.float32] | Ragged]:
        """The inputs of some candidates, in memory."""
        return {name: column[rows] for name, column in self.inputs.items()}

    def examples(self, part: Part) -> Examples:
        """What the network learns from."""
        return Examples(self.inputs, self.signal, self.tempered, self.rows(self.for_network, part))


@dataclass(frozen=True)
class TauSample:
    """All that was read. `inputs` hold the ranges that were seen."""

    inputs: dict[str, ops.Input]
    sentinels: Sentinels
    candidates: ClassSample
    seen: Seen

    def of(self, *classes: ProngClass) -> ClassSample:
        return self.candidates.only(*classes)


@contextmanager
def cached(preparation: Preparation, pieces: Iterable[Piece], folder: Path) -> Iterator[TauSample]:
    """Store the pieces in `folder` for as long as the block lasts."""
    with Cache(folder) as store:
        keys, ranges, found = [], [], set()
        for piece in pieces:
            store.append(piece.table)
            keys.append(piece.keys)
            ranges.append(piece.ranges)
            found |= piece.sentinels
        sentinels: Sentinels = {prongs: {} for prongs in CLASSES}
        for prongs, name, value in sorted(found):
            sentinels[prongs][name] = (*sentinels[prongs].get(name, ()), value)
        inputs = {
            group: with_ranges(node, np.concatenate([each[node.name] for each in ranges]))
            for group, node in preparation.inputs.items()
        }
        settings = preparation.settings
        yield TauSample(
            inputs, sentinels, ClassSample.of(store.mapped(), settings), Seen.record(keys, settings.split)
        )
