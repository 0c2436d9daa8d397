"""A part of the graph that runs again and again, each time on the state that the last turn left."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape, ordered
from nn_core.ops.sizes import Dim, Length, lengths_in, sizes_among
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


@dataclass(frozen=True, eq=False, repr=False)
class Carried(Node):
    """Within a `Loop`, the row of so many ``columns`` with which a ``turn`` starts."""

    turn: Length
    columns: int

    def check(self) -> Shape:
        return self.columns, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        raise AssertionError("its loop gives its value")

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        raise AssertionError("its loop gives its value")


@dataclass(frozen=True, eq=False, repr=False)
class Loop(Node):
    """The row ``body`` for each ``turn``, whose operand is their number. There must be at least one.

    Its first columns are `Carried` into the next turn, and ``initial`` into the first.
    """

    initial: Node
    body: Node
    turn: Length
    takes_views = True

    @property
    def counted(self) -> Length:
        return self.turn

    @cached_property
    def inside(self) -> list[Node]:
        """The nodes that differ from turn to turn."""
        found: dict[Node, None] = {}
        for node in ordered([self.body]):
            counts = self.turn in lengths_in(sizes_among([node.axes, *node.arguments().values()]))
            is_carried = isinstance(node, Carried) and node.turn == self.turn
            if counts or is_carried or any(source in found for source in node.sources):
                found[node] = None
        return list(found)

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        inside, read = set(self.inside), (source for node in self.inside for source in node.sources)
        return tuple(node for node in dict.fromkeys([self.initial, *read, self.body]) if node not in inside)

    def _carrying(self, state: Any) -> dict[Node, Any]:
        return {node: state for node in self.inside if isinstance(node, Carried)}

    def check(self) -> Shape:
        are_rows = not (self.initial.axes or self.body.axes) and self.initial.width <= self.body.width
        self.require(are_rows and self.turn.rule == "counted", "its state is no row")
        return self.body.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.turn.operands[:1]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        rows = [operands[0]]
        for turn in range(batch.size(self.axes[0] - 1) + 1):
            known = batch.known | self._carrying(rows[-1][:, : self.initial.width])
            rows.append(Evaluation(batch.inputs, known, batch.free | {self.turn: turn}).value(self.body))
        return np.stack(rows[1:], 1).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        stage.require(self.axes[0] - 1)
        out, state = stage.slot(self), stage.copied(operands[0], stage.slot(self.initial))
        stage.known.update(self._carrying(state).items())
        with stage.loop(self.turn, 1, out):
            row = out.view.cut(1, self.turn.size, 1).picked([0, 2])
            stage.copy(row, stage.view(self.body))
            stage.copied(row.cut(-1, 0, state.width), state)
        return out
