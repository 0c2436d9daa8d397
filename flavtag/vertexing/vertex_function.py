"""ZVRES's vertex function V, which is large where the Gaussian tubes of several tracks overlap."""

from flavtag.vertexing.algebra import (
    NULL,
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
    scaled,
    times,
    unit,
)
from flavtag.vertexing.elementary import atan2, exp
from flavtag.vertexing.helix import Track, approach, normals, whitening
from flavtag.vertexing.structs import load, store
from flavtag.vertexing.workspace import Finder, Spot, Tube
from nn_core.freestanding import inline, subroutine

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


@subroutine
def make_tube(track: Track, primary: Vector, tube: Tube) -> None:
    """A tube keeps the width that its track has at the primary vertex."""
    tube.cos_phi, tube.sin_phi, tube.tan_lambda = track.cos_phi, track.sin_phi, track.tan_lambda
    tube.d0, tube.omega, tube.z0 = track.d0, track.omega, track.z0
    store(tube.whitening, whitening(track, approach(track, primary), primary))


@inline
def _pulls(tube: Tube, point: Vector) -> tuple[float, float, float]:
    """The two pulls of a point from a tube, and the sine of the angle turned.

    These are the misses of `helix.approach` as polynomials. They are exact on the track, and it is only
    there that a tube has any height.
    """
    ahead = point[0] * tube.cos_phi + point[1] * tube.sin_phi
    left = point[1] * tube.cos_phi - point[0] * tube.sin_phi - tube.d0
    miss_xy = left + 0.5 * tube.omega * (ahead * ahead + left * left)
    turn = tube.omega * ahead
    square = turn * turn
    arc = ahead * (1.0 - tube.omega * miss_xy + square * (1.0 / 6.0 + square * 0.075))
    miss_z = point[2] - tube.z0 - arc * tube.tan_lambda
    a, b, c = load(tube.whitening)
    return a * miss_xy, b * miss_xy + c * miss_z, turn


@subroutine
def _off_axis(finder: Finder, point: Vector) -> tuple[float, float, Vector]:
    """Distances along and from the jet axis, counted from the rim where V starts, and the way out."""
    offset, axis = minus(point, load(finder.primary)), load(finder.axis)
    out = across(offset, axis)
    return dot(offset, axis) + _BEHIND, norm(out) - _CYLINDER, out


@subroutine
def evaluate(finder: Finder, point: Vector, spot: Spot) -> float:
    """Put the spot at a point, and return V there."""
    store(spot.position, point)
    chi2 = project(load(finder.primary_inverse_covariance), minus(point, load(finder.primary)))
    spot.primary = height = exp(-0.5 * chi2) if chi2 < _FAR_CHI2 else 0.0
    total, squares = finder.primary_weight * height + 1e-300, finder.primary_weight * height * height
    for row in range(finder.n_tubes):
        first, second, _turn = _pulls(finder.tubes[row], point)
        chi2 = first * first + second * second
        spot.tubes[row] = height = exp(-0.5 * chi2) if chi2 < _FAR_CHI2 else 0.0
        total += height
        squares += height * height
    along, outside, _ = _off_axis(finder, point)
    if along < 0.0:
        spot.angular_factor, spot.height = 0.0, -1.0
    else:
        angle = atan2(outside, along) if outside > 0.0 else 0.0
        spot.angular_factor = exp(-finder.angle_weight * angle * angle) if outside > 0.0 else 1.0
        spot.height = (total - squares / total) * spot.angular_factor
    return spot.height


@inline
def _lower(a: float, b: float) -> float:
    return a if a < b else b


@inline
def _least_between(finder: Finder, one: Spot, other: Spot) -> float:
    """A floor under V on the line between two points.

    No tube, nor the angular factor, is lower on that line than at both its ends; and V rises with each.
    """
    height = _lower(one.primary, other.primary)
    total, squares = finder.primary_weight * height + 1e-300, finder.primary_weight * height * height
    for row in range(finder.n_tubes):
        height = _lower(one.tubes[row], other.tubes[row])
        total += height
        squares += height * height
    return (total - squares / total) * _lower(one.angular_factor, other.angular_factor)


@subroutine
def resolved(finder: Finder, one: Spot, other: Spot) -> bool:
    """Whether V, at one of nine points between two spots, dips below `resolver_cut` times its lower end.

    Most pairs are unresolved. Bisecting, and skipping the stretches whose floor is high enough, shows that
    without visiting all nine.
    """
    start = load(one.position)
    span = minus(load(other.position), start)
    if dot(span, span) < 0.01 * 0.01:
        return False
    threshold, cleared = finder.resolver_cut * _lower(one.height, other.height), 0
    for low, tenth, high in _BISECTION:
        if cleared >> tenth & 1:
            continue
        before, after = one if low == 0 else finder.trials[low], other if high == 10 else finder.trials[high]
        if threshold > 0.0 and _least_between(finder, before, after) >= threshold:
            cleared |= (1 << high) - (1 << low)
        elif evaluate(finder, plus(start, 0.1 * tenth, span), finder.trials[tenth]) < threshold:
            return True
    return False


@subroutine
def _uphill(finder: Finder, spot: Spot) -> Vector:
    """A Gauss-Newton step towards the maximum of log V.

    With S the sum of the tubes f and Q that of their squares, V = S - Q/S, so each tube pulls with the
    strength f (1 - 2 f/S + Q/S^2).
    """
    total = finder.primary_weight * spot.primary + 1e-100
    squares = finder.primary_weight * spot.primary * spot.primary
    for row in range(finder.n_tubes):
        total += spot.tubes[row]
        squares += spot.tubes[row] * spot.tubes[row]
    value = total - squares / total
    if value < 1e-9:
        return NULL
    linear, quadratic = (1.0 + squares / (total * total)) / value, -2.0 / (total * value)

    point, weight = load(spot.position), load(finder.primary_inverse_covariance)
    strength = finder.primary_weight * spot.primary * (linear + quadratic * spot.primary)
    slope = scaled(times(weight, minus(point, load(finder.primary))), strength)
    bend: Symmetric = plus_matrix((1.0, 0.0, 1.0, 0.0, 0.0, 1.0), strength, weight)
    for row in range(finder.n_tubes):
        if spot.tubes[row] > 0.0:
            tube, strength = finder.tubes[row], spot.tubes[row] * (linear + quadratic * spot.tubes[row])
            first, second, turn = _pulls(tube, point)
            straight = 1.0 - 0.5 * turn * turn
            tx, ty = (
                tube.cos_phi * straight + tube.sin_phi * turn,
                tube.sin_phi * straight - tube.cos_phi * turn,
            )
            sideways, up = normals((tx, ty, tube.tan_lambda), load(tube.whitening))
            slope = plus(slope, strength, plus(scaled(sideways, first), second, up))
            bend = plus_outer(plus_outer(bend, strength, sideways), strength, up)
    along, outside, out = _off_axis(finder, point)
    if outside > 0.0:
        widening = plus(scaled(unit(out), along), -outside, load(finder.axis))
        widening = scaled(widening, 1.0 / (along * along + outside * outside))
        slope = plus(slope, 2.0 * finder.angle_weight * atan2(outside, along), widening)
        bend = plus_outer(bend, 2.0 * finder.angle_weight, widening)
    return scaled(times(inverse(bend), slope), -1.0)


@subroutine
def climb(finder: Finder, spot: Spot) -> None:
    """Move a spot to the nearest maximum of V."""
    trial = finder.trials[0]
    for _ in range(30):
        start, step = spot.height, _uphill(finder, spot)
        for _halving in range(4):
            if evaluate(finder, plus(load(spot.position), 1.0, step), trial) > start:
                store(spot.position, load(trial.position))
                spot.height, spot.primary, spot.angular_factor = (
                    trial.height,
                    trial.primary,
                    trial.angular_factor,
                )
                for row in range(finder.n_tubes):
                    spot.tubes[row] = trial.tubes[row]
                break
            step = scaled(step, 0.5)
        if spot.height - start <= 1e-3 * abs(start):
            break
