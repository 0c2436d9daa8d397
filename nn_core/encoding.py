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
# Trees are swept for this many objects at once, whose bytes fill a vector.
TREE_TILE = 4 * LANES
# A small network is run for whole tiles of this many objects, which lie across the lanes.
ACROSS_TILE = 4 * LANES
# Objects go through the whole graph in blocks of at most this many, so that their values stay in cache.
BLOCK = 48
# Integers are carried as float32, which holds every one up to this size.
MAX_INTEGER = 2**24


def whole_vectors(width: int) -> int:
    """The width with its padding."""
    return width + -width % LANES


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
    EXPM1 = auto()
    LOG1P = auto()
    SOFTPLUS = auto()
    ERF = auto()
    GELU = auto()
    SIN = auto()
    COS = auto()
    ATAN = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    INTEGER = auto()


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
    EQUAL = auto()
    PRELU = auto()


class Pooling(Opcode):
    """From many rows to one."""

    LAST = auto()
    SUM = auto()
    MEAN = auto()
    MAX = auto()


class Cell(Opcode):
    """Of a recurrent layer. The two usual LSTMs, of torch and of ATLAS, have their activations built in."""

    LSTM = auto()
    TANH_LSTM = auto()
    RELU_LSTM = auto()
    GRU = auto()
    GRU_RESET_AFTER = auto()
    RNN = auto()


class Reduction(Opcode):
    """Along an axis."""

    SUM = auto()
    MEAN = auto()
    MAX = auto()
    MIN = auto()
    PRODUCT = auto()


class Calculation(Opcode):
    """On two sizes."""

    SUM = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    LEAST = auto()


class Element(Opcode):
    """The type of a tensor's items in the caller's memory, as NumPy names it."""

    FLOAT32 = auto()
    INT64 = auto()
    INT32 = auto()
    INT8 = auto()
    UINT8 = auto()
    BOOL = auto()
    FLOAT64 = auto()


class GroupWord(IntEnum):
    """The words that describe a group of trees. The trees' roots follow."""

    DEPTH = 0
    STEPS = 1
    DEPTH_BELOW_SWEEP = 2
    SWEEP_PLACE = 3


class Status(IntEnum):
    """What a native call returns. Compiled models publish these numbers, so they never change."""

    DONE = 0
    NULL_POINTER = 1
    BAD_COUNT = 2
    BAD_OFFSETS = 3
    TOO_LONG = 4
    BAD_SHAPE = 5
    BAD_INDEX = 6
    BIG_INTEGER = 7

    @property
    def message(self) -> str:
        return {
            Status.DONE: "done",
            Status.NULL_POINTER: "a pointer that the model needs is null",
            Status.BAD_COUNT: "the number of objects is negative or absurd",
            Status.BAD_OFFSETS: "the offsets of a sequence are negative or fall",
            Status.TOO_LONG: "an object is longer than the workspace has room for",
            Status.BAD_SHAPE: "the shapes of the inputs do not fit the model or each other",
            Status.BAD_INDEX: "an index lies outside its axis",
            Status.BIG_INTEGER: f"an integer is beyond {MAX_INTEGER:,}, which is the limit",
        }[self]
