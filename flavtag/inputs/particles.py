"""The inputs that tell strange, light and gluon jets apart, and quarks from antiquarks."""

from flavtag.inputs.hadrons import identify
from flavtag.inputs.shapes import is_sound, rapidity
from flavtag.inputs.sums import Sum, add, mass, nothing
from flavtag.inputs.variables import MOST_NEUTRALS, Row
from flavtag.records import InputNeutral, InputTrack, VertexCharge
from flavtag.vertexing.algebra import Vector, across, angle, dot, norm, unit
from flavtag.vertexing.elementary import sqrt
from flavtag.vertexing.helix import KAON_MASS, PION_MASS, PROTON_MASS, energy, momentum
from flavtag.vertexing.structs import Array, load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine


@subroutine
def _add_to_flow(of_jet: Row, share: float, off_axis: float) -> None:
    of_jet.dispersion += share * share
    of_jet.soft_count += sqrt(share)
    of_jet.width += share * off_axis
    of_jet.core_width += share * sqrt(off_axis)


@subroutine
def hadron_variables(
    work: Workspace,
    given: Array[InputTrack],
    flight: Vector,
    charge: VertexCharge,
    rows: Array[Row],
    of_jet: Row,
) -> None:
    """Identify the listed tracks, and sum them with that knowledge. `given` are the whole event's."""
    displaced, displaced_kaons, strange = nothing(), 0.0, 0.0
    for row in range(len(rows)):
        track, out = work.tracks[work.jet.listed[row]], rows[row]
        p, share = momentum(track), out.momentum_fraction
        identify(work, given[track.source], norm(p), out)
        kind = KAON_MASS if out.kaon > 0.5 else PROTON_MASS if out.proton > 0.5 else PION_MASS
        displaced = add(displaced, out.displaced, Sum(1.0, p, energy(track, kind), track.charge))
        out.charge, out.kaon_charge = track.charge, track.charge * out.kaon
        out.strange_fraction = out.v0_momentum_fraction if out.v0_flight else out.kaon * share
        strange = out.strange_fraction if out.strange_fraction > strange else strange
        displaced_kaons += out.displaced * out.kaon
        of_jet.kaons += out.kaon
        of_jet.v0s += 0.5 * (out.v0_flight > 0.0)
        of_jet.jet_charge += track.charge * sqrt(share)
        of_jet.jet_kaon_charge += out.kaon_charge * sqrt(share)
        of_jet.displaced_kaon_charge += out.kaon_charge * out.displaced
        _add_to_flow(of_jet, share, out.jet_angle)
    for row in range(len(rows)):
        out, harder = rows[row], 0.0
        for other in range(len(rows)):
            share = rows[other].momentum_fraction
            harder += share if share > out.momentum_fraction else 0.0
        others = of_jet.jet_kaon_charge - out.kaon_charge * sqrt(out.momentum_fraction)
        out.harder_fraction, out.charge_with_kaons = harder, out.charge * others
        others = of_jet.displaced_kaon_charge - out.kaon_charge * out.displaced
        out.charge_with_displaced_kaons = out.charge * others
    of_jet.displaced_mass, of_jet.displaced_kaons = mass(displaced), displaced_kaons
    of_jet.displaced_pt = norm(across(displaced.momentum, flight))
    of_jet.leading_strange_fraction, of_jet.abs_kaon_charge = strange, abs(of_jet.jet_kaon_charge)
    of_jet.b_vertex_charge, of_jet.c_vertex_charge = charge.b, charge.c


@subroutine
def _keep_if_hard(work: Workspace, count: int, size: float, index: int) -> int:
    """Insert a particle into the `count` hardest so far, and return their new number."""
    place = count
    while place and work.ranking[place - 1].key < size:
        work.ranking[place].key, work.ranking[place].item = (
            work.ranking[place - 1].key,
            work.ranking[place - 1].item,
        )
        place -= 1
    work.ranking[place].key, work.ranking[place].item = size, index
    return count + (count < MOST_NEUTRALS)


@subroutine
def neutral_variables(
    work: Workspace,
    neutrals: Array[InputNeutral],
    jet: int,
    flight: Vector,
    displaced: Sum,
    rows: Array[Row],
    of_jet: Row,
) -> int:
    """Fill in a row for each of the jet's hardest neutral particles, and return their number."""
    axis, count = unit(load(work.jet.momentum)), 0
    for index in range(len(neutrals)):
        p = load(neutrals[index].momentum)
        if neutrals[index].jet == jet and is_sound(p):
            count, share = _keep_if_hard(work, count, norm(p), index), norm(p) / work.jet.energy
            of_jet.n_neutrals += 1.0
            of_jet.neutral_hadron_fraction += share if neutrals[index].hadron else 0.0
            _add_to_flow(of_jet, share, angle(p, axis))
    for row in range(count):
        given, size, out = neutrals[work.ranking[row].item], work.ranking[row].key, rows[row]
        p, nearest = load(given.momentum), -1.0
        for place in range(work.jet.n_listed):
            cosine = dot(unit(momentum(work.tracks[work.jet.listed[place]])), p) / size
            nearest = cosine if cosine > nearest else nearest
        out.momentum_fraction, out.hadron = size / work.jet.energy, given.hadron != 0
        out.jet_angle, out.track_angle = angle(p, axis), sqrt(abs(2.0 - 2.0 * nearest))
        out.pt_flight, out.rapidity = norm(across(p, flight)), rapidity(size, dot(p, flight))
        out.mass_with_displaced = mass(add(displaced, 1.0, Sum(1.0, p, size, 0.0)))
    return count
