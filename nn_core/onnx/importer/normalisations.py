"""Normalisations, spelled out. The rewrites fold them into layers, or make one operation of them again."""

from collections.abc import Sequence

import numpy as np

from nn_core.onnx.importer.arithmetic import add, applied, divide, equal, multiply, subtract, where
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.reductions import COMPOSED_REDUCTIONS, factors_of, reduced
from nn_core.onnx.importer.shapes import along, reshaped
from nn_core.onnx.importer.signals import NotFeatures
from nn_core.onnx.importer.tensor import Factors, Tensor, without


def _with_columns(x: Tensor, factors: Factors) -> Tensor:
    return x.laid_out(without(x.stored, factors), factors)


def _channels_last(call: Call, x: Tensor) -> Tensor:
    """With dimension 1 in the columns."""
    channels = x.dims[1] if x.ndim > 1 else ()
    if not channels or not all(factor.is_fixed for factor in channels):
        return x
    if len(x.columns) == 1 and x.columns != channels and x.columns[0].size in call.features:
        raise NotFeatures(x.columns[0].size)
    return _with_columns(x, channels)


def _per_channel(value: Value, x: Tensor) -> Tensor:
    return along(Tensor.of(value), min(1, x.ndim - 1), x.ndim)


@converter("BatchNormalization")
def _batch_normalization(call: Call) -> Value:
    call.require(not call.get("training_mode"), "training mode")
    x, (gain, bias, mean, variance) = _channels_last(call, call.tensor(0)), call.inputs[1:]
    scale = divide(gain, applied("sqrt", add(variance, call.get("epsilon", 1e-5))))
    return add(multiply(subtract(x, _per_channel(mean, x)), _per_channel(scale, x)), _per_channel(bias, x))


def _root_mean_square(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    return applied("sqrt", add(reduced(multiply(x, x), axes, "mean"), call.get("epsilon", 1e-5)))


@converter("LayerNormalization", "RMSNormalization")
def _layer_normalization(call: Call) -> list[Value]:
    x, axes = call.tensor(0), range(call.axis(call[0].ndim, -1), call[0].ndim)
    factors = factors_of(x, axes)
    if len(axes) == 1 and all(factor.is_fixed for factor in factors):
        x = _with_columns(x, factors)
    if call.operator == "RMSNormalization":
        return [multiply(divide(x, _root_mean_square(call, x, axes)), call[1])]
    mean = reduced(x, axes, "mean")
    deviation = subtract(x, mean)
    spread = _root_mean_square(call, deviation, axes)
    scaled = multiply(divide(deviation, spread), call[1])
    return [scaled if call[2] is None else add(scaled, call[2]), mean, divide(1, spread)]


@converter("InstanceNormalization", "GroupNormalization")
def _group_normalization(call: Call) -> Value:
    x, gain, bias = call.tensor(0), call[1], call[2]
    objects, channels, *grid = x.shape
    groups = call.get("num_groups", channels)
    if gain.shape != (channels,):  # Opset 18 has them for each group.
        gain, bias = (np.repeat(call.array(index), channels // groups) for index in (1, 2))
    split = Tensor.of(reshaped(x, (objects, groups, channels // groups, *grid)))
    axes = range(2, split.ndim)
    deviation = subtract(split, reduced(split, axes, "mean"))
    x = Tensor.of(reshaped(divide(deviation, _root_mean_square(call, deviation, axes)), x.shape))
    return add(multiply(x, _per_channel(gain, x)), _per_channel(bias, x))


@converter("LpNormalization")
def _lp_normalization(call: Call) -> Value:
    x = call.tensor(0)
    norm = COMPOSED_REDUCTIONS[f"ReduceL{call.get('p', 2)}"](x, [call.axis(x.ndim, -1)])
    return where(equal(norm, 0), 0, divide(x, norm))
