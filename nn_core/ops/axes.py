"""Operations that move values along and among an object's axes. Most are views, and cost nothing."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import MAX_INTEGER, Status
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim, product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


def replaced(axes: tuple[Dim, ...], axis: int, *sizes: Dim) -> tuple[Dim, ...]:
    return (*axes[:axis], *sizes, *axes[axis + 1 :])


@dataclass(frozen=True, eq=False, repr=False)
class OnAxes(Node):
    """The base of the operations on a node with axes. By default they keep its width and its axes."""

    x: Node
    takes_views = True

    def check(self) -> Shape:
        self.require(not any(source.steps for source in self.sources), "it takes no steps")
        if hasattr(self, "axis"):
            self.require(0 <= self.axis < len(self.x.axes), f"its source has no axis {self.axis}")
        return self.x.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.x.axes


@dataclass(frozen=True, eq=False, repr=False)
class Spread(OnAxes):
    """Transposes and broadcasts. For each axis of ``shape``, ``origins`` has that of x, or None."""

    shape: tuple[Dim, ...]
    origins: tuple[int | None, ...]

    def find_axes(self) -> tuple[Dim, ...]:
        kept = {axis: size for axis, size in zip(self.origins, self.shape, strict=True) if axis is not None}
        once = len(kept) == len(self.origins) - self.origins.count(None)
        self.require(once and kept == dict(enumerate(self.x.axes)), f"{self.x} does not fit {self.shape}")
        return self.shape

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x = batch.shaped(self.x).transpose(0, *(1 + axis for axis in self.origins if axis is not None), -1)
        added = tuple(1 + place for place, axis in enumerate(self.origins) if axis is None)
        return np.broadcast_to(np.expand_dims(x, added), batch.shape(self)).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> View:
        axes = [0, *(None if axis is None else 1 + axis for axis in self.origins), -1]
        return operands[0].picked(axes, stage.rows(self))


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(OnAxes):
    """The same rows in the same order, under other axes."""

    shape: tuple[Dim, ...]

    @property
    def has_many_zeros(self) -> bool:
        return self.x.has_many_zeros

    def find_axes(self) -> tuple[Dim, ...]:
        self.require(product(self.shape) == product(self.x.axes), f"{self.x} does not fit {self.shape}")
        return self.shape

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return operands[0]

    def lower(self, stage: Stage, operands: list[View]) -> View:
        flat = operands[0].merged(1, 1 + len(self.x.axes))
        return flat.split(1, self.shape) if flat else stage.value(self.x).under(stage.rows(self))


@dataclass(frozen=True, eq=False, repr=False)
class Rearrange(OnAxes):
    """Moves axes into the columns and out of them.

    The columns of x are split into axes of the sizes ``columns``. All axes are then put in ``order``, and
    those after the first ``rank`` become the new columns.
    """

    columns: tuple[int, ...]
    order: tuple[int, ...]
    rank: int

    @property
    def has_many_zeros(self) -> bool:
        return self.x.has_many_zeros

    def _arranged(self) -> tuple[Dim, ...]:
        sizes = (*self.x.axes, *self.columns)
        fits = product(self.columns) == self.x.width and sorted(self.order) == list(range(len(sizes)))
        self.require(fits, f"{self.x} does not fit {self.columns} and {self.order}")
        return tuple(sizes[axis] for axis in self.order)

    def check(self) -> Shape:
        super().check()
        width = product(self._arranged()[self.rank :])
        self.require(isinstance(width, int), "the number of columns must be fixed")
        assert isinstance(width, int)
        return width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self._arranged()[: self.rank]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x = operands[0].reshape(*batch.shape(self.x)[:-1], *self.columns)
        return x.transpose(0, *(1 + axis for axis in self.order)).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        source = operands[0].split(-1, self.columns).picked([0, *(1 + axis for axis in self.order)])
        flat = source.merged(1 + self.rank, len(source.shape))
        if flat and (flat.strides[-1] == 1 or self.width == 1):
            return flat
        out = stage.slot(self)
        stage.copy(out.view.split(-1, source.shape[1 + self.rank :]), source)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Slice(OnAxes):
    """``size`` rows of an axis, from ``start`` and ``step`` apart."""

    axis: int
    start: Dim
    size: Dim
    step: int = 1

    def _margins(self) -> tuple[Dim, Dim]:
        """How far it stays from both ends of the axis."""
        low, high = (self.start, self.start + (self.size - 1) * self.step)[:: 1 if self.step > 0 else -1]
        return low, self.x.axes[self.axis] - 1 - high

    def find_axes(self) -> tuple[Dim, ...]:
        inside = all(not isinstance(margin, int) or margin >= 0 for margin in self._margins())
        self.require(self.step and inside, f"it leaves axis {self.axis} of {self.x}")
        return replaced(self.x.axes, self.axis, self.size)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        for margin in self._margins():
            batch.size(margin)
        rows = batch.size(self.start) + self.step * np.arange(batch.size(self.size))
        return batch.shaped(self.x).take(rows, 1 + self.axis).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> View:
        for margin in self._margins():
            stage.require(margin)
        return operands[0].cut(1 + self.axis, self.start, self.size, self.step)


@dataclass(frozen=True, eq=False, repr=False)
class Join(Node):
    """Several nodes, one after another along an axis."""

    parts: tuple[Node, ...]
    axis: int
    takes_views = True

    def check(self) -> Shape:
        self.require(all(0 <= self.axis < len(part.axes) for part in self.parts), "a part lacks the axis")
        shapes = {(part.width, replaced(part.axes, self.axis)) for part in self.parts}
        self.require(len(shapes) == 1, f"{self.parts} differ in more than axis {self.axis}")
        return self.parts[0].width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return replaced(self.parts[0].axes, self.axis, sum(part.axes[self.axis] for part in self.parts))

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.concatenate([batch.shaped(part) for part in self.parts], 1 + self.axis).reshape(
            -1, self.width
        )

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        out = stage.slot(self)
        start: Dim = 0
        for part, view in zip(self.parts, operands, strict=True):
            stage.copy(out.view.cut(1 + self.axis, start, part.axes[self.axis]), view)
            start = start + part.axes[self.axis]
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Range(Node):
    """One column that counts through the rows of ``shape``. With no axes it is the size ``start``."""

    shape: tuple[Dim, ...]
    start: Dim = 0
    step: int = 1

    def check(self) -> Shape:
        return 1, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.shape

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        values = batch.number(self.start) + self.step * np.arange(
            batch.size(product(self.shape)), dtype=float
        )
        batch.require((np.abs(values) < MAX_INTEGER).all(), Status.BIG_INTEGER)
        return np.tile(values, len(batch))[:, None]

    def lower(self, stage: Stage, operands: list[Slot]) -> View:
        out = stage.array(*self.shape, 1)
        stage.call("count_up", out.base, product(self.shape), self.start, self.step)
        return out.picked([None, *range(len(out.shape))], stage.rows(self))
