"""Kernels that compute and check the sizes of a call, and that count its loops."""

from nn_core.encoding import Calculation, Status
from nn_core.kernels.instructions import instruction
from nn_core.kernels.operands import Buffer, Matrix, Register


@instruction
def calculate(out: Register, a: int, b: int, how: int) -> None:
    if how == Calculation.SUM:
        out.value[0] = a + b
    elif how == Calculation.PRODUCT:
        out.value[0] = a * b
    elif how == Calculation.QUOTIENT:
        out.value[0] = a // b if a > 0 and b > 0 else 0
    else:
        out.value[0] = max(min(a, b), 0)


@instruction
def require(size: int) -> int:
    return Status.BAD_SHAPE.value if size < 0 else 0


@instruction
def read_length(out: Register, source: Buffer, axis: int) -> None:
    out.value[0] = source.shape[axis]


@instruction
def require_equal(a: int, b: int) -> int:
    return Status.BAD_SHAPE.value if a != b else 0


@instruction
def begin_loop(counter: Register, result: Matrix) -> None:
    """The result is named here, so that nothing within the loop is given its memory."""
    counter.value[0] = 0


@instruction
def end_loop(counter: Register, step: int, bound: int, back: int) -> int:
    counter.value[0] += step
    return -back if counter.value[0] < bound else 0
