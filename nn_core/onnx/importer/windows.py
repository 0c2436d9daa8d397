"""Convolutions and pooling. Each gathers the rows of a grid by a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import (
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
from nn_core.onnx.importer.attempt import assume_not_negative, positive_part
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.products import with_features
from nn_core.onnx.importer.reductions import reduced
from nn_core.onnx.importer.shapes import along, counting
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, among, flattened, made, without
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, product

_MAX_WINDOW = 1 << 20


@dataclass(frozen=True)
class _Axis:
    """How a window moves along one dimension of the grid, which has ``size`` places in the input."""

    size: Dim
    taps: int
    stride: int
    dilation: int
    before: Dim
    after: Dim
    steps: Dim = 0

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def padded_evenly(self, total: Dim, mode: str) -> "_Axis":
        total = positive_part(total)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)


def _sliding(call: Call, axis: _Axis, mode: str) -> _Axis:
    size, stride = axis.size, axis.stride
    if mode.startswith("SAME"):
        steps = (size + stride - 1) // stride
        return replace(axis.padded_evenly((steps - 1) * stride + axis.reach - size, mode), steps=steps)
    overhang = axis.after - axis.reach
    if call.get("ceil_mode"):  # The last window may reach past the padding, but does not start in it.
        overhang = -1 - positive_part(-overhang - stride)
    return replace(axis, steps=(size + axis.before + overhang + stride) // stride)


def _spreading(call: Call, axis: _Axis, mode: str, number: int, rank: int) -> _Axis:
    full = (axis.size - 1) * axis.stride + axis.reach + call.get("output_padding", [0] * rank)[number]
    if wanted := call.get("output_shape"):
        steps = wanted[number - rank]
    elif mode.startswith("SAME"):
        steps = axis.size * axis.stride
    else:
        return replace(axis, steps=full - axis.before - axis.after)
    return replace(axis.padded_evenly(full - steps, mode), steps=steps)


def _axes(call: Call, grid: Sequence[Dim], kernel: Sequence[int]) -> list[_Axis]:
    rank, mode, found = len(grid), call.get("auto_pad", "NOTSET"), []
    pads = call.get("pads", [0] * 2 * rank) if mode == "NOTSET" or mode == "" else [0] * 2 * rank
    strides, dilations = call.get("strides", [1] * rank), call.get("dilations", [1] * rank)
    for number, given in enumerate(
        zip(grid, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    ):
        axis = _Axis(*given)
        call.require(min(given[1:4]) > 0, "a window or a stride that is not positive")
        call.require(max(axis.reach, *map(abs, given[1:])) < _MAX_WINDOW, "so large a window or padding")
        is_transposed = call.operator == "ConvTranspose"
        found.append(
            _spreading(call, axis, mode, number, rank) if is_transposed else _sliding(call, axis, mode)
        )
        if isinstance(found[-1].steps, int) and found[-1].steps < 1:
            raise LoadError(f"its window does not fit into an axis of {axis.size}")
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
    if not isinstance(rows := product(axis.size for axis in axes), int) and len(axes) > 1:
        assume_not_negative(MAX_INTEGER - rows)
    flat: Any = 0
    for axis, place in zip(axes, places, strict=True):
        flat = add(multiply(flat, axis.size), place)
    insides = (_inside(place, 0, axis.size) for axis, place in zip(axes, places, strict=True))
    return where(reduce(multiply, insides), flat, -1)


def _grid(call: Call, x: Tensor) -> tuple[ops.Node, Factors]:
    """The node with the channels in its columns and the grid as its last axis, and its other rows."""
    if any(factor.is_batch for dim in x.dims[1:] for factor in dim):
        raise MixesObjects
    outer = among(x.dims[0], x.stored)
    return with_features(call, x, [*zip(outer), flattened(x.dims[2:])], x.dims[1]), outer


def _windows(call: Call, x: Tensor, table: Tensor, fill: float) -> Tensor:
    """As (objects, channels, *output, *window)."""
    grid, outer = _grid(call, x)
    node = made(ops.Gather(grid, table.arranged(table.factors, ()), len(outer), fill))
    return Tensor(node, outer + table.factors, x.dims[1], (*x.dims[:2], *table.dims), x.dtype)


def _depthwise(call: Call, x: Tensor, table: Tensor, kernels: Array, bias: Array) -> Tensor:
    """Each channel has a kernel of its own."""
    rank, windows = x.ndim - 2, _windows(call, x, table, 0.0)
    weights = kernels.reshape(len(kernels), *[1] * rank, *kernels.shape[2:])
    sums = reduced(multiply(windows, weights), range(2 + rank, windows.ndim), "sum")
    return add(sums.with_dims(sums.dims[: x.ndim]), bias.reshape(-1, *[1] * rank))


def _layers(patches: ops.Node, blocks: Array, bias: Array) -> ops.Node:
    """A dense layer for each group. The blocks are (group, tap, input, output)."""
    groups, taps, inputs, outputs = blocks.shape
    columns = np.arange(patches.width).reshape(taps, groups, inputs)
    layers = []
    for group, own_bias in enumerate(bias.reshape(groups, outputs)):
        own = made(ops.Select(patches, tuple(columns[:, group].ravel().tolist())))
        layers.append(made(ops.Dense(own, blocks[group].reshape(-1, outputs), own_bias)))
    return made(ops.Concat(tuple(layers)))


@converter("Conv", "ConvTranspose")
def _convolution(call: Call) -> Value:
    x, kernels, groups = call.tensor(0), call.array(1), call.get("group", 1)
    transposed, rank = call.operator == "ConvTranspose", x.ndim - 2
    axes = _axes(call, x.shape[2:], kernels.shape[2:])
    blocks = kernels.reshape(groups, len(kernels) // groups, kernels.shape[1], -1)
    blocks = blocks.transpose((0, 3, 1, 2) if transposed else (0, 3, 2, 1))
    inputs, outputs = blocks.shape[2:]
    equate(x.shape[1], groups * inputs)
    bias = call.array(2, default=np.zeros(groups * outputs, np.float32))
    if inputs == outputs == 1 < groups:
        return _depthwise(call, x, _table(axes, transposed), kernels, bias)
    if all((axis.taps, axis.stride, axis.before, axis.steps) == (1, 1, 0, axis.size) for axis in axes):
        rows, dims = without(x.stored, x.dims[1]), x.dims[2:]
        patches = with_features(call, x, [*zip(rows)], x.dims[1])
    else:
        (grid, outer), table = _grid(call, x), _table(axes, transposed)
        dims = table.dims[:rank]
        index = table.grouped([flattened(dims)], flattened(table.dims[rank:]))
        patches, rows = made(ops.Gather(grid, index, len(outer), 0.0)), outer + flattened(dims)
    channels = (Factor(groups * outputs),)
    return Tensor(_layers(patches, blocks, bias), rows, channels, (x.dims[0], channels, *dims))


@converter("MaxPool", "AveragePool")
def _pool(call: Call) -> Value:
    x, rank, largest = call.tensor(0), call[0].ndim - 2, call.operator == "MaxPool"
    axes = _axes(call, x.shape[2:], call.get("kernel_shape"))
    table = _table(axes)
    windows = _windows(call, x, table, -np.inf if largest else 0.0)
    result = reduced(windows, range(2 + rank, windows.ndim), "max" if largest else "sum")
    if not largest:
        counted = at_least(table, 0)
        if call.get("count_include_pad"):
            pairs = zip(axes, _places(axes, False), strict=True)
            insides = (_inside(place, -axis.before, axis.size + axis.after) for axis, place in pairs)
            counted = reduce(multiply, insides)
        result = divide(result, reduced(counted, range(rank, 2 * rank), "sum"))
    return result.with_dims(result.dims[: 2 + rank])
