"""From kernel calls to the words that `nn_core.kernels.arguments` reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn_core.encoding import LANES, Calculation
from nn_core.kernels import arguments
from nn_core.kernels.arguments import Memory
from nn_core.kernels.instructions import Instruction, find
from nn_core.kernels.operands import Activation, Buffer, Layout, Lists, Matrix, Members, Register, Strided
from nn_core.kernels.primitive import Floats, Ints
from nn_core.ops.node import Array
from nn_core.ops.sizes import OBJECTS, Dim, Length, Size, divided, product, terms
from nn_core.ops.stage import CAPACITY, Port, Stage, steps_of
from nn_core.ops.views import Slot, View, in_step


@dataclass(frozen=True)
class Region:
    """The ``layout`` or the ``route`` of this number: workspace that lasts for a whole call."""

    kind: str
    number: int


@dataclass(frozen=True)
class Place:
    """A word that is filled in once the workspace is laid out: where something starts, or its ``size``."""

    of: Slot | Region
    size: bool = False


Words = list[int | Place]


@dataclass(frozen=True)
class Listing:
    """A stage: the list of objects that it serves, the words of each instruction, and those that repeat."""

    served: int
    lines: list[Words]
    loops: list[range]


class Assembler:
    """Encodes the stages of one model, which share their instructions, registers and constants."""

    def __init__(self) -> None:
        self.instructions: dict[Instruction, int] = {}
        self.constants = bytearray()
        self.registers = arguments.FIRST_FREE
        self._lengths = {OBJECTS: arguments.BLOCK_SIZE, CAPACITY: arguments.CAPACITY}
        self._places: dict[bytes, int] = {}
        self._calculated: dict[object, int] = {}
        self._lines: list[Words] = []

    def stage(self, stage: Stage) -> Listing:
        """Instructions that calculate a size come just before its first use."""
        self._calculated, self._lines = {}, []
        loops: list[range] = []
        for name, given in stage.calls:
            self._emit(name, given)
            if name == "begin_loop":
                first = len(self._lines)
            elif name == "end_loop":
                loops.append(range(first, len(self._lines)))
                self._lines[-1][-2] = sum(map(len, self._lines[first:-1]))  # How far it jumps back.
        return Listing(stage.served, self._lines, loops)

    def _emit(self, name: str, given: tuple[Any, ...]) -> None:
        instruction, given = find(name, given)
        pairs = list(zip(instruction.parameters, given, strict=True))
        views = [value.view for kind, value in pairs if kind is Strided]
        aligned = iter(in_step(views) if views else ())
        words = [
            word
            for kind, value in pairs
            for word in (self._strided(next(aligned)) if kind is Strided else self._encode(kind, value))
        ]
        number = self.instructions.setdefault(instruction, len(self.instructions))
        self._lines.append([number, 2 + len(words), *words])

    def _encode(self, kind: type, value: Any) -> Words:
        if kind is Matrix:
            return [*_extent(value), value.width, *self._size(product(value.rows))]
        if kind is Buffer:
            return self._buffer(value)
        if kind is Layout:
            return [*_extent(Region("layout", value)), self._register(steps_of(value))]
        if kind is Register:
            return [self._register(value)]
        if kind is Activation:
            return [value.code, *self._encode(float, value.alpha)]
        if kind is float:
            return [int(np.float32(value).view(np.uint32))]
        if kind is Floats or kind is Ints:
            return [self._constant(value, np.float32 if kind is Floats else np.int64)]
        return [] if kind is Members or kind is Lists else [*self._size(value)]

    def _buffer(self, port: Port) -> Words:
        if port.kind == "route":
            return [Memory.WORKSPACE, Place(Region("route", port.number)), *self._size(port.size), 0]
        return [Memory[port.kind.upper()], port.number, *self._size(port.size), port.limit]

    def _strided(self, view: View) -> Words:
        if isinstance(view.base, Slot):
            base: Words = [Memory.WORKSPACE, *_extent(view.base)]
        else:
            base = [Memory.CONSTANTS, self._constant(view.base, np.float32), 0]
        *outer, (rows, stride), (width, step) = (1, 0), (1, 0), *zip(view.shape, view.strides, strict=True)
        outer = outer[2:][::-1] or outer[:1]
        sizes = view.offset, product(size for size, _ in outer), rows, width, stride
        axes = self._constant([self._size(dim) for axis in outer for dim in axis], np.int64)
        return [
            *base,
            *(word for dim in sizes for word in self._size(dim)),
            step == 0 and width != 1,
            len(outer),
            axes,
        ]

    def _constant(self, values: Any, dtype: type) -> int:
        """The place of an array among the constants, in floats."""
        with np.errstate(over="ignore"):
            array: Array = np.asarray(values, dtype)
        data = array.tobytes()
        if data not in self._places:
            self._places[data] = len(self.constants) // 4
            self.constants += data + bytes(-len(data) % (4 * LANES))
        return self._places[data]

    def _register(self, length: Length) -> int:
        if length not in self._lengths:
            self._lengths[length] = self.registers
            self.registers += 2  # A layout keeps two totals.
        return self._lengths[length]

    def _size(self, dim: Dim) -> tuple[int, int]:
        """A factor and the register that it multiplies."""
        if not isinstance(dim, Size):
            return int(dim), arguments.ONE
        factor = int(np.gcd.reduce([times for times, _ in dim.terms]))
        rest = divided(dim, factor)
        assert rest is not None
        if rest not in self._calculated:
            self._calculated[rest] = self._calculate(rest)
        return factor, self._calculated[rest]

    def _calculate(self, dim: Dim) -> int:
        (times, (length, *others)), *rest = terms(dim)
        out, first = Length(f"the value of {dim}"), times * product(other.size for other in others)
        if rest:
            operands, how = (first * length.size, dim - first * length.size), Calculation.SUM
        elif first != 1:
            operands, how = (first, length.size), Calculation.PRODUCT
        elif length.rule in ("quotient", "least"):
            operands, how = (length.operands[0], length.operands[1]), Calculation[length.rule.upper()]
        else:
            return self._register(length)
        self._emit("calculate", (out, *operands, how))
        return self._register(out)


def _extent(memory: Slot | Region) -> Iterator[Place]:
    yield from (Place(memory), Place(memory, size=True))
