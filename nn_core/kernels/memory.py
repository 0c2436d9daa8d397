"""Pointers: making them, and reading and writing through them."""

import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.primitive import (
    BITS,
    F32,
    I32,
    I64,
    VECTOR,
    Code,
    Floats,
    Ints,
    PointerType,
    Value,
    Vec,
    primitive,
)  # fmt: skip


def _define(operation: Callable[..., Any], result: Callable[[Any], Any], write: Callable[..., Value]) -> None:
    """Give pointers an operator whose second operand is an integer."""
    stored = [types.Number] if operation is operator.setitem else []

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: list[Any], keywords: object) -> Any:
            if isinstance(given[0], PointerType) and isinstance(given[1], types.Integer):
                return result(given[0])(given[0], types.int64, *(given[0].dtype for _ in stored))
            return None

    def generate(context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
        code = Code(context, builder)
        return write(code, code.moved(*arguments[:2]), *arguments[2:])

    infer_global(operation)(Template)
    lower_builtin(operation, PointerType, types.Integer, *stored)(generate)


def _set(code: Code, at: Value, value: Value) -> Value:
    code.builder.store(value, code.address(at))
    return code.context.get_dummy_value()


_define(operator.add, lambda kind: kind, lambda code, at: at)
_define(operator.getitem, lambda kind: kind.dtype, lambda code, at: code.builder.load(code.address(at)))
_define(operator.setitem, lambda kind: types.void, _set)


@primitive(Floats)
def floats_at(code: Code, address: Value, size: Value) -> Value:
    """A pointer to ``size`` bytes."""
    start = code.builder.inttoptr(address, I32.as_pointer())
    return code.pointer(Floats, start, address, code.builder.add(address, size))


@primitive(Ints)
def as_ints(code: Code, pointer: Value) -> Value:
    return code.pointer(Ints, *cgutils.unpack_tuple(code.builder, pointer, len(pointer.type.elements)))


@primitive(Floats)
def as_floats(code: Code, pointer: Value) -> Value:
    return code.pointer(Floats, *cgutils.unpack_tuple(code.builder, pointer, len(pointer.type.elements)))


@primitive(Floats)
def either(code: Code, condition: Value, a: Value, b: Value) -> Value:
    """``a if condition else b``, without a branch."""
    return code.builder.select(condition, a, b)


@primitive(bool)
def is_null(code: Code, pointer: Value) -> Value:
    return cgutils.is_null(code.builder, code.builder.extract_value(pointer, 0))


@inline
def ints_at(address: int, count: int) -> Ints:
    return as_ints(floats_at(address, 8 * count))


def item_reader(dtype: str) -> Callable[[Floats, int], float]:
    """A primitive that takes a pointer for one to items of this type, and reads an item as a float64."""
    kind = numba.from_dtype(np.dtype("uint8" if dtype == "bool" else dtype))

    def read(code: Code, pointer: Value, index: Value) -> Value:
        start = code.builder.bitcast(code.address(pointer, 0), code.context.get_value_type(kind).as_pointer())
        item = code.builder.load(code.builder.gep(start, [index]), align=1)
        return code.context.cast(code.builder, item, kind, types.float64)

    return cast(Callable[[Floats, int], float], primitive(np.float64)(read))


def vector_address(code: Code, pointer: Value, count: Value | int = LANES) -> Value:
    return code.builder.bitcast(code.address(pointer, count), VECTOR.as_pointer())


@primitive(Vec)
def load(code: Code, pointer: Value) -> Value:
    return code.builder.load(vector_address(code, pointer), align=4)


@primitive(type(None))
def store(code: Code, pointer: Value, value: Value) -> None:
    code.builder.store(code.vector(value), vector_address(code, pointer), align=4)


def fetch(code: Code, address: Value) -> None:
    """Ask for a cache line early, for the second-level cache. Any address is harmless."""
    code.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


@primitive(type(None))
def prefetch(code: Code, pointer: Value) -> None:
    fetch(code, code.builder.bitcast(code.builder.extract_value(pointer, 0), VECTOR.as_pointer()))


def first_values(code: Code, pointer: Value, count: Value, lanes: int = LANES) -> Value:
    b, kind, wanted = code.builder, ir.VectorType(F32, lanes), code.first_lanes(count)
    mask = b.shuffle_vector(wanted, wanted, ir.VectorType(I32, lanes)(list(range(lanes))))
    address = b.bitcast(code.address(pointer, count), kind.as_pointer())
    return code.call(f"llvm.masked.load.v{lanes}f32.p0", kind, address, I32(4), mask, kind(None))


@primitive(Vec)
def load_first(code: Code, pointer: Value, count: Value) -> Value:
    """At most ``LANES`` values, followed by zeros. Nothing beyond them is read."""
    return first_values(code, pointer, count)


@primitive(type(None))
def store_first(code: Code, pointer: Value, value: Value, count: Value) -> None:
    address, lanes = vector_address(code, pointer, count), code.first_lanes(count)
    code.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, address, I32(4), lanes)


@inline
def copy(to: Floats, source: Floats, count: int) -> None:
    """Exactly ``count`` values."""
    column = 0
    while column + LANES <= count:
        store(to + column, load(source + column))
        column += LANES
    if column < count:
        store_first(to + column, load_first(source + column, count - column), count - column)


@inline
def copy_padded(to: Floats, source: Floats, count: int) -> None:
    """Into a row that is padded to whole vectors, which can be read back sooner than a masked store."""
    column = 0
    while column + LANES < count:
        store(to + column, load(source + column))
        column += LANES
    store(to + column, load_first(source + column, count - column))


def transposed(code: Code, lines: list[Value]) -> list[Value]:
    """Of ``LANES`` vectors. Of half as many, the transposes of the two squares that stand side by side."""
    b, size = code.builder, len(lines)
    half = size // 2
    zipped = [
        BITS([lane - lane % size + first + lane % size // 2 + lane % 2 * LANES for lane in range(LANES)])
        for first in (0, half)
    ]
    for _ in range(half.bit_length()):  # Each round zips the upper rows with the lower ones.
        lines = [b.shuffle_vector(lines[i], lines[i + half], lanes) for i in range(half) for lanes in zipped]
    return lines


@primitive(type(None))
def count_from(code: Code, to: Value, first: Value) -> None:
    """Write ``LANES`` integers that rise from this one."""
    b, kind = code.builder, ir.VectorType(I64, LANES)
    rising = b.add(code.splat(first), kind(list(range(LANES))))
    b.store(rising, b.bitcast(code.address(to, LANES), kind.as_pointer()), align=8)


@primitive(type(None))
def transpose(
    code: Code, to: Value, pitch: Value, source: Value, stride: Value, rows: Value, columns: Value
) -> None:
    """Turn up to ``LANES`` rows of one vector into columns. The last row fills the lanes that are left."""
    b = code.builder

    def line(start: Value, step: Value, index: int, count: Value) -> Value:
        place = b.select(b.icmp_signed("<", I64(index), count), I64(index), b.sub(count, I64(1)))
        return vector_address(code, code.moved(start, b.mul(place, step)))

    lines = transposed(code, [b.load(line(source, stride, index, rows), align=4) for index in range(LANES)])
    for index in reversed(range(LANES)):  # Columns that are not wanted go where the last will overwrite them.
        b.store(lines[index], line(to, pitch, index, columns), align=4)
