"""The chain from tracks to tag inputs. Training and tagging both come through here."""

from dataclasses import dataclass

import numpy as np

from flavtag.events import Events
from flavtag.inputs.decay import decay_inputs
from flavtag.inputs.impact import impact_inputs, measure_impact
from flavtag.results import INPUTS, Reconstruction, Use, Vertices
from flavtag.settings import ChainSettings, Vertexing
from flavtag.vertexing.algebra import Doubles, Indices
from flavtag.vertexing.fitting import VERTEX_COLUMNS
from flavtag.vertexing.primary import fit_primaries
from flavtag.vertexing.selection import Table, select, tabulate
from flavtag.vertexing.zvres import Cuts, find_vertices

_SQUARE = np.array([[3, 4, 6], [4, 5, 7], [6, 7, 8]])


@dataclass(frozen=True)
class Workbench:
    """The chain's own arrays after its last stage; vertices are rows as in `flavtag.vertexing.fitting`."""

    events: Events
    settings: ChainSettings
    table: Table
    primaries: Doubles
    """One for each jet."""
    secondaries: Doubles
    offsets: Indices
    reconstruction: Reconstruction


def reconstruct(events: Events, settings: ChainSettings | None = None) -> Reconstruction:
    """Select tracks, fit the primary vertices, find the secondary ones and compute the tag inputs.

    Raises
    ------
    InputError
        If a jet has more than 500 tracks or an event more than 10,000, or a track names a missing jet.
    """
    return run_chain(events, settings or ChainSettings()).reconstruction


def measure_tracks(events: Events, settings: ChainSettings) -> tuple[Table, Doubles]:
    """The first stages: the selected tracks with their impact parameters, and each event's primary vertex."""
    table = tabulate(events)
    primaries = np.empty((len(events), VERTEX_COLUMNS))
    fit = settings.primary
    fit_primaries(table.tracks, table.offsets, fit.max_distance, fit.min_probability, primaries)
    measure_impact(table.tracks, table.spans, table.jets, primaries[events.jets.event])
    select(table, events, settings)
    return table, primaries


def run_chain(events: Events, settings: ChainSettings) -> Workbench:
    """`reconstruct`, keeping what the track tagger goes on from."""
    table, event_primaries = measure_tracks(events, settings)
    tracks, spans, primaries = table.tracks, table.spans, event_primaries[events.jets.event]

    widened = primaries.copy()
    widened[:, _SQUARE.diagonal()] += np.square(settings.vertexing.primary_size)
    secondaries = np.empty((len(tracks) // 2, VERTEX_COLUMNS))
    offsets = np.zeros(len(spans) + 1, np.int64)
    find_vertices(tracks, spans, table.jets, widened, _cuts(settings.vertexing), secondaries, offsets)
    secondaries = secondaries[: offsets[-1]]

    inputs, charges = np.zeros((len(spans), len(INPUTS))), np.zeros((len(spans), 2))
    impact_inputs(tracks, spans, primaries, (settings.resolution.rphi, settings.resolution.z), inputs)
    decay_inputs(tracks, spans, primaries, widened, secondaries, offsets, inputs, charges)
    inputs[:, INPUTS.index("NumVertices")] = (np.diff(offsets) + 1) * table.taggable
    inputs[:, INPUTS.index("JetEnergy")] = table.jets[:, 3]

    use = table.unsorted("use").astype(np.uint8)
    significance = np.stack([table.unsorted("significance_xy"), table.unsorted("significance_z")], axis=1)
    significance[use & Use.INPUTS == 0] = np.nan
    reconstruction = Reconstruction(
        use=use,
        significance=significance,
        primary=_vertices(event_primaries),
        secondary=_vertices(secondaries),
        secondary_offsets=offsets,
        vertex=table.unsorted("vertex"),
        inputs=inputs.astype(np.float32),
        vertex_charge=charges.astype(np.int32),
    )
    return Workbench(events, settings, table, primaries, secondaries, offsets, reconstruction)


def _cuts(settings: Vertexing) -> Cuts:
    return Cuts(
        primary_weight=settings.primary_weight,
        angle_weight=settings.angle_weight,
        pair_chi2=settings.pair_chi2,
        trim_chi2=settings.trim_chi2,
        resolver_cut=settings.resolver_cut,
    )


def _vertices(rows: Doubles) -> Vertices:
    return Vertices(rows[:, :3], rows[:, _SQUARE], rows[:, 9], rows[:, 10].astype(np.int32))
