"""Operators that cut and join along a dimension."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Call, Value, are_arrays, converter, within_limit
from nn_core.onnx.importer.shapes import expanded, reshaped
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.tensor import Factor, Tensor, aligned, fixed, made, shared_layout, sizes
from nn_core.ops.axes import replaced
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, least, never_negative

_ENDLESS = 2**30  # Exporters write a huge number for "to the end".


def _with_dim(x: Tensor, axis: int, *factors: Factor) -> tuple[tuple[Factor, ...], ...]:
    return (*x.dims[:axis], factors, *x.dims[axis + 1 :])


def _isolated(x: Tensor, axis: int) -> tuple[Tensor, Factor]:
    tensor, factor = x.joined(x.dims[axis])
    if factor.is_batch:
        raise MixesObjects
    return tensor, factor


def taken(value: Value, axis: int, places: Array) -> Value:
    """The entries at a fixed list of places."""
    if isinstance(value, np.ndarray):
        within_limit(replaced(value.shape, axis, len(places)))
        return value.take(places, axis)
    (x, factor), new = _isolated(value, axis), Factor(len(places))
    (size,) = fixed([factor.size])
    places = np.arange(size)[places]
    if factor in x.columns:
        columns = (
            np.arange(x.node.width).reshape(fixed(sizes(x.columns))).take(places, x.columns.index(factor))
        )
        x = replace(x, node=made(ops.Select(x.node, tuple(columns.ravel().tolist()))))
    elif factor in x.rows:
        index = ops.Constant(places.astype(np.float32)[:, None])
        x = replace(x, node=made(ops.Gather(x.arranged(x.rows, x.columns), index, x.rows.index(factor))))
    x = x.substituted({factor: (new,)})
    return x.with_dims(_with_dim(x, axis, new))


def sliced(value: Value, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
    if (start, size, step) == (0, value.shape[axis], 1):
        return value
    if isinstance(start, int) and isinstance(size, int):
        if isinstance(value, np.ndarray):
            return value.take(start + step * np.arange(size), axis)
        if size == 0:
            return np.zeros(
                [n if isinstance(n, int) else 1 for n in replaced(value.shape, axis, 0)], value.dtype
            )
        if any(factor in value.columns for factor in value.dims[axis]) and isinstance(value.shape[axis], int):
            return taken(value, axis, start + step * np.arange(size))
    (x, factor), new = _isolated(Tensor.of(value), axis), Factor(size)
    if factor not in x.stored:
        return x.with_dims(_with_dim(x, axis, new))
    rows, columns = (x.rows, x.columns) if factor in x.rows else x.layout_without([factor])
    rows += (factor,) * (factor not in rows)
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
    if never_negative(-index - 1):
        return size - least(-index, size - low)
    return least(index, size + low)


@converter("Slice")
def _slice(call: Call) -> Value:
    x, starts, ends = call[0], call.dims(1, "starts"), call.dims(2, "ends")
    axes, steps = call.axes(x.ndim, 3, default=range(len(starts))), call.dims(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, fixed(steps), strict=True):
        low = -(step < 0)
        start, end = _bound(start, x.shape[axis], low), _bound(end, x.shape[axis], low)
        span = (end - start) * (1 if step > 0 else -1)
        count = (
            max(-(-span // abs(step)), 0) if isinstance(span, int) else (span + abs(step) - 1) // abs(step)
        )
        x = sliced(x, axis, start, count, step)
    result: Value = x
    return result


@converter("Split")
def _split(call: Call) -> list[Value]:
    x, axis, parts = call[0], call.axis(call[0].ndim), call.dims(1, "split")
    if not parts:
        each = (x.shape[axis] + call.outputs - 1) // call.outputs
        parts = [each] * (call.outputs - 1) + [x.shape[axis] - each * (call.outputs - 1)]
    equate(sum(parts), x.shape[axis])
    call.require(not any(isinstance(size, int) and size < 0 for size in parts), "a negative size")
    return [sliced(x, axis, sum(parts[:index]), size) for index, size in enumerate(parts)]


def concatenated(values: Sequence[Value], axis: int) -> Value:
    if are_arrays(*values):
        within_limit([sum(value.size for value in values if isinstance(value, np.ndarray))])
        return np.concatenate([np.asarray(value) for value in values], axis)
    given = [Tensor.of(value) for value in values if value.shape[axis] != 0]
    for other in given[1:]:
        for a, b in zip(replaced(given[0].shape, axis), replaced(other.shape, axis), strict=True):
            equate(a, b)
    labels = [[(dim, index * (dim == axis)) for dim in range(t.ndim)] for index, t in enumerate(given)]
    parts, own = zip(*(_isolated(t, axis) for t in aligned(given, labels)), strict=True)
    new = Factor(sum(sizes(own)))
    rows, columns = shared_layout([t.substituted({f: (new,)}) for t, f in zip(parts, own, strict=True)])
    # Single columns side by side are features, unless the parts have features already.
    if new.is_fixed and (new in columns or (not columns and new not in rows)):
        others = tuple(factor for factor in columns if factor is not new)
        columns = new, *others
        node: ops.Node = ops.Concat(
            tuple(t.arranged(rows, (f, *others)) for t, f in zip(parts, own, strict=True))
        )
    else:
        columns = tuple(factor for factor in columns if factor is not new)
        rows += (new,) * (new not in rows)
        nodes = (
            t.arranged([f if r is new else r for r in rows], columns) for t, f in zip(parts, own, strict=True)
        )
        node = ops.Join(tuple(nodes), rows.index(new))
    result = Tensor(made(node), rows, columns, _with_dim(parts[0], axis, new), given[0].dtype)
    if axis == result.ndim - 1 and new.size == len(given):
        object.__setattr__(result, "parts", tuple(part.with_dims(part.dims[:-1]) for part in given))
    return result


@converter("Concat")
def _concat(call: Call) -> Value:
    return concatenated(call.inputs, call.axis(call[0].ndim))


@converter("Pad")
def _pad(call: Call) -> Value:
    x, pads, mode = call[0], call.dims(1, "pads"), call.get("mode", "constant")
    fill: Any = (
        call[2] if call[2] is not None else np.array(call.get("value", 0)).astype(call.tensor(0).dtype)
    )
    axes = call.axes(x.ndim, 3, default=range(x.ndim))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        cut = [-n if isinstance(n, int) and n < 0 else 0 for n in (before, after)]
        x = sliced(x, axis, cut[0], x.shape[axis] - sum(cut))
        before, after = before + cut[0], after + cut[1]
        if before == after == 0:
            continue
        if mode == "constant":
            sides = (
                expanded(reshaped(fill, ()), replaced(x.shape, axis, n)) for n in (before, after) if n != 0
            )
            x = concatenated([*([next(sides)] if before != 0 else []), x, *sides], axis)
        elif mode in ("reflect", "edge", "wrap"):
            within_limit([x.shape[axis] + before + after])
            x = taken(x, axis, np.pad(np.arange(x.shape[axis]), (before, after), mode))
        else:
            raise LoadError(f"the mode {mode!r} is not supported")
    result: Value = x
    return result
