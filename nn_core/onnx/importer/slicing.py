"""Operators that cut and join along a dimension."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, cast

import numpy as np

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.alignment import aligned, shared_layout
from nn_core.onnx.importer.attempt import assume_not_negative, is_never_negative, smaller_size
from nn_core.onnx.importer.call import Call, Value, are_arrays, converter, dtype_of, within_limit
from nn_core.onnx.importer.limits import MAX_WIDTH
from nn_core.onnx.importer.shapes import expanded, reshaped
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.tensor import Factor, Tensor, among, fixed, made, sizes, without
from nn_core.ops.axes import replaced
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim

_ENDLESS = MAX_INTEGER  # Exporters write some huge number for "to the end". No axis is this long.


def _isolated(x: Tensor, axis: int) -> tuple[Tensor, Factor]:
    tensor, factor = x.joined(x.dims[axis])
    if factor.is_batch:
        raise MixesObjects
    return tensor, factor


def inside(places: Array, size: int) -> Array:
    """Counted from the front."""
    if not ((-size <= places) & (places < size)).all():
        raise LoadError(f"an index lies outside an axis of {size}")
    return places.astype(np.int64) % size


def taken(value: Value, axis: int, places: Array) -> Value:
    """The entries at a fixed list of places."""
    if isinstance(value, np.ndarray):
        within_limit(replaced(value.shape, axis, len(places)))
        return value.take(places, axis)
    own = value.dims[axis]
    if len(own) > 1 and len(stored := among(own, value.stored)) == 1:  # Repeated values need not be made.
        shape = fixed(sizes(own))
        places = np.unravel_index(inside(places, math.prod(shape)), shape)[own.index(stored[0])]
        value = value.with_dim(axis, *stored)
    (x, factor), new = _isolated(value, axis), Factor(len(places))
    (size,) = fixed([factor.size])
    places = inside(places, size)
    if factor in x.columns:
        within(x.node.width // size * len(places), MAX_WIDTH, "columns in one tensor")
        columns = np.arange(x.node.width).reshape(fixed(sizes(x.columns)))
        columns = columns.take(places, x.columns.index(factor))
        x = replace(x, node=made(ops.Select(x.node, tuple(columns.ravel().tolist()))))
    elif factor in x.rows:
        index = ops.Constant(places.astype(np.float32)[:, None])
        x = replace(x, node=made(ops.Gather(x.arranged(x.rows, x.columns), index, x.rows.index(factor))))
    return x.substituted({factor: (new,)}).with_dim(axis, new)


def sliced(value: Value, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
    if (start, size, step) == (0, value.shape[axis], 1):
        return value
    if size == 0:  # It can only be joined to something, so its free axes do not matter.
        shape = [n if isinstance(n, int) else 1 for n in replaced(value.shape, axis, 0)]
        return np.zeros(shape, dtype_of(value))
    is_wide = isinstance(value, np.ndarray) or any(factor in value.columns for factor in value.dims[axis])
    if is_wide and isinstance(start, int) and isinstance(size, int) and isinstance(value.shape[axis], int):
        return taken(value, axis, start + step * np.arange(*within_limit([size])))
    (x, factor), new = _isolated(Tensor.of(value), axis), Factor(size)
    if factor not in x.stored:
        assume_not_negative(factor.size - size)
        return x.with_dim(axis, new)
    rows, columns = (x.rows, x.columns) if factor in x.rows else x.layout_without([factor])
    rows += without([factor], rows)
    node = made(ops.Slice(x.arranged(rows, columns), rows.index(factor), start, size, step))
    return Tensor(node, rows, columns, x.dims, x.dtype).substituted({factor: (new,)})


def _bound(index: Dim, size: Dim, low: int) -> Dim:
    """An index counted from the front, and brought between ``low`` and ``size + low``."""
    if isinstance(index, int) and isinstance(size, int):
        return min(max(index + size * (index < 0), low), size + low)
    if isinstance(index, int) and abs(index) >= _ENDLESS:
        return size + low if index > 0 else low
    if index in (0, 1, -1) and not low:  # An empty axis would not fit what follows; the call is refused.
        return size - 1 if index == -1 else index
    if is_never_negative(-index) and index != 0:
        assume_not_negative(-index - 1)
        return size - smaller_size(-index, size - low)
    assume_not_negative(index)
    return smaller_size(index, size + low)


@converter("Slice")
def _slice(call: Call) -> Value:
    x: Value = call[0]
    starts, ends = call.dims(1, "starts"), call.dims(2, "ends")
    axes, steps = call.axes(x.ndim, 3, default=range(len(starts))), call.dims(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, fixed(steps), strict=True):
        low, pace = -1 if step < 0 else 0, min(abs(step), 2**30)
        start, end = _bound(start, x.shape[axis], low), _bound(end, x.shape[axis], low)
        if step < 0 and isinstance(start, int) and x.shape[axis] != 0:
            start = max(start, 0)
        count = ((end - start if step > 0 else start - end) + pace - 1) // pace
        x = sliced(
            x, axis, start, max(count, 0) if isinstance(count, int) else count, pace if step > 0 else -pace
        )
    return x


def split(x: Value, axis: int, parts: Sequence[Dim]) -> list[Value]:
    if any(isinstance(size, int) and size < 0 for size in parts):
        raise LoadError("a part has a negative size")
    *starts, total = accumulate(parts, initial=0)
    equate(total, x.shape[axis])
    return [sliced(x, axis, start, size) for start, size in zip(starts, parts, strict=True)]


@converter("Split")
def _split(call: Call) -> list[Value]:
    x, axis, parts = call[0], call.axis(call[0].ndim), call.dims(1, "split")
    if not parts:
        each = (x.shape[axis] + call.outputs - 1) // call.outputs
        parts = [each] * (call.outputs - 1) + [x.shape[axis] - each * (call.outputs - 1)]
    return split(x, axis, parts)


def concatenated(values: Sequence[Value], axis: int) -> Value:
    if are_arrays(*values):
        within_limit([sum(value.size for value in values if isinstance(value, np.ndarray))])
        return np.concatenate([np.asarray(value) for value in values], axis)
    given = [Tensor.of(value) for value in values if value.shape[axis] != 0]
    if not given:
        return values[0]
    for other in given[1:]:
        for a, b in zip(replaced(given[0].shape, axis), replaced(other.shape, axis), strict=True):
            equate(a, b)
    # All dimensions are shared, but for the one along which they are joined.
    labels = [replaced(tuple(range(t.ndim)), axis, -1 - number) for number, t in enumerate(given)]
    parts, own = zip(*(_isolated(t, axis) for t in aligned(given, labels)), strict=True)
    new = Factor(sum(sizes(own)))
    rows, columns = shared_layout([t.substituted({f: (new,)}) for t, f in zip(parts, own, strict=True)])
    pairs, others = list(zip(parts, own, strict=True)), without(columns, [new])
    node: ops.Node
    # Single columns side by side are features, unless the parts have features already.
    if new.is_fixed and (new in columns or (not columns and new not in rows)):
        columns = new, *others
        node = ops.Concat(tuple(part.arranged(rows, (factor, *others)) for part, factor in pairs))
    else:
        rows, columns = rows + without([new], rows), others
        nodes = (part.arranged([factor if f is new else f for f in rows], columns) for part, factor in pairs)
        node = ops.Join(tuple(nodes), rows.index(new))
    result = Tensor(made(node), rows, columns, parts[0].with_dim(axis, new).dims, given[0].dtype)
    if axis == result.ndim - 1 and new.size == len(given) and all(t.shape[-1] == 1 for t in given):
        return result.with_parts(part.with_dims(part.dims[:-1]) for part in given)
    return result


@converter("Concat")
def _concat(call: Call) -> Value:
    return concatenated(call.inputs, call.axis(call[0].ndim))


def _padded_from_itself(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    size = x.shape[axis]
    if isinstance(size, int):
        within_limit([size + before + after])
        return taken(x, axis, np.pad(np.arange(size), fixed([before, after]), cast(Any, mode)))
    if mode == "edge":
        ends = sliced(x, axis, 0, 1), sliced(x, axis, size - 1, 1)
        return _padded(x, axis, (before, after), ends)
    if mode == "reflect":
        front, back = sliced(x, axis, before, before, -1), sliced(x, axis, size - 2, after, -1)
    else:
        front, back = sliced(x, axis, size - before, before), sliced(x, axis, 0, after)
    return concatenated([front, x, back], axis)


def _padded(x: Value, axis: int, pads: Sequence[Dim], fills: Sequence[Value]) -> Value:
    front, back = (
        [] if size == 0 else [expanded(fill, replaced(x.shape, axis, size))]
        for size, fill in zip(pads, fills, strict=True)
    )
    return concatenated([*front, x, *back], axis)


@converter("Pad")
def _pad(call: Call) -> Value:
    x: Value = call[0]
    pads, mode = call.dims(1, "pads"), call.get("mode", "constant")
    call.require(mode in ("constant", "reflect", "edge", "wrap"), f"the mode {mode!r}")
    fill = call.given(2, default=np.array(call.get("value", 0), dtype_of(x)))
    axes = call.axes(x.ndim, 3, default=range(x.ndim))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        first, last = (-n if isinstance(n, int) and n < 0 else 0 for n in (before, after))
        kept = x.shape[axis] - first - last
        call.require(not isinstance(kept, int) or kept >= 0, "cutting off more than there is")
        x, before, after = sliced(x, axis, first, kept), before + first, after + last
        if before == after == 0:
            continue
        if mode == "constant":
            x = _padded(x, axis, (before, after), [reshaped(fill, ())] * 2)
        else:
            x = _padded_from_itself(x, axis, before, after, mode)
    return x
