"""Functions of one value, and the gates that are made of them."""

import math
from collections.abc import Callable

import numpy as np

from nn_core.onnx.importer.arithmetic import (
    add,
    applied,
    clipped,
    divide,
    equal,
    greater,
    is_nan,
    maximum,
    multiply,
    of_type,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.call import Call, Value, are_numbers, converter, holds_sizes
from nn_core.onnx.importer.tensor import BOOL, Tensor
from nn_core.ops.node import Array

# NumPy rounds these exactly, so a constant gets the same bits on every host.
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
    if are_numbers(call[0]) or (holds_sizes(call[0]) and call.operator == "Neg"):
        return np.asanyarray(on_arrays(call[0]))
    x = call.tensor(0)
    return (of_type if x.dtype.itemsize < 4 else typed)(on_tensors(x), x.dtype)


@converter("Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Atan", "Softplus")
def _function(call: Call) -> Value:
    return applied(call.operator.lower(), call[0])


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return clipped(add(multiply(x, alpha), beta), 0, 1)


def _gelu(x: Tensor, call: Call) -> Tensor:
    if call.get("approximate", "none") == "none":
        return applied("gelu", x)
    inner = multiply(x, add(multiply(multiply(x, x), 0.044715), 1))
    return multiply(x, applied("sigmoid", multiply(inner, math.sqrt(8 / math.pi))))


def _selu(x: Tensor, call: Call) -> Tensor:
    return multiply(applied("elu", x, call.get("alpha", 1.6732632)), call.get("gamma", 1.050701))


def _celu(x: Tensor, call: Call) -> Tensor:
    alpha = call.get("alpha", 1.0)
    return multiply(applied("elu", divide(x, alpha)), alpha)


def _shrink(x: Tensor, call: Call) -> Tensor:
    threshold, bias = call.get("lambd", 0.5), call.get("bias", 0.0)
    above = where(greater(x, threshold), subtract(x, bias), 0)
    return where(greater(-threshold, x), add(x, bias), above)


def _asin(x: Tensor) -> Tensor:
    return applied("atan", divide(x, applied("sqrt", multiply(subtract(1, x), add(1, x)))))


def _asinh(x: Tensor) -> Tensor:
    size = applied("abs", x)
    excess = divide(size, add(divide(1, size), applied("sqrt", add(divide(1, multiply(size, size)), 1))))
    return multiply(applied("sign", x), applied("log1p", add(size, excess)))


def _odd_part(function: str, x: Tensor) -> Tensor:
    return multiply(subtract(applied(function, x), applied(function, multiply(x, -1))), 0.5)


_COMPOSED: dict[str, Callable[[Tensor, Call], Tensor]] = {
    "Elu": lambda x, call: applied("elu", x, call.get("alpha", 1.0)),
    "LeakyRelu": lambda x, call: applied("leaky_relu", x, call.get("alpha", 0.01)),
    "Swish": lambda x, call: applied("swish", x, call.get("alpha", 1.0)),
    "SwiGLU": lambda x, call: multiply(applied("swish", x, call.get("alpha", 1.0)), call[1]),
    "Selu": _selu,
    "Celu": _celu,
    "PRelu": lambda x, call: where(greater(0, x), multiply(x, call[1]), x),
    "ThresholdedRelu": lambda x, call: where(greater(x, call.get("alpha", 1.0)), x, 0),
    "Shrink": _shrink,
    "HardSigmoid": lambda x, call: _hard_sigmoid(x, call.get("alpha", 0.2), call.get("beta", 0.5)),
    "HardSwish": lambda x, call: multiply(x, _hard_sigmoid(x, 1 / 6, 0.5)),
    "Softsign": lambda x, call: divide(x, add(applied("abs", x), 1)),
    "Mish": lambda x, call: multiply(x, applied("tanh", applied("softplus", x))),
    "Gelu": _gelu,
    "GeGLU": lambda x, call: multiply(_gelu(x, call), call[1]),
    "Tan": lambda x, call: divide(applied("sin", x), applied("cos", x)),
    "Asin": lambda x, call: _asin(x),
    "Acos": lambda x, call: multiply(applied("atan", applied("sqrt", divide(subtract(1, x), add(1, x)))), 2),
    "Sinh": lambda x, call: _odd_part("expm1", x),
    "Cosh": lambda x, call: multiply(add(applied("exp", x), applied("exp", multiply(x, -1))), 0.5),
    "Asinh": lambda x, call: _asinh(x),
    "Acosh": lambda x, call: _asinh(multiply(applied("sqrt", subtract(x, 1)), applied("sqrt", add(x, 1)))),
    "Atanh": lambda x, call: _odd_part("log1p", x),
}


@converter(*_COMPOSED)
def _composed(call: Call) -> Value:
    x = call.tensor(0)
    return of_type(_COMPOSED[call.operator](x, call), x.dtype)


@converter("IsNaN")
def _is_nan(call: Call) -> Value:
    return typed(is_nan(call[0]), BOOL)


@converter("IsInf")
def _is_infinite(call: Call) -> Value:
    above = math.inf if call.get("detect_positive", 1) else math.nan
    below = -math.inf if call.get("detect_negative", 1) else math.nan
    return typed(maximum(equal(call[0], above), equal(call[0], below)), BOOL)
