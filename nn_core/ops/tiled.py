"""A part of the graph that runs on a few rows at a time, so that its values stay in cache."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape, ordered
from nn_core.ops.sizes import Dim, Length, least, lengths_in, sizes_among
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


def tile_length(start: Length, rows: int) -> Dim:
    return least(rows, start.operands[0] - start.size)


@dataclass(frozen=True, eq=False, repr=False)
class Tiled(Node):
    """``body`` for each ``start`` that is a multiple of ``rows``, joined along the first axis.

    The operand of ``start`` is the length of that axis. The body's own is `tile_length`.
    """

    body: Node
    start: Length
    rows: int
    takes_views = True

    @property
    def has_many_zeros(self) -> bool:
        return self.body.has_many_zeros

    @property
    def counted(self) -> Length:
        return self.start

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        """What the body reads that is the same for every tile."""
        inside: set[Node] = set()
        for node in ordered([self.body]):
            own = sizes_among([node.axes, *node.arguments().values()])
            if self.start in lengths_in(own) or not inside.isdisjoint(node.sources):
                inside.add(node)
        return tuple(
            dict.fromkeys(
                s for n in ordered([self.body]) if n in inside for s in n.sources if s not in inside
            )
        )

    def check(self) -> Shape:
        fits = (
            self.rows > 0
            and self.start.rule == "counted"
            and self.body.axes[:1] == (tile_length(self.start, self.rows),)
        )
        self.require(fits, "its body is not a tile")
        return self.body.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.start.operands[0], *self.body.axes[1:]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        starts = range(0, batch.size(self.axes[0]), self.rows)
        tiles = (
            Evaluation(batch.inputs, dict(batch.known), batch.free | {self.start: start}) for start in starts
        )
        return np.vstack([np.empty((0, self.width)), *(tile.value(self.body) for tile in tiles)])

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        out = stage.slot(self)
        with stage.loop(self.start, self.rows, out):
            stage.copy(out.view.cut(1, self.start.size, self.body.axes[0]), stage.view(self.body))
        return out
