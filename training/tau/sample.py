"""From ntuples to the labelled, weighted and split candidates of each prong class."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import Model, Ragged, ops
from nn_core.stats import reweighting
from samples.tau.labelled import Sample, read_labelled
from tauid import graph
from tauid.features import Features, model_inputs
from tauid.layout import CLASSES, INPUT_NAMES, PT, SCALARS, ProngClass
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
    """What one chunk adds: a table for each class, the range of each input, and its candidates' keys."""

    tables: dict[ProngClass, Table]
    ranges: dict[str, NDArray[np.float32]]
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
        variables, scalar = self.settings.variables, self.inputs[SCALARS]
        outputs: dict[str, ops.Node] = {node.name: node for node in self.inputs.values()}
        for prongs in CLASSES:
            network: ops.Node = ops.Constant.of(0)
            if len(self.inputs) > 1:
                network = graph.network_usable(scalar, Features.of(self.inputs, variables, prongs), prongs)
            outputs[prongs] = ops.Concat((network, graph.bdt_usable(scalar, variables.of_forest(prongs))))
        return Model(outputs)

    def __call__(self, sample: Sample) -> Piece:
        labelled = read_labelled(sample, self.settings.selection, self.variables)
        candidates, part = labelled.candidates, self.settings.split.parts(labelled.event)
        results = self._front(candidates.inputs(self._front.inputs))
        kept = labelled.chosen & (part != Part.TEST)
        tables = {}
        for index, prongs in enumerate(CLASSES):
            whole: Table = {name: results[name] for name in self._front.inputs} | {
                "signal": np.full(len(part), sample.signal),
                "pt": candidates.columns[PT],
                "weight": labelled.weight,
                "part": part,
                "usable": results[prongs] > 0,
            }
            rows = np.flatnonzero(kept & (candidates.prong_class == index))
            tables[prongs] = {name: column[rows] for name, column in whole.items()}
        ranges = {name: extremes(results[name][kept]) for name in self._front.inputs}
        return Piece(
            tables, ranges, lowest(candidate_keys(labelled, self.settings.variables.for_bdt())[kept])
        )


@dataclass(frozen=True)
class ClassSample:
    """The training and validation candidates of one class. Apart from `inputs`, arrays have shape (n,).

    Attributes
    ----------
    inputs : what the model takes, memory-mapped
    weight : the event weight, after pT reweighting
    tempered : the same from the event weight to the power ``weight_power``; classifiers learn with it
    for_network, for_bdt : whether that classifier can use the candidate
    """

    inputs: Mapping[str, NDArray[np.float32] | Ragged]
    signal: NDArray[np.bool_]
    weight: NDArray[np.float32]
    tempered: NDArray[np.float32]
    part: NDArray[np.int8]
    for_network: NDArray[np.bool_]
    for_bdt: NDArray[np.bool_]

    @classmethod
    def of(cls, table: Mapping[str, Any], settings: TauSettings) -> "ClassSample":
        signal, pt, given = table["signal"], table["pt"], table["weight"]

        def reweighted(power: float) -> NDArray[np.float32]:
            weight = np.asarray(np.sign(given) * np.abs(given) ** power)
            taus, jets = (reweighting.spectrum(pt[rows], weight[rows]) for rows in (signal, ~signal))
            for rows, factors in zip(
                (signal, ~signal), reweighting.balance(taus, jets, settings.reweight), strict=True
            ):
                weight[rows] *= factors(pt[rows])
            return weight

        weight = reweighted(1)
        tempered = weight if settings.weight_power == 1 else reweighted(settings.weight_power)
        inputs = {name: table[name] for name in INPUT_NAMES.values() if name in table}
        return cls(inputs, signal, weight, tempered, table["part"], *table["usable"].T)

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
    caches: dict[ProngClass, Cache]
    seen: Seen
    settings: TauSettings

    def of(self, prongs: ProngClass) -> ClassSample:
        """Map one class into memory; it leaves again once the result is dropped."""
        return ClassSample.of(self.caches[prongs].mapped(), self.settings)


@contextmanager
def cached(preparation: Preparation, pieces: Iterable[Piece], folder: Path) -> Iterator[TauSample]:
    """Store the pieces in `folder` for as long as the block lasts."""
    with ExitStack() as stack:
        caches = {prongs: stack.enter_context(Cache(folder)) for prongs in CLASSES}
        keys, ranges = [], []
        for piece in pieces:
            for prongs, table in piece.tables.items():
                caches[prongs].append(table)
            keys.append(piece.keys)
            ranges.append(piece.ranges)
        inputs = {
            group: with_ranges(node, np.concatenate([each[node.name] for each in ranges]))
            for group, node in preparation.inputs.items()
        }
        yield TauSample(inputs, caches, Seen.record(keys, preparation.settings.split), preparation.settings)
