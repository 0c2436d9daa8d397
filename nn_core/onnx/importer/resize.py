"""Resizing a grid, by the nearest value or by linear interpolation."""

from collections.abc import Callable

import numpy as np

from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import add, applied, clipped, divide, maximum, multiply, subtract, typed
from nn_core.onnx.importer.call import Call, Value, constant_of, converter, is_constant
from nn_core.onnx.importer.indexing import take
from nn_core.onnx.importer.shapes import along, counting
from nn_core.onnx.importer.slicing import taken
from nn_core.onnx.importer.tensor import INTEGER, Tensor
from nn_core.ops.sizes import Dim

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "floor": lambda x: applied("floor", x),
    "ceil": lambda x: applied("ceil", x),
    "round_prefer_floor": lambda x: applied("ceil", subtract(x, 0.5)),
    "round_prefer_ceil": lambda x: applied("floor", add(x, 0.5)),
}


def _scaled(size: Dim, scale: float) -> Dim:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    times, parts = scale.as_integer_ratio()
    if parts > 16:
        raise LoadError(f"scaling a free axis by {scale:g} is not supported")
    return size * times // parts


def _sources(call: Call, size: Dim, count: Dim, scale: Tensor | float) -> Tensor:
    """For each new place, its coordinate among the old ones."""
    place = counting(count)
    mode = "asymmetric" if call.opset < 11 else call.get("coordinate_transformation_mode", "half_pixel")
    match mode:
        case "asymmetric":
            return divide(place, scale)
        case "half_pixel":
            return subtract(divide(add(place, 0.5), scale), 0.5)
        case "pytorch_half_pixel":
            return multiply(subtract(divide(add(place, 0.5), scale), 0.5), clipped(count - 1, 0, 1))
        case "tf_half_pixel_for_nn":
            return divide(add(place, 0.5), scale)
        case "align_corners":
            return divide(multiply(place, size - 1), maximum(count - 1, 1))
    raise LoadError(f"the coordinates {mode!r} are not supported")


def _at(x: Value, axis: int, places: Tensor) -> Value:
    places = typed(clipped(places, 0, x.shape[axis] - 1), INTEGER)
    return taken(x, axis, constant_of(places)) if is_constant(places) else take(x, places, axis)


def _resized(call: Call, x: Value, axis: int, count: Dim, scale: Tensor | float) -> Value:
    sources = _sources(call, x.shape[axis], count, scale)
    if call.get("mode", "nearest") == "linear":
        below = applied("floor", sources)
        low, high = _at(x, axis, below), _at(x, axis, applied("ceil", sources))
        return add(low, multiply(subtract(high, low), along(subtract(sources, below), axis, x.ndim)))
    if call.opset < 11:
        return _at(x, axis, applied("ceil" if isinstance(scale, float) and scale < 1 else "floor", sources))
    return _at(x, axis, _ROUNDINGS[call.get("nearest_mode", "round_prefer_floor")](sources))


@converter("Resize", "Upsample")
def _resize(call: Call) -> Value:
    x: Value = call[0]
    mode = call.get("mode", "nearest")
    call.require(mode in ("nearest", "linear"), f"the mode {mode!r}")
    call.require(mode == "nearest" or x.dtype.kind == "f", "interpolating integers")
    call.require(not call.get("antialias"), "antialiasing")
    call.require(call.get("keep_aspect_ratio_policy", "stretch") == "stretch", "keeping the aspect ratio")
    scales, counts = call.array(1 if call.opset < 11 else 2, "scales"), call.dims(3)
    axes = np.lib.array_utils.normalize_axis_tuple(call.get("axes", range(x.ndim)), x.ndim)
    for axis, given in zip(axes, counts or scales.tolist(), strict=True):
        size = x.shape[axis]
        if counts and given != size:
            x = _resized(call, x, axis, given, divide(given, size))
        elif not counts and given != 1:
            x = _resized(call, x, axis, _scaled(size, given), given)
    return x
