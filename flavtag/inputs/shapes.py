"""Variables of the momentum flow round the heavy hadron, whose direction the jet axis only roughly gives.

The *core* axis is the mean direction of the tracks, weighted towards the hard and the displaced. The
*flight* axis points at the first secondary vertex if that is plausible, and is otherwise the core axis.
"""

import math

from flavtag.inputs.misses import split_miss
from flavtag.inputs.sums import Sum, add, mass, nothing, pion, put
from flavtag.inputs.variables import CONES, JET_QUANTITIES, RAPIDITIES, TRACK_QUANTITIES, places
from flavtag.vertexing.algebra import (
    NULL,
    Doubles,
    Indices,
    Singles,
    Vector,
    across,
    angle,
    dot,
    minus,
    norm,
    plus,
    unit,
    vector_at,
)
from flavtag.vertexing.fitting import Vertex, load_vertex
from flavtag.vertexing.helix import TrackList, momentum
from nn_core.jit import kernel, piece

_V0, _SIGNIFICANCE, _IMPACT, _DISPLACED, _ACROSS, _CORE, _WITH = (
    places(TRACK_QUANTITIES, name)
    for name in (
        "v0",
        "significance_3d",
        "impact_3d",
        "displaced",
        "pt_core",
        "core_forward",
        "mass_with_displaced",
    )
)
_AXES = places(JET_QUANTITIES, "core_jet_angle")
_SLICES = _AXES + 6
_CONES = _SLICES + 3 * len(RAPIDITIES)


@piece
def _pt(p: Vector, axis: Vector) -> float:
    return norm(across(p, axis))


@piece
def _weigh(tracks: TrackList, own: Indices, out: Singles) -> tuple[Sum, Vector, int]:
    """Say how surely each track is from a heavy decay. Returns their sum, the core axis and the hardest."""
    displaced, core, leading, best = nothing(), NULL, 0, -1.0
    for row in range(len(own)):
        track = pion(tracks[own[row]])
        weight = 1.0 - math.exp(-((out[row, _SIGNIFICANCE] / 3.0) ** 4))
        if out[row, _V0] or out[row, _IMPACT] > 2.5:
            weight = 0.0
        out[row, _DISPLACED] = weight
        displaced = add(displaced, weight, track)
        core = plus(core, track.energy * (1.0 + 3.0 * weight), track.momentum)
        if track.energy * (weight + 0.05) > best:
            leading, best = row, track.energy * (weight + 0.05)
    return displaced, unit(core), leading


@piece
def _flight_axis(primary: Vertex, found: Doubles, core: Vector) -> Vector:
    path = minus(vector_at(found, 0, 0), primary.position) if len(found) else NULL
    return unit(path) if 0.3 < norm(path) < 25.0 and dot(unit(path), core) > 0.9 else core


@piece
def _cones(neutrals: Doubles, axis: Vector, displaced: Sum, of_jets: Singles, jet: int) -> Vector:
    """Sum the neutral particles in soft-edged cones round the axis. Returns their pull on the hard axis."""
    pull = NULL
    for cone, radius in enumerate(CONES):
        total, hadronic = nothing(), 0.0
        for row in range(len(neutrals)):
            p = vector_at(neutrals, row, 0)
            energy = norm(p)
            # 2 (1 - cos) is the squared angle, where it matters.
            exponent = 2.0 * (1.0 - dot(p, axis) / energy) / (radius * radius)
            if exponent < 20.0:
                weight = math.exp(-exponent)
                total = add(total, weight, Sum(1.0 * (energy > 0.3), p, energy, 0.0))
                hadronic += weight * energy * neutrals[row, 3]
                if cone == 2:
                    pull = plus(pull, weight * energy, p)
        both = add(total, 1.0, displaced)
        put(
            of_jets,
            jet,
            _CONES + 5 * cone,
            (total.size, total.energy, hadronic, mass(both), _pt(both.momentum, axis)),
        )
    return pull


@piece
def _slices(tracks: TrackList, own: Indices, axis: Vector, out: Singles, of_jets: Singles, jet: int) -> None:
    """Sum the tracks above some rapidities along the axis, which a hadron's decay products are near to."""
    for place, rapidity in enumerate(RAPIDITIES):
        total = nothing()
        for row in range(len(own)):
            total = add(
                total,
                1.0 / (1.0 + math.exp(4.0 * (rapidity - out[row, _ACROSS + 4]))),
                pion(tracks[own[row]]),
            )
        put(of_jets, jet, _SLICES + 3 * place, (mass(total), total.energy, _pt(total.momentum, axis)))


@kernel
def shape_variables(
    tracks: TrackList,
    listed: Indices,
    offsets: Indices,
    jets: Doubles,
    primaries: Doubles,
    secondaries: Doubles,
    secondary_offsets: Indices,
    neutrals: Doubles,
    neutral_offsets: Indices,
    of_tracks: Singles,
    of_jets: Singles,
) -> None:
    """Fill in the rest of the variables. A row of `neutrals` is a momentum, then 1 for a hadron."""
    for jet in range(len(jets)):
        own, out = listed[offsets[jet] : offsets[jet + 1]], of_tracks[offsets[jet] : offsets[jet + 1]]
        primary, axis = load_vertex(primaries, jet), unit(vector_at(jets, jet, 0))
        displaced, core, leading = _weigh(tracks, own, out)
        core = core if len(own) else axis
        flight = _flight_axis(primary, secondaries[secondary_offsets[jet] : secondary_offsets[jet + 1]], core)
        hard = _cones(
            neutrals[neutral_offsets[jet] : neutral_offsets[jet + 1]], flight, displaced, of_jets, jet
        )
        unseen, jet_charge = vector_at(jets, jet, 0), 0.0
        for row in range(len(own)):
            p = momentum(tracks[own[row]])
            hard = plus(hard, norm(p) * (1.0 + out[row, _DISPLACED]), p)
            unseen = minus(unseen, p)
            jet_charge += tracks[own[row]].charge * math.sqrt(norm(p))
        hard, decay = unit(hard), unit(displaced.momentum)

        for row in range(len(own)):
            track, first = pion(tracks[own[row]]), pion(tracks[own[leading]])
            p, along = track.momentum, dot(track.momentum, flight)
            rapidity = 0.5 * math.log((track.energy + along + 1e-6) / (track.energy - along + 1e-6))
            put(out, row, _ACROSS, (_pt(p, core), _pt(p, flight), _pt(p, decay), _pt(p, hard), rapidity))
            put(out, row, _CORE, split_miss(tracks[own[row]], primary, core))
            put(out, row, _CORE + 3, split_miss(tracks[own[row]], primary, flight))
            masses = mass(add(displaced, 1.0 - out[row, _DISPLACED], track)), mass(add(first, 1.0, track))
            others = jet_charge - track.charge * math.sqrt(norm(p))
            charges = track.charge * first.charge, track.charge * displaced.charge, track.charge * others
            put(out, row, _WITH, masses + charges)

        put(of_jets, jet, _AXES, (angle(core, axis), angle(flight, core), angle(flight, axis)))
        put(of_jets, jet, _AXES + 3, (angle(flight, hard), _pt(unseen, flight), dot(unseen, flight)))
        _slices(tracks, own, flight, out, of_jets, jet)
