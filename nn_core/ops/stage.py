"""What operations write their kernel calls with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nn_core.encoding import LANES, PANEL, whole_vectors
from nn_core.ops.node import Array, Node, Source, ordered
from nn_core.ops.sizes import Dim, Length, never_negative, product, quotient
from nn_core.ops.views import Slot, View, in_step, longest_inside

# The most steps that a block has room for, in each sequence, and the longest that a free axis may be.
CAPACITY = Length("the capacity")


class Port(NamedTuple):
    """An array that outlives a block: the caller's ``input`` or ``output`` of this number, or a ``route``'s.

    ``size`` is the bytes of an object's value or of a step, and ``limit`` the most steps that are used.
    """

    kind: str
    number: int
    size: Dim
    limit: int = 0


@dataclass
class Stage:
    """The kernel calls that serve one list of objects. Operations add theirs in ``lower``."""

    inputs: Sequence[Source]  # The caller's, and then the selections of their steps.
    route_port: Callable[[Any, int], Port]
    served: int
    objects: Dim  # How many a block has.
    calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list)
    known: dict[object, Any] = field(default_factory=dict)

    members = lists = 0  # Arguments that the interpreter supplies.

    def call(self, kernel: str, *arguments: Any) -> None:
        self.calls.append((kernel, arguments))

    def once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]

    def lowered(self, node: Node) -> Slot | View:
        """A node's value, wherever it lies."""
        for needed in ordered([node], lambda n: () if n in self.known else n.operands):
            if needed not in self.known:
                for axis in needed.axes:
                    self.require(axis)
                operands = [self.view(n) if needed.takes_views else self.value(n) for n in needed.operands]
                self.known[needed] = needed.lower(self, operands)
        found: Slot | View = self.known[node]
        return found

    def view(self, node: Node) -> View:
        return self.lowered(node).view

    def value(self, node: Node) -> Slot:
        """A node's value as a matrix. A view is copied into one."""
        found = self.lowered(node)
        if isinstance(found, Slot):
            return found
        slot: Slot = self.once((node, Slot), lambda: found.as_slot() or self.copied(found, self.slot(node)))
        return slot

    def copy(self, to: Slot | View, source: View) -> None:
        self.call("copy_view", *longest_inside(in_step([to.view, source])))

    def copied(self, source: View, to: Slot) -> Slot:
        self.place(to, 0, source, to.width)
        return to

    def place(self, to: Slot, first: int, source: View, width: int) -> None:
        """Copy into some columns of a slot. Few rows are done sooner by the simpler instruction."""
        columns = source.columns()
        if (
            columns
            and len(to.rows) == 1
            and columns[0].rows == to.rows
            and source.shape[-1] == width <= PANEL
        ):
            self.move(to, np.arange(width) + first, columns[0], np.arange(width) + columns[1])
        else:
            self.copy(to.view.cut(-1, first, width), source)

    def move(self, to: Slot, targets: Array, x: Slot, sources: Array) -> None:
        """Copy any columns to any others."""
        vectors, which = np.unique(np.c_[targets, sources] // LANES, axis=0, return_inverse=True)
        lanes = np.full((len(vectors), LANES), -1)
        lanes[which.ravel(), targets % LANES] = sources % LANES
        self.call("move_columns", to, x, vectors * LANES, lanes, len(vectors))

    @contextmanager
    def loop(self, counter: Length, step: int, result: Slot) -> Iterator[None]:
        """Repeat the calls within, at least once, while a counter that starts at 0 is below its bound."""
        self.call("begin_loop", counter, result)
        yield
        self.call("end_loop", counter, step, counter.operands[0], 0)

    def require(self, size: Dim) -> None:
        """Stop the call unless this size is at least 0."""
        if not never_negative(size):
            self.once(("required", size), lambda: self.call("require", size))

    def rows(self, node: Node) -> tuple[Dim, ...]:
        if node.steps:
            self.layout(node)
            return (steps_of(self.inputs.index(node.steps)).size,)
        return self.objects, *node.axes

    def slot(self, node: Node, over: Slot | None = None) -> Slot:
        """Room for a node's value. ``over`` is an operand of the same shape that the kernel may overwrite."""
        return Slot(node.width, self.rows(node), over=over)

    def work(self, width: int) -> Slot:
        """A row for each object, and room for as many as the block can have objects or steps."""
        return Slot(width, room=CAPACITY.size)

    def array(self, *shape: Dim) -> View:
        """Room for floats without padding."""
        return View.packed(Slot(LANES, (quotient(product(shape) + (LANES - 1), LANES),)), shape)

    def panels(self, weights: Array, bias: Array | None = None) -> Array:
        """Cut a layer into panels of at most ``PANEL`` neurons, each with its bias row first."""
        inputs, neurons = weights.shape
        table = np.zeros((1 + inputs, whole_vectors(neurons)), np.float32)
        table[0, :neurons] = 0 if bias is None else bias
        table[1:, :neurons] = weights
        return np.concatenate(np.split(table, range(PANEL, neurons, PANEL), axis=1), axis=None)

    def buffer(self, node: Source, size: Dim = 0) -> Port:
        limit = node.most_steps if node.steps else 0
        return Port("input", self.inputs.index(node), size or 4 * node.width, limit)

    def layout(self, node: Node) -> int:
        """Where the steps of a sequence node lie."""
        number = self.inputs.index(source := node.sequence_input)
        self.once(("layout", number), lambda: source.arrange(self, number))
        return number

    def routed(self, route: Node) -> Port:
        """The buffer that holds a route's results for this stage's objects."""
        return self.route_port(route, self.served)

    def write(self, port: Port, node: Node) -> None:
        written = Length(f"the rows written to {port.kind} {port.number}")
        if node.steps:
            self.call("write_steps", port, self.value(node), self.layout(node), self.members, written)
        elif node.axes:
            self.call("append_rows", port, self.value(node), written)
        else:
            view = self.view(node)
            self.call("write_rows", port, view if view.strides[-1] == 1 else self.value(node), self.members)


def steps_of(number: int) -> Length:
    """How many steps the block has in the sequence input of this number."""
    return Length(f"the steps of input {number}")
