"""Operations that mix the columns of a row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Node):
    """The sum of each run of neighbouring columns; ``sizes`` gives the length of each run."""

    x: Node
    sizes: tuple[int, ...]

    def check(self) -> Shape:
        fits = sum(self.sizes) == self.x.width and min(self.sizes) > 0
        self.require(fits, f"sizes must be positive and add up to {self.x.width}")
        return len(self.sizes), self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        runs = np.split(operands[0], np.cumsum(self.sizes)[:-1], axis=1)
        return np.column_stack([run.sum(axis=1) for run in runs])

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, ints, last = scope.op, scope.ints, scope.last_axis(self)
        if self.width == 1:
            return op("ReduceSum", operands[0], ints([last]))
        if len(set(self.sizes)) == 1:
            runs = op("Reshape", operands[0], ints([*[0] * last, self.width, self.sizes[0]]))
            return op("ReduceSum", runs, ints([last + 1]), keepdims=0)
        parts = scope.several(self.width, "Split", operands[0], ints(self.sizes), axis=-1)
        return op("Concat", *(op("ReduceSum", part, ints([last])) for part in parts), axis=-1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("sum_runs", out, operands[0], self.sizes)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Softmax(Node):
    """Probabilities from the logits in a row."""

    x: Node

    def check(self) -> Shape:
        return self.x.width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        odds = np.exp(operands[0] - operands[0].max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Softmax", operands[0], axis=-1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("softmax", out, operands[0], 1.0)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class LayerNorm(Node):
    """Each row is brought to mean 0 and variance 1, then times ``gain`` plus ``bias``."""

    x: Node
    gain: Array
    bias: Array
    epsilon: float = 1e-5
    trainable = ("gain", "bias")

    def check(self) -> Shape:
        self.require_shape("gain", self.x.width)
        self.require_shape("bias", self.x.width)
        self.require(0 < self.epsilon < 1e38, "epsilon must be positive")
        return self.x.width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        (x,) = operands
        deviation = np.sqrt(x.var(axis=1, keepdims=True) + self.epsilon)
        return np.asarray((x - x.mean(axis=1, keepdims=True)) / deviation * self.gain + self.bias)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        gain, bias = scope.parameter(self, "gain"), scope.parameter(self, "bias")
        return scope.op("LayerNormalization", operands[0], gain, bias, axis=-1, epsilon=float(self.epsilon))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self, over=operands[0])
        stage.call("layer_norm", out, operands[0], self.gain, self.bias, self.epsilon)
        return out
