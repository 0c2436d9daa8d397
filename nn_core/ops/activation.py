"""Functions applied to each value."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import MAX_INTEGER, Function
from nn_core.errors import LoadError
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.lanes import as_lines, goes_across, lines
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.registry import registered
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


_ONNX = {
    "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "abs": "Abs",
    "sign": "Sign", "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "softplus": "Softplus", "erf": "Erf",
    "sin": "Sin", "cos": "Cos", "atan": "Atan", "floor": "Floor", "ceil": "Ceil", "round": "Round",
}  # fmt: skip
_erf = np.vectorize(math.erf, otypes=[float])


@registered
@dataclass(frozen=True)
class Activation:
    """A function of one value. ``alpha`` matters to ``elu``, ``leaky_relu`` and ``swish`` alone.

    ``round`` takes halves to the even side. ``integer`` drops the fraction, and gives NaN beyond the integers
    that float32 holds exactly. ``sin`` and ``cos`` give NaN beyond four million.
    """

    function: str = "linear"
    alpha: float = 1.0

    def __post_init__(self) -> None:
        if self.function not in Function.names() or not abs(self.alpha) < 1e38:
            raise LoadError(f"{self} is not supported; the functions are {', '.join(Function.names())}")

    @property
    def code(self) -> int:
        """The number by which kernels know the function."""
        return Function[self.function.upper()]

    def reference(self, x: Array) -> Array:
        definitions: dict[str, Callable[[], Array]] = {
            "linear": lambda: x,
            "relu": lambda: np.maximum(x, 0),
            "sigmoid": lambda: 1 / (1 + np.exp(-x)),
            "hard_sigmoid": lambda: np.clip(0.2 * x + 0.5, 0, 1),
            "tanh": lambda: np.tanh(x),
            "elu": lambda: np.where(x > 0, x, self.alpha * np.expm1(x)),
            "leaky_relu": lambda: np.where(x > 0, x, self.alpha * x),
            "swish": lambda: x / (1 + np.exp(-self.alpha * x)),
            "abs": lambda: np.abs(x),
            "sign": lambda: np.sign(x),
            "exp": lambda: np.exp(x),
            "log": lambda: np.log(x),
            "sqrt": lambda: np.sqrt(x),
            "expm1": lambda: np.expm1(x),
            "log1p": lambda: np.log1p(x),
            "softplus": lambda: np.logaddexp(x, 0),
            "erf": lambda: _erf(x),
            "gelu": lambda: x * (1 + _erf(x / math.sqrt(2))) / 2,
            "sin": lambda: np.sin(np.where(np.abs(x) < 4e6, x, np.nan)),
            "cos": lambda: np.cos(np.where(np.abs(x) < 4e6, x, np.nan)),
            "atan": lambda: np.arctan(x),
            "floor": lambda: np.floor(x),
            "ceil": lambda: np.ceil(x),
            "round": lambda: np.round(x),
            "integer": lambda: np.where(np.abs(x) < MAX_INTEGER, np.trunc(x), np.nan),
        }
        return np.asarray(definitions[self.function]())

    def onnx(self, scope: Scope, x: str) -> str:
        match self.function:
            case "linear":
                return x
            case "hard_sigmoid":
                return scope.op("HardSigmoid", x, alpha=0.2, beta=0.5)
            case "elu":
                return scope.op("Elu", x, alpha=float(self.alpha))
            case "leaky_relu":
                return scope.op("LeakyRelu", x, alpha=float(self.alpha))
            case "swish":
                return scope.op("Mul", x, scope.op("Sigmoid", scope.op("Mul", x, scope.floats(self.alpha))))
            case "expm1":  # From tanh(x / 2), which keeps the digits of a small result.
                half = scope.op("Tanh", scope.op("Mul", x, scope.floats(0.5)))
                return scope.op("Mul", half, scope.op("Add", scope.op("Exp", x), scope.floats(1.0)))
            case "log1p":
                return scope.op("Log", scope.op("Add", x, scope.floats(1.0)))
            case "gelu":
                erf = scope.op("Erf", scope.op("Mul", x, scope.floats(math.sqrt(0.5))))
                return scope.op(
                    "Mul", scope.op("Mul", x, scope.floats(0.5)), scope.op("Add", erf, scope.floats(1.0))
                )
            case "integer":
                whole = scope.op("Mul", scope.op("Sign", x), scope.op("Floor", scope.op("Abs", x)))
                exact = scope.op("Less", scope.op("Abs", x), scope.floats(MAX_INTEGER))
                return scope.op("Where", exact, whole, scope.floats(np.nan))
        return scope.op(_ONNX[self.function], x)


LINEAR = Activation("linear")
RELU = Activation("relu")
SIGMOID = Activation("sigmoid")
HARD_SIGMOID = Activation("hard_sigmoid")
TANH = Activation("tanh")


@dataclass(frozen=True, eq=False, repr=False)
class Activate(Node):
    """An activation on its own."""

    x: Node
    activation: Activation
    takes_views = True

    @property
    def has_many_zeros(self) -> bool:
        return self.activation == RELU

    def check(self) -> Shape:
        return self.x.width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return self.activation.reference(operands[0])

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return self.activation.onnx(scope, operands[0])

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        function = self.activation.alpha, self.activation.code
        if not goes_across(self):
            out = stage.slot(self, over=(x := stage.value(self.x)))
            stage.call("activate", out, x, *function)
            return out
        result = lines(stage, *stage.rows(self))
        stage.copy(result, as_lines(stage, self.x))
        stage.call("activate", result.base, result.base, *function)
        return result.elements()
