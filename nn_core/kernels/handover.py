"""Takes the caller's arrays straight from their Python objects, for calls with a single object.

In Python, checking them would add a third to the time of the tau network, and double that of a small one.
They are read through NumPy's C structures, whose layout is checked when this module is imported.
"""

import ctypes

import numpy as np
from llvmlite import ir

from nn_core.freestanding import inline, kernel_with_gil
from nn_core.kernels.arguments import INPUT_WORDS
from nn_core.kernels.instructions import call_at
from nn_core.kernels.memory import copy, floats_at, ints_at
from nn_core.kernels.primitive import I64, TYPES, Code, Ints, Value, primitive

_HEAD = object.__basicsize__ // 8  # The words that every Python object begins with; the last is its type.
_TYPE, _DATA, _AXES, _SHAPE, _STRIDES, _DTYPE = (_HEAD + word for word in (-1, 0, 1, 2, 3, 5))
_FLAGS, _LETTERS = _HEAD + 6, _HEAD + 1
_CONTIGUOUS_AND_ALIGNED = 0x101
_HEADER_WORDS, _ROWS_WORDS, _TENSOR_WORDS = 3, 5, 4
RUN_SIGNATURE = (TYPES[int],) * 5  # Of the interpreter's `run`.
_CALL_WORDS = 1 + len(RUN_SIGNATURE)


def type_word(name: str) -> int:
    """A dtype's kind, its letter and its byte order, as they stand in one word of its structure."""
    dtype = np.dtype(name)
    return int.from_bytes(f"{dtype.kind}{dtype.char}{dtype.byteorder}".encode(), "little")


_SINGLE, _DOUBLE = type_word("float32"), type_word("float64")


def _check_layout() -> None:
    def word(address: int, index: int = 0) -> int:
        return ctypes.c_int64.from_address(address + 8 * index).value

    x = np.zeros((2, 3), np.float32)
    found = [word(id(x), index) for index in (_TYPE, _DATA, _DTYPE)]
    expected = [id(np.ndarray), x.ctypes.data, id(x.dtype)]
    if found == expected:  # Only then is it safe to follow the pointers.
        found = [
            word(id(x), _AXES) & 0xFF,
            word(id(x), _FLAGS) & 0xFFF,
            word(id(x.dtype), _LETTERS) & 0xFFFFFF,
        ]
        found += [word(word(id(x), _SHAPE), 1), word(word(id(x), _STRIDES))]
        expected = [2, x.flags.num, _SINGLE, 3, 12]
    if found != expected:
        raise ImportError(
            f"hltml does not know the arrays of NumPy {np.__version__} on this Python; upgrade hltml"
        )


_check_layout()


def header(inputs: int) -> list[int]:
    """The start of a table for either kernel."""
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
def _letters(array: Ints) -> int:
    return ints_at(array[_DTYPE], _LETTERS + 1)[_LETTERS] & 0xFFFFFF


@inline
def _array(table: Ints, given: int, name: int) -> int:
    """The id of the plain array under this name in a dict, or of a lone one; otherwise 0."""
    named = ints_at(given, _HEAD)[_TYPE] == table[0]
    value = _item(given, name) if named else given if table[2] == 1 else 0
    return value if value and ints_at(value, _HEAD)[_TYPE] == table[1] else 0


@inline
def _take(array: Ints, entry: Ints) -> bool:
    width, to, axes = entry[1], floats_at(entry[2], entry[3]), 2 if entry[4] else 1
    kind = _letters(array)
    if array[_AXES] & 0xFFFFFFFF != axes or (kind != _SINGLE and kind != _DOUBLE):
        return False
    shape, strides = ints_at(array[_SHAPE], axes), ints_at(array[_STRIDES], axes)
    rows, stride = shape[0] if entry[4] else 1, strides[axes - 1]
    if shape[axes - 1] != width or rows * width * 4 > entry[3]:
        return False
    if entry[4]:
        ints_at(entry[4], 1)[0] = rows
    for r in range(rows):
        address = array[_DATA] + r * strides[0]
        if kind == _SINGLE and stride == 4:
            copy(to + r * width, floats_at(address, 4 * width), width)
            continue
        for column in range(width):
            at = address + column * stride
            to[r * width + column] = floats_at(at, 4)[0] if kind == _SINGLE else _double_at(at)
    return True


@primitive(int)
def _run(code: Code, call: Value) -> Value:
    """Call the interpreter without the GIL. ``call`` holds its address, and then its arguments."""
    address, *arguments = (
        code.builder.load(code.address(code.moved(call, I64(i)))) for i in range(_CALL_WORDS)
    )
    return call_at(code, address, RUN_SIGNATURE, arguments, release_gil=True)


@kernel_with_gil
def score_object(address: int, given: int) -> bool:
    """Copy the rows of one object into buffers, and score it; False unless they are plain arrays that fit.

    After its header, the table has the interpreter's call. Then it has for each input the id of its name, its
    width, the address and size of its buffer, and the address of its number of steps, or 0 if it has none.
    """
    table = ints_at(address, _HEADER_WORDS + _CALL_WORDS)
    for index in range(table[2]):
        entry = ints_at(address + 8 * (_HEADER_WORDS + _CALL_WORDS + index * _ROWS_WORDS), _ROWS_WORDS)
        array = _array(table, given, entry[0])
        if not array or not _take(ints_at(array, _DTYPE + 1), entry):
            return False
    return _run(table + _HEADER_WORDS) == 0


@kernel_with_gil
def point_at_tensors(address: int, given: int) -> int:
    """Fill in the C interface's inputs, and return the number of objects; -1 unless the arrays are plain.

    After its header, the table has the address of those inputs, and then for each the id of its name, its
    `type_word`, its rank, and whether its first axis is the objects.
    """
    table, objects = ints_at(address, _HEADER_WORDS + 1), -1
    for index in range(table[2]):
        entry = ints_at(address + 8 * (_HEADER_WORDS + 1 + index * _TENSOR_WORDS), _TENSOR_WORDS)
        found = _array(table, given, entry[0])
        if not found:
            return -1
        array = ints_at(found, _FLAGS + 1)
        plain = array[_FLAGS] & _CONTIGUOUS_AND_ALIGNED == _CONTIGUOUS_AND_ALIGNED
        if not plain or _letters(array) != entry[1] or array[_AXES] & 0xFFFFFFFF != entry[2]:
            return -1
        own = ints_at(array[_SHAPE], 1)[0] if entry[3] else 1
        if index and own != objects:
            return -1
        to, objects = ints_at(table[_HEADER_WORDS] + 8 * INPUT_WORDS * index, INPUT_WORDS), own
        to[0], to[2] = array[_DATA], array[_SHAPE]
    return objects


@kernel_with_gil
def address_of(array: int) -> int:
    """Where the data of the array with this id lie. ``ndarray.ctypes`` takes ten times as long to say."""
    return ints_at(array, _DATA + 1)[_DATA]
