"""From jet files to labelled network inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs, run_chain
from flavtag.checks import CHECKS
from flavtag.classes import tell_charge
from flavtag.inputs.calibration import hadron_measurements
from flavtag.inputs.resolution import count_negative
from flavtag.records import Depth
from flavtag.validation.sectors import SectorTally, tally_sectors
from samples.io.reader import Chunk
from samples.io.sources import naming
from samples.jets.classes import Labelling
from samples.jets.reader import read_bookkeeping, read_events, read_for
from training.cache import Table
from training.examples import Examples, thinned
from training.flavour.augmentation import VARIED, varied
from training.flavour.identity import event_numbers, jet_keys
from training.flavour.settings import FlavourSettings, TrackSettings
from training.splits import Part

_HADRONS_A_CHUNK = 5000


def calibration_data(
    settings: FlavourSettings, chunk: Chunk
) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
    """A chunk's share of the histograms to which the resolution is fitted, some hadrons, and its jets."""
    events = read_events(chunk, settings.input, neutrals=False)
    with naming(chunk.source.path):
        hadrons = thinned(hadron_measurements(events), _HADRONS_A_CHUNK)
        return count_negative(events, settings.chain), hadrons, len(events.jets)


def labelled_jets(
    settings: FlavourSettings, labelling: Labelling, chunk: Chunk
) -> tuple[list[Table], SectorTally]:
    """The network inputs, class, weight, part and key of each jet of a chunk that can be trained on.

    The varied copies of the training jets follow. With them come the counts of the tracks by sector.
    """
    events, classes = labelling(chunk, read_for(chunk, settings.input, settings.chain))
    depth = Depth.PARTICLE_INPUTS if isinstance(settings, TrackSettings) else Depth.LCFI_INPUTS
    with naming(chunk.source.path):
        found, inputs = run_chain(events, settings.chain, depth)
    jets, event = events.jets, events.jets.event
    part = settings.split.parts(event_numbers(chunk))[event]
    table: Table = {
        "class": classes,
        "weight": read_bookkeeping(chunk).weight[event],
        "part": part,
        "key": jet_keys(events, chunk),
    }
    central = np.abs(jets.cos_theta) <= settings.max_cos_theta
    rows = np.flatnonzero((classes >= 0) & central & (found.n_vertices > 0) & (part != Part.TEST))
    tables = [_rows(table, inputs, rows, is_copy=False)]
    if isinstance(settings, TrackSettings) and settings.copies:
        rng = np.random.default_rng([settings.training.seed, *np.asarray(table["key"])[:1].tolist()])
        unchecked = settings.chain.model_copy(update={"skip_checks": tuple(check.name for check in CHECKS)})
        training, whole = rows[part[rows] == Part.TRAIN], tell_charge(labelling.names)
        for _ in range(settings.copies):
            inputs = run_chain(varied(events, found, rng, whole), unchecked, depth)[1]
            tables.append(_rows(table, inputs, training, is_copy=True))
    return tables, tally_sectors(events, found)


def _rows(books: Table, inputs: NetworkInputs, rows: NDArray[np.intp], is_copy: bool) -> Table:
    table: Table = {name: column[rows] for name, column in {**inputs, **books}.items()}
    return table | {VARIED: np.full((len(rows), 1), is_copy, np.float32)}


@dataclass(frozen=True)
class JetSample:
    """All labelled jets, and their copies.

    Attributes
    ----------
    classes, weight, part : shape (n,); `classes` index `names`
    varied : shape (n, 1); 1 for a copy
    """

    names: tuple[str, ...]
    inputs: NetworkInputs
    classes: NDArray[np.int8]
    weight: NDArray[np.float64]
    part: NDArray[np.int8]
    varied: NDArray[np.float32]

    @classmethod
    def of(cls, names: tuple[str, ...], table: Mapping[str, Any]) -> "JetSample":
        inputs = {name: table[name] for name in ("jet", "tracks", "neutrals") if name in table}
        return cls(names, inputs, table["class"], table["weight"], table["part"], table[VARIED])

    @cached_property
    def real(self) -> NDArray[np.intp]:
        """The rows that are no copies."""
        return np.flatnonzero(self.varied == 0)

    def take(self, rows: NDArray[np.intp]) -> tuple[NetworkInputs, NDArray[np.int8], NDArray[np.float64]]:
        """The inputs, classes and weights of some jets."""
        return (
            {name: column[rows] for name, column in self.inputs.items()},
            self.classes[rows],
            self.weight[rows],
        )

    def examples(self, targets: NDArray[Any], chosen: NDArray[np.bool_]) -> tuple[Examples, Examples]:
        """The chosen jets that are for training, and those for validation."""
        train, validation = (
            Examples({**self.inputs, VARIED: self.varied}, targets, self.weight, chosen & (self.part == part))
            for part in (Part.TRAIN, Part.VALIDATION)
        )
        return train, validation
