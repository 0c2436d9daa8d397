"""From jet files to labelled network inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs, run_chain
from flavtag.events import LIGHT, B, C, Events
from flavtag.inputs.resolution import count_negative
from flavtag.records import Depth
from flavtag.validation.sectors import SectorTally, tally_sectors
from nn_core import InputError
from samples.io.reader import Chunk
from samples.io.sources import naming
from samples.jets.reader import read_bookkeeping, read_events
from training.cache import Table
from training.examples import Examples
from training.flavour.identity import event_numbers, jet_keys
from training.flavour.settings import FlavourSettings, TrackSettings
from training.splits import Part

FLAVOURS = (B, C, LIGHT)
"""In the order of `flavtag.network.CLASSES`."""


def _labelled_events(settings: FlavourSettings, chunk: Chunk) -> Events:
    events = read_events(chunk, settings.input, settings.chain.neutrals)
    if events.jets.flavour is None:
        raise InputError(
            f"{chunk.source.path} has no true flavour to train on. Give files with Jet_flavour, Delphes's "
            "Jet.Flavor or EDM4hep's generated particles; if the branch has another name, use --branches."
        )
    return events


def significances(settings: FlavourSettings, chunk: Chunk) -> NDArray[np.float64]:
    """A chunk's share of the histograms to which the resolution is fitted."""
    events = _labelled_events(settings, chunk)
    with naming(chunk.source.path):
        return count_negative(events, settings.chain)


def labelled_jets(settings: FlavourSettings, chunk: Chunk) -> tuple[Table, SectorTally]:
    """The network inputs, class, weight, part and key of each jet of a chunk that can be trained on.

    With them come the counts of its tracks by sector.
    """
    events, books = _labelled_events(settings, chunk), read_bookkeeping(chunk)
    depth = Depth.TRACK_TAGGER_INPUTS if isinstance(settings, TrackSettings) else Depth.LCFI_INPUTS
    with naming(chunk.source.path):
        found, inputs = run_chain(events, settings.chain, depth)
    jets, event = events.jets, events.jets.event
    matches = np.equal.outer(np.asarray(jets.flavour), FLAVOURS)
    part = settings.split.parts(event_numbers(chunk))[event]
    table: Table = {
        **inputs,
        "class": matches.argmax(axis=1).astype(np.int8),
        "weight": books.weight[event],
        "part": part,
        "key": jet_keys(events, chunk),
    }
    central = np.abs(jets.cos_theta) <= settings.max_cos_theta
    rows = np.flatnonzero(matches.any(axis=1) & central & (found.n_vertices > 0) & (part != Part.TEST))
    return {name: column[rows] for name, column in table.items()}, tally_sectors(events, found)


@dataclass(frozen=True)
class JetSample:
    """All labelled jets. Apart from `inputs`, arrays have shape (n,); `classes` index `FLAVOURS`."""

    inputs: NetworkInputs
    classes: NDArray[np.int8]
    weight: NDArray[np.float64]
    part: NDArray[np.int8]

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> "JetSample":
        inputs = {name: table[name] for name in ("jet", "tracks") if name in table}
        return cls(inputs, table["class"], table["weight"], table["part"])

    def examples(self, targets: NDArray[Any], chosen: NDArray[np.bool_]) -> tuple[Examples, Examples]:
        """The chosen jets that are for training, and those for validation."""
        train, validation = (
            Examples(self.inputs, targets, self.weight, chosen & (self.part == part))
            for part in (Part.TRAIN, Part.VALIDATION)
        )
        return train, validation
