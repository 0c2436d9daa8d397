"""One node of an ONNX graph as its converter sees it, and the table of converters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nn_core.errors import LoadError, within
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.counts import length_summed
from nn_core.onnx.importer.limits import MAX_CONSTANT, MAX_SIZES
from nn_core.onnx.importer.tensor import FLOAT, INTEGER, Tensor, fixed
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, Size

# What does not depend on the inputs' values is an array. One that holds a `Size` has the dtype object.
Value: TypeAlias = "Tensor | Array"
# It gives a value, or a list with one for each output. An ONNX sequence is a tuple of values.
Converter = Callable[["Call"], Any]
F = TypeVar("F", bound=Converter)

CONVERTERS: dict[str, Converter] = {}


class FloatSizes(np.ndarray):
    """Sizes that were cast to floats, as tf2onnx does to slice them. They no longer divide as integers."""

    kind = FLOAT


@dataclass(frozen=True)
class Call:
    """What a converter is given.

    Parameters
    ----------
    attributes : a subgraph among them is a function from its inputs to its outputs
    outputs : how many the node has
    serial : a number that no other call has
    features : the sizes that the model's inputs have in their columns
    """

    operator: str
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 0
    outputs: int = 1
    serial: int = 0
    features: frozenset[Dim] = frozenset()

    def __getitem__(self, index: int) -> Any:
        """An input; None if it was left out."""
        return self.inputs[index] if index < len(self.inputs) else None

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def given(self, index: int, name: str = "", default: Any = None) -> Any:
        """An input or, as older opsets have it, an attribute."""
        return self[index] if self[index] is not None else self.get(name, default)

    def tensor(self, index: int) -> Tensor:
        return Tensor.of(self.inputs[index])

    def array(self, index: int, name: str = "", default: Any = None) -> Any:
        """What is `given`, which must be constant."""
        value = self.given(index, name, default)
        return None if value is None else constant_of(value)

    def dims(self, index: int, name: str = "", default: Any = None) -> Any:
        """A list of sizes, or None."""
        given = self.given(index)
        is_number = isinstance(given, Tensor) and not given.factors
        if is_number and (length := length_summed(given.node, current().counts)):
            return [length.size]
        values = self.array(index, name, default)
        if values is None:
            return None
        within(values.size, MAX_SIZES, "sizes in one list")
        return [value if isinstance(value, Size) else int(value) for value in values.ravel()]

    def axes(self, rank: int, index: int, name: str = "axes", default: Any = None) -> Any:
        """A list of distinct axes, counted from the front, or None."""
        given = self.dims(index, name, default)
        return None if given is None else list(np.lib.array_utils.normalize_axis_tuple(given, rank))

    def axis(self, rank: int, default: int = 0) -> int:
        return int(np.lib.array_utils.normalize_axis_index(self.get("axis", default), rank))

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise LoadError(f"{what} is not supported")


def converter(*operators: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(operators, function))
        return function

    return register


def holds_sizes(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def are_numbers(*values: object) -> bool:
    """Whether these are arrays with no free size in them."""
    return all(isinstance(value, np.ndarray) and value.dtype != object for value in values)


def are_arrays(*values: Any) -> bool:
    """Whether NumPy can put these together at load. Free sizes mix only with a few whole numbers."""
    if not all(isinstance(value, np.ndarray) for value in values):
        return False
    return are_numbers(*values) or all(
        value.size <= MAX_SIZES and (value.dtype.kind != "f" or (value % 1 == 0).all()) for value in values
    )


def is_constant(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.is_constant and all(factor.is_fixed for factor in value.factors)
    return are_numbers(value)


def constant_of(value: Any) -> Array:
    if isinstance(value, Tensor):
        within_limit(value.shape)
        return value.values(value.factors).reshape(fixed(value.shape)).astype(value.dtype)
    array: Array = np.asanyarray(value)
    return array


def dtype_of(value: Value) -> np.dtype:
    return getattr(value, "kind", INTEGER) if holds_sizes(value) else value.dtype


def within_limit(shape: Sequence[Dim]) -> tuple[int, ...]:
    """The shape of a constant that is about to be made. An empty axis excuses no other."""
    within(math.prod(max(size, 1) for size in fixed(shape)), MAX_CONSTANT, "values in one constant")
    return fixed(shape)


def size_array(dims: Sequence[Dim] | Array) -> Array:
    """As integers, unless a size is free."""
    values = np.array(dims, object)
    within(values.size, MAX_SIZES, "sizes in one list")
    entries = [value if isinstance(value, Size) else int(value) for value in values.ravel()]
    is_free = any(isinstance(entry, Size) for entry in entries)
    return np.array(entries, object if is_free else np.int64).reshape(values.shape)
