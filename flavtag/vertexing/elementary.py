"""Elementary functions in float64 that give the same bits on every CPU, which those of libm do not.

They use only the operations that IEEE 754 rounds exactly, and no fused multiply-add, which x86-64-v2 lacks.
None raises a floating-point flag other than inexact and underflow for a finite argument.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils, types

from flavtag.vertexing.structs import generated_by
from nn_core.freestanding import inline, subroutine

# Adding this to a small number rounds it to an integer, which is left in the last bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# In parts whose products with an integer are exact, but for the last.
_LN2 = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_HALF_PI = tuple(map(float.fromhex, ("0x1.921fb4p+0", "0x1.4442dp-24", "0x1.8469898cc517p-48")))
_SMALLEST, _SQRT_HALF_BITS = 2.0**-1022, 0x3FE6A09E667F3BCD
_TAN_EIGHTH_PI = 0.41421356237309503
_LOG_SQRT_TWO_PI = 0.9189385332046728

# Taylor series, each long enough for its reduced argument.
_EXP = tuple(1 / math.factorial(n) for n in range(2, 14))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(1, 9))
_ATANH = tuple(1 / (2 * n + 1) for n in range(1, 11))
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
# mpmath's `chebyfit` of (x + 4) exp(x^2) erfc(x) in (x - 4) / (x + 4), for x from 0 to 27.
_ERFC = (
    1.0959956610004904, -0.9765487290808856, 0.7732087022654586, -0.5408538313128016, 0.3308515878682838,
    -0.17401093725563166, 0.07638151507283322, -0.026370053082050912, 0.0061120542969275,
    -0.00028096113795827326, -0.0004550465274643909, 0.00017682438245411315, -3.6504260959760743e-06,
    -1.8895941582025132e-05, 4.712026828401015e-06, 1.4865816510777465e-06, -8.455413708894016e-07,
    -1.3569392066825979e-07, 1.0264125240200484e-07, 2.5217868095448754e-08,
)  # fmt: skip


def _estrin(typing_context: Any, x: Any, coefficients: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        power, terms = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            odd_one = terms[len(terms) // 2 * 2 :]
            terms = [builder.fadd(low, builder.fmul(high, power)) for low, high in pairs] + odd_one
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), generate


@generated_by(_estrin)
def _polynomial(x: float, coefficients: tuple[float, ...]) -> Any:
    """From the constant term up, by Estrin's scheme: a tree of products, which the CPU can overlap."""


def _sqrt(typing_context: Any, x: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [arguments[0].type]), arguments)

    return types.float64(types.float64), generate


@generated_by(_sqrt)
def sqrt(x: float) -> float:  # type: ignore[empty-body]
    """The CPU's instruction. `math.sqrt` also calls libm, to set errno."""


@inline
def _bits(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@inline
def _from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inline
def below(x: float, limit: float) -> bool:
    """Whether abs(x) < limit. Unlike that comparison, it raises no flag for a NaN."""
    return _bits(x) & 0x7FFFFFFFFFFFFFFF < _bits(limit)


@inline
def exp(x: float) -> float:
    """Within 1 ulp. The argument is held between -708 and 709, so the result is never 0 or infinite."""
    x = x if x > -708.0 else -708.0
    x = x if x < 709.0 else 709.0
    rounded = x * 1.4426950408889634 + _ROUNDER
    doublings = rounded - _ROUNDER
    rest = (x - doublings * _LN2[0]) - doublings * _LN2[1]
    near_one = 1.0 + (rest + rest * rest * _polynomial(rest, _EXP))
    return _from_bits(_bits(near_one) + (_bits(rounded) << 52))


@subroutine
def log(x: float) -> float:
    """Within 2 ulp. An argument below the smallest normal number counts as that."""
    bits = _bits(x if x > _SMALLEST else _SMALLEST)
    doublings = (bits - _SQRT_HALF_BITS) >> 52
    excess = _from_bits(bits - (doublings << 52)) - 1.0
    ratio = excess / (excess + 2.0)
    square = ratio * ratio
    # 2 atanh(ratio), arranged so that its largest term is exact.
    small = excess - ratio * (excess - 2.0 * square * _polynomial(square, _ATANH))
    return float(doublings * _LN2[0] + (small + doublings * _LN2[1]))


@subroutine
def sin_cos(x: float) -> tuple[float, float]:
    """Both within 3e-16, for abs(x) up to 1e9."""
    rounded = x * (2.0 / math.pi) + _ROUNDER
    quarters = rounded - _ROUNDER
    rest = ((x - quarters * _HALF_PI[0]) - quarters * _HALF_PI[1]) - quarters * _HALF_PI[2]
    square = rest * rest
    sin, cos = rest + rest * square * _polynomial(square, _SIN), 1.0 + square * _polynomial(square, _COS)
    if _bits(rounded) & 1:
        sin, cos = cos, -sin
    return (-sin, -cos) if _bits(rounded) & 2 else (sin, cos)


@subroutine
def atan2(y: float, x: float) -> float:
    """Within 3 ulp; 0 at the origin."""
    steep = abs(y) > abs(x)
    low, high = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    # Turn back by the nearest multiple of pi / 8.
    slope, turned = (_TAN_EIGHTH_PI, math.pi / 8) if low > 0.2 * high else (0.0, 0.0)
    slope, turned = (1.0, math.pi / 4) if low > 0.668 * high else (slope, turned)
    rest = (low - slope * high) / (high + slope * low + _SMALLEST)
    square = -rest * rest
    angle = turned + (rest + rest * square * _polynomial(square, _ATANH))
    angle = math.pi / 2 - angle if steep else angle
    angle = math.pi - angle if x < 0.0 else angle
    return float(-angle if y < 0.0 else angle)


@subroutine
def erfc(x: float) -> float:
    """For x >= 0. The relative error is below 2e-15 + 2e-16 x^2, down to results of 1e-300."""
    if not x < 26.3:
        return 0.0
    inverse = 1.0 / (x + 4.0)
    return float(exp(-x * x) * inverse * _polynomial((x - 4.0) * inverse, _ERFC))


@subroutine
def _log_gamma(x: float) -> float:
    product = 1.0
    while x < 16.0:
        product *= x
        x += 1.0
    series = _polynomial(1.0 / (x * x), _STIRLING) / x
    return float((x - 0.5) * log(x) - x + _LOG_SQRT_TWO_PI + series - log(product))


@subroutine
def chi2_probability(chi2: float, ndf: int) -> float:
    """The upper tail of the chi-squared distribution, as a finite sum from the last term down."""
    x, power = 0.5 * chi2, 0.5 * ndf - 1.0
    if x < 1e-100:
        return 1.0
    logarithm = power * log(x) - x - _log_gamma(power + 1.0)
    if logarithm < -700.0:
        return 1.0 if x < power else 0.0
    term = exp(logarithm)
    total = erfc(sqrt(x)) if ndf & 1 else 0.0
    while power >= 0.0:
        total += term
        term *= power / x
        power -= 1.0
    return 1.0 if total > 1.0 else total
