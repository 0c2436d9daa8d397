"""What the operations and the kernels agree on, so that neither imports the other."""

from enum import IntEnum, auto
from typing import Any

# A vector is one cache line on every CPU. LLVM maps it to one AVX-512, two AVX2 or four NEON registers, so
# that sums across lanes are taken in the same order everywhere.
LANES = 16
# Weights are packed in panels of this many neurons on every CPU, so that one copy of them serves all.
PANEL = 8 * LANES
# This many trees are walked at once.
TREE_GROUP = 8


class Opcode(IntEnum):
    """A choice that a kernel reads. Models store its name, in lower case, and never its number."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[Any]) -> int:
        return count

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(member.name.lower() for member in cls)


class Function(Opcode):
    """Of one value."""

    LINEAR = auto()
    RELU = auto()
    SIGMOID = auto()
    HARD_SIGMOID = auto()
    TANH = auto()
    ELU = auto()
    LEAKY_RELU = auto()
    SWISH = auto()
    ABS = auto()
    SIGN = auto()
    EXP = auto()
    LOG = auto()
    SQRT = auto()


class Operator(Opcode):
    """Of two values."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()


class Pooling(Opcode):
    """From many rows to one."""

    LAST = auto()
    SUM = auto()
    MEAN = auto()
    MAX = auto()
