"""The track tagger's inputs; `flavtag.inputs.variables` names them."""

import math

from flavtag.inputs.decay import flight
from flavtag.inputs.misses import miss_chi2, miss_distance, split_miss
from flavtag.inputs.pairs import pair_variables
from flavtag.inputs.sums import Sum, add, mass, nothing, pion
from flavtag.inputs.v0 import find_v0s
from flavtag.inputs.variables import Row
from flavtag.records import Depth, Leptons
from flavtag.results import Use
from flavtag.vertexing.algebra import Vector, across, angle, minus, norm, unit
from flavtag.vertexing.elementary import below, sqrt
from flavtag.vertexing.fitting import load_vertex
from flavtag.vertexing.helix import Track, crossing, displacement, invariant_mass, momentum
from flavtag.vertexing.sorting import sort
from flavtag.vertexing.structs import Array, clear, load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

_INPUTS, _PRIMARY_FIT, _ATTACHED = int(Use.INPUTS), int(Use.PRIMARY_FIT), int(Use.ATTACHED)
_PILE_UP = int(Use.PILE_UP)
_LOOSE, _TIGHT, _VERTEXED = range(3)


@subroutine
def list_tracks(work: Workspace) -> int:
    """List the jet's tracks but for pile-up, the most displaced first, and return their number."""
    jet, count = work.jet, 0
    for index in range(jet.start, jet.stop):
        key = -displacement(work.tracks[index])
        if below(key, math.inf) and not work.tracks[index].use & _PILE_UP:
            work.ranking[count].key, work.ranking[count].item = key, index
            count += 1
    sort(work.ranking, 0, count)
    for row in range(count):
        jet.listed[row] = work.ranking[row].item
    jet.n_listed = count
    return count


@subroutine
def _against_primary(work: Workspace, track: Track, out: Row) -> None:
    primary, axis, p = load_vertex(work.primary), unit(load(work.jet.momentum)), momentum(track)
    out.momentum_fraction = norm(p) / work.jet.energy
    out.pt_rel, out.jet_angle = norm(across(p, axis)), angle(p, axis)
    out.electron, out.muon, out.selected = track.lepton == 11, track.lepton == 13, track.use & _INPUTS != 0
    if track.lepton < 0 and work.settings.leptons == Leptons.UNKNOWN_AS_MINUS_ONE:
        out.electron = out.muon = -1.0
    out.significance_xy, out.significance_z = track.significance_xy, track.significance_z
    out.significance_3d = sqrt(miss_chi2(track, primary))
    out.impact_3d, out.impact_error = miss_distance(track, primary)
    out.jet_forward, out.jet_sideways, out.jet_crossing = split_miss(track, primary, axis)
    out.in_primary_fit, out.in_primary = track.use & _PRIMARY_FIT != 0, track.vertex == 0


@subroutine
def _against_decay_chain(work: Workspace, track: Track, out: Row) -> None:
    origin, last = load(work.primary.position), load_vertex(work.jet.secondaries[work.jet.n_secondaries - 1])
    path = minus(last.position, origin)
    nearest = 1e9
    for number in range(work.jet.n_secondaries):
        chi2 = miss_chi2(track, load_vertex(work.jet.secondaries[number]))
        nearest = chi2 if chi2 < nearest else nearest
    out.attached, out.nearest_vertex_chi2 = track.use & _ATTACHED != 0, nearest
    out.chain_fraction = crossing(track, origin, unit(path), norm(path))[0] / (norm(path) + 1e-9)
    out.chain_significance = split_miss(track, last, unit(path))[1]


@subroutine
def _summary(total: Sum, axis: Vector, jet_energy: float) -> tuple[float, float, float, float]:
    """Tracks, mass, share of the jet's energy, and momentum across the axis."""
    return total.size, mass(total), norm(total.momentum) / jet_energy, norm(across(total.momentum, axis))


@subroutine
def _describe_vertex(work: Workspace, number: int, rows: Array[Row]) -> None:
    """Give the tracks of a secondary vertex, counted from 1, its properties."""
    primary, vertex = load_vertex(work.primary), load_vertex(work.jet.secondaries[number - 1])
    total = nothing()
    for row in range(len(rows)):
        track = work.tracks[work.jet.listed[row]]
        if track.vertex == number:
            total = add(total, 1.0, pion(track))
    summary = _summary(total, unit(minus(vertex.position, primary.position)), work.jet.energy)
    length, significance = flight(primary, vertex)
    for row in range(len(rows)):
        track, out = work.tracks[work.jet.listed[row]], rows[row]
        if track.vertex == number:
            out.in_first, out.in_later = number == 1, number > 1
            out.vertex_flight, out.vertex_significance = length, significance
            out.vertex_tracks, out.vertex_mass, out.vertex_momentum_fraction, out.vertex_missing_pt = summary
            out.vertex_charge = total.charge * track.charge


@subroutine
def _sum_group(work: Workspace, rows: Array[Row], group: int) -> Sum:
    """The loosely displaced, tightly displaced or vertexed tracks that are in no V0."""
    total = nothing()
    for row in range(len(rows)):
        track, described = work.tracks[work.jet.listed[row]], rows[row]
        displaced = (
            described.significance_3d > (2.5 if group == _LOOSE else 5.0) and described.impact_3d < 2.5
        )
        if described.v0 == 0.0 and (track.vertex > 0 if group == _VERTEXED else displaced):
            total = add(total, 1.0, pion(track))
    return total


@subroutine
def _describe_jet(work: Workspace, rows: Array[Row], of_jet: Row) -> None:
    jet, axis, charged = work.jet, unit(load(work.jet.momentum)), 0.0
    for row in range(len(rows)):
        charged += rows[row].momentum_fraction
    of_jet.abs_cos_theta, of_jet.n_tracks, of_jet.charged_fraction = abs(axis[2]), len(rows), charged
    of_jet.mass_fraction = invariant_mass(load(jet.momentum), jet.energy) / jet.energy
    if jet.n_secondaries:
        axis = unit(minus(load(jet.secondaries[0].position), load(work.primary.position)))
    for group in (_LOOSE, _TIGHT, _VERTEXED):
        total, out = _sum_group(work, rows, group), of_jet.groups[group]
        out.tracks, out.mass, out.momentum_fraction, out.missing_pt = _summary(total, axis, jet.energy)
        out.abs_charge = abs(total.charge)


@subroutine
def track_variables(work: Workspace, rows: Array[Row], of_jet: Row) -> None:
    """Fill in what the listed tracks' vertices and impact parameters give, for each and for the jet."""
    for row in range(len(rows)):
        track = work.tracks[work.jet.listed[row]]
        clear(rows[row])
        _against_primary(work, track, rows[row])
        if work.jet.n_secondaries:
            _against_decay_chain(work, track, rows[row])
    for number in range(1, work.jet.n_secondaries + 1):
        _describe_vertex(work, number, rows)
    pair_variables(work, rows)
    if work.settings.depth == Depth.PARTICLE_INPUTS:
        find_v0s(work, rows)
    _describe_jet(work, rows, of_jet)
