"""How a track misses a vertex, with the errors of both."""

from flavtag.vertexing.algebra import Vector, across, cross, dot, norm, project, unit
from flavtag.vertexing.elementary import sqrt
from flavtag.vertexing.fitting import Vertex, chi2_with_errors
from flavtag.vertexing.helix import Track, approach, heading, miss_vector, normals, whitening
from nn_core.freestanding import subroutine


@subroutine
def miss_chi2(track: Track, vertex: Vertex) -> float:
    at = approach(track, vertex.position)
    a, b, c = whitening(track, at, vertex.position)
    first, second = normals(heading(track, at), (a, b, c))
    u, v = a * at.miss_xy, b * at.miss_xy + c * at.miss_z
    return chi2_with_errors(first, second, u, v, vertex.covariance)


@subroutine
def _error(tangent: Vector, weights: Vector, vertex: Vertex, direction: Vector) -> float:
    """Of the miss along a unit vector that is across the track."""
    a, b, c = weights
    sideways, up = direction[1] * tangent[0] - direction[0] * tangent[1], direction[2]
    first, second = (sideways - up * b / c) / a, up / c
    return sqrt(abs(first * first + second * second + project(vertex.covariance, direction)) + 1e-30)


@subroutine
def miss_distance(track: Track, vertex: Vertex) -> tuple[float, float]:
    """The distance in space, and its error."""
    at = approach(track, vertex.position)
    tangent = heading(track, at)
    miss = across(miss_vector(track, at), unit(tangent))
    return norm(miss), _error(tangent, whitening(track, at, vertex.position), vertex, unit(miss))


@subroutine
def split_miss(track: Track, vertex: Vertex, axis: Vector) -> Vector:
    """The miss, split by a line from the vertex along a unit vector.

    Returns the significance of the part that a decay on that line explains, that of the rest, and about
    how far along the line the decay would be.
    """
    at = approach(track, vertex.position)
    tangent, weights, miss = heading(track, at), whitening(track, at, vertex.position), miss_vector(track, at)
    drift = across(axis, unit(tangent))
    forward = unit(drift)
    sideways = cross(unit(tangent), forward)
    return (
        dot(miss, forward) / _error(tangent, weights, vertex, forward),
        abs(dot(miss, sideways)) / _error(tangent, weights, vertex, sideways),
        # A track nearly along the line would otherwise cross it anywhere.
        dot(miss, forward) / (norm(drift) + 0.01),
    )
