"""Gathers and scatters.

Exporters spell ``x[:, :, i, j]`` with an index for every dimension. One that merely counts along a dimension
is recognised and dropped, which is also how an index into the batch is shown to keep the objects apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Call, Value, are_arrays, converter, within_limit
from nn_core.onnx.importer.elementwise import (
    add,
    applied,
    at_least,
    divide,
    equal,
    greater,
    multiply,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.shapes import ObjectNumber, along, counting, expanded, reshaped, transposed
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.slicing import concatenated, sliced, taken
from nn_core.onnx.importer.tensor import INTEGER, Factor, Factors, Tensor, aligned, broadcast, made, sizes
from nn_core.ops.axes import replaced
from nn_core.ops.sizes import OBJECTS, Dim, Length, product
from nn_core.rewrites.simplify import number_of, unspread

_OPERATORS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _counted_dim(index: Tensor, size: Dim) -> int | None:
    """The dimension along which an index runs from 0 to ``size``, if it does nothing else."""
    for dim, factors in enumerate(index.dims):
        if index.shape[dim] != size or not factors:
            continue
        if isinstance(index.node, ObjectNumber):
            counts = factors[0].is_batch
        elif set(index.stored) != set(factors):
            counts = False
        elif index.is_constant:
            counts = np.array_equal(index.values(factors).ravel(), np.arange(index.node.values.size))  # type: ignore[attr-defined]
        else:
            node = index.node
            counts = (
                isinstance(node, ops.Range) and (node.start, node.step) == (0, 1) and index.rows == factors
            )
        if counts:
            return dim
    return None


def _is_place(index: Tensor) -> bool:
    """Whether it comes from a search, and so lies within the axis that was searched."""
    node = index.node
    while isinstance(node, ops.Slice | ops.Reshape | ops.Spread | ops.Rearrange | ops.Select | ops.Activate):
        if isinstance(node, ops.Activate) and node.activation.function != "integer":
            return False
        node = node.x
    return isinstance(node, ops.TopK) and node.indices


def _within_object(index: Tensor, size: Dim) -> Tensor:
    """From ``places + size * object``, which indexes all objects' rows laid end to end, the places."""

    def bare(node: ops.Node) -> ops.Node:
        node = unspread(node)
        return (
            bare(node.x) if isinstance(node, ops.Activate) and node.activation.function == "integer" else node
        )

    def is_offset(node: ops.Node) -> bool:
        if not (isinstance(node := bare(node), ops.Arithmetic) and node.operator == "multiply"):
            return False
        number, stride = sorted(map(bare, node.sources), key=lambda n: not isinstance(n, ObjectNumber))
        free = isinstance(stride, ops.Range) and not stride.axes and stride.start == size
        return isinstance(number, ObjectNumber) and (free or number_of(stride) == size)

    total = bare(index.node)
    if isinstance(total, ops.Arithmetic) and total.operator == "add" and total.axes == index.node.axes:
        for places, offset in (total.sources, total.sources[::-1]):
            found = Tensor(places, index.rows, index.columns, index.dims, INTEGER)
            if is_offset(offset) and _is_place(found) and places.width == total.width:
                return found
    raise MixesObjects


@dataclass(frozen=True)
class _Indexed:
    """A tensor whose ``indexed`` factors are to be taken as one axis, and the index into that axis.

    ``index`` has the dimensions of the indices, and shares with ``data`` the factors that are only carried.
    """

    data: Tensor
    indexed: Factors
    index: Tensor
    rest: tuple[Factors, ...]  # The dimensions of the data that have no index.

    @classmethod
    def of(cls, value: Value, given: Sequence[Value]) -> "_Indexed":
        """From an index for each of the first dimensions."""
        data, indices = Tensor.of(value), broadcast(*given)
        rank, counted = (
            indices[0].ndim,
            [_counted_dim(i, n) for i, n in zip(indices, data.shape, strict=False)],
        )
        varying = {f for i, dim in zip(indices, counted, strict=True) if dim is None for f in i.stored}
        carried = {
            axis: dim
            for axis, dim in enumerate(counted)
            if dim is not None and counted.count(dim) == 1 and not varying & set(indices[0].dims[dim])
        }
        labels = [carried.get(axis, (axis,)) for axis in range(data.ndim)]
        data, *indices = aligned([data, *indices], [labels, *[range(rank)] * len(indices)])
        axes = [axis for axis in range(len(indices)) if axis not in carried]
        flat = Tensor(ops.Constant.of(0), (), (), indices[0].dims)
        indexed: Factors = ()
        for axis in axes:
            own, index = data.dims[axis], indices[axis]
            if own and own[0].is_batch:
                own, index = own[1:], _within_object(index, product(sizes(own[1:])))
            if len(axes) > 1:
                size = product(sizes(own))
                flat = add(multiply(flat, size), index if _is_place(index) else _from_the_front(index, size))
            else:
                flat = index
            indexed += own
        # Arithmetic has given the index factors of its own, and may have split them further.
        data, flat = aligned([data, flat], [labels, range(rank)])
        indexed = tuple(f for axis in axes for f in data.dims[axis] if not f.is_batch)
        if any(f.is_batch for axis in axes for f in data.dims[axis][1:]):
            raise MixesObjects
        return cls(data, indexed, flat, data.dims[len(indices) :])


def _from_the_front(index: Tensor, size: Dim) -> Tensor:
    """NaN for an index outside its own dimension, which a flattened one would hide."""
    inside = multiply(greater(size, index), at_least(add(index, size), 0))
    return where(inside, where(greater(0, index), add(index, size), index), np.nan)


def gathered(value: Value, indices: Sequence[Value]) -> Tensor:
    """``value[*indices]``, as in NumPy."""
    found = _Indexed.of(value, indices)
    data, index = found.data, found.index
    rows, columns = data.layout_without(found.indexed)
    places = index.stored
    node = made(ops.Gather(data.grouped([found.indexed, *zip(rows)], columns), index.arranged(places, ())))
    return Tensor(node, places + rows, columns, index.dims + found.rest, data.dtype)


def scattered(value: Value, indices: Sequence[Value], updates: Value, operator: str | None) -> Tensor:
    """A copy of ``value`` after ``value[*indices] = updates``, or after combining them by an operator."""
    if operator is None and (
        diagonal := _on_diagonal(Tensor.of(value), broadcast(*indices), Tensor.of(updates))
    ):
        return diagonal
    found = _Indexed.of(value, indices)
    rank, count = found.index.ndim, len(indices)
    shared = {
        dim: axis
        for axis, own in enumerate(found.data.dims)
        for dim in range(rank)
        if own and found.index.dims[dim] == own
    }
    labels = [shared.get(dim, (dim,)) for dim in range(rank)]
    data, index, new = aligned(
        [found.data, found.index, Tensor.of(updates)],
        [range(found.data.ndim), labels, [*labels, *range(count, found.data.ndim)]],
    )
    indexed = tuple(f for axis in range(count) if axis not in shared.values() for f in data.dims[axis])
    places = tuple(factor for factor in index.factors if factor not in data.factors)
    if any(factor.is_batch for factor in (*places, *indexed)):
        raise MixesObjects
    kept = [f for f in data.factors if f not in indexed and (f in data.stored or f in new.stored)]
    columns = tuple(f for f in (data if new.is_constant else new).columns if f in kept)
    rows = tuple(factor for factor in kept if factor not in columns)
    target, source = (
        t.grouped([first, *zip(rows)], columns) for t, first in ((data, indexed), (new, places))
    )
    node = made(ops.Scatter(target, index.grouped([places], ()), source, operator))
    return Tensor(node, indexed + rows, columns, data.dims, data.dtype)


def _on_diagonal(data: Tensor, indices: list[Tensor], updates: Tensor) -> Tensor | None:
    """``data[..., i, i] = number`` as a choice, which keeps the two axes apart."""
    counted = [_counted_dim(index, size) for index, size in zip(indices, data.shape, strict=False)]
    twice = [axis for axis, dim in enumerate(counted) if counted.count(dim) > 1]
    if None in counted or len(twice) != 2 or not updates.is_constant or updates.stored:
        return None
    first, second = (along(counting(data.shape[axis]), axis, data.ndim) for axis in twice)
    return typed(where(equal(first, second), updates.with_dims(()), data), data.dtype)


def _components(indices: Value) -> list[Value]:
    """The entries along the last dimension."""
    if isinstance(indices, Tensor) and indices.parts:
        return list(indices.parts)
    last, (count,) = indices.ndim - 1, within_limit(indices.shape[-1:])
    return [reshaped(sliced(indices, last, entry, 1), indices.shape[:-1]) for entry in range(count)]


def _counting_along(shape: Sequence[Dim], dim: int) -> Value:
    return expanded(along(counting(shape[dim]), dim, len(shape)), shape)


def _elements(call: Call) -> list[Value]:
    """An index for every dimension, from one for a single axis."""
    axis, index = call.axis(call[0].ndim), call[1]
    return [index if dim == axis else _counting_along(index.shape, dim) for dim in range(index.ndim)]


def take(x: Value, index: Value, axis: int) -> Value:
    """As in NumPy."""
    shape = replaced(x.shape, axis, *index.shape)
    if isinstance(index, np.ndarray) and index.dtype != object:
        if index.size == 1 and isinstance(x, Tensor):
            place = int(index.item())
            if isinstance(size := x.shape[axis], int) and not -size <= place < size:
                raise LoadError(f"the index {place} lies outside an axis of {size}")
            return reshaped(sliced(x, axis, place + x.shape[axis] * (place < 0), 1), shape)
        if isinstance(x, np.ndarray) or (isinstance(x.shape[axis], int) and index.size <= 2 * x.shape[axis]):  # type: ignore[operator]
            return reshaped(taken(x, axis, index.ravel()), shape)
    others = [dim for dim in range(x.ndim) if dim != axis]
    found = gathered(transposed(x, [axis, *others]), [index])
    own = range(index.ndim)
    return transposed(
        found, [*range(index.ndim, index.ndim + axis), *own, *range(index.ndim + axis, found.ndim)]
    )


@converter("Gather")
def _gather(call: Call) -> Value:
    return take(call[0], call[1], call.axis(call[0].ndim))


@converter("GatherElements")
def _gather_elements(call: Call) -> Value:
    return gathered(call[0], _elements(call))


@converter("GatherND")
def _gather_nd(call: Call) -> Value:
    shared = (_counting_along(call[1].shape[:-1], dim) for dim in range(call.get("batch_dims", 0)))
    return gathered(call[0], [*shared, *_components(call[1])])


@converter("Scatter", "ScatterElements", "ScatterND")
def _scatter(call: Call) -> Value:
    indices = _components(call[1]) if call.operator == "ScatterND" else _elements(call)
    return scattered(call[0], indices, call[2], _OPERATORS[call.get("reduction", "none")])


@converter("OneHot")
def _one_hot(call: Call) -> Value:
    index, (depth,), (off, on) = applied("integer", call[0]), call.dims(1), call.array(2)
    axis = call.axis(index.ndim + 1, -1)
    index = index.with_dims((*index.dims[:axis], (), *index.dims[axis:]))
    places = along(Tensor.of(np.arange(*within_limit([depth]))), axis, index.ndim)
    hot = equal(where(greater(0, index), add(index, depth), index), places)
    return typed(where(hot, np.array(on), np.array(off)), call.array(2).dtype)


def _truths(node: ops.Node) -> list[tuple[bool, Dim]] | None:
    """A list that is made of runs of constants, as the truth and the length of each."""
    if isinstance(node, ops.Arithmetic) and node.operator == "equal" and number_of(node.b) == 0:
        runs = _truths(node.a)
        return runs and [(not truth, size) for truth, size in runs]
    numbers = [
        (number_of(part), part.axes[0]) for part in (node.parts if isinstance(node, ops.Join) else (node,))
    ]
    return None if any(number is None for number, _ in numbers) else [(bool(n), size) for n, size in numbers]


@converter("NonZero")
def _non_zero(call: Call) -> Value:
    if are_arrays(call[0]) or (call[0].is_constant and all(isinstance(size, int) for size in call[0].shape)):
        return np.array(np.nonzero(np.atleast_1d(call.array(0))), np.int64)
    x = call[0]
    if OBJECTS.size in sizes(x.factors):
        raise MixesObjects
    node, runs = x.grouped([x.factors], ()), None
    if (runs := _truths(node)) and sum(truth for truth, _ in runs) == 1:
        first = [truth for truth, _ in runs].index(True)
        flat = counting(runs[first][1], sum(size for _, size in runs[:first]))
    else:
        length = Length(f"count {call.serial:06}", "counted", node.axes)
        factor = Factor(length.size)
        flat = Tensor(made(ops.Positions(node, length)), (factor,), (), ((factor,),))
    coordinates: list[Value] = []
    for size in x.shape[:0:-1]:
        above = applied("floor", divide(flat, size))
        coordinates.insert(0, subtract(flat, multiply(above, size)))
        flat = above
    found = concatenated([along(Tensor.of(c), 1, 2) for c in (flat, *coordinates)], 0)
    return typed(Tensor.of(found), INTEGER)
