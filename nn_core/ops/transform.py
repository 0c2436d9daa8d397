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
            # The message is built only for a fault: for every column, that would slow the loading of a model.
            if not (finite and c.low <= c.high):
                self.require(False, f"{c} is not finite, or its range is empty")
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

        def apply(kind: str, x: str, values: Array, neutral: float) -> str:
            return x if (values == neutral).all() else op(kind, x, scope.floats(values))

        def among(chosen: Array, new: str, old: str) -> str:
            return new if chosen.all() else op("Where", scope.constant(chosen), new, old)

        x, log = self._selection().onnx(scope, operands), self._each("function") == "log10"
        x = apply("PRelu", x, np.where(self._each("absolute"), -1, 1), 1)
        x, low, high = apply("Mul", x, self._each("factor"), 1), self._each("low"), self._each("high")
        if self.width > 1:
            x = apply("Min", apply("Max", x, low, -np.inf), high, np.inf)
        elif np.isfinite([low, high]).any():  # On one column, Min and Max lose NaN in onnxruntime 1.17.
            x = scope.clip(x, low[0], high[0])
        x = apply("Add", x, self._each("shift") * ~log, 0)
        if log.any():
            # The other columns are made positive, so that they trip no trap on invalid operations.
            x = among(log, op("Log", apply("Add", x, np.where(log, self._each("shift"), 1e30), 0)), x)
        if (tanh := self._each("function") == "tanh").any():
            x = among(tanh, op("Tanh", x), x)
        base = np.where(log, np.log(10), 1)
        return apply("Mul", apply("Add", x, self._each("offset") * base, 0), self._each("scale") / base, 1)

    def recipes(self) -> Array:
        """For the kernels: a row for each number of a `Column`, and then flags for the two functions."""
        log, tanh = self._each("function") == "log10", self._each("function") == "tanh"
        numbers = [self._each(f) for f in ("absolute", "factor", "low", "high", "shift", "offset", "scale")]
        return np.array([*numbers, log, tanh], float)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        x, out, recipes = stage.value(self._selection()), stage.slot(self), self.recipes()
        stage.call("transform", out, x, recipes, recipes[-2].any(), recipes[-1].any())
        return out
