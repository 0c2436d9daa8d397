"""Convolutions, pooling and resizing. Each gathers the rows of a grid by a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.call import Call, Value, converter, within_limit
from nn_core.onnx.importer.elementwise import (
    add,
    applied,
    at_least,
    divide,
    equal,
    greater,
    multiply,
    subtract,
    where,
)
from nn_core.onnx.importer.products import with_features
from nn_core.onnx.importer.reductions import reduced
from nn_core.onnx.importer.shapes import along, counting
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.slicing import taken
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, fixed, made
from nn_core.ops.sizes import Dim


@dataclass(frozen=True)
class _Axis:
    """How a window moves along one dimension of the grid, which has ``size`` places in the input."""

    size: Dim
    taps: int
    stride: int
    dilation: int
    before: Dim
    after: Dim
    steps: Dim


def _axes(call: Call, grid: Sequence[Dim], kernel: Sequence[int]) -> list[_Axis]:
    rank, mode, found = len(grid), call.get("auto_pad", "NOTSET"), []
    pads = call.get("pads", [0] * 2 * rank)
    for axis, (size, taps) in enumerate(zip(grid, kernel, strict=True)):
        stride, dilation = (call.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        call.require(min(taps, stride, dilation) > 0, "a window or a stride that is not positive")
        reach, before, after = (taps - 1) * dilation + 1, pads[axis], pads[rank + axis]
        total: Any = None
        if call.operator == "ConvTranspose":
            full = (size - 1) * stride + reach + call.get("output_padding", [0] * rank)[axis]
            steps = size * stride if mode.startswith("SAME") else full - before - after
            steps = call.get("output_shape")[axis - rank] if call.get("output_shape") else steps
            total = full - steps if call.get("output_shape") or mode.startswith("SAME") else None
        elif mode.startswith("SAME"):
            steps = (size + stride - 1) // stride
            total = (steps - 1) * stride + reach - size
        else:
            steps = (size + before + after - reach + (stride - 1) * call.get("ceil_mode", 0)) // stride + 1
            if call.get("ceil_mode") and (fixed([steps])[0] - 1) * stride >= fixed([size])[0] + before:
                steps -= 1
        if total is not None:
            total = max(*fixed([total]), 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        found.append(_Axis(size, taps, stride, dilation, before, after, steps))
    return found


def _inside(place: Tensor, low: Dim, stop: Dim) -> Tensor:
    return multiply(at_least(place, low), greater(stop, place))


def _places(axes: Sequence[_Axis], transposed: bool) -> list[Tensor]:
    """The input's coordinates, over the dimensions of the output and then those of the window."""
    found = []
    for number, axis in enumerate(axes):
        step = along(counting(axis.steps), number, 2 * len(axes))
        tap = along(counting(axis.taps, -axis.before, axis.dilation), len(axes) + number, 2 * len(axes))
        if transposed:
            place = divide(subtract(step, tap), axis.stride)
            found.append(where(equal(place, applied("floor", place)), place, -1))
        else:
            found.append(add(multiply(step, axis.stride), tap))
    return found


def _table(axes: Sequence[_Axis], transposed: bool = False) -> Tensor:
    """The row of the flattened grid that each tap reads, or -1 outside it."""
    places = _places(axes, transposed)
    flat: Any = 0
    for axis, place in zip(axes, places, strict=True):
        flat = add(multiply(flat, axis.size), place)
    return where(
        reduce(multiply, (_inside(p, 0, axis.size) for axis, p in zip(axes, places, strict=True))), flat, -1
    )


def _grid(call: Call, x: Tensor) -> tuple[ops.Node, Factors]:
    """The node with the channels in its columns and the grid as its last axis, and its other rows."""
    if any(factor.is_batch for dim in x.dims[1:] for factor in dim):
        raise MixesObjects
    outer = tuple(factor for factor in x.dims[0] if factor in x.stored)
    return with_features(call, x, [*zip(outer), [f for dim in x.dims[2:] for f in dim]], x.dims[1]), outer


@converter("Conv", "ConvTranspose")
def _convolution(call: Call) -> Value:
    x, given, groups, transposed = (
        call.tensor(0),
        call.array(1),
        call.get("group", 1),
        call.operator != "Conv",
    )
    axes, rank = _axes(call, x.shape[2:], given.shape[2:]), x.ndim - 2
    # As (group, input, output, tap). The groups are the diagonal blocks of one matrix.
    blocks = given.reshape(groups, len(given) // groups, given.shape[1], -1)
    blocks = blocks if transposed else blocks.swapaxes(1, 2)
    _, inputs, outputs, taps = blocks.shape
    equate(x.shape[1], groups * inputs)
    weights = np.zeros(within_limit((taps, groups, inputs, groups, outputs)), np.float32)
    weights[:, range(groups), :, range(groups)] = blocks.transpose(0, 3, 1, 2)
    if all((axis.taps, axis.stride, axis.before, axis.steps) == (1, 1, 0, axis.size) for axis in axes):
        rows, dims = tuple(f for f in x.stored if f not in x.dims[1]), x.dims[2:]
        source = with_features(call, x, [*zip(rows)], x.dims[1])
    else:
        (grid, outer), table = _grid(call, x), _table(axes, transposed)
        dims, pixels = table.dims[:rank], tuple(f for dim in table.dims[:rank] for f in dim)
        index = table.grouped([pixels], [factor for dim in table.dims[rank:] for factor in dim])
        source, rows = made(ops.Gather(grid, index, len(outer), 0.0)), outer + pixels
    bias = np.zeros(groups * outputs, np.float32) if call[2] is None else call.array(2)
    channels = (Factor(len(bias)),)
    node = made(ops.Dense(source, weights.reshape(-1, groups * outputs), bias))
    return Tensor(node, rows, channels, (x.dims[0], channels, *dims))


@converter("MaxPool", "AveragePool")
def _pool(call: Call) -> Value:
    x, rank, largest = call.tensor(0), call[0].ndim - 2, call.operator == "MaxPool"
    axes = _axes(call, x.shape[2:], call.get("kernel_shape"))
    (grid, outer), table = _grid(call, x), _table(axes)
    node = made(ops.Gather(grid, table.arranged(table.factors, ()), len(outer), -np.inf if largest else 0.0))
    windows = Tensor(node, outer + table.factors, x.dims[1], (*x.dims[:2], *table.dims), x.dtype)
    result = reduced(windows, range(2 + rank, windows.ndim), "max" if largest else "sum")
    if not largest:
        counted = at_least(table, 0)
        if call.get("count_include_pad"):
            pairs = zip(axes, _places(axes, False), strict=True)
            counted = reduce(
                multiply, (_inside(p, -axis.before, axis.size + axis.after) for axis, p in pairs)
            )
        result = divide(result, reduced(counted, range(rank, 2 * rank), "sum"))
    return result.with_dims(result.dims[: 2 + rank])


_ROUNDINGS: dict[str, Any] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@converter("Resize", "Upsample")
def _resize(call: Call) -> Value:
    x, old, mode = call[0], call.opset < 11, call.get("mode", "nearest")
    call.require(
        mode in ("nearest", "linear") and not call.get("antialias"), f"the mode {mode!r}, or antialiasing,"
    )
    call.require(call.get("keep_aspect_ratio_policy", "stretch") == "stretch", "keeping the aspect ratio")
    scales, sizes = call.array(1 if old else 2, "scales"), call.dims(3)
    for number, axis in enumerate(call.axes(x.ndim, len(call.inputs), default=range(x.ndim))):
        if sizes[number] == x.shape[axis] if sizes else scales[number] == 1:
            continue
        (size,) = fixed([x.shape[axis]])
        (count,) = within_limit([sizes[number] if sizes else int(size * scales[number])])
        scale, place = (
            np.float32(count / size if sizes else scales[number]),
            np.arange(count, dtype=np.float32),
        )
        centred = (place + 0.5) / scale - 0.5
        source = {
            "asymmetric": place / scale,
            "half_pixel": centred,
            "pytorch_half_pixel": centred * (count > 1),
            "tf_half_pixel_for_nn": centred + 0.5,
            "align_corners": place * (size - 1) / max(count - 1, 1),
        }.get("asymmetric" if old else call.get("coordinate_transformation_mode", "half_pixel"))
        call.require(source is not None, f"the coordinates {call.get('coordinate_transformation_mode')!r}")
        assert source is not None
        if mode == "nearest":
            rounding = (
                ("floor" if scale > 1 else "ceil") if old else call.get("nearest_mode", "round_prefer_floor")
            )
            x = taken(x, axis, np.clip(_ROUNDINGS[rounding](source), 0, size - 1).astype(int))
            continue
        source = np.clip(source, 0, size - 1)
        low, high = (taken(x, axis, side(source).astype(int)) for side in (np.floor, np.ceil))
        x = add(low, multiply(subtract(high, low), along(Tensor.of(source % 1), axis, x.ndim)))
    result: Value = x
    return result
