"""Elementwise arithmetic on tensors, from which the converters compose their operators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.alignment import broadcast, shared_layout
from nn_core.onnx.importer.call import Value
from nn_core.onnx.importer.tensor import FLOAT, Tensor, made
from nn_core.ops.sizes import Size

Operand = Any  # A `Value`, a number or a size.


def as_value(x: Operand) -> Value:
    if isinstance(x, Tensor | np.ndarray):
        return x
    return np.array(x, object if isinstance(x, Size) else FLOAT)


def combined(make: Callable[..., ops.Node], *operands: Operand) -> Tensor:
    """An elementwise operation, computed once for all the places where its operands only repeat."""
    tensors = broadcast(*map(as_value, operands))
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


def is_nan(x: Operand) -> Tensor:
    return equal(equal(x, x), 0)


def remainder(a: Operand, b: Operand, rounding: str) -> Tensor:
    """``rounding`` is the function that makes the quotient whole."""
    return subtract(a, multiply(applied(rounding, divide(a, b)), b))


def typed(tensor: Tensor, dtype: np.dtype) -> Tensor:
    return replace(tensor, dtype=dtype)


def as_integers(tensor: Tensor, dtype: np.dtype) -> Tensor:
    """Without the fraction, and NaN for what float32 cannot hold exactly. Narrow types wrap around."""
    whole = applied("integer", tensor)
    if dtype.itemsize < 4:
        low, span = int(np.iinfo(dtype).min), 256**dtype.itemsize
        whole = add(remainder(subtract(whole, low), span, "floor"), low)
    elif dtype.kind == "u":
        whole = where(greater(0, whole), np.nan, whole)
    return typed(whole, dtype)


def of_type(tensor: Tensor, dtype: np.dtype) -> Tensor:
    """The result of arithmetic in this type."""
    return as_integers(tensor, dtype) if dtype.kind in "iu" else typed(tensor, dtype)
