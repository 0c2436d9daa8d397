"""Track variables from two-track vertices, which see decays that ZVRES leaves unresolved or out of reach."""

from flavtag.inputs.decay import flight
from flavtag.inputs.variables import Row
from flavtag.vertexing.algebra import Vector, angle, dot, minus, norm, plus, unit
from flavtag.vertexing.fitting import fit_pair, load_vertex
from flavtag.vertexing.helix import (
    ELECTRON_MASS,
    PION_MASS,
    PROTON_MASS,
    displacement,
    momentum_at,
    pair_mass,
)
from flavtag.vertexing.structs import Array, load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

K0S_MASS, LAMBDA_MASS = 0.497611, 1.115683
MOST_PAIRED = 16
"""Only so many tracks of a jet are paired: the most displaced."""

_MIN_SIGNIFICANCE, _MAX_CHI2 = 2.0, 9.0


@subroutine
def _is_v0(p: Vector, q: Vector, path: Vector) -> bool:
    """Whether two tracks of opposite charge look like a K0S, a Lambda or a photon from near the primary."""
    total = plus(p, 1.0, q)
    if norm(path) < 1.0 or angle(total, path) > 0.01 + 0.5 / norm(path):
        return False
    proton, pion = (p, q) if dot(p, p) > dot(q, q) else (q, p)
    return (
        abs(pair_mass(p, PION_MASS, q, PION_MASS) - K0S_MASS) < 0.012
        or abs(pair_mass(proton, PROTON_MASS, pion, PION_MASS) - LAMBDA_MASS) < 0.005
        or pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.02
    )


@subroutine
def pair_variables(work: Workspace, rows: Array[Row]) -> None:
    """Describe the partners of each listed track."""
    jet, primary = work.jet, load_vertex(work.primary)
    axis = unit(load(jet.momentum))
    for second in range(jet.n_listed):
        other = work.tracks[jet.listed[second]]
        if second == MOST_PAIRED or not displacement(other) > _MIN_SIGNIFICANCE * _MIN_SIGNIFICANCE:
            break
        for first in range(second):
            one = work.tracks[jet.listed[first]]
            vertex = fit_pair(work, jet.listed[first], jet.listed[second], primary.position)
            if not vertex.chi2 < _MAX_CHI2:
                continue
            path = minus(vertex.position, primary.position)
            p, q = momentum_at(one, vertex.position), momentum_at(other, vertex.position)
            total = plus(p, 1.0, q)
            if not dot(path, total) > 0.0:
                continue
            mass = pair_mass(p, PION_MASS, q, PION_MASS)
            v0 = one.charge != other.charge and _is_v0(p, q, path)
            for row in (first, second):
                out = rows[row]
                # A track's pair is its V0 if it has one, and otherwise the one that fits best.
                if out.v0 == 0.0 and (v0 or out.partners == 0.0 or vertex.chi2 < out.pair_chi2):
                    out.v0, out.pair_chi2, out.pair_mass = v0, vertex.chi2, mass
                    out.pair_flight, out.pair_significance = flight(primary, vertex)
                    out.pair_pointing, out.pair_jet_angle = angle(total, path), angle(axis, path)
                    out.pair_charge = one.charge * other.charge
                out.partners += 1.0
                if mass > out.heaviest_pair:
                    out.heaviest_pair = mass
