"""Arithmetic, comparisons, logic, casts and activations."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from nn_core import ops
from nn_core.onnx.importer.call import (
    Call,
    FloatSizes,
    Value,
    are_arrays,
    converter,
    size_array,
    within_limit,
)
from nn_core.onnx.importer.tensor import BOOL, FLOAT, Tensor, broadcast, made, shared_layout
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, least, never_negative

Operand = Any  # A `Value` or a number.


def _value(x: Operand) -> Value:
    return (
        x
        if isinstance(x, Tensor | np.ndarray)
        else np.array(x, FLOAT if isinstance(x, int | float) else object)
    )


def combined(make: Callable[..., ops.Node], *operands: Operand) -> Tensor:
    """An elementwise operation, computed once for all the places where its operands only repeat."""
    tensors = broadcast(*map(_value, operands))
    rows, columns = shared_layout(tensors)
    node = made(make(*(tensor.arranged(rows, columns, narrow=True) for tensor in tensors)))
    return Tensor(node, rows, columns, tensors[0].dims)


def _operation(operator: str) -> Callable[[Operand, Operand], Tensor]:
    return lambda a, b: combined(lambda x, y: ops.Arithmetic(operator, x, y), a, b)


add, subtract, multiply, divide = map(_operation, ("add", "subtract", "multiply", "divide"))
maximum, minimum, greater, at_least = map(_operation, ("maximum", "minimum", "greater", "greater_equal"))
equal = _operation("equal")


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    return combined(ops.Where, condition, a, b)


def applied(function: str, x: Operand, alpha: float = 1.0) -> Tensor:
    tensor = Tensor.of(x)
    return replace(tensor, node=made(ops.Activate(tensor.node, ops.Activation(function, alpha))), dtype=FLOAT)


def clipped(x: Operand, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def typed(tensor: Tensor, dtype: np.dtype) -> Tensor:
    return replace(tensor, dtype=dtype)


def _remainder(a: Operand, b: Operand, rounding: str) -> Tensor:
    return subtract(a, multiply(applied(rounding, divide(a, b)), b))


def _as_integers(tensor: Tensor, dtype: np.dtype) -> Tensor:
    whole = applied("integer", tensor)
    if dtype.itemsize < 4:  # These wrap around.
        low, span = int(np.iinfo(dtype).min), 256**dtype.itemsize
        whole = add(_remainder(subtract(whole, low), span, "floor"), low)
    return typed(whole, dtype)


def _decided(
    is_true: Callable[[Dim], bool], is_false: Callable[[Dim], bool]
) -> Callable[[Dim, Dim], bool | None]:
    return lambda a, b: True if is_true(a - b) else False if is_false(a - b) else None


def _positive(size: Dim) -> bool:
    return never_negative(size - 1)


def _truncated(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b)))


# For each operator: on tensors, on arrays, and on sizes, where None means that it cannot be told.
_BINARY: dict[str, tuple[Callable[..., Tensor], Callable[..., Array], Callable[..., Any] | None]] = {
    "Add": (add, np.add, lambda a, b: a + b),
    "Sub": (subtract, np.subtract, lambda a, b: a - b),
    "Mul": (multiply, np.multiply, lambda a, b: a * b),
    "Div": (divide, _truncated, lambda a, b: a // b if never_negative(b) and b != 0 else None),
    "Max": (
        maximum,
        np.maximum,
        lambda a, b: a + b - least(a, b) if never_negative(a) and never_negative(b) else None,
    ),
    "Min": (
        minimum,
        np.minimum,
        lambda a, b: least(a, b) if never_negative(a) and never_negative(b) else None,
    ),
    "Equal": (equal, np.equal, _decided(lambda d: d == 0, lambda d: _positive(d) or _positive(-d))),
    "Greater": (greater, np.greater, _decided(_positive, lambda d: never_negative(-d))),
    "GreaterOrEqual": (at_least, np.greater_equal, _decided(never_negative, lambda d: _positive(-d))),
    "And": (multiply, np.logical_and, None),
    "Or": (maximum, np.logical_or, None),
    "Xor": (lambda a, b: equal(equal(a, b), 0), np.logical_xor, None),
}
_BINARY["Sum"] = _BINARY["Add"]
_MIRRORED = {"Less": "Greater", "LessOrEqual": "GreaterOrEqual"}
_TRUTHS = "Equal", "Greater", "GreaterOrEqual", "And", "Or", "Xor"


def binary(operator: str, a: Value, b: Value) -> Value:
    on_tensors, on_arrays, on_sizes = _BINARY[operator]
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        within_limit(np.broadcast_shapes(a.shape, b.shape))
        if object not in (a.dtype, b.dtype):
            return np.asarray(on_arrays(a, b))
        if on_sizes and not any(isinstance(x, FloatSizes) or x.dtype.kind == "f" for x in (a, b)):
            found = np.array(np.frompyfunc(on_sizes, 2, 1)(a.astype(object), b.astype(object)), object)
            if all(entry is not None for entry in found.ravel()):
                return found.astype(bool) if operator in _TRUTHS else size_array(found)
    dtype, result = Tensor.of(a).dtype, on_tensors(a, b)
    if operator in _TRUTHS:
        return typed(result, BOOL)
    return (
        _as_integers(result, dtype)
        if dtype.kind in "iu" and operator not in ("Max", "Min")
        else typed(result, dtype)
    )


@converter(*_BINARY, *_MIRRORED)
def _binary(call: Call) -> Value:
    if call.operator in _MIRRORED:
        return binary(_MIRRORED[call.operator], call[1], call[0])
    result: Value = reduce(lambda a, b: binary(call.operator, a, b), call.inputs)
    return result


@converter("Mean")
def _mean(call: Call) -> Value:
    return divide(reduce(add, call.inputs), len(call.inputs))


@converter("Mod")
def _mod(call: Call) -> Value:
    a, b = call.inputs
    if are_arrays(a, b) and object not in (a.dtype, b.dtype):
        within_limit(np.broadcast_shapes(a.shape, b.shape))
        return np.asarray(np.fmod(a, b) if call.get("fmod") else np.mod(a, b))
    if are_arrays(a, b):
        return binary("Sub", a, binary("Mul", binary("Div", a, b), b))
    return typed(_remainder(a, b, "integer" if call.get("fmod") else "floor"), call.tensor(0).dtype)


@converter("Pow")
def _power(call: Call) -> Value:
    x, exponent = call.tensor(0), call.tensor(1)
    n = float(exponent.values(()).item()) if exponent.is_constant and not exponent.stored else math.nan
    x = broadcast(x, exponent)[0]
    if n in (1, 2, 3, 4, 0.5, -0.5, -1, -2):
        result = applied("sqrt", x) if abs(n) == 0.5 else reduce(multiply, [x] * abs(int(n)))
        result = divide(1, result) if n < 0 else result
    else:
        size = where(
            equal(exponent, 0), 1, applied("exp", multiply(applied("log", applied("abs", x)), exponent))
        )
        odd = _remainder(exponent, 2, "floor")
        sign = where(equal(odd, 0), 1, where(equal(odd, 1), -1, math.nan))
        result = where(greater(0, x), multiply(size, sign), size)
        call.require(x.dtype.kind == "f", "a general power of integers")
    return _as_integers(result, x.dtype) if x.dtype.kind in "iu" else result


@converter("Where")
def _where(call: Call) -> Value:
    if are_arrays(*call.inputs):
        within_limit(np.broadcast_shapes(*(value.shape for value in call.inputs)))
        found = np.where(*call.inputs)
        return size_array(found) if found.dtype == object else np.asarray(found)
    return typed(where(*call.inputs), call.tensor(1).dtype)


@converter("Cast", "CastLike")
def _cast(call: Call) -> Value:
    x = call[0]
    dtype = (
        call.tensor(1).dtype
        if call[1] is not None
        else np.dtype(helper.tensor_dtype_to_np_dtype(call.get("to")))
    )
    call.require(dtype.kind in "iub" or dtype in (np.float32, np.float64), f"a cast to {dtype}")
    if isinstance(x, np.ndarray) and x.dtype != object:
        return x.astype(dtype)
    if isinstance(x, np.ndarray) and dtype != BOOL:
        return x.view(FloatSizes if dtype.kind == "f" else np.ndarray)
    x = Tensor.of(x)
    if dtype == BOOL and x.dtype != BOOL:
        return typed(equal(equal(x, 0), 0), BOOL)
    return (
        _as_integers(x, dtype) if dtype.kind in "iu" and not np.can_cast(x.dtype, dtype) else typed(x, dtype)
    )


@converter("Clip")
def _clip(call: Call) -> Value:
    x = call[0]
    for index, name, operator in ((1, "min", "Max"), (2, "max", "Min")):
        if (limit := call[index] if call[index] is not None else call.get(name)) is not None:
            x = binary(operator, x, _value(limit))
    result: Value = x
    return result


_EXACT: dict[str, tuple[Callable[[Array], Array], Callable[[Tensor], Tensor]]] = {
    "Neg": (np.negative, lambda x: multiply(x, -1)),
    "Not": (np.logical_not, lambda x: equal(x, 0)),
    "Abs": (np.abs, lambda x: applied("abs", x)),
    "Sign": (np.sign, lambda x: applied("sign", x)),
    "Sqrt": (np.sqrt, lambda x: applied("sqrt", x)),
    "Floor": (np.floor, lambda x: applied("floor", x)),
    "Ceil": (np.ceil, lambda x: applied("ceil", x)),
    "Round": (np.round, lambda x: applied("round", x)),
    "Relu": (lambda x: np.maximum(x, 0), lambda x: applied("relu", x)),
    "Reciprocal": (lambda x: 1 / x, lambda x: divide(1, x)),
}


@converter(*_EXACT)
def _exact(call: Call) -> Value:
    on_arrays, on_tensors = _EXACT[call.operator]
    if isinstance(call[0], np.ndarray) and (call[0].dtype != object or call.operator == "Neg"):
        return np.asanyarray(on_arrays(call[0]))
    return typed(on_tensors(call.tensor(0)), call.tensor(0).dtype)


@converter("Exp", "Log", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Atan", "Softplus")
def _function(call: Call) -> Value:
    return applied(call.operator.lower(), call[0])


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return clipped(add(multiply(x, alpha), beta), 0, 1)


def _gelu(x: Tensor, call: Call) -> Tensor:
    if call.get("approximate", "none") == "none":
        return applied("gelu", x)
    inner = multiply(x, add(multiply(multiply(x, x), 0.044715), 1))
    return multiply(x, applied("sigmoid", multiply(inner, math.sqrt(8 / math.pi))))


def _asin(x: Tensor) -> Tensor:
    return applied("atan", divide(x, applied("sqrt", multiply(subtract(1, x), add(1, x)))))


def _asinh(x: Tensor) -> Tensor:
    size = applied("abs", x)
    excess = divide(size, add(divide(1, size), applied("sqrt", add(divide(1, multiply(size, size)), 1))))
    return multiply(applied("sign", x), applied("log1p", add(size, excess)))


def _is_infinite(x: Tensor, call: Call) -> Tensor:
    wanted = (
        equal(x, s * math.inf if call.get(f"detect_{name}", 1) else math.nan)
        for s, name in ((1, "positive"), (-1, "negative"))
    )
    return typed(maximum(*wanted), BOOL)


_COMPOSED: dict[str, Callable[[Tensor, Call], Tensor]] = {
    "Elu": lambda x, call: applied("elu", x, call.get("alpha", 1.0)),
    "LeakyRelu": lambda x, call: applied("leaky_relu", x, call.get("alpha", 0.01)),
    "Swish": lambda x, call: applied("swish", x, call.get("alpha", 1.0)),
    "Selu": lambda x, call: multiply(
        applied("elu", x, call.get("alpha", 1.6732632)), call.get("gamma", 1.050701)
    ),
    "Celu": lambda x, call: multiply(
        applied("elu", divide(x, call.get("alpha", 1.0))), call.get("alpha", 1.0)
    ),
    "PRelu": lambda x, call: where(greater(0, x), multiply(x, call[1]), x),
    "ThresholdedRelu": lambda x, call: where(greater(x, call.get("alpha", 1.0)), x, 0),
    "HardSigmoid": lambda x, call: _hard_sigmoid(x, call.get("alpha", 0.2), call.get("beta", 0.5)),
    "HardSwish": lambda x, call: multiply(x, _hard_sigmoid(x, 1 / 6, 0.5)),
    "Softsign": lambda x, call: divide(x, add(applied("abs", x), 1)),
    "Mish": lambda x, call: multiply(x, applied("tanh", applied("softplus", x))),
    "Gelu": _gelu,
    "Tan": lambda x, call: divide(applied("sin", x), applied("cos", x)),
    "Asin": lambda x, call: _asin(x),
    "Acos": lambda x, call: multiply(applied("atan", applied("sqrt", divide(subtract(1, x), add(1, x)))), 2),
    "Sinh": lambda x, call: multiply(subtract(applied("expm1", x), applied("expm1", multiply(x, -1))), 0.5),
    "Cosh": lambda x, call: multiply(add(applied("exp", x), applied("exp", multiply(x, -1))), 0.5),
    "Asinh": lambda x, call: _asinh(x),
    "Acosh": lambda x, call: _asinh(multiply(applied("sqrt", subtract(x, 1)), applied("sqrt", add(x, 1)))),
    "Atanh": lambda x, call: multiply(subtract(applied("log1p", x), applied("log1p", multiply(x, -1))), 0.5),
    "IsNaN": lambda x, call: typed(equal(equal(x, x), 0), BOOL),
    "IsInf": _is_infinite,
}


@converter(*_COMPOSED)
def _composed(call: Call) -> Value:
    return _COMPOSED[call.operator](call.tensor(0), call)


@converter("Identity", "Dropout")
def _identity(call: Call) -> Value:
    call.require(call[2] is None or not call.array(2), "training mode")
    result: Value = call[0]
    return result
