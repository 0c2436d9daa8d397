"""What kernels are handed."""

from typing import NamedTuple

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.primitive import Floats, Ints

# Routing collects each branch's objects from a chunk of this many, so that its blocks are full. A power of 2.
CHUNK = 2048
LIST_SIZE = CHUNK + 8


class Matrix(NamedTuple):
    """A node's value for one block. Rows are padded to whole vectors; what the padding holds is undefined."""

    data: Floats
    rows: int
    width: int
    stride: int


class Strided(NamedTuple):
    """Rows that lie anywhere: ``runs`` runs, each of ``rows`` rows that are ``stride`` apart.

    All such arguments of a call have the same shape. If ``repeats``, a row is one value that stands for all
    its columns. A vector may be read past the end of a row. `run_of` finds a run from the other fields.
    """

    data: Floats
    runs: int
    rows: int
    width: int
    stride: int
    repeats: bool
    outer_axes: int
    axes: Ints
    registers: Ints


class Buffer(NamedTuple):
    """An array that outlives a block: an input, an output, or the result of a route. Its rows are not padded.

    Object ``i`` has row ``i & mask`` or, in a sequence, at most ``limit`` of the rows from ``offsets[i]``.
    """

    data: Floats
    offsets: Ints
    shape: Ints
    mask: int
    limit: int


class Members(NamedTuple):
    """The objects of the block, by their place in the batch."""

    ids: Ints
    size: int


class Layout(NamedTuple):
    """Where a sequence's steps lie: step ``t`` of the block's object ``b`` is row ``start[t] + rank[b]``.

    Objects are ranked by falling length, so those that reach a step are the first rows of that step, and no
    padding is ever computed.
    """

    totals: Ints  # The number of rows, then that of steps.
    length: Ints
    rank: Ints
    start: Ints
    spare: Ints


class Lists(NamedTuple):
    """For the chunk and for each branch of a route: the number of its objects, and then their places."""

    data: Ints


class Register(NamedTuple):
    """Where a length is kept that later instructions read. It is 0 when a call begins."""

    value: Ints


class Activation(NamedTuple):
    code: int
    alpha: float


@inline
def row(matrix: Matrix, index: int) -> Floats:
    return matrix.data + index * matrix.stride


@inline
def step(matrix: Matrix, layout: Layout, member: int, index: int) -> Floats:
    return row(matrix, layout.start[index] + layout.rank[member])


@inline
def size_at(words: Ints, registers: Ints) -> int:
    """A size is two words: a factor, and the register that it multiplies."""
    return words[0] * registers[words[1]]


@inline
def run_of(x: Strided, index: int) -> Floats:
    """``axes`` holds a size and a stride for each outer axis, the innermost first."""
    data, axis = x.data, x.axes
    for _ in range(x.outer_axes - 1):
        size = size_at(axis, x.registers)
        data, index, axis = data + index % size * size_at(axis + 2, x.registers), index // size, axis + 4
    return data + index * size_at(axis + 2, x.registers)


@inline
def padded(width: int) -> int:
    return (width + LANES - 1) & -LANES


@inline
def kept(buffer: Buffer, index: int) -> int:
    """How many steps of an object are used."""
    return min(buffer.offsets[index + 1] - buffer.offsets[index], buffer.limit)


@inline
def list_of(lists: Lists, index: int) -> Ints:
    return lists.data + index * LIST_SIZE
