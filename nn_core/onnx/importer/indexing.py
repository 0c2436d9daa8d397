"""Gathers and scatters.

Exporters spell ``x[:, :, i, j]`` with an index for every dimension. One that merely counts along a dimension
is recognised and dropped, which is also how an index into the batch is shown to keep the objects apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.alignment import aligned, broadcast
from nn_core.onnx.importer.arithmetic import (
    add,
    applied,
    at_least,
    divide,
    equal,
    greater,
    multiply,
    of_type,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.attempt import assume_not_negative
from nn_core.onnx.importer.call import (
    Call,
    Value,
    are_numbers,
    constant_of,
    converter,
    dtype_of,
    within_limit,
)
from nn_core.onnx.importer.limits import MAX_RANK
from nn_core.onnx.importer.pair_lists import bare, multiplied_by, on_grid
from nn_core.onnx.importer.shapes import (
    ObjectNumber,
    along,
    counting,
    expanded,
    reshaped,
    transposed,
    unsqueezed,
)
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.slicing import concatenated, inside, sliced, taken
from nn_core.onnx.importer.tensor import (
    INTEGER,
    Factor,
    Factors,
    Tensor,
    among,
    flattened,
    made,
    sizes,
    without,
)
from nn_core.ops.axes import replaced
from nn_core.ops.sizes import Dim, largest, product
from nn_core.rewrites.simplify import number_of, unspread

_OPERATORS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _counts(index: Tensor, factors: Factors) -> bool:
    """Whether an index runs 0, 1, 2 and so on along these factors, and does nothing else."""
    node = index.node
    if isinstance(node, ObjectNumber):
        return len(factors) == 1 and factors[0].is_batch
    if set(index.stored) != set(factors):
        return False
    if index.is_constant:
        values = index.values(factors).ravel()
        return np.array_equal(values, np.arange(len(values)))
    return isinstance(node, ops.Range) and (node.start, node.step) == (0, 1) and index.rows == factors


def _counted_dim(index: Tensor, size: Dim) -> int | None:
    """The dimension along which an index merely counts up to ``size``."""
    fitting = (dim for dim, factors in enumerate(index.dims) if factors and index.shape[dim] == size)
    return next((dim for dim in fitting if _counts(index, index.dims[dim])), None)


def _is_rounding(node: ops.Node) -> bool:
    return isinstance(node, ops.Activate) and node.activation.function == "integer"


def _is_place(node: ops.Node, size: Dim) -> bool:
    """Whether it comes from a search along an axis of this size, and so lies within one."""
    while isinstance(node, ops.Slice | ops.Reshape | ops.Spread | ops.Rearrange | ops.Select) or _is_rounding(
        node
    ):
        (node,) = node.sources
    return isinstance(node, ops.TopK) and node.indices and node.x.axes[-1] == size


def _lies_in(index: Tensor, low: Dim, stop: Dim) -> Tensor:
    return multiply(greater(stop, index), at_least(index, low))


def _within_object(index: Tensor, size: Dim) -> Tensor:
    """From ``places + size * object``, which indexes all objects' rows laid end to end, the places."""
    total = bare(index.node)
    is_sum = isinstance(total, ops.Arithmetic) and total.operator == "add"
    if is_sum and index.node is unspread(index.node) and total.axes == index.node.axes:
        for places, offset in permutations(total.sources):
            is_offset = isinstance(multiplied_by(offset, size), ObjectNumber)
            if is_offset and places.width == total.width:
                own = Tensor(places, index.rows, index.columns, index.dims, INTEGER)
                # The file would read another object's row for a place outside.
                return own if _is_place(places, size) else where(_lies_in(own, 0, size), own, np.nan)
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
        if len(indices) > data.ndim:
            raise LoadError(f"it has {len(indices)} indices for {data.ndim} dimensions")
        rank, counted = indices[0].ndim, list(map(_counted_dim, indices, data.shape))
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
        for axis in axes:
            own, index = data.dims[axis], indices[axis]
            if any(factor.is_batch for factor in own[1:]):
                raise MixesObjects
            size = product(factor.size for factor in own if not factor.is_batch)
            if own and own[0].is_batch:
                index = _within_object(index, size)
            flat = index if len(axes) == 1 else add(multiply(flat, size), _from_the_front(index, size))
        # Arithmetic has given the index factors of its own, and may have split them further.
        data, flat = aligned([data, flat], [labels, range(rank)])
        indexed = tuple(factor for axis in axes for factor in data.dims[axis] if not factor.is_batch)
        if len(axes) > 1:
            assume_not_negative(MAX_INTEGER - product(sizes(indexed)))
        return cls(data, indexed, flat, data.dims[len(indices) :])


def _from_the_front(index: Tensor, size: Dim) -> Tensor:
    """NaN for an index outside its own dimension, which a flattened one would hide."""
    if _is_place(index.node, size):
        return index
    return where(_lies_in(index, -size, size), where(greater(0, index), add(index, size), index), np.nan)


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
    for as_choice in () if operator else (_on_diagonal, _of_pairs, _of_entries):
        if chosen := as_choice(Tensor.of(value), broadcast(*indices), Tensor.of(updates)):
            return chosen
    return _scattered(value, indices, updates, operator)


def _scattered(value: Value, indices: Sequence[Value], updates: Value, operator: str | None) -> Tensor:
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
    indexed = flattened(data.dims[axis] for axis in range(count) if axis not in shared.values())
    places = without(index.factors, data.factors)
    if any(factor.is_batch for factor in (*places, *indexed)):
        raise MixesObjects
    kept = among(without(data.factors, indexed), data.stored + new.stored)
    columns = among((data if new.is_constant else new).columns, kept)
    rows = without(kept, columns)
    target, source = data.grouped([indexed, *zip(rows)], columns), new.grouped([places, *zip(rows)], columns)
    node = made(ops.Scatter(target, index.grouped([places], ()), source, operator))
    return Tensor(node, indexed + rows, columns, data.dims, data.dtype)


def _on_diagonal(data: Tensor, indices: list[Tensor], updates: Tensor) -> Tensor | None:
    """``data[..., i, i] = number`` as a choice, which keeps the two axes apart."""
    counted = list(map(_counted_dim, indices, data.shape))
    twice = [axis for axis, dim in enumerate(counted) if counted.count(dim) > 1]
    if None in counted or len(twice) != 2 or not updates.is_constant or updates.stored:
        return None
    first, second = (along(counting(data.shape[axis]), axis, data.ndim) for axis in twice)
    return typed(where(equal(first, second), updates.with_dims(()), data), data.dtype)


def _takes_all(data: Tensor, index: Tensor, axis: int) -> bool:
    """As the index for a colon does."""
    size = data.shape[axis]
    return number_of(index.node) == 0 if size == 1 else _counted_dim(index, size) == axis


def _of_entries(data: Tensor, indices: list[Tensor], updates: Tensor) -> Tensor | None:
    """``data[:, :, fixed] = updates``, by which features are filled in one by one, as a choice of columns."""
    *others, index = indices
    axis, size = len(others), data.shape[len(others)]
    if not (index.is_constant and isinstance(size, int) and index.ndim == len(indices) <= data.ndim):
        return None
    if without(index.stored, index.dims[axis]) or not all(f.is_fixed for f in index.dims[axis]):
        return None
    fits = updates.shape == replaced(data.shape, axis, index.shape[axis])
    if not (fits and all(_takes_all(data, each, dim) for dim, each in enumerate(others))):
        return None
    written, places = index.values(index.dims[axis]).ravel().astype(int), np.arange(*within_limit([size]))
    places[inside(written, size)] = size + np.arange(len(written))
    return Tensor.of(taken(concatenated([data, updates], axis), axis, places))


def _of_pairs(data: Tensor, indices: list[Tensor], updates: Tensor) -> Tensor | None:
    """``data[..., i, j] = f(x[i], x[j])`` as a choice between the data and f on the whole grid."""
    last = data.ndim - 2
    if last < 0 or len(indices) != data.ndim or updates.ndim != last + 1 or data.shape[-1] != data.shape[-2]:
        return None
    *others, first, second = indices
    pairs, size = first.dims[-1], data.shape[-1]
    are_counted = all(_takes_all(data, index, axis) for axis, index in enumerate(others))
    own, columns = updates.dims[-1], without(updates.stored, updates.dims[-1])
    if not (are_counted and first.stored == second.stored == pairs and len(pairs) == len(own) == 1):
        return None
    if updates.shape != (*data.shape[:last], pairs[0].size) or not all(f.is_fixed for f in columns):
        return None
    i, j = (index.arranged(pairs, ()) for index in (first, second))
    if (node := on_grid(updates.arranged(own, columns), i, j, size)) is None:
        return None
    sides = Factor(size), Factor(size)
    grid = Tensor(node, sides, columns, (*updates.dims[:last], *zip(sides)))
    zeros, one = expanded(np.zeros((), np.float32), (size, size)), np.ones(1, np.float32)
    is_listed = _scattered(zeros, [x.with_dims([pairs]) for x in (first, second)], one, None)
    return typed(where(is_listed, grid, data), data.dtype)


def _components(indices: Value) -> list[Value]:
    """The entries along the last dimension."""
    if isinstance(indices, Tensor) and indices.parts:
        return list(indices.parts)
    last, (count,) = indices.ndim - 1, within_limit(indices.shape[-1:])
    within(count, MAX_RANK, "dimensions in one index")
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
    size = x.shape[axis]
    if dtype_of(index).kind not in "iu":
        raise LoadError(f"an index is {dtype_of(index)}")
    if isinstance(index, np.ndarray) and are_numbers(index):
        if index.size == 1 and isinstance(x, Tensor):
            place = int(index.item())
            if not -largest(size, lambda _: MAX_INTEGER) <= place < largest(size, lambda _: MAX_INTEGER):
                raise LoadError(f"the index {place} lies outside an axis of {size}")
            return reshaped(sliced(x, axis, place + size if place < 0 else place, 1), shape)
        if isinstance(x, np.ndarray) or (isinstance(size, int) and index.size <= 2 * size):
            return reshaped(taken(x, axis, index.ravel()), shape)
    others = [dim for dim in range(x.ndim) if dim != axis]
    found = gathered(transposed(x, [axis, *others]), [index])
    own, before = range(index.ndim), range(index.ndim, index.ndim + axis)
    return transposed(found, [*before, *own, *range(before.stop, found.ndim)])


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
    reduction, dtype = call.get("reduction", "none"), dtype_of(call[0])
    if are_numbers(*call.inputs) and reduction == "none" and call.operator == "ScatterND":
        copy = np.array(call[0])
        copy[tuple(map(constant_of, indices))] = call[2]
        return copy
    if reduction == "mean":  # Of the updates and the value that was there.
        ones = [expanded(np.ones((), np.float32), x.shape) for x in (call[0], call[2])]
        counts = scattered(ones[0], indices, ones[1], "add")
        call.require(dtype.kind == "f", "a mean of integers")
        return divide(scattered(call[0], indices, call[2], "add"), counts)
    result = scattered(call[0], indices, call[2], _OPERATORS[reduction])
    return of_type(result, dtype) if reduction in ("add", "mul") else result


@converter("ReverseSequence")
def _reverse_sequence(call: Call) -> Value:
    x, time = call[0], call.get("time_axis", 0)
    steps, lengths = along(counting(x.shape[time]), time, 2), along(call.tensor(1), 1 - time, 2)
    sources = where(greater(lengths, steps), subtract(subtract(lengths, 1), steps), steps)
    sequences = along(counting(x.shape[1 - time]), 1 - time, 2)
    return gathered(x, [sequences, sources] if time else [sources, sequences])


@converter("OneHot")
def _one_hot(call: Call) -> Value:
    index, (depth,), (off, on) = applied("integer", call[0]), call.dims(1), call.array(2)
    axis = call.axis(index.ndim + 1, -1)
    index = Tensor.of(unsqueezed(index, axis))
    places = along(Tensor.of(np.arange(*within_limit([depth]))), axis, index.ndim)
    hot = equal(where(greater(0, index), add(index, depth), index), places)
    return typed(where(hot, np.array(on), np.array(off)), call.array(2).dtype)
