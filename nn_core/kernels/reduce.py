"""Combining the rows along an axis."""

import math

from nn_core.encoding import LANES, Operator, Reduction
from nn_core.kernels.elementwise import operation
from nn_core.kernels.instructions import Kernel, family
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Strided, run_of
from nn_core.kernels.vector import splat

_STEPS = {
    Reduction.SUM: (Operator.ADD, 0.0),
    Reduction.MEAN: (Operator.ADD, 0.0),
    Reduction.PRODUCT: (Operator.MULTIPLY, 1.0),
    Reduction.MAX: (Operator.MAXIMUM, -math.inf),
    Reduction.MIN: (Operator.MINIMUM, math.inf),
}


@family
def reduce(how: Reduction) -> Kernel:
    operator, start = _STEPS[how]
    combine, is_mean = operation(operator), how == Reduction.MEAN

    def kernel(out: Strided, x: Strided, size: int, pitch: int) -> None:
        """``x`` holds the first of each ``size`` rows, which are ``pitch`` apart."""
        for run in range(out.runs):
            to, source = run_of(out, run), run_of(x, run)
            for r in range(out.rows):
                for column in range(0, out.width, LANES):
                    first, result = source + (r * x.stride + column), splat(start)
                    for index in range(size):
                        result = combine(result, load(first + index * pitch))
                    store(to + (r * out.stride + column), result / size if is_mean else result)

    return kernel
