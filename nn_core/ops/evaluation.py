"""What operations compute their float64 reference with."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.ops.node import Array, Node, Source, ordered
from nn_core.ops.sizes import Dim, Length, value_of
from nn_core.ragged import Ragged


@dataclass(frozen=True)
class Evaluation:
    """Some objects' inputs, and the values of the nodes computed so far."""

    inputs: dict[Source, Array | Ragged]
    known: dict[Node, Array] = field(default_factory=dict)
    free: dict[Length, int] = field(default_factory=dict)  # With free axes, there is only one object.

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def value(self, node: Node) -> Array:
        for needed in ordered([node], lambda n: () if n in self.known else n.operands):
            if needed not in self.known:
                self.known[needed] = needed.reference(self, [self.known[n] for n in needed.operands])
        return self.known[node]

    def number(self, dim: Dim) -> int:
        return value_of(dim, self.free)

    def size(self, dim: Dim) -> int:
        self.require((size := self.number(dim)) >= 0, Status.BAD_SHAPE)
        return size

    def shape(self, node: Node) -> tuple[int, ...]:
        return len(self), *map(self.size, node.axes), node.width

    def shaped(self, node: Node) -> Array:
        """A node's value as an array of shape (objects, *axes, width)."""
        return self.value(node).reshape(self.shape(node))

    def require(self, condition: object, otherwise: Status) -> None:
        if not condition:
            raise InputError(otherwise.message)

    def subset(self, chosen: Array) -> Evaluation:
        return Evaluation({node: data[chosen] for node, data in self.inputs.items()}, free=self.free)

    def rows(self, node: Source) -> Array:
        """An input as given."""
        return np.asarray(self.inputs[node])

    def ragged(self, node: Source) -> Ragged:
        """A sequence input as given."""
        data = self.inputs[node]
        assert isinstance(data, Ragged)
        return data

    def sequences(self, node: Source) -> list[Array]:
        """Each object's steps as given."""
        data = self.ragged(node)
        return [data.values[start:stop] for start, stop in zip(data.offsets, data.offsets[1:], strict=False)]

    def lengths(self, node: Node) -> Array:
        """How many rows each object has in the value of a sequence node."""
        return node.sequence_input.lengths(self)

    def split(self, node: Node, rows: Array) -> list[Array]:
        """Each object's share of rows that follow the steps of a node."""
        return np.split(rows, np.cumsum(self.lengths(node)))[:-1]
