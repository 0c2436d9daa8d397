"""Sums, softmax, normalisations and searches along some dimensions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.call import Call, Value, converter, size_array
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
from nn_core.onnx.importer.shapes import along, counting, reshaped
from nn_core.onnx.importer.signals import NotFeatures
from nn_core.onnx.importer.slicing import sliced
from nn_core.onnx.importer.tensor import INTEGER, Factor, Factors, Tensor, made
from nn_core.ops.sizes import Dim

_PLAIN = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "product",
}


def _factors(x: Tensor, axes: Sequence[int]) -> Factors:
    """In the order in which they are stored."""
    chosen = [factor for axis in axes for factor in x.dims[axis]]
    return tuple(sorted(chosen, key=(*x.stored, *chosen).index))


def _along_last(x: Tensor, factors: Factors) -> tuple[ops.Node, Factors, Factors]:
    """The node with these factors as its last axis, and its other rows and its columns."""
    rows, columns = x.layout_without(factors)
    return x.grouped([*zip(rows), factors], columns), rows, columns


def reduced(x: Tensor, axes: Sequence[int], how: str) -> Tensor:
    """The dimensions are kept, with size 1."""
    factors = _factors(x, axes)
    dims = tuple(() if axis in axes else dim for axis, dim in enumerate(x.dims))
    in_rows = tuple(factor for factor in factors if factor not in x.columns)
    if not factors:
        return x
    if not in_rows and factors == x.columns:
        return Tensor(made(ops.ReduceColumns(x.node, how)), x.rows, (), dims, x.dtype)
    if len(factors) == 1 and factors[0] in x.rows:
        node = made(ops.Reduce(x.arranged(x.rows, x.columns), x.rows.index(factors[0]), how))
        return Tensor(node, tuple(f for f in x.rows if f not in factors), x.columns, dims, x.dtype)
    if in_rows and x.columns and set(x.columns) <= set(factors):
        partial = Tensor(made(ops.ReduceColumns(x.node, how)), x.rows, (), (), x.dtype)
        return reduced(
            partial.with_dims(tuple(f for f in dim if f not in x.columns) for dim in x.dims), axes, how
        )
    node, rows, columns = _along_last(x, factors)
    return Tensor(made(ops.Reduce(node, len(rows), how)), rows, columns, dims, x.dtype)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = reduced(x, axes, "max")
    peak = where(equal(applied("abs", peak), np.inf), 0, peak)
    return add(applied("log", reduced(applied("exp", subtract(x, peak)), axes, "sum")), peak)


_COMPOSED: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSumSquare": lambda x, axes: reduced(multiply(x, x), axes, "sum"),
    "ReduceL1": lambda x, axes: reduced(applied("abs", x), axes, "sum"),
    "ReduceL2": lambda x, axes: applied("sqrt", reduced(multiply(x, x), axes, "sum")),
    "ReduceLogSum": lambda x, axes: applied("log", reduced(x, axes, "sum")),
    "ReduceLogSumExp": _log_sum_exp,
}


def _dropped(call: Call, x: Value, axes: Sequence[int]) -> Value:
    return (
        x
        if call.get("keepdims", 1)
        else reshaped(x, [n for axis, n in enumerate(x.shape) if axis not in axes])
    )


@converter(*_PLAIN, *_COMPOSED)
def _reduce(call: Call) -> Value:
    x, axes = call[0], call.axes(call[0].ndim, 1)
    axes = axes or ([] if call.get("noop_with_empty_axes") else list(range(x.ndim)))
    if isinstance(x, np.ndarray) and x.dtype.kind in "iO" and call.operator in ("ReduceSum", "ReduceProd"):
        function: Any = np.sum if call.operator == "ReduceSum" else np.prod
        return _dropped(call, size_array(function(x, tuple(axes), keepdims=True)), axes)
    x = Tensor.of(x)
    result = (
        reduced(x, axes, _PLAIN[call.operator])
        if call.operator in _PLAIN
        else _COMPOSED[call.operator](x, axes)
    )
    return _dropped(
        call, typed(applied("integer", result) if x.dtype.kind in "iu" else result, x.dtype), axes
    )


@converter("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(call: Call) -> Value:
    return reduced(call.tensor(0), range(2, call[0].ndim), "max" if "Max" in call.operator else "mean")


def softmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    factors = _factors(x, axes)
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
    dims = (*x.dims[:axis], (new,), *x.dims[axis + 1 :])
    return [
        Tensor(
            made(ops.TopK(node, k, largest, indices)),
            (*rows, new),
            columns,
            dims,
            INTEGER if indices else x.dtype,
        )
        for indices in (False, True)
    ]


@converter("TopK")
def _top_k(call: Call) -> list[Tensor]:
    return ranked(
        call.tensor(0), call.axis(call[0].ndim, -1), call.dims(1, "k")[0], bool(call.get("largest", 1))
    )


@converter("ArgMax", "ArgMin")
def _arg(call: Call) -> Value:
    x, axis = call.tensor(0), call.axis(call[0].ndim)
    last, backwards = x.shape[axis] - 1, call.get("select_last_index")
    searched = Tensor.of(sliced(x, axis, last, x.shape[axis], -1)) if backwards else x
    place = ranked(searched, axis, 1, call.operator == "ArgMax")[1]
    return _dropped(call, typed(subtract(last, place), INTEGER) if backwards else place, [axis])


@converter("CumSum")
def _running_sum(call: Call) -> Value:
    x, (axis,) = call.tensor(0), call.axes(call[0].ndim, 1)
    own, other = (along(counting(x.shape[axis]), axis + side, x.ndim + 1) for side in (0, 1))
    counted = (greater if call.get("exclusive") else at_least)(
        *((other, own) if call.get("reverse") else (own, other))
    )
    total = reduced(where(counted, x.with_dims((*x.dims[:axis], (), *x.dims[axis:])), 0), [axis + 1], "sum")
    return typed(Tensor.of(reshaped(total, x.shape)), x.dtype)


def _channels_last(call: Call, x: Tensor) -> Tensor:
    """With dimension 1 in the columns."""
    channels = x.dims[1] if x.ndim > 1 else ()
    if not channels or not all(factor.is_fixed for factor in channels):
        return x
    if len(x.columns) == 1 and x.columns != channels and x.columns[0].size in call.features:
        raise NotFeatures(x.columns[0].size)
    return x.laid_out([factor for factor in x.stored if factor not in channels], channels)


def _per_channel(value: Value, x: Tensor) -> Tensor:
    return along(Tensor.of(value), min(1, x.ndim - 1), x.ndim)


@converter("BatchNormalization")
def _batch_normalization(call: Call) -> Value:
    call.require(not call.get("training_mode"), "training mode")
    x, (gain, bias, mean, variance) = _channels_last(call, call.tensor(0)), call.inputs[1:]
    scale = divide(gain, applied("sqrt", add(variance, call.get("epsilon", 1e-5))))
    return add(multiply(subtract(x, _per_channel(mean, x)), _per_channel(scale, x)), _per_channel(bias, x))


def _over_rms(x: Tensor, axes: Sequence[int], call: Call) -> Tensor:
    return divide(x, applied("sqrt", add(reduced(multiply(x, x), axes, "mean"), call.get("epsilon", 1e-5))))


def _standardised(x: Tensor, axes: Sequence[int], call: Call) -> Tensor:
    return _over_rms(subtract(x, reduced(x, axes, "mean")), axes, call)


@converter("LayerNormalization", "RMSNormalization")
def _layer_normalization(call: Call) -> Value:
    x, axes = call.tensor(0), range(call.axis(call[0].ndim, -1), call[0].ndim)
    factors = _factors(x, axes)
    if len(axes) == 1 and all(factor.is_fixed for factor in factors):
        x = x.laid_out([factor for factor in x.stored if factor not in factors], factors)
    scaled = multiply(
        (_standardised if call.operator.startswith("Layer") else _over_rms)(x, axes, call), call[1]
    )
    return scaled if call[2] is None else add(scaled, call[2])


@converter("InstanceNormalization", "GroupNormalization")
def _group_normalization(call: Call) -> Value:
    x = call.tensor(0)
    groups = call.get("num_groups", x.shape[1])
    call.require(call[1].shape == x.shape[1:2], "a scale for each group")
    split = Tensor.of(reshaped(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])))
    x = Tensor.of(reshaped(_standardised(split, range(2, split.ndim), call), x.shape))
    return add(multiply(x, _per_channel(call[1], x)), _per_channel(call[2], x))


@converter("LpNormalization")
def _lp_normalization(call: Call) -> Value:
    x = call.tensor(0)
    norm = _COMPOSED[f"ReduceL{call.get('p', 2)}"](x, [call.axis(x.ndim, -1)])
    return where(equal(norm, 0), 0, divide(x, norm))
