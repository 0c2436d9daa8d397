"""The track tagger's inputs, in the order of `flavtag.variables`."""

import math
from typing import NamedTuple

import numpy as np

from flavtag.algebra import (
    NULL,
    Doubles,
    Indices,
    Singles,
    Vector,
    across,
    angle,
    cross,
    dot,
    minus,
    norm,
    plus,
    project,
    unit,
    vector_at,
)
from flavtag.chain import Workbench
from flavtag.decay import flight
from flavtag.fitting import Vertex, load_vertex
from flavtag.helix import (
    PION_MASS,
    Track,
    TrackList,
    approach,
    crossing,
    energy,
    heading,
    invariant_mass,
    miss_vector,
    momentum,
    normals,
    whitening,
)
from flavtag.pairs import V0, pair_variables
from flavtag.results import INPUTS, Use
from flavtag.variables import JET_QUANTITIES, TRACK_QUANTITIES, places
from nn_core import Ragged
from nn_core.jit import kernel, piece
from nn_core.ragged import offsets_of

_INPUTS, _PRIMARY_FIT, _ATTACHED = int(Use.INPUTS), int(Use.PRIMARY_FIT), int(Use.ATTACHED)
_IMPACT, _FORWARD, _CHAIN, _JOINED = (
    places(TRACK_QUANTITIES, name)
    for name in ("significance_xy", "forward_significance", "attached", "in_primary")
)
_WHOLE, _GROUPS = len(INPUTS), places(JET_QUANTITIES, "loose_tracks")


class Sum(NamedTuple):
    """Of some tracks, as pions."""

    tracks: float
    momentum: Vector
    energy: float
    charge: float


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
    return of_jets, Ragged(of_tracks, offsets)


@piece
def _put(out: Singles, row: int, start: int, values: tuple[float, ...]) -> None:
    for column in range(len(values)):
        out[row, start + column] = values[column]


@piece
def _add(total: Sum, track: Track) -> Sum:
    return Sum(
        total.tracks + 1.0,
        plus(total.momentum, 1.0, momentum(track)),
        total.energy + energy(track, PION_MASS),
        total.charge + track.charge,
    )


@piece
def _variance(track: Track, vertex: Vertex, direction: Vector) -> float:
    """Of the distance between a track and a vertex, along a unit vector that is across the track."""
    at = approach(track, vertex.position)
    a, b, c = whitening(track, at, vertex.position)
    tx, ty, _ = heading(track, at)
    sideways, up = direction[1] * tx - direction[0] * ty, direction[2]
    return ((sideways - up * b / c) / a) ** 2 + (up / c) ** 2 + project(vertex.covariance, direction)


@piece
def _split_miss(track: Track, vertex: Vertex, axis: Vector) -> tuple[float, float]:
    """The miss in standard deviations: the part that a decay along the axis explains, and the rest."""
    at = approach(track, vertex.position)
    direction, miss = unit(heading(track, at)), miss_vector(track, at)
    forward = unit(across(axis, direction))
    sideways = cross(direction, forward)
    return (
        dot(miss, forward) / math.sqrt(_variance(track, vertex, forward) + 1e-300),
        abs(dot(miss, sideways)) / math.sqrt(_variance(track, vertex, sideways) + 1e-300),
    )


@piece
def _chi2(track: Track, vertex: Vertex) -> float:
    """Of a track against a vertex, with the errors of both."""
    at = approach(track, vertex.position)
    a, b, c = whitening(track, at, vertex.position)
    first, second = normals(heading(track, at), (a, b, c))
    u, v = a * at.miss_xy, b * at.miss_xy + c * at.miss_z
    uu, vv = 1.0 + project(vertex.covariance, first), 1.0 + project(vertex.covariance, second)
    uv = 0.5 * (project(vertex.covariance, plus(first, 1.0, second)) - uu - vv + 2.0)
    return abs((u * u * vv - 2.0 * u * v * uv + v * v * uu) / (uu * vv - uv * uv + 1e-300))


@piece
def _on_its_own(
    track: Track, primary: Vertex, axis: Vector, jet_energy: float, sign: float, out: Singles, row: int
) -> None:
    p = momentum(track)
    electron, muon = 1.0 * (track.lepton == 11.0), 1.0 * (track.lepton == 13.0)
    selected = 1.0 * (track.use & _INPUTS != 0)
    kinematics = (norm(p) / jet_energy, norm(across(p, axis)), angle(p, axis), sign * track.charge)
    _put(out, row, 0, kinematics)
    _put(out, row, len(kinematics), (electron, muon, selected, 0.0))

    miss = across(miss_vector(track, approach(track, primary.position)), unit(p))
    error = math.sqrt(_variance(track, primary, unit(miss)))
    significance = math.sqrt(_chi2(track, primary))
    _put(out, row, _IMPACT, (track.significance_xy, track.significance_z, significance, norm(miss)))
    out[row, _IMPACT + 4] = error
    forward, sideways = _split_miss(track, primary, axis)
    along, _ = crossing(track, primary.position, axis, 0.0)
    _put(out, row, _FORWARD, (forward, sideways, along, 1.0 * (track.use & _PRIMARY_FIT != 0)))
    out[row, _JOINED] = track.vertex == 0


@piece
def _against_chain(track: Track, primary: Vertex, secondaries: Doubles, out: Singles, row: int) -> None:
    last = load_vertex(secondaries, len(secondaries) - 1)
    path = minus(last.position, primary.position)
    along, _ = crossing(track, primary.position, unit(path), norm(path))
    _, sideways = _split_miss(track, last, unit(path))
    nearest = 1e9
    for number in range(len(secondaries)):
        chi2 = _chi2(track, load_vertex(secondaries, number))
        nearest = chi2 if chi2 < nearest else nearest
    attached = 1.0 * (track.use & _ATTACHED != 0)
    _put(out, row, _CHAIN, (attached, along / (norm(path) + 1e-9), sideways, nearest))


@piece
def _summary(total: Sum, axis: Vector, jet_energy: float) -> tuple[float, float, float, float]:
    """Tracks, mass, share of the jet's energy, and momentum across the axis."""
    mass = invariant_mass(total.momentum, total.energy)
    return total.tracks, mass, norm(total.momentum) / jet_energy, norm(across(total.momentum, axis))


@piece
def _joined(
    tracks: TrackList, listed: Indices, primary: Vertex, secondaries: Doubles, jet_energy: float, out: Singles
) -> None:
    """Give the tracks of each secondary vertex its properties."""
    for number in range(1, len(secondaries) + 1):
        vertex, total = load_vertex(secondaries, number - 1), Sum(0.0, NULL, 0.0, 0.0)
        for index in listed:
            if tracks[index].vertex == number:
                total = _add(total, tracks[index])
        count, mass, share, missing = _summary(
            total, unit(minus(vertex.position, primary.position)), jet_energy
        )
        length, significance = flight(primary, vertex)
        for row in range(len(listed)):
            track = tracks[listed[row]]
            if track.vertex == number:
                _put(out, row, _JOINED + 1, (1.0 * (number == 1), 1.0 * (number > 1), count, mass))
                _put(out, row, _JOINED + 5, (length, significance, share, missing))
                out[row, _JOINED + 9] = total.charge * track.charge


@piece
def _group(tracks: TrackList, listed: Indices, described: Singles, group: int) -> Sum:
    """The loosely displaced (0), tightly displaced (1) or vertexed (2) tracks that are in no V0."""
    total = Sum(0.0, NULL, 0.0, 0.0)
    for row in range(len(listed)):
        track = tracks[listed[row]]
        displaced = described[row, _IMPACT + 2] > (2.5, 5.0, 0.0)[group] and described[row, _IMPACT + 3] < 2.5
        if described[row, V0] == 0.0 and (track.vertex > 0 if group == 2 else displaced):
            total = _add(total, track)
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
    for jet in range(len(jets)):
        own, out = listed[offsets[jet] : offsets[jet + 1]], of_tracks[offsets[jet] : offsets[jet + 1]]
        found = secondaries[secondary_offsets[jet] : secondary_offsets[jet + 1]]
        primary, axis, jet_energy = load_vertex(primaries, jet), unit(vector_at(jets, jet, 0)), jets[jet, 3]
        # Charges count relative to that of the hardest track.
        charged, hardest, sign = 0.0, 0.0, 0.0
        for index in own:
            p = norm(momentum(tracks[index]))
            charged += p
            if p > hardest:
                hardest, sign = p, tracks[index].charge
        for row in range(len(own)):
            _on_its_own(tracks[own[row]], primary, axis, jet_energy, sign, out, row)
            if len(found):
                _against_chain(tracks[own[row]], primary, found, out, row)
        _joined(tracks, own, primary, found, jet_energy, out)

        mass = invariant_mass(vector_at(jets, jet, 0), jet_energy)
        _put(of_jets, jet, _WHOLE, (abs(axis[2]), 1.0 * len(own), charged / jet_energy, mass / jet_energy))
        if len(found):
            axis = unit(minus(vector_at(found, 0, 0), primary.position))
        for group in range(3):
            total = _group(tracks, own, out, group)
            _put(of_jets, jet, _GROUPS + 5 * group, _summary(total, axis, jet_energy))
            of_jets[jet, _GROUPS + 5 * group + 4] = abs(total.charge)
