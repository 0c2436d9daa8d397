"""The tag inputs that come from a jet's secondary vertices."""

import math

import numpy as np

from flavtag.results import INPUTS, Use
from flavtag.vertexing.algebra import (
    NULL,
    Doubles,
    Indices,
    Vector,
    across,
    chi2_probability,
    dot,
    inverse,
    minus,
    norm,
    plus,
    plus_matrix,
    project,
    times,
    unit,
)
from flavtag.vertexing.fitting import PLANE_COLUMNS, Vertex, fit, free, load_vertex
from flavtag.vertexing.helix import PION_MASS, TrackList, crossing, energy, invariant_mass, momentum
from nn_core.jit import kernel, piece

_INPUTS, _ATTACHED = int(Use.INPUTS), int(Use.ATTACHED)
_N_TRACKS, _LENGTH, _SIGNIFICANCE, _MOMENTUM, _MASS, _PROBABILITY = map(
    INPUTS.index,
    (
        "NumTracksInVertices",
        "DecayLength",
        "DecayLengthSignificance",
        "RawMomentum",
        "PTCorrectedMass",
        "SecondaryVertexProbability",
    ),
)


@piece
def flight(start: Vertex, end: Vertex) -> tuple[float, float]:
    """The distance between two vertices, and its significance."""
    step = minus(end.position, start.position)
    variance = project(plus_matrix(start.covariance, 1.0, end.covariance), unit(step))
    return norm(step), norm(step) / math.sqrt(variance + 1e-300)


@piece
def least_pt(start: Vertex, end: Vertex, total: Vector) -> float:
    """The smallest momentum across the line between two vertices, if it may tilt by two sigma."""
    step = minus(end.position, start.position)
    weight = inverse(plus_matrix(start.covariance, 1.0, end.covariance))
    pull, axis = times(weight, step), unit(step)
    swing = minus(unit(total), axis)
    allowed, stride = 0.0, 0.5
    for _ in range(20):
        tilted = plus(axis, allowed + stride, swing)
        # The chi2 of the point on the tilted line that is closest to the vertex.
        if dot(pull, step) - dot(pull, tilted) ** 2 / project(weight, tilted) <= 4.0:
            allowed += stride
        stride *= 0.5
    return norm(across(total, unit(plus(axis, allowed, swing))))


@piece
def _corrected_mass(start: Vertex, end: Vertex, total: Vector, mass: float) -> float:
    """The mass with the least that unseen particles must add to balance the transverse momentum."""
    # LCFIVertex compares GeV with GeV^2 here, and its nets were trained on the result.
    if norm(across(total, unit(minus(end.position, start.position)))) > 3.0 * mass * mass:
        return 0.0
    pt = least_pt(start, end, total)
    corrected = math.sqrt(mass * mass + pt * pt) + pt
    return corrected if corrected < 2.0 * mass else 2.0 * mass


@piece
def _attach(
    tracks: TrackList, start: int, stop: int, origin: Vector, end: Vector, members: Indices
) -> tuple[int, float, float]:
    """List the tracks that come from along the decay chain; also sum the b and the c vertex charge."""
    axis, length = unit(minus(end, origin)), norm(minus(end, origin))
    count, b_charge, c_charge = 0, 0.0, 0.0
    for index in range(start, stop):
        track = tracks[index]
        if not track.use & _INPUTS:
            continue
        along, distance = crossing(track, origin, axis, length)
        attached = distance < 1.0 and 0.18 * length < along < 2.5 * length
        if attached:
            track.use |= _ATTACHED
            members[count] = index
            count += 1
        if attached or track.vertex > 0:
            b_charge += track.charge
        if attached and along > 0.5 * length:
            c_charge += track.charge
    return count, b_charge, c_charge


@kernel
def decay_inputs(
    tracks: TrackList,
    spans: Indices,
    primaries: Doubles,
    widened: Doubles,
    secondaries: Doubles,
    offsets: Indices,
    inputs: Doubles,
    charges: Doubles,
) -> None:
    """Fill in the vertex inputs and charges of the jets that have a secondary vertex.

    `widened` are the primaries with the errors that the vertex finder gave them.
    """
    for jet in range(len(spans)):
        if offsets[jet] == offsets[jet + 1]:
            continue
        primary = last = load_vertex(primaries, jet)
        for row in range(offsets[jet], offsets[jet + 1]):
            vertex = load_vertex(secondaries, row)
            length, significance = flight(last, vertex)
            if significance > inputs[jet, _SIGNIFICANCE]:
                inputs[jet, _LENGTH], inputs[jet, _SIGNIFICANCE] = length, significance
            inputs[jet, _N_TRACKS] += secondaries[row, -1]
            last = vertex

        start, stop = spans[jet, 0], spans[jet, 1]
        members = np.empty(stop - start, np.int64)
        count, charges[jet, 0], charges[jet, 1] = _attach(
            tracks, start, stop, primary.position, last.position, members
        )
        total, total_energy = NULL, 0.0
        for row in range(count):
            total = plus(total, 1.0, momentum(tracks[members[row]]))
            total_energy += energy(tracks[members[row]], PION_MASS)
        inputs[jet, _MOMENTUM] = norm(total)
        inputs[jet, _MASS] = _corrected_mass(
            load_vertex(widened, jet), last, total, invariant_mass(total, total_energy)
        )
        if count >= 2:
            planes = np.empty((count, PLANE_COLUMNS), np.float64)
            chi2, ndf = fit(tracks, members, count, last.position, free(), planes).chi2, 2 * count - 3
            if chi2 < 20.0 * math.sqrt(ndf):
                inputs[jet, _PROBABILITY] = chi2_probability(chi2, ndf)
