"""Operators that make tensors and give them other shapes. None of them moves a value if it can help it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError
from nn_core.onnx.importer.alignment import broadcast
from nn_core.onnx.importer.arithmetic import add, at_least, equal, typed, where
from nn_core.onnx.importer.attempt import assume_not_negative, current, note_axes
from nn_core.onnx.importer.call import Call, Value, are_numbers, converter, dtype_of, size_array, within_limit
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.tensor import INTEGER, Factor, Factors, Tensor, fixed, made
from nn_core.ops.node import Shape
from nn_core.ops.sizes import OBJECTS, Dim, Size, divided, lengths_in, product


@dataclass(frozen=True, eq=False, repr=False)
class ObjectNumber(ops.Node):
    """An object's place in the batch. Indexing must use it up: no score may depend on it."""

    def check(self) -> Shape:
        return 1, None

    def reference(self, batch: Any, operands: list[Any]) -> Any:
        raise MixesObjects

    def lower(self, stage: Any, operands: list[Any]) -> Any:
        raise MixesObjects


def counting(size: Dim, start: Dim = 0, step: int = 1) -> Tensor:
    factor = Factor(size)
    if factor.is_batch and (start, step) == (0, 1):
        return Tensor(ObjectNumber(), (), (), ((factor,),), INTEGER)
    return Tensor(made(ops.Range((size,), start, step)), (factor,), (), ((factor,),), INTEGER)


def along(tensor: Tensor, axis: int, rank: int) -> Tensor:
    """With its dimensions from ``axis`` on, among ``rank`` in all."""
    return tensor.with_dims(((),) * axis + tensor.dims + ((),) * (rank - axis - tensor.ndim))


def transposed(x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(x.ndim)):
        raise LoadError(f"{list(order)} is no order of {x.ndim} dimensions")
    return x.transpose(order) if isinstance(x, np.ndarray) else x.with_dims(x.dims[axis] for axis in order)


def reshaped(x: Value, shape: Sequence[Dim]) -> Value:
    equate(product(x.shape), product(shape))
    if isinstance(x, np.ndarray):
        return x.reshape(fixed(shape))
    tensor, dims = x.with_dims([x.factors]), list[Factors]()
    for wanted in shape:
        done, count = sum(map(len, dims)), 0
        while wanted != 1:
            factor = tensor.factors[done + count]
            if (rest := divided(wanted, factor.size)) is not None:
                wanted, count = rest, count + 1
            elif (rest := divided(factor.size, wanted)) is not None:
                tensor = tensor.substituted({factor: (Factor(wanted), Factor(rest))})
            elif done + count + 1 < len(tensor.factors):
                tensor = tensor.joined(tensor.factors[done + count : done + count + 2])[0]
            else:
                raise LoadError(f"the shape {x.shape} cannot be split into {tuple(shape)}")
        dims.append(tensor.factors[done : done + count])
    return tensor.with_dims(dims)


def unsqueezed(x: Value, axis: int) -> Value:
    return reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def expanded(x: Value, shape: Sequence[Dim]) -> Value:
    if isinstance(x, np.ndarray) and all(isinstance(size, int) for size in shape):
        return np.broadcast_to(x, within_limit(np.broadcast_shapes(x.shape, fixed(shape))))
    blank = Tensor(ops.Constant.of(0), (), (), tuple((Factor(size),) for size in shape))
    return broadcast(x, blank)[0]


@converter("Constant")
def _constant(call: Call) -> Value:
    ((name, value),) = call.attributes.items()
    call.require(name in ("value", "value_float", "value_floats", "value_int", "value_ints"), name)
    return np.asarray(value, np.float32 if "float" in name else None)


@converter("ConstantOfShape")
def _constant_of_shape(call: Call) -> Value:
    return expanded(call.get("value", np.zeros(1, np.float32)).reshape(()), call.dims(0))


@converter("Shape")
def _shape(call: Call) -> Value:
    note_axes(call[0].shape)
    return size_array(call[0].shape[call.get("start", 0) : call.get("end")])


@converter("Size")
def _size(call: Call) -> Value:
    return size_array([product(call[0].shape)]).reshape(())


@converter("Range")
def _range(call: Call) -> Value:
    start, stop, step = (call.array(index).item() for index in range(3))
    dtype = dtype_of(call[0])
    if not any(isinstance(value, Size) for value in (start, stop, step)):
        (count,) = within_limit([max(int(np.ceil((stop - start) / step)), 0)])
        return np.asarray(start + step * np.arange(count), dtype)
    are_whole = all(isinstance(value, Size) or value == int(value) for value in (start, stop, step))
    call.require(are_whole, "a free range of fractions")
    (start,), (stop,), (step,) = call.dims(0), call.dims(1), fixed(call.dims(2))
    call.require(abs(step) < MAX_INTEGER, "so large a step")
    span = stop - start if step > 0 else start - stop
    return typed(counting((span + abs(step) - 1) // abs(step), start, step), dtype)


@converter("Reshape")
def _reshape(call: Call) -> Value:
    x, shape = call[0], call.dims(1, "shape")
    if not call.get("allowzero"):
        shape = [x.shape[axis] if size == 0 else size for axis, size in enumerate(shape)]
    if -1 in shape:
        rest = divided(product(x.shape), product(size for size in shape if size != -1))
        if rest is None:
            if OBJECTS in lengths_in([*x.shape, *shape]):
                raise MixesObjects
            raise LoadError(f"the shape {x.shape} does not fit {shape}")
        shape[shape.index(-1)] = rest
    call.require(not any(isinstance(size, int) and size < 0 for size in shape), "a negative size")
    return reshaped(x, shape)


@converter("Flatten")
def _flatten(call: Call) -> Value:
    axis = call.get("axis", 1)
    return reshaped(call[0], [product(call[0].shape[:axis]), product(call[0].shape[axis:])])


def _unit_axes(x: Value) -> list[int]:
    """For a squeeze that names none, and that would also take a free axis in a call where it is 1."""
    kept = [size for size in x.shape if size != 1]
    for size in kept:
        if size == OBJECTS.size:
            current().squeezes_batch = True
        elif isinstance(size, Size) and len(kept) > 1:  # A list of one value can stand for that value.
            assume_not_negative(size * (size - 2))
    return [axis for axis, size in enumerate(x.shape) if size == 1]


@converter("Squeeze")
def _squeeze(call: Call) -> Value:
    x = call[0]
    axes = call.axes(x.ndim, 1)
    axes = _unit_axes(x) if axes is None else axes
    for axis in axes:
        equate(x.shape[axis], 1)
    return reshaped(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@converter("Unsqueeze")
def _unsqueeze(call: Call) -> Value:
    rank, shape = call[0].ndim + len(call.dims(1, "axes")), iter(call[0].shape)
    axes = call.axes(rank, 1)
    return reshaped(call[0], [1 if axis in axes else next(shape) for axis in range(rank)])


@converter("Transpose")
def _transpose(call: Call) -> Value:
    return transposed(call[0], list(call.get("perm", range(call[0].ndim)[::-1])))


@converter("Expand")
def _expand(call: Call) -> Value:
    return expanded(call[0], call.dims(1))


@converter("Tile")
def _tile(call: Call) -> Value:
    x, repeats = call[0], call.dims(1)
    call.require(not any(isinstance(times, int) and times < 0 for times in repeats), "a negative size")
    shape = [size * times for size, times in zip(x.shape, repeats, strict=True)]
    if isinstance(x, np.ndarray) and all(isinstance(size, int) for size in shape):
        within_limit(shape)
        return np.tile(x, repeats)
    x = Tensor.of(x)
    return x.with_dims((Factor(times), *dim) for times, dim in zip(repeats, x.dims, strict=True))


@converter("DepthToSpace", "SpaceToDepth")
def _blocks(call: Call) -> Value:
    (n, channels, high, wide), side = call[0].shape, call.get("blocksize")
    is_depth_last = call.get("mode", "DCR") == "DCR"
    if call.operator == "SpaceToDepth":
        split = reshaped(call[0], (n, channels, high // side, side, wide // side, side))
        moved = transposed(split, (0, 3, 5, 1, 2, 4) if is_depth_last else (0, 1, 3, 5, 2, 4))
        return reshaped(moved, (n, channels * side * side, high // side, wide // side))
    depth = channels // (side * side)
    split = reshaped(
        call[0], (n, *((side, side, depth) if is_depth_last else (depth, side, side)), high, wide)
    )
    moved = transposed(split, (0, 3, 4, 1, 5, 2) if is_depth_last else (0, 1, 4, 2, 5, 3))
    return reshaped(moved, (n, depth, high * side, wide * side))


def _diagonals(x: Value, k: Any) -> tuple[Tensor, Tensor]:
    """Each entry's row plus k, and its column."""
    if OBJECTS.size in x.shape[-2:]:
        raise MixesObjects
    return add(along(counting(x.shape[-2]), 0, 2), k), counting(x.shape[-1])


@converter("Trilu")
def _triangle(call: Call) -> Value:
    x, k = call[0], call.given(1, default=np.array(0))
    if are_numbers(x, k):
        return np.asarray((np.triu if call.get("upper", 1) else np.tril)(x, k.item()))
    row, column = _diagonals(x, k)
    kept = at_least(column, row) if call.get("upper", 1) else at_least(row, column)
    return typed(where(kept, x, 0), dtype_of(x))


@converter("EyeLike")
def _eye(call: Call) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(call.get("dtype")) if call.get("dtype") else dtype_of(call[0])
    return typed(equal(*_diagonals(call[0], call.get("k", 0))), np.dtype(dtype))
