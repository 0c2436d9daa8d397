"""The float64 reference: runs each operation's plain NumPy definition."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.inputs import Input
from nn_core.ops.node import Array, Node, ordered
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data, gather

if TYPE_CHECKING:
    from nn_core.runtime.model import Model, Results


@dataclass(frozen=True)
class Evaluation:
    """Some objects' inputs, and the values of the nodes computed so far."""

    inputs: dict[Input, Array | Ragged]
    known: dict[Node, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def value(self, node: Node) -> Array:
        for needed in ordered([node], lambda n: () if n in self.known else n.operands):
            if needed not in self.known:
                self.known[needed] = needed.reference(self, [self.known[n] for n in needed.operands])
        return self.known[node]

    def subset(self, chosen: Array) -> Evaluation:
        return Evaluation({node: data[chosen] for node, data in self.inputs.items()})

    def rows(self, node: Input) -> Array:
        """An input as given."""
        return np.asarray(self.inputs[node])

    def _ragged(self, node: Node) -> Ragged:
        data = self.inputs[node.sequence_input]
        assert isinstance(data, Ragged)
        return data

    def sequences(self, node: Input) -> list[Array]:
        """Each object's steps as given."""
        data = self._ragged(node)
        return [data.values[start:stop] for start, stop in zip(data.offsets, data.offsets[1:], strict=False)]

    def lengths(self, node: Node) -> Array:
        """How many rows each object has in the value of a sequence node."""
        return node.sequence_input.kept(self._ragged(node).counts)

    def split(self, node: Node, rows: Array) -> list[Array]:
        """Each object's share of rows that follow the steps of a node."""
        return np.split(rows, np.cumsum(self.lengths(node)))[:-1]


def reference(model: Model, inputs: Data) -> Results:
    """What ``model(inputs)`` computes, in float64 and with none of the kernels' code."""
    nodes = list(model.inputs.values())
    batch = Evaluation(dict(zip(nodes, gather(nodes, inputs, np.float64), strict=True)))
    results: Results = {}
    with np.errstate(all="ignore"):
        for name, output in model.outputs.items():
            value = np.array(batch.value(output.node))
            results[name] = (
                Ragged(value, offsets_of(batch.lengths(output.node))) if output.node.steps else value
            )
    return results
