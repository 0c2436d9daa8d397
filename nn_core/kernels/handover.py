"""Copies one object's arrays into a standing call.

In Python, checking and copying them would add a third to the time of the tau network. The arrays are read
through NumPy's C structures, which are part of its binary interface.
"""

import numpy as np
from llvmlite import ir

from nn_core.jit import inline, kernel_with_gil
from nn_core.kernels.memory import as_ints, copy, floats_at
from nn_core.kernels.primitive import I64, Code, Ints, Value, primitive

_HEAD = object.__basicsize__ // 8  # The words that every Python object begins with; the last is its type.
_TYPE, _DATA, _AXES, _SHAPE, _STRIDES, _DTYPE = (_HEAD + word for word in (-1, 0, 1, 2, 3, 5))
# A dtype's kind, its letter and its byte order, as they stand in one word.
_SINGLE, _DOUBLE = (int.from_bytes(letters, "little") for letters in (b"ff=", b"fd="))
ENTRY_WORDS = 5


def header(inputs: int) -> list[int]:
    """The start of a table for `hand_over`.

    Each input adds the id of its name, its width, the address and size of its buffer, and the address of its
    number of steps, which is 0 unless it is a sequence.
    """
    return [id(dict), id(np.ndarray), inputs]


@primitive(int)
def _item(code: Code, mapping: Value, key: Value) -> Value:
    """A borrowed reference, or 0."""
    b, python = code.builder, code.context.get_python_api(code.builder)
    return b.ptrtoint(
        python.dict_getitem(b.inttoptr(mapping, python.pyobj), b.inttoptr(key, python.pyobj)), I64
    )


@primitive(float)
def _double_at(code: Code, address: Value) -> Value:
    return code.number(
        code.builder.load(code.builder.inttoptr(address, ir.DoubleType().as_pointer()), align=1)
    )


@inline
def _words(address: int, count: int) -> Ints:
    return as_ints(floats_at(address, 8 * count))


@inline
def _take(array: Ints, entry: Ints) -> bool:
    width, to, axes = entry[1], floats_at(entry[2], entry[3]), 2 if entry[4] else 1
    kind = _words(array[_DTYPE], _HEAD + 2)[_HEAD + 1] & 0xFFFFFF
    if array[_AXES] & 0xFFFFFFFF != axes or (kind != _SINGLE and kind != _DOUBLE):
        return False
    shape, strides = _words(array[_SHAPE], axes), _words(array[_STRIDES], axes)
    rows, stride = shape[0] if entry[4] else 1, strides[axes - 1]
    if shape[axes - 1] != width or rows * width * 4 > entry[3]:
        return False
    if entry[4]:
        _words(entry[4], 1)[0] = rows
    for r in range(rows):
        address = array[_DATA] + r * strides[0]
        if kind == _SINGLE and stride == 4:
            copy(to + r * width, floats_at(address, 4 * width), width)
            continue
        for column in range(width):
            at = address + column * stride
            to[r * width + column] = floats_at(at, 4)[0] if kind == _SINGLE else _double_at(at)
    return True


@kernel_with_gil
def hand_over(address: int, size: int, given: int) -> bool:
    """Whether the object with the id ``given`` was a dict of plain arrays that fit, or one such array."""
    table = _words(address, size // 8)
    named = _words(given, _HEAD)[_TYPE] == table[0]
    for index in range(table[2]):
        entry = table + (3 + index * ENTRY_WORDS)
        value = _item(given, entry[0]) if named else given if table[2] == 1 else 0
        if (
            not value
            or _words(value, _HEAD)[_TYPE] != table[1]
            or not _take(_words(value, _DTYPE + 1), entry)
        ):
            return False
    return True


@kernel_with_gil
def address_of(array: int) -> int:
    """Where the data of the array with this id lie. ``ndarray.ctypes`` takes ten times as long to say."""
    return _words(array, _DATA + 1)[_DATA]


@kernel_with_gil
def longest_run(address: int, count: int, steps: int) -> int:
    """The largest difference of some offsets, or -1 if they fall or leave the steps."""
    offsets, longest = _words(address, count), 0
    for index in range(1, count):
        if offsets[index] < offsets[index - 1]:
            return -1
        longest = max(longest, offsets[index] - offsets[index - 1])
    return longest if offsets[0] >= 0 and offsets[count - 1] <= steps else -1
