"""Kernels that treat each value alone."""

import math

from nn_core.encoding import LANES, Function, Operator
from nn_core.jit import inline, piece
from nn_core.kernels.functions import apply, clip, log, sigmoid, tanh
from nn_core.kernels.memory import copy, load, store
from nn_core.kernels.operands import Activation, Matrix, row
from nn_core.kernels.primitive import Floats, Ints, Vec
from nn_core.kernels.vector import at_least, at_most, if_equal, if_less, magnitude

_LOG10_E = math.log10(math.e)


@piece
def activate(out: Matrix, x: Matrix, function: Activation) -> None:
    for at in range(0, x.rows * x.stride, LANES):
        value = load(x.data + at)
        if function.code == Function.SIGMOID:
            store(out.data + at, sigmoid(value))
        elif function.code == Function.TANH:
            store(out.data + at, tanh(value))
        else:
            store(out.data + at, apply(function.code, function.alpha, value))


@inline
def maximum(a: Vec, b: Vec) -> Vec:
    """NaN if either is."""
    return if_equal(b, b, at_least(a, b), b)


@inline
def _combine(operator: int, a: Vec, b: Vec) -> Vec:
    if operator == Operator.ADD:
        return a + b
    if operator == Operator.SUBTRACT:
        return a - b
    if operator == Operator.MULTIPLY:
        return a * b
    if operator == Operator.DIVIDE:
        return a / b
    if operator == Operator.MAXIMUM:
        return maximum(a, b)
    if operator == Operator.MINIMUM:
        return if_equal(b, b, at_most(a, b), b)
    return if_less(b, a, 1.0, if_equal(a, b, 1.0 if operator == Operator.GREATER_EQUAL else 0.0, 0.0))


@piece
def arithmetic(out: Matrix, a: Matrix, b: Matrix, operator: int) -> None:
    for at in range(0, out.rows * out.stride, LANES):
        store(out.data + at, _combine(operator, load(a.data + at), load(b.data + at)))


@piece
def transform(out: Matrix, x: Matrix, recipes: Floats, any_log: int, any_tanh: int) -> None:
    """``recipes`` has a row for each field of a `Column`, and then flags for the two functions."""
    for column in range(0, x.width, LANES):
        at, size = recipes + column, x.width
        absolute, factor, low, high = load(at), load(at + size), load(at + 2 * size), load(at + 3 * size)
        shift, offset, scale = load(at + 4 * size), load(at + 5 * size), load(at + 6 * size)
        wants_log, wants_tanh = load(at + 7 * size), load(at + 8 * size)
        for r in range(x.rows):
            value = load(row(x, r) + column)
            value = clip(if_less(0.0, absolute, magnitude(value), value) * factor, low, high) + shift
            if any_log:
                value = if_less(0.0, wants_log, log(value) * _LOG10_E, value)
            if any_tanh:
                value = if_less(0.0, wants_tanh, tanh(value), value)
            store(row(out, r) + column, (value + offset) * scale)


@piece
def copy_columns(out: Matrix, to: int, x: Matrix, first: int, count: int) -> None:
    for r in range(out.rows):
        copy(row(out, r) + to, row(x, r) + first, count)


@piece
def pick_columns(out: Matrix, x: Matrix, columns: Ints) -> None:
    for r in range(out.rows):
        for column in range(out.width):
            row(out, r)[column] = row(x, r)[columns[column]]


@piece
def fill_rows(out: Matrix, values: Floats) -> None:
    for r in range(out.rows):
        for column in range(0, out.width, LANES):
            store(row(out, r) + column, load(values + column))
