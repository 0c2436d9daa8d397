"""How an instruction's words become its kernel's arguments. `nn_core.runtime.assembler` writes the words.

The workspace starts with the registers. The first few describe the call and the block; the rest hold sizes.
"""

from collections.abc import Callable
from enum import IntEnum

from nn_core.encoding import BLOCK
from nn_core.freestanding import inline
from nn_core.kernels.memory import as_floats, as_ints, floats_at, ints_at
from nn_core.kernels.operands import (
    CHUNK,
    Activation,
    Buffer,
    Layout,
    Lists,
    Matrix,
    Members,
    Register,
    Strided,
    padded,
    size_at,
)
from nn_core.kernels.primitive import Floats, Ints

# The registers with a fixed meaning. Those that name memory hold its address.
ONE, BLOCK_SIZE, BLOCK_IDS, CALL_SIZE, CAPACITY, WORKSPACE, CONSTANTS, CONSTANTS_BYTES = range(8)
INPUTS, OUTPUTS, LISTS, LISTS_BYTES, FIRST_FREE = range(8, 13)

INPUT_WORDS = 3  # The C interface's `hltml_input`: values, offsets and shape.
UNBOUNDED = 2**48  # Bytes, of memory whose size only the caller knows.


class Memory(IntEnum):
    INPUT = 0
    OUTPUT = 1
    WORKSPACE = 2
    CONSTANTS = 3


def layout_words(capacity: int) -> int:
    """The size of a `Layout`, without its totals, which are registers."""
    return 2 * BLOCK + 2 * (capacity + 1)


@inline
def _scratch(registers: Ints, words: Ints) -> Floats:
    return floats_at(registers[WORKSPACE] + words[0], words[1])


@inline
def _constants(registers: Ints, words: Ints) -> Floats:
    return floats_at(registers[CONSTANTS], registers[CONSTANTS_BYTES]) + words[0]


@inline
def _integers(registers: Ints, words: Ints) -> Ints:
    return as_ints(_constants(registers, words))


@inline
def _matrix(registers: Ints, words: Ints) -> Matrix:
    return Matrix(_scratch(registers, words), size_at(words + 3, registers), words[2], padded(words[2]))


@inline
def _strided(registers: Ints, words: Ints) -> Strided:
    base = (
        _constants(registers, words + 1) if words[0] == Memory.CONSTANTS else _scratch(registers, words + 1)
    )
    offset, runs, rows = (
        size_at(words + 3, registers),
        size_at(words + 5, registers),
        size_at(words + 7, registers),
    )
    width, stride = size_at(words + 9, registers), size_at(words + 11, registers)
    axes = _integers(registers, words + 15)
    return Strided(base + offset, runs, rows, width, stride, words[13] != 0, words[14], axes, registers)


@inline
def _buffer(registers: Ints, words: Ints) -> Buffer:
    memory, place, size, limit = words[0], words[1], size_at(words + 2, registers), words[4]
    if memory == Memory.WORKSPACE:
        data = floats_at(registers[WORKSPACE] + place, CHUNK * size)
        return Buffer(data, registers, registers, CHUNK - 1, limit)
    objects = registers[CALL_SIZE]
    if memory == Memory.OUTPUT:
        data = floats_at(ints_at(registers[OUTPUTS] + 8 * place, 1)[0], objects * size if size else UNBOUNDED)
        return Buffer(data, registers, registers, -1, limit)
    given = ints_at(registers[INPUTS] + 8 * INPUT_WORDS * place, INPUT_WORDS)
    offsets = ints_at(given[1], objects + 1)
    data = floats_at(given[0], (offsets[objects] if limit else objects) * size)
    return Buffer(data, offsets, ints_at(given[2], UNBOUNDED), -1, limit)


@inline
def _layout(registers: Ints, words: Ints) -> Layout:
    length = as_ints(_scratch(registers, words))
    start = length + 2 * BLOCK
    return Layout(registers + words[2], length, length + BLOCK, start, start + (registers[CAPACITY] + 1))


@inline
def _members(registers: Ints, words: Ints) -> Members:
    return Members(ints_at(registers[BLOCK_IDS], registers[BLOCK_SIZE]), registers[BLOCK_SIZE])


@inline
def _lists(registers: Ints, words: Ints) -> Lists:
    return Lists(as_ints(floats_at(registers[LISTS], registers[LISTS_BYTES])))


@inline
def _register(registers: Ints, words: Ints) -> Register:
    return Register(registers + words[0])


@inline
def _activation(registers: Ints, words: Ints) -> Activation:
    return Activation(words[0], as_floats(words + 1)[0])


@inline
def _number(registers: Ints, words: Ints) -> float:
    return as_floats(words)[0]


@inline
def _size(registers: Ints, words: Ints) -> int:
    return size_at(words, registers)


# By the annotation of a kernel's parameter: what reads it, and from how many words.
READERS: dict[type, tuple[Callable[[Ints, Ints], object], int]] = {
    Matrix: (_matrix, 5), Strided: (_strided, 16), Buffer: (_buffer, 5), Layout: (_layout, 3),
    Members: (_members, 0), Lists: (_lists, 0), Register: (_register, 1), Activation: (_activation, 2),
    Floats: (_constants, 1), Ints: (_integers, 1), float: (_number, 1), int: (_size, 2),
}  # fmt: skip
