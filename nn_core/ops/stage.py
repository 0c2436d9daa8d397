"""What operations write their kernel calls with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nn_core.encoding import LANES, PANEL
from nn_core.ops.node import Array, Node, Source, ordered


@dataclass(frozen=True, eq=False)
class Slot:
    """A matrix in scratch space. Its rows follow the sequence input of this number, or the objects if -1."""

    width: int
    sequence: int = -1

    @property
    def stride(self) -> int:
        return self.width + -self.width % LANES


@dataclass
class Stage:
    """The kernel calls that serve one list of objects. Operations add theirs in ``lower``."""

    inputs: Sequence[Source]  # In the order of their buffers.
    route_buffer: Callable[[Any, int], int]
    served: int
    calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list)
    slots: dict[Node, Slot] = field(default_factory=dict)
    arranged: set[int] = field(default_factory=set)

    members = lists = 0  # Arguments that the interpreter supplies.

    def call(self, kernel: str, *arguments: Any) -> None:
        self.calls.append((kernel, arguments))

    def value(self, node: Node) -> Slot:
        for needed in ordered([node], lambda n: () if n in self.slots else n.operands):
            if needed not in self.slots:
                self.slots[needed] = needed.lower(self, [self.slots[n] for n in needed.operands])
        return self.slots[node]

    def slot(self, node: Node) -> Slot:
        """Room for a node's value."""
        return Slot(node.width, self.layout(node) if node.steps else -1)

    def work(self, width: int) -> Slot:
        """Room for as many rows of this width as the block has objects or steps."""
        return Slot(width)

    def panels(self, weights: Array, bias: Array | None = None) -> Array:
        """Cut a layer into panels of at most ``PANEL`` neurons, each with its bias row first."""
        inputs, neurons = weights.shape
        table = np.zeros((1 + inputs, neurons + -neurons % LANES), np.float32)
        table[0, :neurons] = 0 if bias is None else bias
        table[1:, :neurons] = weights
        return np.concatenate(
            [panel.ravel() for panel in np.split(table, range(PANEL, neurons, PANEL), axis=1)]
        )

    def buffer(self, node: Source) -> int:
        return self.inputs.index(node)

    def layout(self, node: Node) -> int:
        """Where the steps of a sequence node lie."""
        sequence = self.buffer(node.sequence_input)
        if sequence not in self.arranged:
            self.arranged.add(sequence)
            self.call("arrange", sequence, sequence, self.members)
        return sequence

    def routed(self, route: Node) -> int:
        """The buffer that holds a route's results for this stage's objects."""
        return self.route_buffer(route, self.served)

    def write(self, buffer: int, node: Node) -> None:
        if node.steps:
            self.call("write_steps", buffer, self.value(node), self.layout(node), self.members)
        else:
            self.call("write_rows", buffer, self.value(node), self.members)
