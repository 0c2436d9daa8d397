"""Variables of the momentum flow round the heavy hadron, whose direction the jet axis only roughly gives.

The *core* axis is the mean direction of the tracks, weighted towards the hard and the displaced. The
*flight* axis points at the first secondary vertex if that is plausible, and is otherwise the core axis.
"""

import numpy as np

from flavtag.inputs.misses import split_miss
from flavtag.inputs.sums import Sum, add, mass, nothing, pion
from flavtag.inputs.variables import CONES, RAPIDITIES, Row
from flavtag.records import InputNeutral
from flavtag.vertexing.algebra import NULL, Vector, across, angle, dot, minus, norm, plus, unit
from flavtag.vertexing.elementary import below, exp, log, sqrt
from flavtag.vertexing.fitting import load_vertex
from flavtag.vertexing.helix import momentum
from flavtag.vertexing.selection import is_measured
from flavtag.vertexing.structs import Array, load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

# The cone whose particles help to set the hard axis.
_PULLING_CONE = 2
_RADII, _RAPIDITIES = np.array(CONES), np.array(RAPIDITIES)


@subroutine
def _pt(p: Vector, axis: Vector) -> float:
    return norm(across(p, axis))


@subroutine
def rapidity(energy: float, along: float) -> float:
    return 0.5 * log((energy + along + 1e-6) / (energy - along + 1e-6))


@subroutine
def _weigh(work: Workspace, rows: Array[Row]) -> tuple[Sum, Vector, int]:
    """Say how surely each track is from a heavy decay. Returns their sum, the core axis and the hardest."""
    displaced, core, leading, best = nothing(), NULL, 0, -1.0
    for row in range(len(rows)):
        track, out = pion(work.tracks[work.jet.listed[row]]), rows[row]
        square = (out.significance_3d / 3.0) * (out.significance_3d / 3.0)
        out.displaced = weight = 0.0 if out.v0 or out.impact_3d > 2.5 else 1.0 - exp(-square * square)
        displaced = add(displaced, weight, track)
        core = plus(core, track.energy * (1.0 + 3.0 * weight), track.momentum)
        if track.energy * (weight + 0.05) > best:
            leading, best = row, track.energy * (weight + 0.05)
    return displaced, unit(core if len(rows) else load(work.jet.momentum)), leading


@subroutine
def _flight_axis(work: Workspace, core: Vector) -> Vector:
    if not work.jet.n_secondaries:
        return core
    path = minus(load(work.jet.secondaries[0].position), load(work.primary.position))
    return unit(path) if 0.3 < norm(path) < 25.0 and dot(unit(path), core) > 0.9 else core


@subroutine
def is_sound(p: Vector) -> bool:
    measured = is_measured(p[0], 1e9) and is_measured(p[1], 1e9) and is_measured(p[2], 1e9)
    return measured and not (below(p[0], 1e-6) and below(p[1], 1e-6) and below(p[2], 1e-6))


@subroutine
def _cones(neutrals: Array[InputNeutral], jet: int, axis: Vector, displaced: Sum, of_jet: Row) -> Vector:
    """Sum the jet's neutrals in soft-edged cones round the axis. Returns their pull on the hard axis."""
    pull = NULL
    for place, radius in enumerate(_RADII):
        total, hadronic = nothing(), 0.0
        for row in range(len(neutrals)):
            p = load(neutrals[row].momentum)
            if neutrals[row].jet != jet or not is_sound(p):
                continue
            energy = norm(p)
            # 2 (1 - cos) is the squared angle, where it matters.
            exponent = 2.0 * (1.0 - dot(p, axis) / energy) / (radius * radius)
            if exponent < 20.0:
                weight = exp(-exponent)
                total = add(total, weight, Sum(1.0 * (energy > 0.3), p, energy, 0.0))
                hadronic += weight * energy if neutrals[row].hadron else 0.0
                if place == _PULLING_CONE:
                    pull = plus(pull, weight * energy, p)
        both, out = add(total, 1.0, displaced), of_jet.cones[place]
        out.neutrals, out.energy, out.hadron_energy = total.size, total.energy, hadronic
        out.mass_with_displaced, out.pt_with_displaced = mass(both), _pt(both.momentum, axis)
    return pull


@subroutine
def _slices(work: Workspace, axis: Vector, rows: Array[Row], of_jet: Row) -> None:
    """Sum the tracks above some rapidities along the axis, which a hadron's decay products are near to."""
    for place, least in enumerate(_RAPIDITIES):
        total, out = nothing(), of_jet.slices[place]
        for row in range(len(rows)):
            weight = 1.0 / (1.0 + exp(4.0 * (least - rows[row].rapidity)))
            total = add(total, weight, pion(work.tracks[work.jet.listed[row]]))
        out.mass, out.energy, out.pt = mass(total), total.energy, _pt(total.momentum, axis)


@subroutine
def shape_variables(
    work: Workspace, neutrals: Array[InputNeutral], jet: int, rows: Array[Row], of_jet: Row
) -> tuple[Vector, Sum]:
    """Fill in the variables that need the core or the flight axis. Returns that and the displaced tracks."""
    primary, axis = load_vertex(work.primary), unit(load(work.jet.momentum))
    displaced, core, leading = _weigh(work, rows)
    flight = _flight_axis(work, core)
    hard = _cones(neutrals, jet, flight, displaced, of_jet)
    unseen, jet_charge = load(work.jet.momentum), 0.0
    for row in range(len(rows)):
        track = work.tracks[work.jet.listed[row]]
        p = momentum(track)
        hard = plus(hard, norm(p) * (1.0 + rows[row].displaced), p)
        unseen = minus(unseen, p)
        jet_charge += track.charge * sqrt(norm(p))
    hard, decay = unit(hard), unit(displaced.momentum)

    for row in range(len(rows)):
        track, out = work.tracks[work.jet.listed[row]], rows[row]
        own, first = pion(track), pion(work.tracks[work.jet.listed[leading]])
        p, along = own.momentum, dot(own.momentum, flight)
        out.pt_core, out.pt_flight = _pt(p, core), _pt(p, flight)
        out.pt_displaced, out.pt_hard = _pt(p, decay), _pt(p, hard)
        out.rapidity = rapidity(own.energy, along)
        out.core_forward, out.core_sideways, out.core_crossing = split_miss(track, primary, core)
        out.flight_forward, out.flight_sideways, out.flight_crossing = split_miss(track, primary, flight)
        out.mass_with_displaced = mass(add(displaced, 1.0 - out.displaced, own))
        out.mass_with_leading = mass(add(first, 1.0, own))
        out.charge_with_leading = track.charge * first.charge
        out.charge_with_displaced = track.charge * displaced.charge
        out.charge_with_jet = track.charge * (jet_charge - track.charge * sqrt(norm(p)))

    of_jet.core_jet_angle, of_jet.flight_core_angle = angle(core, axis), angle(flight, core)
    of_jet.flight_jet_angle, of_jet.flight_hard_angle = angle(flight, axis), angle(flight, hard)
    of_jet.unseen_pt, of_jet.unseen_pl = _pt(unseen, flight), dot(unseen, flight)
    _slices(work, flight, rows, of_jet)
    return flight, displaced
