"""Read a chunk of any jet file. The layout is recognised from the branches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag import ChainSettings, Events
from nn_core.errors import InputError
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.io.sources import naming
from samples.jets import delphes, edm4hep, ntuple
from samples.jets.clustering import clustered
from samples.jets.extras import with_extras
from samples.jets.isolation import without_lepton_labels
from samples.jets.quantities import in_our_units
from samples.jets.settings import InputSettings
from samples.jets.truth import match_flavour, match_parton

__all__ = [
    "CHUNK_ENTRIES",
    "FIELDS",
    "TREES",
    "Bookkeeping",
    "InputSettings",
    "first_events",
    "read_bookkeeping",
    "read_events",
    "read_for",
    "with_partons",
]

TREES = (ntuple.TREE, delphes.TREE)
CHUNK_ENTRIES = 5000

_NUMBER = Field("event", ("eventNumber", "EventHeader.eventNumber"), required=False, dtype=np.int64)
_WEIGHT = Field("weight", ("eventWeight", "EventHeader.weight"), required=False, dtype=np.float64)
# Delphes's branches `Event` and `Weight` only count the objects in those lists.
_DELPHES_BOOKS = (
    replace(_NUMBER, name="Event.Number", spellings=()),
    replace(_WEIGHT, name="Event.Weight", spellings=()),
)
FIELDS = (*ntuple.FIELDS, ntuple.TRUE_PT, _NUMBER, _WEIGHT)
"""What a branch map may name. For Delphes and EDM4hep it can state units, but renames no jet or track."""


def read_events(chunk: Chunk, settings: InputSettings | None = None, neutrals: bool = True) -> Events:
    """The jets and tracks of a chunk of our ntuple, a Delphes file or an EDM4hep file.

    With `neutrals`, its neutral particles too, if it has them.

    Raises
    ------
    InputError
        If a branch is missing or the field is unknown. It is the chain that checks units and conventions.
    """
    settings = settings or InputSettings()
    neutrals, units = neutrals or bool(settings.cluster), chunk.source.branches
    if is_edm4hep := edm4hep.recognises(chunk):
        events = in_our_units(edm4hep.read(chunk, settings), units)
    elif delphes.recognises(chunk):
        events = in_our_units(delphes.read(chunk, settings, neutrals), units)
    else:
        events = ntuple.read(chunk, settings, neutrals)
    wanted = {"lepton": settings.leptons, "ionisation": settings.ionisation, "flight": settings.time}
    unwanted: dict[str, Any] = {name: None for name, is_wanted in wanted.items() if not is_wanted}
    events = replace(events, tracks=replace(events.tracks, **unwanted))
    if settings.cluster:
        with naming(chunk.source.path):
            events = clustered(events, settings.cluster)
    if is_edm4hep and (generated := edm4hep.generated(chunk)):
        jets = replace(events.jets, flavour=match_flavour(events.jets, generated, exclusive=False))
        events = without_lepton_labels(replace(events, jets=jets))
    return events if neutrals else replace(events, neutrals=None)


def read_for(chunk: Chunk, settings: InputSettings, chain: ChainSettings) -> Events:
    """`read_events`, with just what a tagger of this chain takes."""
    used = {
        "ionisation": settings.ionisation and chain.hadrons.ionisation_spread > 0,
        "time": settings.time and chain.hadrons.time_resolution > 0,
    }
    events = read_events(chunk, settings.model_copy(update=used), chain.neutrals)
    return with_extras(chunk, events, settings, chain)


def with_partons(chunk: Chunk, events: Events) -> Events:
    """The events with `Jets.parton` from the chunk's generated particles, if it has them."""
    generated = edm4hep.generated(chunk) if edm4hep.recognises(chunk) else delphes.generated(chunk)
    if generated is None:
        return events
    jets = replace(events.jets, parton=match_parton(events.jets, generated))
    return replace(events, jets=jets)


def first_events(chunks: Iterable[Chunk], settings: InputSettings) -> Iterator[Events]:
    """The first event of each file, which shows what the file offers."""
    return (read_events(chunk.head(1), settings) for chunk in chunks if chunk.start == 0)


@dataclass(frozen=True)
class Bookkeeping:
    """Each event's number, if the file has them, and its weight, which is 1 if the file has none."""

    number: NDArray[np.int64] | None
    weight: NDArray[np.float64]


def read_bookkeeping(chunk: Chunk) -> Bookkeeping:
    """The event numbers and weights of a chunk."""
    count = len(chunk)
    numbers, weights = _DELPHES_BOOKS if delphes.recognises(chunk) else (_NUMBER, _WEIGHT)
    values = {name: column.values for name, column in chunk.read([numbers, weights]).items()}
    for name, column in values.items():
        if column.shape != (count,):
            raise InputError(
                f"{chunk.source.path}: {name} has {column.size} values for {count} events, not one each."
            )
    weight = values.get(weights.name, np.ones(count))
    if edm4hep.recognises(chunk):
        # Writers that have no weight leave the header's at its default.
        weight = np.where(weight == 0, 1.0, weight)
    return Bookkeeping(values.get(numbers.name), weight)
