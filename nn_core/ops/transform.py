"""From physical values to network inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from nn_core.ops.columns import Select
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.registry import registered
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


_FUNCTIONS = ("identity", "log10", "tanh")


@registered
@dataclass(frozen=True)
class Column:
    """``(function(clip(x * factor, low, high) + shift) + offset) * scale``, of column ``source``.

    With ``absolute``, the magnitude of x takes its place. NaN stays NaN.
    """

    source: int
    absolute: bool = False
    factor: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    shift: float = 0.0
    function: Literal["identity", "log10", "tanh"] = "identity"
    offset: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Transform(Node):
    """A `Column` recipe for each column of the result."""

    x: Node
    columns: tuple[Column, ...]
    takes_views = True

    def _each(self, field: str) -> Array:
        return np.array([getattr(column, field) for column in self.columns])

    def _selection(self) -> Select:
        return Select(self.x, tuple(column.source for column in self.columns))

    def check(self) -> Shape:
        for c in self.columns:
            self.require(c.function in _FUNCTIONS, f"unknown function {c.function!r}")
            finite = all(abs(number) < 3e38 for number in (c.factor, c.shift, c.offset, c.scale))
            self.require(finite and c.low <= c.high, f"{c} is not finite, or its range is empty")
        return self._selection().width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        results = []
        for c in self.columns:
            x = operands[0][:, c.source]
            x = np.clip((np.abs(x) if c.absolute else x) * c.factor, c.low, c.high) + c.shift
            x = np.log10(x) if c.function == "log10" else np.tanh(x) if c.function == "tanh" else x
            results.append((x + c.offset) * c.scale)
        return np.column_stack(results)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op = scope.op

        def apply(kind: str, x: str, field: str) -> str:
            values = self._each(field)
            if (values == getattr(Column, field)).all():
                return x
            if kind in ("Less", "Greater"):  # Unlike Min and Max, this keeps NaN in every runtime.
                return op("Where", op(kind, x, scope.floats(values)), scope.floats(values), x)
            return op(kind, x, scope.floats(values))

        x = self._selection().onnx(scope, operands)
        if (absolute := self._each("absolute")).any():
            x = op("Where", scope.constant(absolute), op("Abs", x), x)
        for kind, field in (("Mul", "factor"), ("Less", "low"), ("Greater", "high"), ("Add", "shift")):
            x = apply(kind, x, field)
        if (chosen := self._each("function") == "log10").any():
            log = op("Log", op("Where", scope.constant(chosen), x, scope.floats(1.0)))
            x = op("Where", scope.constant(chosen), op("Mul", log, scope.floats(np.log10(np.e))), x)
        if (chosen := self._each("function") == "tanh").any():
            x = op("Where", scope.constant(chosen), op("Tanh", x), x)
        return apply("Mul", apply("Add", x, "offset"), "scale")

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        x, out = stage.value(self._selection()), stage.slot(self)
        log, tanh = self._each("function") == "log10", self._each("function") == "tanh"
        numbers = [self._each(f) for f in ("absolute", "factor", "low", "high", "shift", "offset", "scale")]
        stage.call("transform", out, x, np.array([*numbers, log, tanh], float), log.any(), tanh.any())
        return out
