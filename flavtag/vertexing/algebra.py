"""Three-vectors and symmetric 3x3 matrices as tuples, which the kernels keep in registers."""

from flavtag.vertexing.elementary import atan2, sqrt
from nn_core.freestanding import subroutine

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]
"""The lower triangle by rows: xx, yx, yy, zx, zy, zz."""

NULL = (0.0, 0.0, 0.0)
NO_WEIGHT = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@subroutine
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@subroutine
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@subroutine
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@subroutine
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subroutine
def norm(a: Vector) -> float:
    return sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@subroutine
def unit(a: Vector) -> Vector:
    """The direction of a; the null vector stays null."""
    length = sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2]) + 1e-300
    return a[0] / length, a[1] / length, a[2] / length


@subroutine
def across(a: Vector, direction: Vector) -> Vector:
    """The part of a that is perpendicular to a unit vector."""
    return plus(a, -dot(a, direction), direction)


@subroutine
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subroutine
def angle(a: Vector, b: Vector) -> float:
    return atan2(norm(cross(a, b)), dot(a, b))


@subroutine
def times(m: Symmetric, a: Vector) -> Vector:
    return (
        m[0] * a[0] + m[1] * a[1] + m[3] * a[2],
        m[1] * a[0] + m[2] * a[1] + m[4] * a[2],
        m[3] * a[0] + m[4] * a[1] + m[5] * a[2],
    )


@subroutine
def project(m: Symmetric, a: Vector) -> float:
    """The quadratic form a.m.a."""
    return dot(a, times(m, a))


@subroutine
def plus_matrix(m: Symmetric, factor: float, n: Symmetric) -> Symmetric:
    """m + factor * n."""
    return (
        m[0] + factor * n[0],
        m[1] + factor * n[1],
        m[2] + factor * n[2],
        m[3] + factor * n[3],
        m[4] + factor * n[4],
        m[5] + factor * n[5],
    )


@subroutine
def plus_outer(m: Symmetric, factor: float, a: Vector) -> Symmetric:
    """m + factor * a a^T."""
    x, y, z = a
    return plus_matrix(m, factor, (x * x, y * x, y * y, z * x, z * y, z * z))


@subroutine
def inverse(m: Symmetric) -> Symmetric:
    """The inverse of a positive definite matrix, by LDL^T: cofactors cancel badly for a thin vertex."""
    first = 1.0 / m[0]
    a, b = m[1] * first, m[3] * first
    second = 1.0 / (m[2] - a * m[1])
    coupling = m[4] - b * m[1]
    c = coupling * second
    third = 1.0 / (m[5] - b * m[3] - c * coupling)
    d = a * c - b
    return (
        first + a * a * second + d * d * third,
        -a * second - d * c * third,
        second + c * c * third,
        d * third,
        -c * third,
        third,
    )
