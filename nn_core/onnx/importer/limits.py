"""What a file may ask for. A few bytes of ONNX can describe any amount of work, so all of it is counted."""

from dataclasses import dataclass

from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError

MAX_NODES = 100_000  # In the file.
MAX_TENSORS = 1024  # Inputs, or outputs.
MAX_DEPTH = 32  # Of subgraphs and local functions inside each other.
MAX_RANK = 32
MAX_SIZES = 4096  # In a shape, or in another list that can hold free sizes.
MAX_CONSTANT = 1 << 26  # Values.
MAX_EXTERNAL = 256 << 20  # Bytes of weights in other files.
# Of one object's tensor, with its free axes at length 1. A row's number must be exact in float32.
MAX_VALUES, MAX_ROWS, MAX_WIDTH = 1 << 28, MAX_INTEGER - 1, 1 << 20

MAX_STEPS = 400_000
MAX_COMPUTED = 1 << 27
COMPUTED_PER_BYTE = 4


@dataclass
class Budget:
    """What is left to an import, over all its attempts.

    Parameters
    ----------
    steps : nodes to convert and to make, with loops and local functions written out
    values : of constants to compute. Each attempt adds what the file's own weights need.
    """

    steps: int = MAX_STEPS
    values: int = MAX_COMPUTED

    def spend(self, steps: int = 0, values: int = 0) -> None:
        self.steps -= steps
        self.values -= values
        if self.steps < 0:
            raise LoadError(f"it takes more than {MAX_STEPS:,} steps to import, which is the limit")
        if self.values < 0:
            raise LoadError(f"it computes more than {MAX_COMPUTED:,} constant values, which is the limit")
