"""Our own exponential, logarithm and activations: a library's would differ from one host to the next."""

import math

from nn_core.encoding import Function
from nn_core.jit import inline, piece
from nn_core.kernels.primitive import Vec
from nn_core.kernels.vector import (
    at_least,
    at_most,
    exponent,
    fma,
    if_equal,
    if_less,
    into_exponent,
    magnitude,
    mantissa,
    root,
    splat,
)  # fmt: skip

_LN2 = math.log(2)
# Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias of 127.
_ROUNDER = 1.5 * 2**23 + 127
# A minimax fit of exp(r) - 1 - r for |r| < ln(2) / 2, with a relative error of 1e-7 in exp(r).
_C2, _C3, _C4, _C5 = 0.499992318, 0.166671145, 0.041890114, 0.00831252511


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


@piece
def apply(function: int, alpha: float, x: Vec) -> Vec:
    """Any activation, by its code."""
    if function == Function.RELU:
        return relu(x)
    if function == Function.SIGMOID:
        return sigmoid(x)
    if function == Function.HARD_SIGMOID:
        return hard_sigmoid(x)
    if function == Function.TANH:
        return tanh(x)
    if function == Function.ELU:
        return if_less(0.0, x, x, _expm1(x, 1.0) * alpha)
    if function == Function.LEAKY_RELU:
        return if_less(0.0, x, x, x * alpha)
    if function == Function.SWISH:
        return x * sigmoid(x * alpha)
    if function == Function.ABS:
        return magnitude(x)
    if function == Function.SIGN:
        return if_less(0.0, x, 1.0, if_less(x, 0.0, -1.0, x))
    if function == Function.EXP:
        return exp(x)
    if function == Function.LOG:
        return log(x)
    if function == Function.SQRT:
        return root(x)
    return x
