"""ZVRES's vertex function V, which is large where the Gaussian tubes of several tracks overlap."""

import math
from typing import NamedTuple

from flavtag.vertexing.algebra import (
    NO_WEIGHT,
    NULL,
    Doubles,
    Symmetric,
    Vector,
    across,
    dot,
    inverse,
    minus,
    norm,
    plus,
    plus_matrix,
    plus_outer,
    project,
    put_vector,
    scaled,
    times,
    unit,
    vector_at,
)
from flavtag.vertexing.fitting import Prior
from flavtag.vertexing.helix import Track, approach, normals, whitening
from nn_core.jit import inline, piece

TUBE_COLUMNS = 9
HEIGHT = 3
"""A spot is a row: a position, then V there. Its profile is the same row of another array; see `height`."""
SPARE_PROFILES = 10
"""The last rows of the profiles are scratch space."""

# V vanishes behind the primary vertex, and falls with the angle outside a thin cylinder round the jet axis.
_BEHIND, _CYLINDER = 0.01, 0.005
_FAR_CHI2 = 40.0
# The nine points in tenths, each between two that come before it.
_BISECTION = (
    (0, 5, 10),
    (0, 2, 5),
    (5, 8, 10),
    (2, 3, 5),
    (5, 7, 8),
    (0, 1, 2),
    (8, 9, 10),
    (3, 4, 5),
    (5, 6, 7),
)


class Landscape(NamedTuple):
    """All that V depends on, besides the tubes."""

    primary: Prior
    primary_weight: float
    axis: Vector
    angle_weight: float


@piece
def write_tube(track: Track, primary: Vector, tubes: Doubles, row: int) -> None:
    """A tube keeps the width that its track has at the primary vertex."""
    a, b, c = whitening(track, approach(track, primary), primary)
    for column, value in enumerate(
        (track.cos_phi, track.sin_phi, track.d0, track.omega, track.z0, track.tan_lambda, a, b, c)
    ):
        tubes[row, column] = value


@inline
def _pulls(tubes: Doubles, row: int, point: Vector) -> tuple[float, float, float]:
    """The two pulls of a point from a tube, and the sine of the angle turned.

    These are the misses of `helix.approach` as polynomials. They are exact on the track, and it is only
    there that a tube has any height.
    """
    omega = tubes[row, 3]
    ahead = point[0] * tubes[row, 0] + point[1] * tubes[row, 1]
    left = point[1] * tubes[row, 0] - point[0] * tubes[row, 1] - tubes[row, 2]
    miss_xy = left + 0.5 * omega * (ahead * ahead + left * left)
    turn = omega * ahead
    square = turn * turn
    arc = ahead * (1.0 - omega * miss_xy + square * (1.0 / 6.0 + square * 0.075))
    miss_z = point[2] - tubes[row, 4] - arc * tubes[row, 5]
    return tubes[row, 6] * miss_xy, tubes[row, 7] * miss_xy + tubes[row, 8] * miss_z, turn


@piece
def _off_axis(land: Landscape, point: Vector) -> tuple[float, float, Vector]:
    """Distances along and from the jet axis, counted from the rim where V starts, and the way out."""
    offset = minus(point, land.primary.position)
    out = across(offset, land.axis)
    return dot(offset, land.axis) + _BEHIND, norm(out) - _CYLINDER, out


@inline
def height(tubes: Doubles, land: Landscape, point: Vector, profiles: Doubles, slot: int) -> float:
    """V at a point. Its profile, left in a row, is each tube's height, the primary's, the angular factor."""
    size = len(tubes)
    chi2 = project(land.primary.weight, minus(point, land.primary.position))
    profiles[slot, size] = tube = math.exp(-0.5 * chi2) if chi2 < _FAR_CHI2 else 0.0
    total, squares = land.primary_weight * tube + 1e-300, land.primary_weight * tube * tube
    for row in range(size):
        first, second, _turn = _pulls(tubes, row, point)
        chi2 = first * first + second * second
        profiles[slot, row] = tube = math.exp(-0.5 * chi2) if chi2 < _FAR_CHI2 else 0.0
        total += tube
        squares += tube * tube
    along, outside, _ = _off_axis(land, point)
    angle = math.atan(outside / (along + 1e-300)) if outside > 0.0 else 0.0
    profiles[slot, size + 1] = factor = 0.0 if along < 0.0 else math.exp(-land.angle_weight * angle * angle)
    return -1.0 if along < 0.0 else (total - squares / total) * factor


@inline
def _least_between(profiles: Doubles, one: int, other: int, primary_weight: float) -> float:
    """A floor under V on the line between two points.

    No tube, nor the angular factor, is lower on that line than at both its ends; and V rises with each.
    """
    size = profiles.shape[1] - 2
    total, squares = 1e-300, 0.0
    for row in range(size + 1):
        tube = profiles[one, row] if profiles[one, row] < profiles[other, row] else profiles[other, row]
        weighted = primary_weight * tube if row == size else tube
        total += weighted
        squares += weighted * tube
    lower = one if profiles[one, size + 1] < profiles[other, size + 1] else other
    return float((total - squares / total) * profiles[lower, size + 1])


@piece
def resolved(
    tubes: Doubles, land: Landscape, spots: Doubles, profiles: Doubles, one: int, other: int, cut: float
) -> bool:
    """Whether V, at one of nine points between two spots, dips below `cut` times its lower end.

    Most pairs are unresolved. Bisecting, and skipping the stretches whose floor is high enough, shows that
    without visiting all nine.
    """
    start = vector_at(spots, one, 0)
    span = minus(vector_at(spots, other, 0), start)
    if dot(span, span) < 0.01 * 0.01:
        return False
    threshold = cut * spots[one if spots[one, HEIGHT] < spots[other, HEIGHT] else other, HEIGHT]
    spare, cleared = len(profiles) - SPARE_PROFILES, 0
    for low, tenth, high in _BISECTION:
        if cleared >> tenth & 1:
            continue
        before, after = one if low == 0 else spare + low, other if high == 10 else spare + high
        if threshold > 0.0 and _least_between(profiles, before, after, land.primary_weight) >= threshold:
            cleared |= (1 << high) - (1 << low)
        elif height(tubes, land, plus(start, 0.1 * tenth, span), profiles, spare + tenth) < threshold:
            return True
    return False


@piece
def _uphill(tubes: Doubles, land: Landscape, point: Vector) -> Vector:
    """A Gauss-Newton step towards the maximum of log V.

    With S the sum of the tubes f and Q that of their squares, V = S - Q/S, so each tube pulls with the
    strength f (1 - 2 f/S + Q/S^2). The sums over f and over f^2 are kept apart until S and Q are known.
    """
    offset = minus(point, land.primary.position)
    gradient = times(land.primary.weight, offset)
    tube = math.exp(-0.5 * dot(gradient, offset))
    total, squares = land.primary_weight * tube + 1e-100, land.primary_weight * tube * tube
    slope1, slope2 = scaled(gradient, total), scaled(gradient, squares)
    bend1: Symmetric = plus_matrix(NO_WEIGHT, total, land.primary.weight)
    bend2: Symmetric = plus_matrix(NO_WEIGHT, squares, land.primary.weight)
    for row in range(len(tubes)):
        first, second, turn = _pulls(tubes, row, point)
        chi2 = first * first + second * second
        if chi2 < _FAR_CHI2:
            tube, straight = math.exp(-0.5 * chi2), 1.0 - 0.5 * turn * turn
            tx = tubes[row, 0] * straight + tubes[row, 1] * turn
            ty = tubes[row, 1] * straight - tubes[row, 0] * turn
            sideways, up = normals((tx, ty, tubes[row, 5]), vector_at(tubes, row, 6))
            gradient = plus(scaled(sideways, first), second, up)
            weight = plus_outer(plus_outer(NO_WEIGHT, 1.0, sideways), 1.0, up)
            total += tube
            squares += tube * tube
            slope1, slope2 = plus(slope1, tube, gradient), plus(slope2, tube * tube, gradient)
            bend1, bend2 = plus_matrix(bend1, tube, weight), plus_matrix(bend2, tube * tube, weight)
    value = total - squares / total
    if value < 1e-9:
        return NULL
    one, two = (1.0 + squares / (total * total)) / value, -2.0 / (total * value)
    slope = plus(scaled(slope1, one), two, slope2)
    bend = plus_matrix(plus_matrix((1.0, 0.0, 1.0, 0.0, 0.0, 1.0), one, bend1), two, bend2)
    along, outside, out = _off_axis(land, point)
    if outside > 0.0:
        widening = scaled(plus(scaled(unit(out), along), -outside, land.axis), 1.0 / (along**2 + outside**2))
        slope = plus(slope, 2.0 * land.angle_weight * math.atan2(outside, along), widening)
        bend = plus_outer(bend, 2.0 * land.angle_weight, widening)
    return scaled(times(inverse(bend), slope), -1.0)


@piece
def climb(tubes: Doubles, land: Landscape, spots: Doubles, profiles: Doubles, spot: int) -> None:
    """Move a spot, with its profile, to the nearest maximum of V."""
    spare = len(profiles) - SPARE_PROFILES
    for _ in range(30):
        point, start = vector_at(spots, spot, 0), spots[spot, HEIGHT]
        step = _uphill(tubes, land, point)
        for _halving in range(4):
            trial = plus(point, 1.0, step)
            value = height(tubes, land, trial, profiles, spare)
            if value > start:
                put_vector(spots, spot, 0, trial)
                spots[spot, HEIGHT] = value
                for column in range(profiles.shape[1]):
                    profiles[spot, column] = profiles[spare, column]
                break
            step = scaled(step, 0.5)
        if spots[spot, HEIGHT] - start <= 1e-3 * abs(start):
            break
