"""Kernels that treat each value alone."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from nn_core.encoding import LANES, Function, Operator
from nn_core.freestanding import inline
from nn_core.jit import named
from nn_core.kernels.functions import PLAIN, WITH_ALPHA, clip, log, tanh
from nn_core.kernels.instructions import Kernel, family, instruction
from nn_core.kernels.memory import copy, load, store, store_first
from nn_core.kernels.operands import Matrix, Strided, row, run_of
from nn_core.kernels.primitive import Floats, Vec
from nn_core.kernels.vector import at_least, at_most, if_equal, if_less, magnitude, splat

_LOG10_E = math.log10(math.e)


@cache
def function_of(function: Function) -> Callable[[Vec, float], Vec]:
    plain = PLAIN.get(function)
    return WITH_ALPHA[function] if plain is None else inline(named(lambda x, alpha: plain(x), function.name))


@family
def activate(function: Function) -> Kernel:
    applied = function_of(function)

    def kernel(out: Matrix, x: Matrix, alpha: float) -> None:
        for at in range(0, x.rows * x.stride, LANES):
            store(out.data + at, applied(load(x.data + at), alpha))

    return kernel


@inline
def maximum(a: Vec, b: Vec) -> Vec:
    """NaN if either is."""
    return if_equal(b, b, at_least(a, b), b)


@inline
def minimum(a: Vec, b: Vec) -> Vec:
    return if_equal(b, b, at_most(a, b), b)


_OPERATIONS: dict[Operator, Callable[[Vec, Vec], Vec]] = {
    Operator.ADD: lambda a, b: a + b,
    Operator.SUBTRACT: lambda a, b: a - b,
    Operator.MULTIPLY: lambda a, b: a * b,
    Operator.DIVIDE: lambda a, b: a / b,
    Operator.MAXIMUM: lambda a, b: maximum(a, b),
    Operator.MINIMUM: lambda a, b: minimum(a, b),
    Operator.GREATER: lambda a, b: if_less(b, a, 1.0, 0.0),
    Operator.GREATER_EQUAL: lambda a, b: if_less(b, a, 1.0, if_equal(a, b, 1.0, 0.0)),
    Operator.EQUAL: lambda a, b: if_equal(a, b, 1.0, 0.0),
    Operator.PRELU: lambda a, b: if_less(a, 0.0, a * b, a),
}


@cache
def operation(operator: Operator) -> Callable[[Vec, Vec], Vec]:
    return inline(named(_OPERATIONS[operator], operator.name))


@inline
def vector_of(x: Strided, values: Floats, column: int) -> Vec:
    """From a row of x, which may be one value that repeats."""
    return splat(values[0]) if x.repeats else load(values + column)


@family
def arithmetic(operator: Operator) -> Kernel:
    combine = operation(operator)

    def kernel(out: Strided, a: Strided, b: Strided) -> None:
        for run in range(out.runs):
            to, left, right = run_of(out, run), run_of(a, run), run_of(b, run)
            if out.width <= LANES and not (a.repeats or b.repeats):
                for r in range(out.rows):
                    store(to + r * out.stride, combine(load(left + r * a.stride), load(right + r * b.stride)))
                continue
            for _ in range(out.rows):
                if a.repeats:
                    value = splat(left[0])
                    for column in range(0, out.width, LANES):
                        store(to + column, combine(value, vector_of(b, right, column)))
                elif b.repeats:
                    value = splat(right[0])
                    for column in range(0, out.width, LANES):
                        store(to + column, combine(load(left + column), value))
                else:
                    for column in range(0, out.width, LANES):
                        store(to + column, combine(load(left + column), load(right + column)))
                to, left, right = to + out.stride, left + a.stride, right + b.stride

    return kernel


@family
def arithmetic_of_matrices(operator: Operator) -> Kernel:
    combine = operation(operator)

    def kernel(out: Matrix, a: Matrix, b: Matrix) -> None:
        for at in range(0, out.rows * out.stride, LANES):
            store(out.data + at, combine(load(a.data + at), load(b.data + at)))

    return kernel


@instruction
def where(out: Strided, condition: Strided, a: Strided, b: Strided) -> None:
    for run in range(out.runs):
        to, tested, left, right = run_of(out, run), run_of(condition, run), run_of(a, run), run_of(b, run)
        for r in range(out.rows):
            for column in range(0, out.width, LANES):
                test = vector_of(condition, tested + r * condition.stride, column)
                yes, no = (
                    vector_of(a, left + r * a.stride, column),
                    vector_of(b, right + r * b.stride, column),
                )
                store(to + (r * out.stride + column), if_equal(test, 0.0, no, yes))


@instruction
def copy_view(out: Strided, x: Strided) -> None:
    """Nothing is written beside the rows of ``out``, which may be columns of a wider matrix."""
    for run in range(out.runs):
        to, source = run_of(out, run), run_of(x, run)
        if out.width == 1:
            for r in range(out.rows):
                to[r * out.stride] = source[r * x.stride]
            continue
        for r in range(out.rows):
            if x.repeats:
                for column in range(0, out.width, LANES):
                    rest = min(out.width - column, LANES)
                    store_first(to + (r * out.stride + column), splat(source[r * x.stride]), rest)
            else:
                copy(to + r * out.stride, source + r * x.stride, out.width)


@inline
def transformed(x: Vec, recipe: tuple[Any, ...], any_log: int, any_tanh: int) -> Vec:
    absolute, factor, low, high, shift, offset, scale, wants_log, wants_tanh = recipe
    value = clip(if_less(0.0, absolute, magnitude(x), x) * factor, low, high) + shift
    if any_log:
        value = if_less(0.0, wants_log, log(value) * _LOG10_E, value)
    if any_tanh:
        value = if_less(0.0, wants_tanh, tanh(value), value)
    result: Vec = (value + offset) * scale
    return result


@instruction
def transform(out: Matrix, x: Matrix, recipes: Floats, any_log: int, any_tanh: int) -> None:
    """``recipes`` has a row for each field of a `Column`, and then flags for the two functions."""
    for column in range(0, x.width, LANES):
        at, size = recipes + column, x.width
        recipe = (
            load(at), load(at + size), load(at + 2 * size), load(at + 3 * size), load(at + 4 * size),
            load(at + 5 * size), load(at + 6 * size), load(at + 7 * size), load(at + 8 * size),
        )  # fmt: skip
        for r in range(x.rows):
            store(row(out, r) + column, transformed(load(row(x, r) + column), recipe, any_log, any_tanh))
