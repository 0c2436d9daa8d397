"""A kernel that ends the call where a value could be wrong."""

from nn_core.encoding import MAX_INTEGER, Status
from nn_core.kernels.instructions import instruction
from nn_core.kernels.operands import Matrix, row


@instruction
def require_integers(x: Matrix) -> int:
    for r in range(x.rows):
        for column in range(x.width):
            if not abs(row(x, r)[column]) < MAX_INTEGER:
                return Status.BIG_INTEGER.value
    return 0
