"""Products of two computed values, and attention between two lists of rows.

A row is split evenly among some heads. The last axis runs over the queries or the keys; those before it are
shared. What belongs to a query and a key has both as its last axes, and a column for each head.
"""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import LANES, PANEL
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.lanes import lines
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim, product, whole_vectors
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


def _heads(batch: Evaluation, node: Node, heads: int) -> Array:
    return batch.shaped(node).reshape(*batch.shape(node)[:-1], heads, node.width // heads)


def _last(view: View, *order: int) -> View:
    """With its last three axes in this order."""
    return view.picked([*range(len(view.shape) - 3), *order])


def _packed(stage: Stage, view: View) -> View:
    copy = stage.array(*view.shape)
    stage.copy(copy, view)
    return copy


def _multiplied(stage: Stage, a: View, b: View) -> View:
    """``a @ b``, as in NumPy."""
    *shared, rows, depth = a.shape
    out = lines(stage, *shared, rows, b.shape[-1])
    matrices = out.base, _packed(stage, a).base, _packed(stage, b).base
    stage.call("matrix_products", *matrices, np.zeros(PANEL), product(shared), rows, depth, b.shape[-1])
    return out


@dataclass(frozen=True, eq=False, repr=False)
class DotProducts(OnAxes):
    """Of each row of x with each of ``keys``."""

    keys: Node
    heads: int = 1

    def check(self) -> Shape:
        super().check()
        x, keys = self.x, self.keys
        alike = x.width == keys.width and x.axes and keys.axes and x.axes[:-1] == keys.axes[:-1]
        self.require(alike and self.heads > 0 and x.width % self.heads == 0, f"{x} does not fit {keys}")
        return self.heads, None

    def find_axes(self) -> tuple[Dim, ...]:
        return *self.x.axes, self.keys.axes[-1]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x, keys = (_heads(batch, node, self.heads) for node in (self.x, self.keys))
        return np.asarray(np.einsum("...qhd,...khd->...qkh", x, keys)).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        x, keys = (view.split(-1, (self.heads, self.x.width // self.heads)) for view in operands)
        products = _multiplied(stage, _last(x, -2, -3, -1), _last(keys, -2, -1, -3))
        pairs = _last(products, -2, -1, -3)
        return pairs if self.heads == 1 else stage.copied(pairs, stage.slot(self))


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSum(OnAxes):
    """For each query, the sum of the rows of ``values``, with the weights in x."""

    values: Node

    def check(self) -> Shape:
        super().check()
        x, values = self.x, self.values
        alike = len(x.axes) > 1 and (*x.axes[:-2], x.axes[-1]) == values.axes
        self.require(alike and values.width % x.width == 0, f"{x} does not fit {values}")
        return values.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.x.axes[:-1]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        sums = np.einsum(
            "...qkh,...khd->...qhd", batch.shaped(self.x), _heads(batch, self.values, self.x.width)
        )
        return np.asarray(sums).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        out, heads = stage.slot(self), (self.x.width, self.width // self.x.width)
        sums = _multiplied(
            stage, _last(operands[0], -1, -3, -2), _last(operands[1].split(-1, heads), -2, -3, -1)
        )
        stage.copy(out.view.split(-1, heads), _last(sums, -2, -3, -1))
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Attend(OnAxes):
    """The `WeightedSum` of ``values`` by the softmax of the `DotProducts` of x and ``keys``, plus ``bias``.

    With ``nan_is_zero``, a weight that is NaN counts as 0, as torch has it for a query with no keys.
    """

    keys: Node
    values: Node
    heads: int
    bias: Node | None = None
    nan_is_zero: bool = False

    def check(self) -> Shape:
        logits = DotProducts(self.x, self.keys, self.heads)
        if self.bias:
            fits = self.bias.axes == logits.axes and self.bias.width in (1, self.heads)
            self.require(fits, f"the bias {self.bias} does not fit {logits}")
        return WeightedSum(logits, self.values).width, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x, keys, values = (_heads(batch, node, self.heads) for node in (self.x, self.keys, self.values))
        logits = np.einsum("...qhd,...khd->...qkh", x, keys) + (batch.shaped(self.bias) if self.bias else 0)
        odds = np.exp(logits - logits.max(-2, keepdims=True, initial=-np.inf))
        weights = odds / odds.sum(-2, keepdims=True)
        weights = np.where(np.isnan(weights) & self.nan_is_zero, 0, weights)
        return np.asarray(np.einsum("...qkh,...khd->...qhd", weights, values)).reshape(-1, self.width)

    def _planes(self, stage: Stage, bias: Node) -> View:
        """The bias with the keys innermost. What repeats is stored once."""
        return _packed(stage, _last(stage.view(bias), -1, -3, -2).without_repeats((-3, -2)))

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        *shared, queries = stage.rows(self)
        out, keys, bias = stage.slot(self), self.keys.axes[-1], self.bias
        work = (self.x.width, whole_vectors(keys)), (LANES, whole_vectors(keys)), (LANES, self.width + LANES)
        planes = (
            stage.once((bias, Attend), lambda: self._planes(stage, bias)) if bias else stage.array(1, 1, 1)
        )
        heads, rows, _ = planes.shape[-3:]
        strides = product(planes.shape[-3:]), rows * keys * (heads != 1), keys * (rows != 1)
        given = map(stage.value, (self.x, self.keys, self.values))
        stage.call(
            "attend", out, *given, *(stage.array(*shape).base for shape in work),
            np.zeros(PANEL), product(shared), queries, keys, self.heads, self.nan_is_zero, planes.base,
            bias is not None, *strides,
        )  # fmt: skip
        return out
