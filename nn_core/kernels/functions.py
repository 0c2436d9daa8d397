"""Our own exponential, logarithm and activations: a library's would differ from one host to the next."""

import math
from collections.abc import Callable

from nn_core.encoding import MAX_INTEGER, Function
from nn_core.freestanding import inline, subroutine
from nn_core.kernels.primitive import Vec
from nn_core.kernels.vector import (
    at_least,
    at_most,
    ceil,
    exponent,
    floor,
    fma,
    if_equal,
    if_less,
    into_exponent,
    magnitude,
    mantissa,
    nearest,
    polynomial,
    root,
    splat,
    truncated,
    with_sign_of,
)

_LN2 = math.log(2)
# Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias of 127.
_ROUNDER = 1.5 * 2**23 + 127
# A minimax fit of exp(r) - 1 - r for |r| < ln(2) / 2, with a relative error of 1e-7 in exp(r).
_C2, _C3, _C4, _C5 = 0.499992318, 0.166671145, 0.041890114, 0.00831252511
# Minimax fits, the constant first. Of (2^r - 1) / r for |r| < 1/2; of log2(erfc(a / sqrt 2)) / a up to 6,
# weighted for GELU; and, in x squared, of erf(x) / x and atan(x) / x up to 1 and of sin(x) / x up to pi / 2.
_POWER_OF_TWO = 0.693146977, 0.240222419, 0.0555073388, 0.00967152362, 0.00132647125
_LOG_TAIL = -1.15112185, -0.459041512, -0.0530276777, 0.00782351623, -0.000689346199, 2.38622819e-05
_ERF = 1.12837917, -0.376126271, 0.112836001, -0.0268544429, 0.00518953152, -0.000802080282, 7.88897622e-05
_ATAN = (
    0.999999986, -0.333330939, 0.199930533, -0.142071265, 0.106546451, -0.0753359841, 0.0430383478,
    -0.0162823171, 0.00290336393,
)  # fmt: skip
_SIN = 0.999999995, -0.166666575, 0.00833304019, -0.000198082575, 2.60334161e-06
# Pi as the sum of three float32, for an exact reduction of an angle.
_PI_HIGH, _PI_MIDDLE, _PI_LOW = 3.1415927410125732, -8.742277657347586e-08, -3.4302489988857658e-15


@inline
def clip(x: Vec, low: Vec | float, high: Vec | float) -> Vec:
    return at_most(at_least(x, low), high)


@inline
def _exponential(x: Vec, factor: float) -> tuple[Vec, Vec]:
    """The s and p of exp(factor x) = s (1 + p), where s is a power of 2."""
    rounded = fma(x, factor / _LN2, _ROUNDER)
    r = fma(rounded - _ROUNDER, -_LN2 / factor, x)
    series = fma(r, _C5 * factor**5, _C4 * factor**4)
    series = fma(r, fma(r, fma(r, series, _C3 * factor**3), _C2 * factor**2), factor)
    return into_exponent(rounded), r * series


@inline
def exp(x: Vec) -> Vec:
    """Results below 1e-37 are flushed to zero, and those above 2e38 are infinite."""
    scale, rest = _exponential(clip(x, -86.0, 88.3), 1.0)
    return if_less(x, -86.0, 0.0, if_less(88.3, x, math.inf, fma(scale, rest, scale)))


@inline
def _expm1(x: Vec, factor: float) -> Vec:
    scale, rest = _exponential(clip(x, -20.0, 20.0), factor)
    return fma(scale, rest, scale - 1.0)


@inline
def sigmoid(x: Vec) -> Vec:
    scale, rest = _exponential(clip(x, -80.0, 80.0), -1.0)
    return splat(1.0) / fma(scale, rest, scale + 1.0)


@inline
def tanh(x: Vec) -> Vec:
    grown = _expm1(x, 2.0)
    return grown / (grown + 2.0)


@inline
def hard_sigmoid(x: Vec) -> Vec:
    return clip(fma(x, 0.2, 0.5), 0.0, 1.0)


@inline
def relu(x: Vec) -> Vec:
    return at_least(x, 0.0)


@inline
def log(x: Vec) -> Vec:
    normal = if_less(x, 1e-30, x * 2.0**40, x)
    octaves, m = exponent(normal) - if_less(x, 1e-30, 40.0, 0.0), mantissa(normal)
    # log(m) = 2 artanh(s), by its series.
    s = (m - 1.0) / (m + 1.0)
    square = s * s
    series = fma(square, fma(square, fma(square, fma(square, 2 / 9, 2 / 7), 2 / 5), 2 / 3), 2.0)
    finite = if_less(x, math.inf, fma(octaves, _LN2, s * series), x)
    return if_less(0.0, x, finite, if_equal(x, 0.0, -math.inf, math.nan))


@inline
def elu(x: Vec, alpha: float) -> Vec:
    return if_less(0.0, x, x, _expm1(x, 1.0) * alpha)


@inline
def leaky_relu(x: Vec, alpha: float) -> Vec:
    return if_less(0.0, x, x, x * alpha)


@inline
def swish(x: Vec, alpha: float) -> Vec:
    return x * sigmoid(x * alpha)


@inline
def identity(x: Vec) -> Vec:
    return x


@inline
def sign(x: Vec) -> Vec:
    return if_less(0.0, x, 1.0, if_less(x, 0.0, -1.0, x))


@inline
def expm1(x: Vec) -> Vec:
    return if_less(20.0, x, exp(x), _expm1(x, 1.0))


@inline
def log1p(x: Vec) -> Vec:
    grown = x + 1.0  # The quotient below makes up for what this sum rounds away.
    return if_equal(grown, 1.0, x, log(grown) * if_equal(grown, x, 1.0, x / (grown - 1.0)))


@inline
def softplus(x: Vec) -> Vec:
    return relu(x) + log1p(exp(magnitude(x) * -1.0))


@inline
def _normal_tail(a: Vec) -> Vec:
    """The chance that a standard normal variable exceeds a, which lies between 0 and 6."""
    power = fma(a, polynomial(a, _LOG_TAIL), -1.0)
    rounded = power + _ROUNDER
    rest = power - (rounded - _ROUNDER)
    return into_exponent(rounded) * fma(rest, polynomial(rest, _POWER_OF_TWO), 1.0)


@inline
def gelu(x: Vec) -> Vec:
    size = at_most(magnitude(x), 6.0)
    return fma(size * -1.0, _normal_tail(size), relu(x))


@inline
def erf(x: Vec) -> Vec:
    far = fma(_normal_tail(at_most(magnitude(x) * math.sqrt(2), 6.0)), -2.0, 1.0)
    return if_less(magnitude(x), 1.0, x * polynomial(x * x, _ERF), with_sign_of(far, x))


@inline
def _sine(x: Vec, half_turns: Vec, flips: Vec) -> Vec:
    """sin(x - pi half_turns), which is within pi / 2 of zero, with the other sign if ``flips`` is odd."""
    r = fma(half_turns, -_PI_LOW, fma(half_turns, -_PI_MIDDLE, fma(half_turns, -_PI_HIGH, x)))
    value = r * polynomial(r * r, _SIN)
    return if_less(
        magnitude(x), 4e6, if_equal(floor(flips * 0.5), flips * 0.5, value, value * -1.0), math.nan
    )


@inline
def sin(x: Vec) -> Vec:
    turns = nearest(x * (1 / math.pi))
    return _sine(x, turns, turns)


@inline
def cos(x: Vec) -> Vec:
    turns = floor(x * (1 / math.pi))
    return _sine(x, turns + 0.5, turns + 1.0)


@inline
def atan(x: Vec) -> Vec:
    size = magnitude(x)
    small = if_less(1.0, size, splat(1.0) / size, size)
    angle = small * polynomial(small * small, _ATAN)
    return with_sign_of(if_less(1.0, size, splat(math.pi / 2) - angle, angle), x)


@inline
def integer(x: Vec) -> Vec:
    return if_less(magnitude(x), MAX_INTEGER, truncated(x), math.nan)


PLAIN: dict[Function, Callable[[Vec], Vec]] = {
    Function.LINEAR: identity, Function.RELU: relu, Function.SIGMOID: sigmoid, Function.TANH: tanh,
    Function.HARD_SIGMOID: hard_sigmoid, Function.ABS: magnitude, Function.SIGN: sign, Function.EXP: exp,
    Function.LOG: log, Function.SQRT: root, Function.EXPM1: expm1, Function.LOG1P: log1p, Function.ERF: erf,
    Function.SOFTPLUS: softplus, Function.GELU: gelu, Function.SIN: sin, Function.COS: cos,
    Function.ATAN: atan, Function.FLOOR: floor, Function.CEIL: ceil, Function.ROUND: nearest,
    Function.INTEGER: integer,
}  # fmt: skip
WITH_ALPHA = {Function.ELU: elu, Function.LEAKY_RELU: leaky_relu, Function.SWISH: swish}


@subroutine
def apply(function: int, alpha: float, x: Vec) -> Vec:
    """Any activation of a recurrent cell, by its code."""
    if function == Function.RELU:
        return relu(x)
    if function == Function.SIGMOID:
        return sigmoid(x)
    if function == Function.HARD_SIGMOID:
        return hard_sigmoid(x)
    if function == Function.TANH:
        return tanh(x)
    if function == Function.ELU:
        return elu(x, alpha)
    if function == Function.LEAKY_RELU:
        return leaky_relu(x, alpha)
    return x
