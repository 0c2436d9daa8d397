"""A second way to run a small network, for many objects: they lie across the lanes from input to output.

A node's value is then a matrix with a row for each of its columns. `nn_core.kernels.across` has the kernels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from nn_core import ops
from nn_core.encoding import ACROSS_TILE, LANES, Operator, whole_vectors
from nn_core.ops.sizes import OBJECTS, Dim
from nn_core.ops.stage import Port, Stage
from nn_core.ops.views import Slot, View

# In multiply-adds for an object: a neuron's bias and activation, and a column of the results. After a ReLU, a
# wide layer in rows does this share of its work.
_FINISHING, _WRITING, _NOT_SKIPPED = 8, 48, 0.85
# Larger layers leave the first-level cache.
_MOST_WEIGHTS, _MOST_COLUMNS = 4096, 128
_OPERATIONS = (
    "Activate", "Arithmetic", "Concat", "Constant", "Dense", "Input", "Route", "Select", "Softmax",
    "SquaredDistance", "TensorInput", "Transform", "UnitArea",
)  # fmt: skip


def spare_lanes(results: list[ops.Node]) -> int | None:
    """How many of a tile's objects may be missing for this way to be the faster; None if it never is."""
    nodes = ops.ordered(results, lambda node: node.operands)
    layers = [node for node in nodes if isinstance(node, ops.Dense)]
    if not (
        all(type(node).__name__ in _OPERATIONS and not (node.steps or node.axes) for node in nodes)
        and all(node.kind.dtype == "float32" for node in nodes if isinstance(node, ops.TensorInput))
        and all(node.width <= _MOST_COLUMNS for node in nodes)
        and all(layer.weights.size <= _MOST_WEIGHTS for layer in layers)
    ):
        return None
    in_rows, across = 0.0, _WRITING * sum(node.width for node in results)
    for layer in layers:
        neuron = layer.x.width + _FINISHING
        skips = layer.x.has_many_zeros and layer.width > 2 * LANES
        in_rows += neuron * whole_vectors(layer.width) * (_NOT_SKIPPED if skips else 1)
        across += neuron * layer.width
    return int(ACROSS_TILE * (1 - across / in_rows)) if across < in_rows else None


def block_size(results: list[ops.Node]) -> int:
    """Whole tiles of objects: as many as keep a layer's values in the first-level cache, or one."""
    widest = max(node.width for node in ops.ordered(results, lambda node: node.operands))
    return ACROSS_TILE * (4 if widest <= 16 else 2 if widest <= 32 else 1)


@dataclass
class Across:
    """Adds the kernel calls to a stage whose blocks have up to ``block`` objects."""

    stage: Stage
    block: int

    def write(self, port: Port, result: ops.Node) -> None:
        stage = self.stage
        for node in ops.ordered([result], lambda n: () if n in stage.known else n.operands):
            if node not in stage.known:
                stage.known[node] = self._lower(node)
        stage.call("write_across", port, self._matrix(result), stage.members)

    def _slot(self, node: ops.Node, over: Slot | None = None) -> Slot:
        return Slot(self.block, (node.width,), whole_vectors(node.width), over)

    def _view(self, value: Slot | View) -> View:
        return value.view.cut(-1, 0, OBJECTS.size)

    def _matrix(self, node: ops.Node) -> Slot:
        value = self.stage.known[node]
        if isinstance(value, Slot):
            return value
        copy: Slot = self.stage.once((node, Slot), lambda: self._joined(node, [value]))
        return copy

    def _joined(self, node: ops.Node, parts: Iterable[Slot | View]) -> Slot:
        out = self._slot(node)
        first: Dim = 0
        for part in map(self._view, parts):
            self.stage.call("copy_view", self._view(out).cut(0, first, part.shape[0]), part)
            first += part.shape[0]
        return out

    def _lower(self, node: ops.Node) -> Slot | View:
        stage, out, lanes = self.stage, self._slot(node), Slot(LANES, (LANES,))
        match node:
            case ops.Constant():
                return View(node.values, (node.width, self.block), (1, 0))
            case ops.Select():
                runs = [
                    [column for _, column in run]
                    for _, run in groupby(enumerate(node.columns), lambda pair: pair[1] - pair[0])
                ]
                parts = [stage.known[node.x].view.cut(0, run[0], len(run)) for run in runs]
                return self._joined(node, parts) if len(parts) > 1 else parts[0]
            case ops.Concat():
                return self._joined(node, (stage.known[part] for part in node.parts))
            case ops.Input() | ops.Route():
                source = stage.buffer(node) if isinstance(node, ops.Input) else stage.routed(node)
                stage.call("read_across", out, source, stage.members, Slot(node.width, (self.block,)))
            case ops.Arithmetic():
                views = (self._view(value) for value in (out, stage.known[node.a], stage.known[node.b]))
                stage.call("arithmetic", *views, Operator[node.operator.upper()])
            case ops.Activate():
                stage.call("activate", out, self._matrix(node.x), node.activation.alpha, node.activation.code)
            case ops.Dense():
                neurons, function = np.c_[node.bias, node.weights.T], node.activation
                x = self._matrix(node.x)
                stage.call("dense_across", out, x, stage.members, neurons, function.alpha, function.code)
            case ops.Transform():
                recipes = np.c_[[column.source for column in node.columns], node.recipes().T]
                stage.call("transform_across", out, self._matrix(node.x), stage.members, recipes)
            case ops.Softmax():
                stage.call("softmax_across", out, self._matrix(node.x), stage.members, lanes)
            case ops.UnitArea():
                out = self._slot(node, over=(x := self._matrix(node.x)))
                stage.call("unit_area_across", out, x, stage.members, lanes)
            case ops.SquaredDistance():
                a, b = self._matrix(node.a), self._matrix(node.b)
                stage.call("squared_distance_across", out, a, b, stage.members, lanes)
        return out
