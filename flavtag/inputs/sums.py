"""Weighted sums of particles, and rows of variables."""

from typing import NamedTuple

from flavtag.vertexing.algebra import NULL, Singles, Vector, plus
from flavtag.vertexing.helix import PION_MASS, Track, energy, invariant_mass, momentum
from nn_core.jit import piece


class Sum(NamedTuple):
    size: float
    momentum: Vector
    energy: float
    charge: float


@piece
def nothing() -> Sum:
    return Sum(0.0, NULL, 0.0, 0.0)


@piece
def pion(track: Track) -> Sum:
    return Sum(1.0, momentum(track), energy(track, PION_MASS), track.charge)


@piece
def add(total: Sum, weight: float, more: Sum) -> Sum:
    return Sum(
        total.size + weight * more.size,
        plus(total.momentum, weight, more.momentum),
        total.energy + weight * more.energy,
        total.charge + weight * more.charge,
    )


@piece
def mass(total: Sum) -> float:
    return invariant_mass(total.momentum, total.energy)


@piece
def put(out: Singles, row: int, start: int, values: tuple[float, ...]) -> None:
    for column in range(len(values)):
        out[row, start + column] = values[column]
