"""Operators of arithmetic, comparison and logic, and casts."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError
from nn_core.onnx.importer.alignment import broadcast
from nn_core.onnx.importer.arithmetic import (
    add,
    applied,
    as_integers,
    as_value,
    at_least,
    divide,
    equal,
    greater,
    maximum,
    minimum,
    multiply,
    of_type,
    remainder,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.call import (
    Call,
    FloatSizes,
    Value,
    are_arrays,
    are_numbers,
    converter,
    dtype_of,
    holds_sizes,
    size_array,
    within_limit,
)
from nn_core.onnx.importer.limits import MAX_SIZES
from nn_core.onnx.importer.shapes import expanded
from nn_core.onnx.importer.size_arithmetic import ON_SIZES
from nn_core.onnx.importer.tensor import BOOL, Tensor, made
from nn_core.ops.node import Array
from nn_core.rewrites.simplify import number_of, unspread


def _truncated(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b)))


def _modulus(a: Value, b: Value, rounding: str) -> Tensor:
    found, divisor = remainder(a, b, rounding), number_of(Tensor.of(b).node)
    if dtype_of(a).kind != "f" or (divisor is not None and math.isfinite(divisor)):
        return found
    wraps = greater(0, multiply(a, b)) if rounding == "floor" else 0
    is_endless = multiply(equal(applied("abs", b), math.inf), greater(math.inf, applied("abs", a)))
    return where(is_endless, where(wraps, b, a), found)


def _power(base: Value, power: Value) -> Tensor:
    x, exponent = broadcast(base, power)
    n = number_of(exponent.node) or 0
    if n in (1, 2, 3, 4, 0.5, -0.5, -1, -2):
        result = applied("sqrt", x) if abs(n) == 0.5 else reduce(multiply, [x] * abs(int(n)))
        return divide(1, result) if n < 0 else result
    if x.dtype.kind != "f":
        raise LoadError("a general power of integers is not supported")
    size = applied("exp", multiply(applied("log", applied("abs", x)), exponent))
    size = where(equal(exponent, 0), 1, size)
    odd = remainder(exponent, 2, "floor")
    sign = where(equal(odd, 0), 1, where(equal(odd, 1), -1, math.nan))
    return where(greater(0, x), multiply(size, sign), size)


# For each operator: on tensors, and on arrays.
_BINARY: dict[str, tuple[Callable[[Value, Value], Tensor], Callable[[Array, Array], Array]]] = {
    "Add": (add, np.add),
    "Sub": (subtract, np.subtract),
    "Mul": (multiply, np.multiply),
    "Div": (divide, _truncated),
    "Mod": (lambda a, b: _modulus(a, b, "floor"), np.mod),
    "FMod": (lambda a, b: _modulus(a, b, "integer"), np.fmod),
    "Pow": (_power, np.power),
    "Max": (maximum, np.maximum),
    "Min": (minimum, np.minimum),
    "Equal": (equal, np.equal),
    "Greater": (greater, np.greater),
    "GreaterOrEqual": (at_least, np.greater_equal),
    "And": (multiply, np.logical_and),
    "Or": (maximum, np.logical_or),
    "Xor": (lambda a, b: equal(equal(a, b), 0), np.logical_xor),
}
_COMPARISONS = "Equal", "Greater", "GreaterOrEqual"
_TRUTHS = *_COMPARISONS, "And", "Or", "Xor"


def _at_load(operator: str, a: Array, b: Array) -> Array | None:
    size = math.prod(within_limit(np.broadcast_shapes(a.shape, b.shape)))
    are_integers = dtype_of(a).kind in "iu" and dtype_of(b).kind in "iu"
    if are_numbers(a, b):
        if operator == "Pow" and not (are_integers and (b >= 0).all()):
            return None  # The last digit would depend on the host.
        return np.asarray(_BINARY[operator][1](a, b), BOOL if operator in _TRUTHS else a.dtype)
    if not are_integers or size > MAX_SIZES:
        return None
    found = np.array(np.frompyfunc(ON_SIZES[operator], 2, 1)(a.astype(object), b.astype(object)), object)
    if any(entry is None for entry in found.ravel()):
        return None
    return found.astype(bool) if operator in _TRUTHS else size_array(found)


def _is_exact_constant(x: Tensor) -> bool:
    constant = unspread(x.node)
    return isinstance(constant, ops.Constant) and bool((np.abs(constant.values) < MAX_INTEGER).all())


def _checked(x: Tensor) -> Tensor:
    """An integer that is too large has become NaN, which a comparison would swallow."""

    def computed_from(node: ops.Node) -> tuple[ops.Node, ...]:
        is_small = isinstance(node, ops.TopK) or (isinstance(node, ops.Arithmetic) and node.compares)
        return () if is_small else node.sources

    nodes = ops.ordered([x.node], computed_from)
    current().budget.spend(steps=len(nodes) // 64)
    is_rounded = any(isinstance(n, ops.Activate) and n.activation.function == "integer" for n in nodes)
    if is_rounded and any(isinstance(node, ops.TensorInput) for node in nodes):
        return replace(x, node=made(ops.CheckIntegers(x.node)))
    return x


def _integer_operands(operator: str, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if operator in _COMPARISONS:
        # NaN differs from a small number, as the integer does that it stands for.
        is_safe = operator == "Equal" and (_is_exact_constant(a) or _is_exact_constant(b))
        return (a, b) if is_safe else (_checked(a), _checked(b))
    if operator not in ("Max", "Min") and any(x.is_constant and not _is_exact_constant(x) for x in (a, b)):
        raise LoadError(f"it computes with an integer beyond {MAX_INTEGER:,}, which is the limit")
    return a, b


def binary(operator: str, a: Value, b: Value) -> Value:
    found = _at_load(operator, a, b) if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else None
    if found is not None:
        return found
    x, y = Tensor.of(a), Tensor.of(b)
    result = _BINARY[operator][0](*(_integer_operands(operator, x, y) if x.dtype.kind in "iu" else (x, y)))
    if operator in _TRUTHS:
        return typed(result, BOOL)
    return typed(result, x.dtype) if operator in ("Max", "Min") else of_type(result, x.dtype)


@converter(*_BINARY.keys() - {"FMod"}, "Sum")
def _binary(call: Call) -> Any:
    operator = {"Sum": "Add", "Mod": "FMod" if call.get("fmod") else "Mod"}.get(call.operator, call.operator)
    call.require(len(call.inputs) == 2 or call.operator in ("Sum", "Max", "Min"), "this number of inputs")
    return reduce(lambda a, b: binary(operator, a, b), call.inputs)


@converter("Less", "LessOrEqual")
def _less(call: Call) -> Value:
    return binary(call.operator.replace("Less", "Greater"), call[1], call[0])


@converter("Mean")
def _mean(call: Call) -> Value:
    return divide(reduce(add, call.inputs), len(call.inputs))


@converter("Where")
def _where(call: Call) -> Value:
    condition, a, b = call.inputs
    if are_arrays(condition, a, b):
        within_limit(np.broadcast_shapes(condition.shape, a.shape, b.shape))
        return np.asarray(np.where(condition, a, b))
    return typed(where(condition, a, b), dtype_of(a))


@converter("Cast", "CastLike")
def _cast(call: Call) -> Value:
    x, to = call[0], call.get("to")
    dtype = dtype_of(call[1]) if to is None else np.dtype(helper.tensor_dtype_to_np_dtype(to))
    call.require(dtype.kind in "iub" or dtype in (np.float32, np.float64), f"a cast to {dtype}")
    if are_numbers(x):
        return np.asarray(x, dtype)
    if holds_sizes(x) and dtype.itemsize >= 4:
        return np.asarray(x).view(FloatSizes if dtype.kind == "f" else np.ndarray)
    tensor = Tensor.of(x)
    if dtype == BOOL and tensor.dtype != BOOL:
        return typed(equal(equal(tensor, 0), 0), BOOL)
    if tensor.dtype.kind == dtype.kind == "i" and dtype.itemsize >= 4:  # Ours fit into either.
        return typed(tensor, dtype).with_parts(tensor.parts)
    if dtype.kind in "iu" and not np.can_cast(tensor.dtype, dtype):
        return as_integers(tensor, dtype)
    return typed(tensor, dtype)


@converter("Clip")
def _clip(call: Call) -> Value:
    x: Value = call[0]
    for index, name, operator in ((1, "min", "Max"), (2, "max", "Min")):
        if (limit := call.given(index, name)) is not None:
            x = binary(operator, x, as_value(limit))
    return x


@converter("Identity")
def _identity(call: Call) -> Any:
    (x,) = call.inputs
    return x


@converter("Dropout")
def _dropout(call: Call) -> list[Value]:
    call.require(call[2] is None or not call.array(2), "training mode")
    if call.outputs == 1 or call.opset < 10:
        return [call[0]]
    return [call[0], expanded(np.array(True), call[0].shape)]
