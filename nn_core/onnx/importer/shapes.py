"""Operators that make tensors and give them other shapes. None of them moves a value if it can help it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Call, Value, converter, size_array, within_limit
from nn_core.onnx.importer.elementwise import add, at_least, equal, typed, where
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.tensor import INTEGER, Factor, Factors, Tensor, broadcast, fixed, made
from nn_core.ops.node import Shape
from nn_core.ops.sizes import OBJECTS, Dim, Size, divided, product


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
    for size in shape:
        done, wanted = sum(map(len, dims)), size
        count = 0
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


def expanded(x: Value, shape: Sequence[Dim]) -> Value:
    if isinstance(x, np.ndarray) and all(isinstance(size, int) for size in shape):
        return np.broadcast_to(x, within_limit(np.broadcast_shapes(x.shape, fixed(shape))))
    if any(isinstance(size, int) and size <= 0 for size in shape):
        raise LoadError(f"it makes a tensor of shape {tuple(shape)}")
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
    return size_array(call[0].shape[call.get("start", 0) : call.get("end")])


@converter("Size")
def _size(call: Call) -> Value:
    return size_array([product(call[0].shape)]).reshape(())


@converter("Range")
def _range(call: Call) -> Value:
    start, stop, step = (call.array(index).item() for index in range(3))
    dtype = call.tensor(0).dtype
    if not any(isinstance(value, Size) for value in (start, stop, step)):
        (count,) = within_limit([max(int(np.ceil((stop - start) / step)), 0)])
        return np.asarray(start + step * np.arange(count), dtype)
    call.require(
        all(isinstance(v, Size) or v == int(v) for v in (start, stop, step)), "a free range of fractions"
    )
    (start,), (stop,), (step,) = call.dims(0), call.dims(1), fixed(call.dims(2))
    span = stop - start if step > 0 else start - stop
    return typed(counting((span + abs(step) - 1) // abs(step), start, step), dtype)


@converter("Reshape")
def _reshape(call: Call) -> Value:
    x, shape = call[0], call.dims(1, "shape")
    shape = [
        x.shape[axis] if size == 0 and not call.get("allowzero") else size for axis, size in enumerate(shape)
    ]
    if -1 in shape:
        rest = divided(product(x.shape), product(size for size in shape if size != -1))
        if rest is None:
            fixed(x.shape)
            raise LoadError(f"the shape {x.shape} does not fit {shape}")
        shape[shape.index(-1)] = rest
    call.require(not any(isinstance(size, int) and size < 0 for size in shape), "a negative size")
    return reshaped(x, shape)


@converter("Flatten")
def _flatten(call: Call) -> Value:
    axis = call.get("axis", 1)
    return reshaped(call[0], [product(call[0].shape[:axis]), product(call[0].shape[axis:])])


@converter("Squeeze")
def _squeeze(call: Call) -> Value:
    x, axes = call[0], call.axes(call[0].ndim, 1)
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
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
    shape = [size * times for size, times in zip(x.shape, repeats, strict=True)]
    if isinstance(x, np.ndarray) and all(isinstance(size, int) for size in shape):
        within_limit(shape)
        return np.tile(x, repeats)
    x = Tensor.of(x)
    return x.with_dims((Factor(times), *dim) for times, dim in zip(repeats, x.dims, strict=True))


@converter("DepthToSpace", "SpaceToDepth")
def _blocks(call: Call) -> Value:
    (n, channels, high, wide), b = call[0].shape, call.get("blocksize")
    if call.operator == "SpaceToDepth":
        split = reshaped(call[0], (n, channels, high // b, b, wide // b, b))
        return reshaped(transposed(split, (0, 3, 5, 1, 2, 4)), (n, channels * b * b, high // b, wide // b))
    depth_first, depth = call.get("mode", "DCR") == "DCR", channels // (b * b)
    split = reshaped(call[0], (n, *((b, b, depth) if depth_first else (depth, b, b)), high, wide))
    moved = transposed(split, (0, 3, 4, 1, 5, 2) if depth_first else (0, 1, 4, 2, 5, 3))
    return reshaped(moved, (n, depth, high * b, wide * b))


def _diagonals(x: Value, k: Any) -> tuple[Tensor, Tensor]:
    """Each entry's row plus k, and its column."""
    if OBJECTS.size in x.shape[-2:]:
        raise MixesObjects
    return add(along(counting(x.shape[-2]), 0, 2), k), counting(x.shape[-1])


@converter("Trilu")
def _triangle(call: Call) -> Value:
    row, column = _diagonals(call[0], 0 if call[1] is None else call[1])
    kept = at_least(column, row) if call.get("upper", 1) else at_least(row, column)
    return typed(where(kept, call[0], 0), call.tensor(0).dtype)


@converter("EyeLike")
def _eye(call: Call) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(call.get("dtype")) if call.get("dtype") else call.tensor(0).dtype
    return typed(equal(*_diagonals(call[0], call.get("k", 0))), np.dtype(dtype))
