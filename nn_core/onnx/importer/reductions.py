"""Sums, softmax and searches along some dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import (
    add,
    applied,
    at_least,
    clipped,
    divide,
    equal,
    greater,
    multiply,
    of_type,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.call import Call, Value, are_numbers, converter, dtype_of, holds_sizes
from nn_core.onnx.importer.shapes import along, counting, reshaped, unsqueezed
from nn_core.onnx.importer.slicing import sliced
from nn_core.onnx.importer.tensor import BOOL, INTEGER, Factor, Factors, Tensor, fixed, made, sizes, without
from nn_core.ops.sizes import Dim

_PLAIN = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "product",
}
_AT_LOAD: dict[str, np.ufunc] = {
    "ReduceSum": np.add, "ReduceProd": np.multiply, "ReduceMax": np.maximum, "ReduceMin": np.minimum
}  # fmt: skip


def factors_of(x: Tensor, axes: Sequence[int]) -> Factors:
    """In the order in which they are stored."""
    chosen = [factor for axis in axes for factor in x.dims[axis]]
    return tuple(sorted(chosen, key=(*x.stored, *chosen).index))


def _along_last(x: Tensor, factors: Factors) -> tuple[ops.Node, Factors, Factors]:
    """The node with these factors as its last axis, and its other rows and its columns."""
    rows, columns = x.layout_without(factors)
    return x.grouped([*zip(rows), factors], columns), rows, columns


def reduced(x: Tensor, axes: Sequence[int], how: str) -> Tensor:
    """The dimensions are kept, with size 1."""
    factors = factors_of(x, axes)
    dims = tuple(() if axis in axes else dim for axis, dim in enumerate(x.dims))
    in_rows = without(factors, x.columns)
    if not factors:
        return x
    own = x.arranged(x.rows, x.columns)
    if not in_rows and factors == x.columns:
        return Tensor(made(ops.ReduceColumns(own, how)), x.rows, (), dims, x.dtype)
    if not in_rows and factors == x.columns[-len(factors) :] and how in ("sum", "mean"):  # As for each head.
        run = math.prod(fixed(sizes(factors)))
        node = made(ops.Sum(own, (run,) * (x.node.width // run)))
        sums = Tensor(node, x.rows, without(x.columns, factors), dims, x.dtype)
        return sums if how == "sum" else typed(divide(sums, run), x.dtype)
    if len(factors) == 1 and factors[0] in x.rows:
        node = made(ops.Reduce(own, x.rows.index(factors[0]), how))
        return Tensor(node, without(x.rows, factors), x.columns, dims, x.dtype)
    if in_rows and x.columns and set(x.columns) <= set(factors):
        partial = Tensor(made(ops.ReduceColumns(own, how)), x.rows, (), (), x.dtype)
        return reduced(partial.with_dims(without(dim, x.columns) for dim in x.dims), axes, how)
    node, rows, columns = _along_last(x, factors)
    return Tensor(made(ops.Reduce(node, len(rows), how)), rows, columns, dims, x.dtype)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = reduced(x, axes, "max")
    peak = where(equal(applied("abs", peak), np.inf), 0, peak)
    return add(applied("log", reduced(applied("exp", subtract(x, peak)), axes, "sum")), peak)


COMPOSED_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSumSquare": lambda x, axes: reduced(multiply(x, x), axes, "sum"),
    "ReduceL1": lambda x, axes: reduced(applied("abs", x), axes, "sum"),
    "ReduceL2": lambda x, axes: applied("sqrt", reduced(multiply(x, x), axes, "sum")),
    "ReduceLogSum": lambda x, axes: applied("log", reduced(x, axes, "sum")),
    "ReduceLogSumExp": _log_sum_exp,
}


def _dropped(call: Call, x: Value, axes: Sequence[int]) -> Value:
    if call.get("keepdims", 1):
        return x
    return reshaped(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@converter(*_PLAIN, *COMPOSED_REDUCTIONS)
def _reduce(call: Call) -> Value:
    x, dtype, axes = call[0], dtype_of(call[0]), call.axes(call[0].ndim, 1)
    axes = axes or ([] if call.get("noop_with_empty_axes") else list(range(x.ndim)))
    is_exact = holds_sizes(x) or (are_numbers(x) and dtype.kind in "iu")
    if (
        is_exact
        and (function := _AT_LOAD.get(call.operator))
        and (are_numbers(x) or function.identity is not None)
    ):
        return _dropped(
            call, np.asarray(function.reduce(x, tuple(axes), x.dtype, keepdims=True), x.dtype), axes
        )
    if call.operator in _PLAIN:
        result = reduced(Tensor.of(x), axes, _PLAIN[call.operator])
    else:
        result = COMPOSED_REDUCTIONS[call.operator](Tensor.of(x), axes)
    if dtype == BOOL and not all(isinstance(x.shape[axis], int) for axis in axes):
        result = clipped(result, 0, 1)  # An empty axis gives infinity.
    return _dropped(call, of_type(result, dtype), axes)


@converter("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(call: Call) -> Value:
    return reduced(call.tensor(0), range(2, call[0].ndim), "max" if "Max" in call.operator else "mean")


def softmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    factors = factors_of(x, axes)
    if factors and factors == x.columns:
        return replace(x, node=made(ops.Softmax(x.node)))
    node, rows, columns = _along_last(x, factors)
    return Tensor(made(ops.SoftmaxAlong(node, len(rows))), rows + factors, columns, x.dims)


@converter("Softmax", "LogSoftmax")
def _softmax(call: Call) -> Value:
    x, old = call.tensor(0), call.opset < 13
    axis = call.axis(x.ndim, 1 if old and x.ndim > 1 else -1)
    axes = range(axis, x.ndim if old else axis + 1)
    if call.operator == "Softmax":
        return softmax(x, axes)
    below = subtract(x, reduced(x, axes, "max"))
    return subtract(below, applied("log", reduced(applied("exp", below), axes, "sum")))


def ranked(x: Tensor, axis: int, k: Dim, largest: bool) -> list[Tensor]:
    """The first ``k`` values in order, and their places."""
    node, rows, columns = _along_last(x, x.dims[axis])
    new = Factor(k)
    dims = x.with_dim(axis, new).dims
    values, places = (made(ops.TopK(node, k, largest, indices)) for indices in (False, True))
    return [
        Tensor(values, (*rows, new), columns, dims, x.dtype),
        Tensor(places, (*rows, new), columns, dims, INTEGER),
    ]


@converter("TopK")
def _top_k(call: Call) -> list[Tensor]:
    x, (k,) = call.tensor(0), call.dims(1, "k")
    axis = call.axis(x.ndim, -1)
    if isinstance(spare := x.shape[axis] - k, int) and spare < 0:
        raise LoadError(f"it wants {k} values of {x.shape[axis]}")
    return ranked(x, axis, k, bool(call.get("largest", 1)))


@converter("Hardmax")
def _hardmax(call: Call) -> Value:
    call.require(call.opset >= 13, "a Hardmax from before opset 13")
    x, axis = call.tensor(0), call.axis(call[0].ndim, -1)
    return equal(ranked(x, axis, 1, True)[1], along(counting(x.shape[axis]), axis, x.ndim))


@converter("ArgMax", "ArgMin")
def _arg(call: Call) -> Value:
    x, axis = call.tensor(0), call.axis(call[0].ndim)
    last, backwards = x.shape[axis] - 1, call.get("select_last_index")
    searched = Tensor.of(sliced(x, axis, last, x.shape[axis], -1)) if backwards else x
    place = ranked(searched, axis, 1, call.operator == "ArgMax")[1]
    return _dropped(call, typed(subtract(last, place), INTEGER) if backwards else place, [axis])


@converter("CumSum")
def _running_sum(call: Call) -> Value:
    x, (axis,) = call[0], call.axes(call[0].ndim, 1)
    if are_numbers(x) and x.dtype.kind in "iu" and not call.get("reverse") and not call.get("exclusive"):
        return np.asarray(np.cumsum(x, axis, x.dtype))
    x = Tensor.of(x)
    own, other = (along(counting(x.shape[axis]), axis + side, x.ndim + 1) for side in (0, 1))
    if call.get("reverse"):
        own, other = other, own
    counted = greater(own, other) if call.get("exclusive") else at_least(own, other)
    total = reduced(where(counted, unsqueezed(x, axis), 0), [axis + 1], "sum")
    return of_type(Tensor.of(reshaped(total, x.shape)), x.dtype)
