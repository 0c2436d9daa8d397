"""What operations compute their float64 reference with."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from nn_core.ops.node import Array, Node, Source, ordered
from nn_core.ragged import Ragged


@dataclass(frozen=True)
class Evaluation:
    """Some objects' inputs, and the values of the nodes computed so far."""

    inputs: dict[Source, Array | Ragged]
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

    def rows(self, node: Source) -> Array:
        """An input as given."""
        return np.asarray(self.inputs[node])

    def _ragged(self, node: Node) -> Ragged:
        data = self.inputs[node.sequence_input]
        assert isinstance(data, Ragged)
        return data

    def sequences(self, node: Source) -> list[Array]:
        """Each object's steps as given."""
        data = self._ragged(node)
        return [data.values[start:stop] for start, stop in zip(data.offsets, data.offsets[1:], strict=False)]

    def lengths(self, node: Node) -> Array:
        """How many rows each object has in the value of a sequence node."""
        return node.sequence_input.kept(self._ragged(node).counts)

    def split(self, node: Node, rows: Array) -> list[Array]:
        """Each object's share of rows that follow the steps of a node."""
        return np.split(rows, np.cumsum(self.lengths(node)))[:-1]
