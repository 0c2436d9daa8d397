"""The tag inputs that come from a jet's secondary vertices."""

from flavtag.inputs.variables import Row
from flavtag.records import VertexCharge
from flavtag.results import Use
from flavtag.vertexing.algebra import (
    NULL,
    Vector,
    across,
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
from flavtag.vertexing.elementary import chi2_probability, sqrt
from flavtag.vertexing.fitting import Vertex, fit, free, load_vertex
from flavtag.vertexing.helix import PION_MASS, crossing, energy, invariant_mass, momentum
from flavtag.vertexing.primary import widened_primary
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

_INPUTS, _ATTACHED = int(Use.INPUTS), int(Use.ATTACHED)


@subroutine
def flight(start: Vertex, end: Vertex) -> tuple[float, float]:
    """The distance between two vertices, and its significance."""
    step = minus(end.position, start.position)
    variance = project(plus_matrix(start.covariance, 1.0, end.covariance), unit(step))
    return norm(step), norm(step) / sqrt(variance + 1e-300)


@subroutine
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
        overlap = dot(pull, tilted)
        if dot(pull, step) - overlap * overlap / project(weight, tilted) <= 4.0:
            allowed += stride
        stride *= 0.5
    return norm(across(total, unit(plus(axis, allowed, swing))))


@subroutine
def _corrected_mass(start: Vertex, end: Vertex, total: Vector, mass: float) -> float:
    """The mass with the least that unseen particles must add to balance the transverse momentum."""
    # LCFIVertex compares GeV with GeV^2 here, and its nets were trained on the result.
    if norm(across(total, unit(minus(end.position, start.position)))) > 3.0 * mass * mass:
        return 0.0
    pt = least_pt(start, end, total)
    corrected = sqrt(mass * mass + pt * pt) + pt
    return corrected if corrected < 2.0 * mass else 2.0 * mass


@subroutine
def _attach(work: Workspace, origin: Vector, end: Vector, charge: VertexCharge) -> int:
    """Make the tracks that come from along the decay chain the members, and sum the vertex charges."""
    axis, length, count = unit(minus(end, origin)), norm(minus(end, origin)), 0
    for index in range(work.jet.start, work.jet.stop):
        track = work.tracks[index]
        if not track.use & _INPUTS:
            continue
        along, distance = crossing(track, origin, axis, length)
        attached = distance < 1.0 and 0.18 * length < along < 2.5 * length
        if attached:
            track.use |= _ATTACHED
            work.members[count] = index
            count += 1
        if attached or track.vertex > 0:
            charge.b += int(track.charge)
        if attached and along > 0.5 * length:
            charge.c += int(track.charge)
    return count


@subroutine
def decay_inputs(work: Workspace, out: Row, charge: VertexCharge) -> None:
    """Fill in the vertex inputs and charges of a jet that has a secondary vertex. They start at 0."""
    primary = last = load_vertex(work.primary)
    highest = 0.0
    for number in range(work.jet.n_secondaries):
        vertex = load_vertex(work.jet.secondaries[number])
        length, significance = flight(last, vertex)
        if significance > highest:
            out.DecayLength, out.DecayLengthSignificance, highest = length, significance, significance
        out.NumTracksInVertices += work.jet.secondaries[number].n_tracks
        last = vertex

    count = _attach(work, primary.position, last.position, charge)
    total, total_energy = NULL, 0.0
    for row in range(count):
        total = plus(total, 1.0, momentum(work.tracks[work.members[row]]))
        total_energy += energy(work.tracks[work.members[row]], PION_MASS)
    out.RawMomentum = norm(total)
    out.PTCorrectedMass = _corrected_mass(
        widened_primary(work), last, total, invariant_mass(total, total_energy)
    )
    if count >= 2:
        chi2, ndf = fit(work, count, last.position, free()).chi2, 2 * count - 3
        if chi2 < 20.0 * sqrt(ndf):
            out.SecondaryVertexProbability = chi2_probability(chi2, ndf)
