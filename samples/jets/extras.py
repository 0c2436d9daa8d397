"""The branches that a user has added to a tagger's inputs."""

from dataclasses import replace

import numpy as np

from flavtag import ChainSettings
from flavtag.events import Events, Floats, Integers
from nn_core.errors import InputError
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.jets import edm4hep
from samples.jets.settings import InputSettings


def with_extras(chunk: Chunk, events: Events, settings: InputSettings, chain: ChainSettings) -> Events:
    """A track's value in an EDM4hep file is that of its reconstructed particle."""
    if not (names := (*chain.jet_branches, *chain.track_branches)):
        return events
    columns, jets, tracks = chunk.read(map(Field, names)), events.jets, events.tracks
    offsets = tracks.offsets
    rows: Integers = np.arange(len(tracks))
    if chain.track_branches and edm4hep.recognises(chunk):
        offsets, rows = edm4hep.particles_of_tracks(chunk, settings)

    def values(name: str, of: str) -> Floats:
        column = columns[name]
        if column.values.ndim == 1 and column.depth == 0 and of == "jet":
            return column.values[jets.event]
        if column.values.ndim == 1 and column.depth == 1:
            if of == "jet" and not settings.cluster and np.array_equal(column.offsets[0], jets.offsets):
                return column.values
            if of == "track" and np.array_equal(column.offsets[0], offsets):
                return column.values[rows]
        raise InputError(
            f"{chunk.source.path}: {name} is in chain.{of}_branches, but has not one value for each {of}."
        )

    return replace(
        events,
        jets=replace(jets, extras={name: values(name, "jet") for name in chain.jet_branches}),
        tracks=replace(tracks, extras={name: values(name, "track") for name in chain.track_branches}),
    )
