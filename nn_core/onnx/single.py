"""The short way through an ONNX file, for one object that has a step in each sequence.

onnxruntime spends about as long on any small node as on a small layer, so what counts is their number. One
object needs no padding and no masks, and a route is a plain ``If``.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nn_core import ops
from nn_core.ops.arithmetic import Where
from nn_core.ops.scope import Scope
from nn_core.runtime.model import Model

# Each branch nests one deeper, and protobuf reads only so deep.
_MOST_BRANCHES = 16
# Their ONNX form does not mind what the axes before the columns are.
_ROW_BY_ROW = (
    ops.Activate, ops.Arithmetic, ops.Concat, ops.Dense, ops.LayerNorm, ops.Select, ops.Softmax,
    ops.SquaredDistance, ops.Sum, ops.Transform, ops.UnitArea, Where,
)  # fmt: skip


def has_short_way(model: Model) -> bool:
    """Whether there is something to leave out, and the routes are few enough."""
    if model.selections or any(node.axes for node in model.nodes):
        return False
    branches = sum(len(node.categories()) for node in model.nodes if isinstance(node, ops.Route))
    return bool(branches or any(node.steps for node in model.nodes)) and branches <= _MOST_BRANCHES


def is_single(scope: Scope, model: Model) -> str:
    """Whether a call can take the short way."""
    op, ints = scope.op, scope.ints
    lengths = [node.lengths_name for node in model.inputs.values() if node.sequence]
    if not lengths:
        return op("Equal", op("Shape", scope.anchor.name, end=1), ints(1))
    # An object counts 1 or, if one of its sequences is empty, 2.
    counts = op("Gather", ints([2, 1]), op("Min", *lengths, ints(1)))
    return op("Equal", op("ReduceSum", counts), ints(1))


@dataclass
class Single(Scope):
    """A scope in which a node's value has shape (1, width) or (steps, width)."""

    pads: ClassVar[bool] = False

    def last_axis(self, node: ops.Node) -> int:
        return 1

    def shape_of_rows(self, width: int) -> str:
        return self.ints([1, width])

    def batched(self, node: ops.Node, value: str) -> str:
        """A node's value as a batch of one has it."""
        return self.op("Unsqueeze", value, self.ints([0])) if node.steps else value

    def write(self, node: ops.Node, operands: list[str]) -> str:
        op, ints = self.op, self.ints
        match node:
            case ops.Input(sequence=True):
                return self._steps(node)
            case ops.Route():
                return self._route(node, list(node.categories().items()))
            case ops.Recurrent():
                return self._recurrent(node, *operands)
            case ops.Pool():
                return self._pool(node, *operands)
            case ops.Repeat():
                size = self._once(
                    ("size", node.steps), lambda: op("Concat", self.lengths(node), ints([1]), axis=0)
                )
                return op("Expand", operands[0], size)
        if isinstance(node, _ROW_BY_ROW):
            return node.onnx(self, operands)
        result = node.onnx(self, list(map(self.batched, node.operands, operands)))
        return op("Squeeze", result, ints([0])) if node.steps else result

    def _steps(self, node: ops.Input) -> str:
        op, ints = self.op, self.ints
        x = op("Squeeze", node.name, ints([0]))
        if node.sort_by is None:
            return op("Slice", x, ints([0]), self.lengths(node))
        key = op("Slice", op("Gather", x, ints(node.key), axis=1), ints([0]), node.lengths_name)
        key = op("Where", op("IsNaN", key), self.floats(np.inf), key)
        return op("Gather", x, self.several(2, "TopK", key, self.lengths(node))[1])

    def _route(self, route: ops.Route, branches: list[tuple[ops.Node, list[int]]]) -> str:
        """Try the last branch, and otherwise the rest."""
        if not branches:
            return self.floats(np.full((1, route.width), np.nan))
        *rest, (branch, categories) = branches
        chosen = route.matches(self, self.value(route.selector), categories)
        then, otherwise = (replace(self, nodes=[], constants={}, known=dict(self.known)) for _ in range(2))
        graphs = then.graph([then.value(branch)]), otherwise.graph([otherwise._route(route, rest)])
        return self.either(chosen, *graphs)[0]

    def _recurrent(self, node: ops.Recurrent, x: str) -> str:
        """All states, with NaN from a broken step on. The next layer of a stack takes them without that."""
        op, ints = self.op, self.ints
        below = self.known.get(("states", node.x))
        steps = op("Squeeze", below, ints([1])) if below else op("Unsqueeze", x, ints([1]))
        states, self.known["last", node] = node.onnx_layer(self, steps, "")
        self.known["states", node], self.known["fed", node] = states, self.known.get(("fed", node.x), x)
        broken = op("CumSum", self.nan_or_zero(self.known["fed", node], [1]), ints(0))
        return op("Add", op("Reshape", states, ints([-1, node.width])), broken)

    def _pool(self, node: ops.Pool, x: str) -> str:
        op, ints = self.op, self.ints
        if node.how == "last" and isinstance(node.x, ops.Recurrent):
            last = op("Squeeze", self.known["last", node.x], ints([0]))
            return op("Add", last, self.nan_or_zero(self.known["fed", node.x], [0, 1]))
        if node.how == "last":
            return op("Gather", x, ints([-1]))
        if node.how == "max":
            return self.keep_nan(op("ReduceMax", x, axes=[0]), x, axis=0)
        return op("ReduceSum", x, ints([0])) if node.how == "sum" else op("ReduceMean", x, axes=[0])
