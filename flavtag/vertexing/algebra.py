"""Three-vectors and symmetric 3x3 matrices as tuples, which the kernels keep in registers."""

import math

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import piece

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.int64]
Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]
"""The lower triangle by rows: xx, yx, yy, zx, zy, zz."""

NULL = (0.0, 0.0, 0.0)
NO_WEIGHT = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@piece
def vector_at(table: Doubles, row: int, column: int) -> Vector:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@piece
def put_vector(table: Doubles, row: int, column: int, a: Vector) -> None:
    table[row, column], table[row, column + 1], table[row, column + 2] = a


@piece
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@piece
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@piece
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@piece
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@piece
def norm(a: Vector) -> float:
    return math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@piece
def unit(a: Vector) -> Vector:
    """The direction of a; the null vector stays null."""
    length = math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2]) + 1e-300
    return a[0] / length, a[1] / length, a[2] / length


@piece
def across(a: Vector, direction: Vector) -> Vector:
    """The part of a that is perpendicular to a unit vector."""
    return plus(a, -dot(a, direction), direction)


@piece
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@piece
def angle(a: Vector, b: Vector) -> float:
    return math.atan2(norm(cross(a, b)), dot(a, b))


@piece
def times(m: Symmetric, a: Vector) -> Vector:
    return (
        m[0] * a[0] + m[1] * a[1] + m[3] * a[2],
        m[1] * a[0] + m[2] * a[1] + m[4] * a[2],
        m[3] * a[0] + m[4] * a[1] + m[5] * a[2],
    )


@piece
def project(m: Symmetric, a: Vector) -> float:
    """The quadratic form a.m.a."""
    return dot(a, times(m, a))


@piece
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


@piece
def plus_outer(m: Symmetric, factor: float, a: Vector) -> Symmetric:
    """m + factor * a a^T."""
    x, y, z = a
    return plus_matrix(m, factor, (x * x, y * x, y * y, z * x, z * y, z * z))


@piece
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


@piece
def descending(values: Doubles, count: int) -> Indices:
    """A stable ordering of the first values. Lists are short, and NumPy's sort takes seconds to compile."""
    order = np.empty(count, np.int64)
    for new in range(count):
        slot = new
        while slot > 0 and values[order[slot - 1]] < values[new]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = new
    return order


@piece
def chi2_probability(chi2: float, ndf: int) -> float:
    """The upper tail of the chi-squared distribution, as a finite sum from the last term down."""
    x, power = 0.5 * chi2, 0.5 * ndf - 1.0
    if x <= 0.0:
        return 1.0
    logarithm = power * math.log(x) - x - math.lgamma(power + 1.0)
    if logarithm < -700.0:
        return 1.0 if x < power else 0.0
    term = math.exp(logarithm)
    total = math.erfc(math.sqrt(x)) if ndf % 2 else 0.0
    while power >= 0.0:
        total += term
        term *= power / x
        power -= 1.0
    return 1.0 if total > 1.0 else total
