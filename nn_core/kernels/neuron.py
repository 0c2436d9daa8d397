"""A layer of one neuron, which a tile would give one lane in sixteen. Here each lane has a row."""

from nn_core.encoding import LANES, Function
from nn_core.kernels.elementwise import function_of
from nn_core.kernels.instructions import Kernel, family
from nn_core.kernels.memory import load, store, transpose
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import Floats
from nn_core.kernels.vector import fma, splat


@family
def neuron(function: Function) -> Kernel:
    applied = function_of(function)

    def kernel(out: Matrix, x: Matrix, columns: Matrix, weights: Floats, alpha: float) -> None:
        """The bias weight comes first. The terms are added in a tile's order, so the bits are the same."""
        for first in range(0, x.rows, LANES):
            count, sums = min(LANES, x.rows - first), splat(weights[0])
            if count == 1:
                for column in range(x.width):
                    sums = fma(row(x, first)[column], weights[1 + column], sums)
            else:
                for start in range(0, x.width, LANES):
                    transpose(columns.data, LANES, row(x, first) + start, x.stride, count, LANES)
                    for column in range(min(LANES, x.width - start)):
                        sums = fma(load(columns.data + column * LANES), weights[1 + start + column], sums)
            store(row(out, first), sums + 0.0)
        # In loops of their own, the long chains of several groups of rows overlap.
        for first in range(0, x.rows, LANES):
            store(row(out, first), applied(load(row(out, first)), alpha))
        for first in range(0, x.rows, LANES):
            for r in range(min(LANES, x.rows - first) - 1, -1, -1):
                store(row(out, first + r), splat(row(out, first)[r]))

    return kernel
