"""From ntuples to the labelled, weighted and split candidates of each prong class."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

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


class _Weights(NamedTuple):
    reweighted: NDArray[np.float32]
    plain: NDArray[np.float32]
    """Of mean 1 among the taus of a class, and among its jets."""
    log_odds: NDArray[np.float32]
    """Of a tau at the candidate's pT with the `plain` weights, over those with the `reweighted` ones."""


def _weights(table: Mapping[str, Any], direction: reweighting.Direction, power: float) -> _Weights:
    signal, pt = table["signal"], table["pt"]
    weight = np.asarray(np.sign(table["weight"]) * np.abs(table["weight"]) ** power)
    plain, log_odds = weight.copy(), np.zeros_like(weight)
    for own in (table["prongs"] == index for index in range(len(CLASSES))):
        sides = own & signal, own & ~signal
        taus, jets = (reweighting.spectrum(pt[rows], weight[rows]) for rows in sides)
        for sign, rows, factors in zip(
            (-1, 1), sides, reweighting.balance(taus, jets, direction), strict=True
        ):
            size = np.abs(weight[rows]).mean(dtype=np.float64) if weight[rows].any() else 1
            plain[rows] /= size
            log_odds[own] += sign * np.log(size * factors(pt[own]))
            weight[rows] *= factors(pt[rows])
    return _Weights(weight, plain, log_odds)


@dataclass(frozen=True)
class ClassSample:
    """The training and validation candidates. Apart from `inputs`, arrays have shape (n,).

    Attributes
    ----------
    inputs : what the model takes, memory-mapped
    weight : the event weight, after pT reweighting
    for_trees : the same from a power of the event weight, with which the BDT learns
    tempered, log_odds : the network's weights and, if they leave the pT spectra as they are, the
        logarithm of the odds of a tau that the spectra give; otherwise 0
    for_network, for_bdt : whether that classifier can use the candidate
    """

    inputs: Mapping[str, NDArray[np.float32] | Ragged]
    signal: NDArray[np.bool_]
    weight: NDArray[np.float32]
    for_trees: NDArray[np.float32]
    tempered: NDArray[np.float32]
    log_odds: NDArray[np.float32]
    prongs: NDArray[np.int8]
    part: NDArray[np.int8]
    for_network: NDArray[np.bool_]
    for_bdt: NDArray[np.bool_]

    @classmethod
    def of(cls, table: Mapping[str, Any], settings: TauSettings) -> "ClassSample":
        weigh = cache(partial(_weights, table, settings.reweight))
        weight, for_trees, tempered = (weigh(power).reweighted for power in (1, *settings.powers()))
        log_odds = np.zeros_like(weight)
        if settings.network.kind == "pooled":
            _, tempered, log_odds = weigh(settings.powers()[1])
        inputs = {name: table[name] for name in INPUT_NAMES.values() if name in table}
        labels = table["prongs"], table["part"], *table["usable"].T
        return cls(inputs, table["signal"], weight, for_trees, tempered, log_odds, *labels)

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
        """What the network learns from, with the targets of `training.losses.shifted_binary`."""
        targets = np.column_stack([self.signal, self.log_odds])
        return Examples(self.inputs, targets, self.tempered, self.rows(self.for_network, part))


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
