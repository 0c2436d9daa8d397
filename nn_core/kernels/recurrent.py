"""Recurrent layers. A step is one product over the input and the state, and then the cell."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from nn_core.encoding import BLOCK, LANES, Cell, Function
from nn_core.freestanding import inline, subroutine
from nn_core.jit import named
from nn_core.kernels.functions import apply, hard_sigmoid, relu, sigmoid, tanh
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Activation, Layout, Matrix, row
from nn_core.kernels.primitive import Floats, Vec
from nn_core.kernels.product import product, sparse_product
from nn_core.kernels.vector import fma, splat


class Step(NamedTuple):
    """The rows of one step. ``previous`` has none at the first step, where the state is zero."""

    out: Matrix
    previous: Matrix
    sums: Matrix
    memory: Matrix


@inline
def rows_of(matrix: Matrix, first: int, count: int, width: int) -> Matrix:
    return Matrix(row(matrix, first), count, width, matrix.stride)


@inline
def _any(function: Activation, x: Vec) -> Vec:
    return apply(function.code, function.alpha, x)


def _fixed(activation: Any) -> Callable[[Activation, Vec], Vec]:
    def fixed(function: Activation, x: Vec) -> Vec:
        result: Vec = activation(x)
        return result

    return inline(named(fixed, f"fixed_{activation.__name__}"))


def _lstm_cell(
    act: Callable[[Activation, Vec], Vec], open_gate: Callable[[Activation, Vec], Vec]
) -> Callable[[Step, Activation, Activation], None]:
    """The cell, compiled for one pair of activations."""

    def cell(now: Step, activation: Activation, gate: Activation) -> None:
        size = now.out.width
        for r in range(now.out.rows):
            for column in range(0, size, LANES):
                sums, memory = row(now.sums, r) + column, row(now.memory, r) + column
                state = open_gate(gate, load(sums)) * act(activation, load(sums + 2 * size))
                if now.previous.rows:
                    state = fma(open_gate(gate, load(sums + size)), load(memory), state)
                store(memory, state)
        # A loop of its own: one long chain of dependent operations would leave the units idle.
        for r in range(now.out.rows):
            for column in range(0, size, LANES):
                opened = open_gate(gate, load(row(now.sums, r) + (3 * size + column)))
                store(row(now.out, r) + column, opened * act(activation, load(row(now.memory, r) + column)))

    return subroutine(named(cell, f"lstm_cell_{act.__qualname__}"))


_tanh_cell = _lstm_cell(_fixed(tanh), _fixed(sigmoid))
_relu_cell = _lstm_cell(_fixed(relu), _fixed(hard_sigmoid))
_any_cell = _lstm_cell(_any, _any)


@subroutine
def _gru_cell(now: Step, panels: Floats, reset_after: bool, activation: Activation, gate: Activation) -> None:
    size, sums = now.out.width, now.sums
    candidates = Matrix(sums.data + 2 * size, now.previous.rows, size, sums.stride)
    if reset_after:
        product(rows_of(now.memory, 0, now.previous.rows, size), now.previous, panels, False, -math.inf)
    for r in range(now.previous.rows):
        for column in range(0, size, LANES):
            reset, held = _any(gate, load(row(sums, r) + (size + column))), row(now.memory, r) + column
            if reset_after:
                store(row(candidates, r) + column, fma(reset, load(held), load(row(candidates, r) + column)))
            else:
                store(held, reset * load(row(now.previous, r) + column))
    if not reset_after:
        product(candidates, rows_of(now.memory, 0, now.previous.rows, size), panels, True, -math.inf)
    for r in range(now.out.rows):
        for column in range(0, size, LANES):
            update = _any(gate, load(row(sums, r) + column))
            candidate = _any(activation, load(row(candidates, r) + column))
            state = load(row(now.previous, r) + column) if now.previous.rows else splat(0.0)
            store(row(now.out, r) + column, fma(update, state - candidate, candidate))


@subroutine
def _plain_cell(now: Step, activation: Activation) -> None:
    for r in range(now.out.rows):
        for column in range(0, now.out.width, LANES):
            store(row(now.out, r) + column, _any(activation, load(row(now.sums, r) + column)))


@inline
def blocks_of(cell: int) -> int:
    return 4 if cell == Cell.LSTM else 1 if cell == Cell.RNN else 3


@subroutine
def _weighted(out: Matrix, x: Matrix, panels: Floats, resume: bool, activation: Activation) -> None:
    """The states of a ReLU cell are mostly zeros, and so as a rule are its inputs."""
    if activation.code == Function.RELU:
        sparse_product(out, x, panels, resume, -math.inf)
    else:
        product(out, x, panels, resume, -math.inf)


@subroutine
def advance(
    now: Step,
    cell: int,
    state_panels: Floats,
    candidate_panels: Floats,
    activation: Activation,
    gate: Activation,
) -> None:
    """One step, from sums that hold the products of its inputs."""
    is_gru = cell == Cell.GRU or cell == Cell.GRU_RESET_AFTER
    from_state = rows_of(now.sums, 0, now.previous.rows, (2 if is_gru else blocks_of(cell)) * now.out.width)
    if from_state.rows:
        _weighted(from_state, now.previous, state_panels, True, activation)
    if is_gru:
        _gru_cell(now, candidate_panels, cell == Cell.GRU_RESET_AFTER, activation, gate)
    elif cell == Cell.RNN:
        _plain_cell(now, activation)
    elif activation.code == Function.TANH and gate.code == Function.SIGMOID:
        _tanh_cell(now, activation, gate)
    elif activation.code == Function.RELU and gate.code == Function.HARD_SIGMOID:
        _relu_cell(now, activation, gate)
    else:
        _any_cell(now, activation, gate)


@instruction
def recurrent(
    out: Matrix, x: Matrix, layout: Layout, sums: Matrix, memory: Matrix, cell: int, input_panels: Floats,
    state_panels: Floats, candidate_panels: Floats, activation: Activation, gate: Activation,
) -> None:  # fmt: skip
    size, start, steps = out.width, layout.start, layout.totals[1]
    blocks = blocks_of(cell)
    first = ready = 0  # The rows of x whose products stand in sums.
    for t in range(steps):
        if start[t] == ready:
            # Steps with few rows share one product over their inputs. The sums keep their order.
            ahead = t + 1
            while ahead < steps and start[ahead + 1] - start[t] <= BLOCK:
                ahead += 1
            first, ready = start[t], start[ahead]
            inputs = rows_of(x, first, ready - first, x.width)
            _weighted(rows_of(sums, 0, inputs.rows, blocks * size), inputs, input_panels, False, activation)
        rows = start[t + 1] - start[t]
        previous = rows_of(out, start[t - 1], rows, size) if t else rows_of(out, 0, 0, size)
        now = Step(
            rows_of(out, start[t], rows, size),
            previous,
            rows_of(sums, start[t] - first, rows, blocks * size),
            memory,
        )
        advance(now, cell, state_panels, candidate_panels, activation, gate)
