"""One node of an ONNX graph as its converter sees it, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nn_core.errors import LoadError
from nn_core.onnx.importer.tensor import FLOAT, Tensor, fixed
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, Size

# What does not depend on the inputs' values is an array. One that holds a `Size` has the dtype object.
Value: TypeAlias = "Tensor | Array"
Converter = Callable[["Call"], Any]  # It gives a value, or a list of them.
F = TypeVar("F", bound=Converter)

MAX_CONSTANT = 1 << 26  # Values.
CONVERTERS: dict[str, Converter] = {}


class FloatSizes(np.ndarray):
    """Sizes that were cast to floats, as tf2onnx does to slice them. They no longer divide as integers."""

    kind = FLOAT


@dataclass(frozen=True)
class Call:
    """``serial`` numbers the node. ``features`` holds the sizes that inputs have in their columns."""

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

    def tensor(self, index: int) -> Tensor:
        return Tensor.of(self.inputs[index])

    def array(self, index: int, name: str = "", default: Any = None) -> Any:
        """A constant that is an input or, in older opsets, an attribute."""
        value = self[index] if self[index] is not None else self.attributes.get(name, default)
        if isinstance(value, Tensor):
            return value.values(value.factors).reshape(fixed(value.shape)).astype(value.dtype)
        return None if value is None else np.asanyarray(value)

    def dims(self, index: int, name: str = "", default: Any = None) -> Any:
        """A list of sizes, or None."""
        values = self.array(index, name, default)
        return None if values is None else [v if isinstance(v, Size) else int(v) for v in values.ravel()]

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


def are_arrays(*values: object) -> bool:
    return all(isinstance(value, np.ndarray) for value in values)


def within_limit(shape: Sequence[Dim]) -> tuple[int, ...]:
    """The shape of a constant that is about to be made."""
    if np.prod(fixed(shape), dtype=float) > MAX_CONSTANT:
        raise LoadError(f"it makes a constant of more than {MAX_CONSTANT:,} values, which is the limit")
    return fixed(shape)


def size_array(dims: Sequence[Dim] | Array) -> Array:
    """As integers, unless a size is free."""
    values = np.array(dims, object)
    return values if any(isinstance(value, Size) for value in values.ravel()) else values.astype(np.int64)
