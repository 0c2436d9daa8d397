"""Operations that take indices, and those that find them. An index is a whole number in a float."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import LANES, Operator, Status
from nn_core.ops.axes import OnAxes, Slice, replaced
from nn_core.ops.columns import Constant
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.lanes import lines
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim, Length, product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


def _checked(batch: Evaluation, index: Array, size: int) -> Array:
    batch.require(((index >= -size) & (index < size)).all(), Status.BAD_INDEX)
    return index.astype(int)


@dataclass(frozen=True, eq=False, repr=False)
class Gather(OnAxes):
    """The rows of x at ``index`` along an axis, whose place the axes of the index take.

    An index with several columns gives their rows side by side, as a convolution needs them. A negative
    index counts from the end or, if there is a ``fill``, stands for a row of that value.
    """

    index: Node
    axis: int = 0
    fill: float | None = None

    @property
    def has_many_zeros(self) -> bool:
        return self.x.has_many_zeros

    def check(self) -> Shape:
        super().check()
        self.require(
            self.index.width == 1 or self.axis == len(self.x.axes) - 1, "patches are of the last axis"
        )
        return self.x.width * self.index.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return replaced(self.x.axes, self.axis, *self.index.axes)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        results = [np.empty(0)]
        for x, index in zip(batch.shaped(self.x), batch.shaped(self.index), strict=True):
            size = x.shape[self.axis]
            if self.fill is None:
                results.append(x.take(_checked(batch, index, size), self.axis))
                continue
            filled = np.insert(x, 0, self.fill, self.axis)
            results.append(filled.take(_checked(batch, np.maximum(index + 1, 0), size + 1), self.axis))
        return np.concatenate(results, axis=None).reshape(-1, self.width)

    def _table(self) -> Array | None:
        """A constant index into the last axis as integers that need no check, with -1 for the fill."""
        index, size = self.index, self.x.axes[self.axis]
        if isinstance(index, Slice) and (index.axis, index.step) == (0, 1):
            index = index.x
        if not (isinstance(index, Constant) and isinstance(size, int) and self.axis == len(self.x.axes) - 1):
            return None
        places = index.values if self.fill is None else np.maximum(index.values, -1)
        if not ((places >= -size) & (places < size)).all():
            return None
        return places.astype(int) % size if self.fill is None else np.floor(places).astype(int)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        (x, index), out = operands, stage.slot(self)
        if (table := self._table()) is not None:
            *outer, size = stage.rows(self.x)
            stage.call(
                "gather_fixed", out, stage.value(self.x), table, index.offset, product(outer), size,
                product(self.index.axes), self.index.width, np.full(self.x.width, self.fill or 0.0),
            )  # fmt: skip
            return out
        before, after = range(1 + self.axis), range(2 + self.axis, len(x.shape) - 1)
        # Views of the first float of each row that is copied.
        starts = out.view.cut(-1, 0, self.index.width, self.x.width)
        source = x.picked([*before, *(None for _ in self.index.axes), *after, None], starts.shape)
        own = range(1, len(index.shape) - 1)
        index = index.picked([0, *(None for _ in before[1:]), *own, *(None for _ in after), -1], starts.shape)
        along = x.shape[1 + self.axis], x.strides[1 + self.axis]
        views = (view.elements() for view in (starts, source, index))
        stage.call("gather", *views, *along, self.x.width, self.fill is not None, self.fill or 0.0)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Scatter(OnAxes):
    """x, with ``updates`` put in order at ``index`` of its first axis, or combined there by an operator."""

    index: Node
    updates: Node
    operator: str | None = None

    def find_axes(self) -> tuple[Dim, ...]:
        self.require(self.operator in (None, "add", "multiply", "maximum", "minimum"), "unknown operator")
        self.require(self.x.axes and len(self.index.axes) == self.index.width == 1, "the index is no list")
        fits = self.updates.axes == (*self.index.axes, *self.x.axes[1:]) and self.updates.width == self.width
        self.require(fits, f"{self.updates} does not fit {self.x} and {self.index}")
        return self.x.axes

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        results = batch.shaped(self.x).copy()
        for x, index, updates in zip(results, *map(batch.shaped, (self.index, self.updates)), strict=True):
            for place, update in zip(_checked(batch, index[:, 0], len(x)), updates, strict=True):
                x[place] = getattr(np, self.operator)(x[place], update) if self.operator else update
        return results.reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        x, index, updates = operands
        out = stage.copied(x, stage.slot(self))
        starts, rest = updates.cut(-1, 0, 1), range(2, len(x.shape))
        to = out.view.cut(-1, 0, 1).picked([0, None, *rest], starts.shape)
        index = index.picked([0, 1, *(None for _ in rest)], starts.shape)
        stage.call(
            "scatter", starts, to, index, x.shape[1], out.view.strides[1], self.width, self.operator is None,
            Operator[(self.operator or "add").upper()],
        )  # fmt: skip
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Positions(OnAxes):
    """Where a list of single values is not 0. Their number is the new ``length``.

    With ``at_least``, the first of the other positions make up that number, and all do if there is none.
    """

    length: Length
    at_least: int = 0
    takes_views = False

    @property
    def counted(self) -> Length:
        return self.length

    def find_axes(self) -> tuple[Dim, ...]:
        self.require(len(self.x.axes) == self.x.width == 1, "its source is no list")
        self.require(
            (self.length.rule, self.length.operands) == ("counted", self.x.axes), "its length is wrong"
        )
        return (self.length.size,)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        chosen = operands[0][:, 0] != 0
        missing = self.at_least - chosen.sum() if chosen.any() or not self.at_least else len(chosen)
        chosen[np.flatnonzero(~chosen)[: max(missing, 0)]] = True
        batch.free[self.length] = int(chosen.sum())
        return np.flatnonzero(chosen).astype(float)[:, None]

    def lower(self, stage: Stage, operands: list[Slot]) -> View:
        out = stage.array(1, self.x.axes[0], 1)
        stage.call("positions", out.base, self.length, operands[0], self.at_least)
        return out.cut(1, 0, self.length.size)


@dataclass(frozen=True, eq=False, repr=False)
class TopK(OnAxes):
    """For each column, the ``k`` largest or smallest values along the last axis in order, or their places.

    Equal values keep their order.
    """

    k: Dim
    largest: bool = True
    indices: bool = True

    def find_axes(self) -> tuple[Dim, ...]:
        self.require(self.x.axes, "its source has no axes")
        return *self.x.axes[:-1], self.k

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        batch.size(self.x.axes[-1] - self.k)
        x = batch.shaped(self.x)
        order = np.argsort(-x if self.largest else x, axis=-2, kind="stable")[..., : batch.size(self.k), :]
        return (order.astype(float) if self.indices else np.take_along_axis(x, order, -2)).reshape(
            -1, self.width
        )

    def lower(self, stage: Stage, operands: list[View]) -> View:
        both: list[View] = stage.once((TopK, self.x, self.k, self.largest), lambda: self._both(stage))
        return both[self.indices]

    def _both(self, stage: Stage) -> list[View]:
        """The values and the places. Each lane searches one column or, if there is only one, one group."""
        stage.require(self.x.axes[-1] - self.k)
        size, rank, across = self.x.axes[-1], len(self.axes), self.width == 1
        order = [*range(rank - 1), rank, rank - 1] if across else range(rank + 2)
        given = stage.view(self.x).picked(order)
        *outer, _, columns = given.shape
        x, *found = (lines(stage, *outer, rows, columns) for rows in (size, self.k, self.k))
        stage.copy(x, given)
        sign = -1.0 if self.largest else 1.0
        stage.call(
            "top_k", *(each.base for each in (*found, x)), product(outer), size, self.k, x.strides[-2], sign
        )
        return [each.picked(order).elements() if across else each for each in found]


@dataclass(frozen=True, eq=False, repr=False)
class Nearest(OnAxes):
    """For each row along the last axis, the places of the ``k`` nearest ones, the nearest first.

    The distance is Euclidean, over the columns. A row is among its own neighbours. Ties keep their order.
    """

    k: int
    takes_views = False

    def check(self) -> Shape:
        super().check()
        self.require(self.x.axes, "its source has no axes")
        return 1, None

    def find_axes(self) -> tuple[Dim, ...]:
        return *self.x.axes, self.k

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        batch.size(self.x.axes[-1] - self.k)
        x = batch.shaped(self.x)
        distances = np.square(x[..., :, None, :] - x[..., None, :, :]).sum(axis=-1)
        return np.argsort(distances, axis=-1, kind="stable")[..., : self.k].astype(float).reshape(-1, 1)

    def lower(self, stage: Stage, operands: list[Slot]) -> View:
        *groups, points = stage.rows(self.x)
        stage.require(points - self.k)
        out = lines(stage, *groups, self.k, points)
        work = stage.array(self.x.width, LANES), stage.array(self.k, LANES)
        stage.call("nearest", out.base, operands[0], *(w.base for w in work), product(groups), points, self.k)
        return out.picked([*range(len(groups)), -1, -2]).elements()
