"""Recurrent layers. A step is one product over the input and the state, and then the cell."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from nn_core.encoding import BLOCK, LANES, Cell
from nn_core.freestanding import inline
from nn_core.jit import named
from nn_core.kernels.functions import apply, hard_sigmoid, relu, sigmoid, tanh
from nn_core.kernels.instructions import Kernel, family
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Activation, Layout, Matrix, row
from nn_core.kernels.primitive import Floats, Vec
from nn_core.kernels.product import Product, product, sparse_product
from nn_core.kernels.vector import fma, splat

Applied = Callable[[Activation, Vec], Vec]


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


def _fixed(activation: Any) -> Applied:
    def fixed(function: Activation, x: Vec) -> Vec:
        result: Vec = activation(x)
        return result

    return inline(named(fixed, f"fixed_{activation.__name__}"))


class CellWeights(NamedTuple):
    """The panels for the state and for a GRU's candidate, and the two activations."""

    state: Floats
    candidate: Floats
    activation: Activation
    gate: Activation


class CellKernels(NamedTuple):
    """A kind of cell: its product, one step from sums that hold the inputs' products, and its blocks."""

    weigh: Product
    advance: Callable[[Step, CellWeights], None]
    blocks: int


def _lstm(act: Applied, open_gate: Applied, weigh: Product) -> Callable[[Step, CellWeights], None]:
    def advance(now: Step, weights: CellWeights) -> None:
        size, activation, gate = now.out.width, weights.activation, weights.gate
        if now.previous.rows:
            weigh(
                rows_of(now.sums, 0, now.previous.rows, 4 * size),
                now.previous,
                weights.state,
                True,
                -math.inf,
            )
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

    return advance


def _gru(reset_after: bool) -> Callable[[Step, CellWeights], None]:
    def advance(now: Step, weights: CellWeights) -> None:
        size, sums, rows = now.out.width, now.sums, now.previous.rows
        candidates, memory = (
            Matrix(sums.data + 2 * size, rows, size, sums.stride),
            rows_of(now.memory, 0, rows, size),
        )
        product(rows_of(sums, 0, rows, 2 * size), now.previous, weights.state, True, -math.inf)
        if reset_after:
            product(memory, now.previous, weights.candidate, False, -math.inf)
        for r in range(rows):
            for column in range(0, size, LANES):
                reset, held = (
                    _any(weights.gate, load(row(sums, r) + (size + column))),
                    row(memory, r) + column,
                )
                if reset_after:
                    store(
                        row(candidates, r) + column, fma(reset, load(held), load(row(candidates, r) + column))
                    )
                else:
                    store(held, reset * load(row(now.previous, r) + column))
        if not reset_after:
            product(candidates, memory, weights.candidate, True, -math.inf)
        for r in range(now.out.rows):
            for column in range(0, size, LANES):
                update = _any(weights.gate, load(row(sums, r) + column))
                candidate = _any(weights.activation, load(row(candidates, r) + column))
                state = load(row(now.previous, r) + column) if rows else splat(0.0)
                store(row(now.out, r) + column, fma(update, state - candidate, candidate))

    return advance


def _plain(now: Step, weights: CellWeights) -> None:
    size = now.out.width
    product(rows_of(now.sums, 0, now.previous.rows, size), now.previous, weights.state, True, -math.inf)
    for r in range(now.out.rows):
        for column in range(0, size, LANES):
            store(row(now.out, r) + column, _any(weights.activation, load(row(now.sums, r) + column)))


@cache
def kernels_of(cell: Cell) -> CellKernels:
    """The states of a ReLU cell are mostly zeros, and so as a rule are its inputs."""
    weigh = sparse_product if cell == Cell.RELU_LSTM else product
    advance, blocks = {
        Cell.LSTM: (_lstm(_any, _any, weigh), 4),
        Cell.TANH_LSTM: (_lstm(_fixed(tanh), _fixed(sigmoid), weigh), 4),
        Cell.RELU_LSTM: (_lstm(_fixed(relu), _fixed(hard_sigmoid), weigh), 4),
        Cell.GRU: (_gru(reset_after=False), 3),
        Cell.GRU_RESET_AFTER: (_gru(reset_after=True), 3),
        Cell.RNN: (_plain, 1),
    }[cell]
    return CellKernels(weigh, inline(named(advance, f"advance_{cell.name}")), blocks)


@family
def recurrent(cell: Cell) -> Kernel:
    weigh, advance, blocks = kernels_of(cell)

    def kernel(
        out: Matrix, x: Matrix, layout: Layout, sums: Matrix, memory: Matrix, input_panels: Floats,
        state_panels: Floats, candidate_panels: Floats, activation: Activation, gate: Activation,
    ) -> None:  # fmt: skip
        size, start, steps = out.width, layout.start, layout.totals[1]
        weights = CellWeights(state_panels, candidate_panels, activation, gate)
        first = ready = 0  # The rows of x whose products stand in sums.
        for t in range(steps):
            if start[t] == ready:
                # Steps with few rows share one product over their inputs. The sums keep their order.
                ahead = t + 1
                while ahead < steps and start[ahead + 1] - start[t] <= BLOCK:
                    ahead += 1
                first, ready = start[t], start[ahead]
                inputs = rows_of(x, first, ready - first, x.width)
                weigh(rows_of(sums, 0, inputs.rows, blocks * size), inputs, input_panels, False, -math.inf)
            rows = start[t + 1] - start[t]
            previous = rows_of(out, start[t - 1], rows, size) if t else rows_of(out, 0, 0, size)
            own = rows_of(sums, start[t] - first, rows, blocks * size)
            advance(Step(rows_of(out, start[t], rows, size), previous, own, memory), weights)

    return kernel
