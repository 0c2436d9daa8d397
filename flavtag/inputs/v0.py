"""K0S and Lambda decays anywhere in the tracker. Their fits start where two tracks' circles cross."""

from flavtag.inputs.pairs import K0S_MASS, LAMBDA_MASS
from flavtag.inputs.variables import Row
from flavtag.vertexing.algebra import Vector, angle, dot, minus, norm, plus
from flavtag.vertexing.elementary import sqrt
from flavtag.vertexing.fitting import fit_pair
from flavtag.vertexing.helix import (
    PION_MASS,
    PROTON_MASS,
    Track,
    approach,
    displacement,
    momentum_at,
    pair_mass,
)
from flavtag.vertexing.structs import Array, load
from flavtag.vertexing.workspace import PAIRING_TRACKS, Workspace
from nn_core.freestanding import subroutine

_MIN_SIGNIFICANCE, _MAX_CHI2 = 2.0, 12.0
_MIN_FLIGHT, _MAX_RADIUS, _MAX_SEED_GAP = 3.0, 2500.0, 30.0  # mm
_K0S_WINDOW, _LAMBDA_WINDOW = 0.02, 0.007  # GeV


@subroutine
def _centre(track: Track) -> Vector:
    distance = 1.0 / track.omega - track.d0
    return distance * track.sin_phi, -distance * track.cos_phi, 0.0


@subroutine
def _crossing(one: Track, other: Track, side: float) -> Vector:
    """In the xy plane, on the side 1 or -1. For circles that do not meet, a point between them."""
    start = _centre(one)
    step = minus(_centre(other), start)
    square, radius_squared = dot(step, step) + 1e-9, 1.0 / (one.omega * one.omega)
    along = 0.5 + 0.5 * (radius_squared - 1.0 / (other.omega * other.omega)) / square
    rest = radius_squared / square - along * along
    return plus(plus(start, along, step), side * sqrt(0.5 * (rest + abs(rest))), (-step[1], step[0], 0.0))


@subroutine
def _try_vertex(work: Workspace, first: int, second: int, side: float, rows: Array[Row]) -> None:
    one, other = work.tracks[work.jet.listed[first]], work.tracks[work.jet.listed[second]]
    seed = _crossing(one, other, side)
    if not norm(seed) < _MAX_RADIUS:
        return
    here, there = approach(one, seed), approach(other, seed)
    if here.arc < 1.0 or abs(here.miss_z - there.miss_z) + abs(here.miss_xy) > _MAX_SEED_GAP:
        return
    p, q = momentum_at(one, seed), momentum_at(other, seed)
    if angle(plus(p, 1.0, q), (seed[0], seed[1], -here.miss_z - work.primary.position[2])) > 0.3:
        return
    vertex = fit_pair(work, work.jet.listed[first], work.jet.listed[second], (seed[0], seed[1], -here.miss_z))
    if not vertex.chi2 < _MAX_CHI2:
        return
    p, q = momentum_at(one, vertex.position), momentum_at(other, vertex.position)
    total, path = plus(p, 1.0, q), minus(vertex.position, load(work.primary.position))
    if norm(path) < _MIN_FLIGHT or angle(total, path) > 0.02 + 0.3 / norm(path):
        return
    proton, pion = (p, q) if dot(p, p) > dot(q, q) else (q, p)
    k0s = abs(pair_mass(p, PION_MASS, q, PION_MASS) - K0S_MASS) < _K0S_WINDOW
    baryon = abs(pair_mass(proton, PROTON_MASS, pion, PION_MASS) - LAMBDA_MASS) < _LAMBDA_WINDOW
    for row in (first, second):
        out = rows[row]
        if (k0s or baryon) and norm(path) > out.v0_flight:
            out.in_k0s, out.in_lambda, out.v0, out.v0_flight = k0s, baryon, 1.0, norm(path)
            out.v0_momentum_fraction = norm(total) / work.jet.energy


@subroutine
def find_v0s(work: Workspace, rows: Array[Row]) -> None:
    """Mark the listed tracks that are in one. Of several, a track keeps the furthest."""
    count = len(rows) if len(rows) < PAIRING_TRACKS else PAIRING_TRACKS
    for first in range(count):
        one = work.tracks[work.jet.listed[first]]
        if not displacement(one) > _MIN_SIGNIFICANCE * _MIN_SIGNIFICANCE:
            break
        for second in range(first + 1, count):
            if one.charge != work.tracks[work.jet.listed[second]].charge:
                for side in (1.0, -1.0):
                    _try_vertex(work, first, second, side, rows)
