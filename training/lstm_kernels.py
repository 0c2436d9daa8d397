"""A packed LSTM and its gradient, each in one call, built from the core's products and activations.

Arrays are C-ordered float32 and, but for ``x`` and ``columns``, have their rows padded to whole vectors.
``starts`` holds the first row of each step, and then the number of rows.
"""

import math
from typing import NamedTuple

from nn_core.encoding import LANES, PANEL
from nn_core.jit import inline, kernel, subkernel
from nn_core.kernels.functions import hard_sigmoid, relu, sigmoid, tanh
from nn_core.kernels.memory import floats_at, load_first, store_first
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import Floats, Vec
from nn_core.kernels.product import strip
from nn_core.kernels.vector import fma, if_less, splat
from nn_core.ops.node import Array

# The terms of a sum that are taken at a time, so that their weights stay in the first-level cache.
_DEPTH = 128


class Cell(NamedTuple):
    size: int
    rectified: bool
    """ReLU rather than tanh."""
    hard: bool
    """Hard sigmoid rather than sigmoid."""


class Tape(NamedTuple):
    """What the forward pass leaves for the backward one, with a row for each packed row."""

    gates: Array
    memory: Array
    states: Array


@inline
def _rows(array: Array, first: int, count: int, width: int) -> Matrix:
    stride = array.shape[1]
    return Matrix(floats_at(array.ctypes.data, 4 * array.size) + first * stride, count, width, stride)


@subkernel
def _multiply(out: Matrix, a: Matrix, b: Array, b_first: int, start: Floats, start_stride: int) -> None:
    """``out = start + a @ b[b_first:]``."""
    for column in range(0, out.width, PANEL):
        part = Matrix(out.data + column, out.rows, min(PANEL, out.width - column), out.stride)
        for first in range(0, a.width, _DEPTH):
            terms = _rows(b, b_first + first, min(_DEPTH, a.width - first), part.width)
            weights = Matrix(terms.data + column, terms.rows, terms.width, terms.stride)
            begun, stride = (part.data, part.stride) if first else (start + column, start_stride)
            strip(part, a.data + first, a.stride, weights, begun, stride, -math.inf)


@inline
def _act(cell: Cell, x: Vec) -> Vec:
    return relu(x) if cell.rectified else tanh(x)


@inline
def _gate(cell: Cell, x: Vec) -> Vec:
    return hard_sigmoid(x) if cell.hard else sigmoid(x)


@inline
def _act_slope(cell: Cell, y: Vec) -> Vec:
    """From the function's value, as is `_gate_slope`."""
    return if_less(0.0, y, 1.0, 0.0) if cell.rectified else splat(1.0) - y * y


@inline
def _gate_slope(cell: Cell, y: Vec) -> Vec:
    slope = y * (splat(1.0) - y)
    return if_less(0.0, slope, 0.2, 0.0) if cell.hard else slope


@subkernel
def _step(cell: Cell, gates: Matrix, old: Matrix, memory: Matrix, states: Matrix) -> None:
    """Turn the sums in ``gates`` into the gates' values, and fill ``memory`` and ``states``."""
    size = cell.size
    for r in range(gates.rows):
        for column in range(0, size, LANES):
            count, at = min(LANES, size - column), row(gates, r) + column
            i, f = _gate(cell, load_first(at, count)), _gate(cell, load_first(at + size, count))
            g, o = _act(cell, load_first(at + 2 * size, count)), _gate(cell, load_first(at + 3 * size, count))
            c = fma(f, load_first(row(old, r) + column, count), i * g) if old.rows else i * g
            store_first(at, i, count)
            store_first(at + size, f, count)
            store_first(at + 2 * size, g, count)
            store_first(at + 3 * size, o, count)
            store_first(row(memory, r) + column, c, count)
            store_first(row(states, r) + column, o * _act(cell, c), count)


@subkernel
def _step_back(
    cell: Cell, gates: Matrix, old: Matrix, memory: Matrix, d_states: Matrix, d_memory: Matrix
) -> None:
    """Turn ``gates`` into the gradient of their sums, and take ``d_memory`` one step back."""
    size = cell.size
    for r in range(gates.rows):
        for column in range(0, size, LANES):
            count, at = min(LANES, size - column), row(gates, r) + column
            i, f = load_first(at, count), load_first(at + size, count)
            g, o = load_first(at + 2 * size, count), load_first(at + 3 * size, count)
            before = load_first(row(old, r) + column, count) if old.rows else splat(0.0)
            shown = _act(cell, load_first(row(memory, r) + column, count))
            d_h, carried = load_first(row(d_states, r) + column, count), row(d_memory, r) + column
            d_c = fma(d_h * o, _act_slope(cell, shown), load_first(carried, count))
            store_first(at, d_c * g * _gate_slope(cell, i), count)
            store_first(at + size, d_c * before * _gate_slope(cell, f), count)
            store_first(at + 2 * size, d_c * i * _act_slope(cell, g), count)
            store_first(at + 3 * size, d_h * shown * _gate_slope(cell, o), count)
            store_first(carried, d_c * f, count)


@subkernel
def _transpose(out: Floats, stride: int, x: Matrix) -> None:
    for r in range(x.rows):
        for column in range(x.width):
            out[column * stride + r] = row(x, r)[column]


@kernel
def forward(cell: Cell, starts: Array, x: Array, table: Array, tape: Tape) -> None:
    """``table`` has the bias as its first row, then the input weights, then the recurrent ones."""
    size, inputs = cell.size, x.shape[1]
    for t in range(len(starts) - 1):
        start, rows = starts[t], starts[t + 1] - starts[t]
        before, continued = (starts[t - 1], rows) if t else (0, 0)
        gates = _rows(tape.gates, start, rows, 4 * size)
        _multiply(gates, _rows(x, start, rows, inputs), table, 1, _rows(table, 0, 1, 4 * size).data, 0)
        if t:
            _multiply(
                gates, _rows(tape.states, before, rows, size), table, 1 + inputs, gates.data, gates.stride
            )
        old, memory = _rows(tape.memory, before, continued, size), _rows(tape.memory, start, rows, size)
        _step(cell, gates, old, memory, _rows(tape.states, start, rows, size))


class Gradients(NamedTuple):
    """All start as zeros, but for ``states``, which comes from the layers above."""

    states: Array
    memory: Array
    """A row for each sequence."""
    x: Array
    table: Array


@kernel
def backward(
    cell: Cell,
    starts: Array,
    x: Array,
    transposed: tuple[Array, Array],
    tape: Tape,
    d: Gradients,
    columns: Array,
) -> None:
    """``transposed`` holds the input weights and the recurrent ones.

    ``columns`` is room for a step's inputs and states, transposed, below a row of ones for the bias.
    """
    size, inputs = cell.size, x.shape[1]
    for t in range(len(starts) - 2, -1, -1):
        start, rows = starts[t], starts[t + 1] - starts[t]
        before, continued = (starts[t - 1], rows) if t else (0, 0)
        gates, d_x = _rows(tape.gates, start, rows, 4 * size), _rows(d.x, start, rows, inputs)
        old, memory = _rows(tape.memory, before, continued, size), _rows(tape.memory, start, rows, size)
        _step_back(
            cell, gates, old, memory, _rows(d.states, start, rows, size), _rows(d.memory, 0, rows, size)
        )

        d_previous = _rows(d.states, before, continued, size)
        _multiply(d_x, gates, transposed[0], 0, d_x.data, d_x.stride)
        _multiply(d_previous, gates, transposed[1], 0, d_previous.data, d_previous.stride)

        read = _rows(columns, 0, 1 + inputs + (size if t else 0), rows)
        _transpose(row(read, 1), read.stride, _rows(x, start, rows, inputs))
        _transpose(row(read, 1 + inputs), read.stride, _rows(tape.states, before, continued, size))
        d_table = _rows(d.table, 0, read.rows, 4 * size)
        _multiply(d_table, read, tape.gates, start, d_table.data, d_table.stride)
