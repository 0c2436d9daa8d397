"""A recurrent layer over sequences whose rows lie one after another."""

import math

from nn_core.encoding import BLOCK, LANES, Cell, Status
from nn_core.freestanding import inline
from nn_core.kernels.instructions import Kernel, family
from nn_core.kernels.memory import as_ints, copy, store
from nn_core.kernels.operands import Activation, Matrix, row
from nn_core.kernels.primitive import Floats
from nn_core.kernels.recurrent import CellWeights, Step, kernels_of, rows_of
from nn_core.kernels.vector import splat


@inline
def _same(a: Floats, b: Floats, count: int) -> bool:
    column = 0
    while column < count and a[column] == b[column]:
        column += 1
    return column == count


@inline
def _position(t: int, length: int, reverse: int) -> int:
    return length - 1 - t if reverse else t


@family
def recur_along(cell: Cell) -> Kernel:
    weigh, advance, blocks = kernels_of(cell)

    def kernel(
        out: Matrix, x: Matrix, initial: Matrix, lengths: Matrix, inputs: Matrix, sums: Matrix, state: Matrix,
        memory: Matrix, queue: Matrix, sequences: int, steps: int, reverse: int, known: Floats,
        known_steps: int, input_panels: Floats, state_panels: Floats, candidate_panels: Floats,
        activation: Activation, gate: Activation,
    ) -> int:  # fmt: skip
        """Sequences queue by their number of known steps, so that those at work are the first rows."""
        size, waiting = state.width, as_ints(queue.data)
        skips, weights = waiting + BLOCK, CellWeights(state_panels, candidate_panels, activation, gate)
        for first in range(0, sequences, BLOCK):
            count = min(BLOCK, sequences - first)
            for s in range(first, first + count):
                if not 0 <= row(lengths, s)[0] <= steps:
                    return Status.BAD_INDEX.value
                length, skip = int(row(lengths, s)[0]), 0
                for at in range(length * out.stride, steps * out.stride, LANES):
                    store(row(out, s * steps) + at, splat(0.0))
                while skip < known_steps == length:
                    t = _position(skip, length, reverse)
                    expected = known + t * (x.width + out.width)
                    if not _same(row(x, s * steps + t), expected, x.width):
                        break
                    copy(row(out, s * steps + t), expected + x.width, out.width)
                    skip += 1
                rank = s - first
                while rank and skips[rank - 1] > skip:
                    waiting[rank], skips[rank], rank = waiting[rank - 1], skips[rank - 1], rank - 1
                waiting[rank], skips[rank] = s, skip

            for rank in range(count):
                s, skip = waiting[rank], skips[rank]
                start = row(out, s * steps + _position(skip - 1, steps, reverse)) if skip else row(initial, s)
                copy(row(state, rank), start, size)
                copy(row(memory, rank), start + (out.width - size), size)

            active = 0
            for t in range(skips[0], steps):
                while active < count and skips[active] <= t:
                    active += 1
                for rank in range(active):
                    length = int(row(lengths, waiting[rank])[0])
                    place = _position(t, length, reverse) if t < length else 0
                    copy(row(inputs, rank), row(x, waiting[rank] * steps + place), x.width)
                now = rows_of(state, 0, active, size)
                gates = rows_of(sums, 0, active, blocks * size)
                weigh(gates, rows_of(inputs, 0, active, x.width), input_panels, False, -math.inf)
                advance(Step(now, now, gates, memory), weights)
                for rank in range(active):
                    length = int(row(lengths, waiting[rank])[0])
                    if t < length:
                        to = row(out, waiting[rank] * steps + _position(t, length, reverse))
                        copy(to, row(state, rank), size)
                        if out.width > size:
                            copy(to + size, row(memory, rank), size)
        return 0

    return kernel
