"""Functions applied to each value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import Function
from nn_core.errors import LoadError
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape, registered
from nn_core.ops.stage import Slot, Stage

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


_ONNX = {
    "linear": "Identity", "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "abs": "Abs",
    "sign": "Sign", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
}  # fmt: skip


@registered
@dataclass(frozen=True)
class Activation:
    """A function of one value. ``alpha`` matters to ``elu``, ``leaky_relu`` and ``swish`` alone."""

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
        }
        return np.asarray(definitions[self.function]())

    def onnx(self, scope: Scope, x: str) -> str:
        match self.function:
            case "hard_sigmoid":
                return scope.op("HardSigmoid", x, alpha=0.2, beta=0.5)
            case "elu":
                return scope.op("Elu", x, alpha=float(self.alpha))
            case "leaky_relu":
                return scope.op("LeakyRelu", x, alpha=float(self.alpha))
            case "swish":
                return scope.op("Mul", x, scope.op("Sigmoid", scope.op("Mul", x, scope.floats(self.alpha))))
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

    def check(self) -> Shape:
        return self.x.width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return self.activation.reference(operands[0])

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return self.activation.onnx(scope, operands[0])

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("activate", out, operands[0], self.activation)
        return out
