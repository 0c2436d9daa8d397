"""The instruction set: an instruction is a kernel's number, and three words for each of its arguments.

The kernel's annotations say how each argument is read, so a new kernel only has to be listed here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast, get_type_hints

from numba.core import types
from numba.extending import intrinsic

from nn_core.jit import inline
from nn_core.kernels import (
    attention,
    elementwise,
    forest,
    product,
    pulls,
    recurrent,
    rowwise,
    sequence,
    table,
    transfer,
)
from nn_core.kernels.memory import as_floats, as_ints, floats_at
from nn_core.kernels.operands import BLOCK, Activation, Buffer, Layout, Lists, Matrix, Members, padded
from nn_core.kernels.primitive import I64, Code, Floats, Ints, Value

KERNELS: tuple[Any, ...] = (
    transfer.read_rows, transfer.write_rows, transfer.arrange, transfer.read_steps, transfer.write_steps,
    transfer.deal, product.dense, elementwise.activate, elementwise.arithmetic, elementwise.transform,
    elementwise.copy_columns, elementwise.pick_columns, elementwise.fill_rows, rowwise.sum_runs,
    rowwise.softmax, rowwise.layer_norm, rowwise.finite_rows, sequence.pool, sequence.repeat,
    sequence.finite_steps, recurrent.recurrent, attention.attention, table.table, table.interpolate,
    forest.forest, rowwise.unit_area, rowwise.squared_distance, pulls.window_pulls,
)  # fmt: skip
WORDS = 3
LAYOUT_HEAD = 2 + 2 * BLOCK  # The words of a layout before its two arrays of capacity + 1.
BUFFER_WORDS = 6  # The address and size in bytes of the data, those of the offsets, the mask and the limit.


class Machine(NamedTuple):
    """The memory of one call. A matrix in ``scratch`` has room for ``capacity`` rows."""

    constants: Floats
    scratch: Floats
    capacity: int
    layouts: Ints
    lists: Lists
    buffers: Ints


@inline
def _layout_size(capacity: int) -> int:
    return LAYOUT_HEAD + 2 * (capacity + 1)


@inline
def buffer(machine: Machine, index: int) -> Buffer:
    entry = machine.buffers + index * BUFFER_WORDS
    return Buffer(floats_at(entry[0], entry[1]), as_ints(floats_at(entry[2], entry[3])), entry[4], entry[5])


def _matrix(machine: Machine, members: Members, words: Ints) -> Matrix:
    place, width, sequence = words[0], words[1], words[2]
    rows = members.size if sequence < 0 else machine.layouts[sequence * _layout_size(machine.capacity)]
    return Matrix(machine.scratch + place * machine.capacity, rows, width, padded(width))


def _layout(machine: Machine, members: Members, words: Ints) -> Layout:
    totals = machine.layouts + words[0] * _layout_size(machine.capacity)
    start = totals + LAYOUT_HEAD
    return Layout(totals, totals + 2, totals + (2 + BLOCK), start, start + (machine.capacity + 1))


_READERS: dict[type, Callable[[Machine, Members, Ints], object]] = {
    Matrix: _matrix,
    Layout: _layout,
    Buffer: lambda machine, members, words: buffer(machine, words[0]),
    Members: lambda machine, members, words: members,
    Lists: lambda machine, members, words: machine.lists,
    Floats: lambda machine, members, words: machine.constants + words[0],
    Ints: lambda machine, members, words: as_ints(machine.constants + words[0]),
    Activation: lambda machine, members, words: Activation(words[0], as_floats(words + 1)[0]),
    float: lambda machine, members, words: as_floats(words)[0],
    int: lambda machine, members, words: words[0],
}
_COMPILED = {kind: inline(reader) for kind, reader in _READERS.items()}


def parameters(kernel: Any) -> list[type]:
    """The types of a kernel's arguments."""
    return [kind for name, kind in get_type_hints(kernel.py_func).items() if name != "return"]


def _call(code: Code, function: Any, kinds: list[Any], values: list[Value]) -> tuple[Any, Value]:
    dispatcher = types.Dispatcher(function)
    signature = dispatcher.get_call_type(code.context.typing_context, tuple(kinds), {})
    return signature.return_type, code.context.get_function(dispatcher, signature)(code.builder, values)


def _execute(typing_context: Any, machine: Any, members: Any, instruction: Any) -> tuple[Any, Any]:
    """Run one instruction and return its length in words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
        code, (*state, at) = Code(context, builder), arguments
        done = builder.append_basic_block()
        switch = builder.switch(builder.load(code.address(at)), done)
        lengths = [(I64(1), builder.block)]
        for number, kernel in enumerate(KERNELS):
            case = builder.append_basic_block()
            switch.add_case(I64(number), case)
            builder.position_at_end(case)
            read = [
                _call(code, _COMPILED[kind], signature.args, [*state, code.moved(at, I64(1 + WORDS * index))])
                for index, kind in enumerate(parameters(kernel))
            ]
            _call(code, kernel, [kind for kind, _ in read], [value for _, value in read])
            lengths.append((I64(1 + WORDS * len(read)), builder.block))
            builder.branch(done)
        builder.position_at_end(done)
        length = builder.phi(I64)
        for value, block in lengths:
            length.add_incoming(value, block)
        return length

    return types.int64(machine, members, instruction), generate


execute = cast(Callable[[Machine, Members, Ints], int], intrinsic(_execute))
