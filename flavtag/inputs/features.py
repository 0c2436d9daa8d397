"""The track tagger's inputs, in the order of `flavtag.inputs.variables`."""

import math

import numpy as np

from flavtag.chain import Workbench
from flavtag.events import Events
from flavtag.inputs.decay import flight
from flavtag.inputs.misses import miss_chi2, miss_distance, split_miss
from flavtag.inputs.pairs import V0, pair_variables
from flavtag.inputs.shapes import shape_variables
from flavtag.inputs.sums import Sum, add, mass, nothing, pion, put
from flavtag.inputs.variables import JET_QUANTITIES, TRACK_QUANTITIES, places
from flavtag.results import INPUTS, Use
from flavtag.vertexing.algebra import (
    Doubles,
    Indices,
    Singles,
    Vector,
    across,
    angle,
    minus,
    norm,
    unit,
    vector_at,
)
from flavtag.vertexing.fitting import Vertex, load_vertex
from flavtag.vertexing.helix import Track, TrackList, crossing, invariant_mass, momentum
from flavtag.vertexing.selection import jet_slots
from nn_core import InputError, Ragged
from nn_core.jit import kernel, piece
from nn_core.ragged import offsets_of

_INPUTS, _PRIMARY_FIT, _ATTACHED = int(Use.INPUTS), int(Use.PRIMARY_FIT), int(Use.ATTACHED)
_IMPACT, _FORWARD, _CHAIN, _JOINED = (
    places(TRACK_QUANTITIES, name) for name in ("significance_xy", "jet_forward", "attached", "in_primary")
)
_WHOLE, _GROUPS = len(INPUTS), places(JET_QUANTITIES, "loose_tracks")


def track_inputs(bench: Workbench) -> tuple[Singles, Ragged]:
    """The `JET_QUANTITIES` of each jet, and the `TRACK_QUANTITIES` of its sound, charged tracks."""
    table, records = bench.table, bench.table.records
    displacement = records["significance_xy"] ** 2 + records["significance_z"] ** 2
    listed = np.flatnonzero(np.isfinite(displacement) & (records["charge"] != 0))
    jet = np.searchsorted(table.spans[:, 0], listed, side="right") - 1
    listed = listed[np.lexsort((-displacement[listed], jet))]
    offsets = offsets_of(np.bincount(jet, minlength=len(table.jets)))

    of_jets = np.zeros((len(table.jets), len(JET_QUANTITIES)), np.float32)
    of_jets[:, : len(INPUTS)] = bench.reconstruction.inputs
    of_tracks = np.zeros((len(listed), len(TRACK_QUANTITIES)), np.float32)
    common = table.tracks, listed, offsets, table.jets, bench.primaries
    pair_variables(*common, of_tracks)
    _describe(*common, bench.secondaries, bench.offsets, of_tracks, of_jets)
    shape_variables(
        *common,
        bench.secondaries,
        bench.offsets,
        *_neutrals(bench.events, bench.settings.neutrals),
        of_tracks,
        of_jets,
    )
    return of_jets, Ragged(of_tracks, offsets)


def _neutrals(events: Events, wanted: bool) -> tuple[Doubles, Indices]:
    """The sound neutral particles, jet by jet, and where each jet's start."""
    given = events.neutrals
    if not wanted:
        return np.empty((0, 4)), np.zeros(len(events.jets) + 1, np.int64)
    if given is None:
        raise InputError(
            "the model was trained with neutral particles, and these events have none. Add them "
            "(Neutral_jet, _px, _py, _pz, _hadron), or train with --set chain.neutrals=false"
        )
    event, slot = jet_slots(events.jets, given.offsets, given.jet, "neutral particle")
    size = np.abs(given.momentum).max(axis=1, initial=0)
    kept = np.flatnonzero((given.jet >= 0) & (size > 1e-6) & (size < 1e9))
    jet = (slot - event - 1)[kept]
    kept = kept[np.argsort(jet, kind="stable")]
    rows = np.empty((len(kept), 4))
    rows[:, :3], rows[:, 3] = given.momentum[kept], given.hadron[kept]
    return rows, offsets_of(np.bincount(jet, minlength=len(events.jets)))


@piece
def _on_its_own(
    track: Track, primary: Vertex, axis: Vector, jet_energy: float, out: Singles, row: int
) -> None:
    p, selected = momentum(track), 1.0 * (track.use & _INPUTS != 0)
    put(out, row, 0, (norm(p) / jet_energy, norm(across(p, axis)), angle(p, axis)))
    put(out, row, 3, (1.0 * (track.lepton == 11.0), 1.0 * (track.lepton == 13.0), selected))
    significances = track.significance_xy, track.significance_z, math.sqrt(miss_chi2(track, primary))
    put(out, row, _IMPACT, significances + miss_distance(track, primary))
    put(out, row, _FORWARD, split_miss(track, primary, axis))
    out[row, _FORWARD + 3] = track.use & _PRIMARY_FIT != 0
    out[row, _JOINED] = track.vertex == 0


@piece
def _against_chain(track: Track, primary: Vertex, secondaries: Doubles, out: Singles, row: int) -> None:
    last = load_vertex(secondaries, len(secondaries) - 1)
    path = minus(last.position, primary.position)
    along, _ = crossing(track, primary.position, unit(path), norm(path))
    nearest = 1e9
    for number in range(len(secondaries)):
        chi2 = miss_chi2(track, load_vertex(secondaries, number))
        nearest = chi2 if chi2 < nearest else nearest
    attached, sideways = 1.0 * (track.use & _ATTACHED != 0), split_miss(track, last, unit(path))[1]
    put(out, row, _CHAIN, (attached, along / (norm(path) + 1e-9), sideways, nearest))


@piece
def _summary(total: Sum, axis: Vector, jet_energy: float) -> tuple[float, float, float, float]:
    """Tracks, mass, share of the jet's energy, and momentum across the axis."""
    return total.size, mass(total), norm(total.momentum) / jet_energy, norm(across(total.momentum, axis))


@piece
def _joined(
    tracks: TrackList, listed: Indices, primary: Vertex, secondaries: Doubles, jet_energy: float, out: Singles
) -> None:
    """Give the tracks of each secondary vertex its properties."""
    for number in range(1, len(secondaries) + 1):
        vertex, total = load_vertex(secondaries, number - 1), nothing()
        for index in listed:
            if tracks[index].vertex == number:
                total = add(total, 1.0, pion(tracks[index]))
        summary = _summary(total, unit(minus(vertex.position, primary.position)), jet_energy)
        length, significance = flight(primary, vertex)
        for row in range(len(listed)):
            track = tracks[listed[row]]
            if track.vertex == number:
                put(out, row, _JOINED + 1, (1.0 * (number == 1), 1.0 * (number > 1), length, significance))
                put(out, row, _JOINED + 5, summary)
                out[row, _JOINED + 9] = total.charge * track.charge


@piece
def _group(tracks: TrackList, listed: Indices, described: Singles, group: int) -> Sum:
    """The loosely displaced (0), tightly displaced (1) or vertexed (2) tracks that are in no V0."""
    total = nothing()
    for row in range(len(listed)):
        track = tracks[listed[row]]
        displaced = described[row, _IMPACT + 2] > (2.5, 5.0, 0.0)[group] and described[row, _IMPACT + 3] < 2.5
        if described[row, V0] == 0.0 and (track.vertex > 0 if group == 2 else displaced):
            total = add(total, 1.0, pion(track))
    return total


@kernel
def _describe(
    tracks: TrackList,
    listed: Indices,
    offsets: Indices,
    jets: Doubles,
    primaries: Doubles,
    secondaries: Doubles,
    secondary_offsets: Indices,
    of_tracks: Singles,
    of_jets: Singles,
) -> None:
    """Fill in the variables that relate tracks to the vertices."""
    for jet in range(len(jets)):
        own, out = listed[offsets[jet] : offsets[jet + 1]], of_tracks[offsets[jet] : offsets[jet + 1]]
        found = secondaries[secondary_offsets[jet] : secondary_offsets[jet + 1]]
        primary, axis, jet_energy = load_vertex(primaries, jet), unit(vector_at(jets, jet, 0)), jets[jet, 3]
        charged = 0.0
        for row in range(len(own)):
            _on_its_own(tracks[own[row]], primary, axis, jet_energy, out, row)
            charged += out[row, 0]
            if len(found):
                _against_chain(tracks[own[row]], primary, found, out, row)
        _joined(tracks, own, primary, found, jet_energy, out)

        jet_mass = invariant_mass(vector_at(jets, jet, 0), jet_energy)
        put(of_jets, jet, _WHOLE, (abs(axis[2]), 1.0 * len(own), charged, jet_mass / jet_energy))
        if len(found):
            axis = unit(minus(vector_at(found, 0, 0), primary.position))
        for group in range(3):
            total = _group(tracks, own, out, group)
            put(of_jets, jet, _GROUPS + 5 * group, _summary(total, axis, jet_energy))
            of_jets[jet, _GROUPS + 5 * group + 4] = abs(total.charge)
