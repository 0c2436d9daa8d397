"""Weighted sums of particles."""

from typing import NamedTuple

from flavtag.vertexing.algebra import NULL, Vector, plus
from flavtag.vertexing.helix import PION_MASS, Track, energy, invariant_mass, momentum
from nn_core.freestanding import subroutine


class Sum(NamedTuple):
    size: float
    momentum: Vector
    energy: float
    charge: float


@subroutine
def nothing() -> Sum:
    return Sum(0.0, NULL, 0.0, 0.0)


@subroutine
def pion(track: Track) -> Sum:
    return Sum(1.0, momentum(track), energy(track, PION_MASS), track.charge)


@subroutine
def add(total: Sum, weight: float, more: Sum) -> Sum:
    return Sum(
        total.size + weight * more.size,
        plus(total.momentum, weight, more.momentum),
        total.energy + weight * more.energy,
        total.charge + weight * more.charge,
    )


@subroutine
def mass(total: Sum) -> float:
    return invariant_mass(total.momentum, total.energy)
