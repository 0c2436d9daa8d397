"""Arithmetic on vectors. Every operation is exactly rounded, and so the same on every CPU."""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from nn_core.encoding import LANES
from nn_core.kernels.primitive import BITS, I32, TYPES, VECTOR, Code, Value, Vec, VecType, primitive


def _define(operation: Callable[..., Any], instruction: str) -> None:
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: list[Any], keywords: object) -> Any:
            return TYPES[Vec](*given) if isinstance(given[0], VecType) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
        return getattr(builder, instruction)(*map(Code(context, builder).vector, arguments))

    infer_global(operation)(Template)
    lower_builtin(operation, VecType, types.Any)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _polynomial(code: Code, x: Value, coefficients: Value) -> Value:
    *lower, result = cgutils.unpack_tuple(code.builder, coefficients)
    for coefficient in reversed(lower):
        result = fused(code, x, result, coefficient)
    return result


def fused(code: Code, a: Value, b: Value, c: Value) -> Value:
    return code.call(f"llvm.fma.v{LANES}f32", VECTOR, *map(code.vector, (a, b, c)))


def chosen(code: Code, relation: str, *operands: Value) -> Value:
    """``c if a relation b else d``, for each lane. A relation with NaN is false."""
    a, b, c, d = map(code.vector, operands)
    return code.builder.select(code.builder.fcmp_ordered(relation, a, b), c, d)


fma = primitive(Vec)(fused)
polynomial = primitive(Vec)(_polynomial)  # Its coefficients are a tuple, the constant first.


@primitive(Vec)
def splat(code: Code, value: Value) -> Value:
    return code.vector(value)


@primitive(Vec)
def if_less(code: Code, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    return chosen(code, "<", a, b, then, otherwise)


@primitive(Vec)
def if_equal(code: Code, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    return chosen(code, "==", a, b, then, otherwise)


@primitive(Vec)
def at_least(code: Code, x: Value, low: Value) -> Value:
    """NaN in ``x`` stays."""
    return chosen(code, ">", low, x, low, x)


@primitive(Vec)
def at_most(code: Code, x: Value, high: Value) -> Value:
    return chosen(code, "<", high, x, high, x)


@primitive(Vec)
def magnitude(code: Code, x: Value) -> Value:
    return code.call(f"llvm.fabs.v{LANES}f32", VECTOR, x)


@primitive(Vec)
def root(code: Code, x: Value) -> Value:
    return code.call(f"llvm.sqrt.v{LANES}f32", VECTOR, x)


def _rounding(name: str) -> Callable[[Vec], Vec]:
    return primitive(Vec)(lambda code, x: code.call(f"llvm.{name}.v{LANES}f32", VECTOR, x))


floor, ceil, nearest, truncated = map(_rounding, ("floor", "ceil", "nearbyint", "trunc"))


@primitive(Vec)
def with_sign_of(code: Code, x: Value, sign: Value) -> Value:
    return code.call(f"llvm.copysign.v{LANES}f32", VECTOR, x, sign)


@primitive(Vec)
def first(code: Code, x: Value, count: Value, fill: Value) -> Value:
    """The first lanes of ``x``, and ``fill`` in the rest."""
    return code.builder.select(code.first_lanes(count), x, code.vector(fill))


@primitive(float)
def first_lane(code: Code, x: Value) -> Value:
    return code.builder.extract_element(x, I32(0))


def _folded(code: Code, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    distance = LANES // 2
    while distance:
        x = combine(x, code.builder.shuffle_vector(x, x, BITS([lane ^ distance for lane in range(LANES)])))
        distance //= 2
    return x


@primitive(Vec)
def total(code: Code, x: Value) -> Value:
    """The sum of the lanes, in every lane."""
    return _folded(code, x, code.builder.fadd)


@primitive(Vec)
def largest(code: Code, x: Value) -> Value:
    return _folded(code, x, lambda a, b: chosen(code, ">", a, b, a, b))


@primitive(Vec)
def into_exponent(code: Code, x: Value) -> Value:
    """The float whose exponent field is the lowest bits of ``x``."""
    b = code.builder
    return b.bitcast(b.shl(b.bitcast(x, BITS), BITS([23] * LANES)), VECTOR)


def _octaves(code: Code, x: Value) -> Value:
    b = code.builder
    root_of_half = BITS([0x3F3504F3] * LANES)
    return b.ashr(b.sub(b.bitcast(x, BITS), root_of_half), BITS([23] * LANES))


@primitive(Vec)
def exponent(code: Code, x: Value) -> Value:
    """The n of x = m 2^n, with m between the roots of 1/2 and 2. x is positive and normal."""
    return code.builder.sitofp(_octaves(code, x), VECTOR)


@primitive(Vec)
def mantissa(code: Code, x: Value) -> Value:
    """The m that goes with `exponent`."""
    b = code.builder
    return b.bitcast(b.sub(b.bitcast(x, BITS), b.shl(_octaves(code, x), BITS([23] * LANES))), VECTOR)
