"""The model's inputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import Element
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Shape, Source
from nn_core.ops.registry import registered
from nn_core.ops.sizes import Dim, Length, Size, product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@registered
@dataclass(frozen=True)
class Variable:
    """A column of an input, with its unit and the range that training saw."""

    name: str
    unit: str = ""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Input(Source):
    """Physical values: a row for each object or, for a sequence, any number of rows.

    Parameters
    ----------
    columns : what each column holds
    sequence : whether an object has steps, such as tracks
    limit : the most steps that are used; 0 for all
    sort_by : the variable by whose falling value the steps are put in order before the limit applies.
        Ties keep their order. NaN counts as infinity, so that a broken step is never cut away unseen.
    """

    columns: tuple[Variable, ...]
    sequence: bool = False
    limit: int = 0
    sort_by: str | None = None

    def __repr__(self) -> str:
        return f"Input({self.name!r}, {self.variables}, sequence={self.sequence})"

    @property
    def variables(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.columns]

    @property
    def key(self) -> int:
        """The column to sort by, or -1."""
        return -1 if self.sort_by is None else self.variables.index(self.sort_by)

    @property
    def most_steps(self) -> int:
        return self.limit or super().most_steps

    def check(self) -> Shape:
        self.require(self.name, "it has no name")
        self.require(0 <= self.limit < 2**31, f"{self.name!r} has a limit of {self.limit} steps")
        self.require(self.sequence or not (self.limit or self.sort_by), f"{self.name!r} is not a sequence")
        self.require(self.limit or not self.sort_by, f"{self.name!r} is sorted, which needs a limit")
        self.require(self.sort_by in (None, *self.variables), f"{self.name!r} has no {self.sort_by!r}")
        return len(self.columns), self if self.sequence else None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        if not self.sequence:
            return batch.rows(self)
        sequences = batch.sequences(self)
        if self.sort_by is not None:
            sequences = [steps[leading(steps[:, self.key])] for steps in sequences]
        return np.vstack([np.empty((0, self.width)), *(steps[: self.most_steps] for steps in sequences)])

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.inherited(("given", self), self._arranged if self.sequence else lambda _: self.name)

    def _arranged(self, scope: Scope) -> str:
        op, ints, size = scope.op, scope.ints, scope.padded_length(self)
        # Recurrent layers and reductions need a step even if every sequence is empty.
        x = op("Pad", self.name, ints([0, 0, 0, 0, 1, 0]))
        if self.sort_by is None:
            x = op("Slice", x, ints([0]), size, ints([1]))
        else:
            present = scope.first_steps(self.lengths_name, op("Shape", x, start=1, end=2))
            order = onnx_leading(scope, op("Gather", x, ints([self.key]), axis=2), present, size)
            x = op("GatherND", x, order, batch_dims=1)
        # Padding becomes 1, which is harmless under a logarithm or as a divisor.
        return scope.masked(self, x, 1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot | View:
        out = stage.slot(self)
        if self.sequence:
            stage.call("read_steps", out, stage.buffer(self), stage.layout(self), stage.members, self.key)
        else:
            stage.call("read_rows", out, stage.buffer(self), stage.members)
        return out


def leading(keys: Array) -> Array:
    """The places of an object's steps by falling key."""
    return np.argsort(-np.where(np.isnan(keys), np.inf, keys), kind="stable")


def onnx_leading(scope: Scope, keys: str, present: str, size: str) -> str:
    """`leading` for the ``present`` steps of each object, and then the others; shape (n, size, 1)."""
    op = scope.op
    keys = op("Where", op("IsNaN", keys), scope.floats(np.inf), keys)
    keys = op("Max", keys, scope.floats(np.finfo(np.float32).min))
    return scope.several(2, "TopK", op("Where", present, keys, scope.floats(-np.inf)), size, axis=1)[1]


@registered
@dataclass(frozen=True)
class TensorType:
    """A tensor of a foreign model, as its caller sees it.

    Parameters
    ----------
    shape : of one object
    dtype : NumPy's name for the type of its items
    batched : whether the file's shape has one more axis in front, for the objects
    """

    shape: tuple[Dim, ...]
    dtype: str = "float32"
    batched: bool = True

    def __str__(self) -> str:
        return f"{self.dtype} [{', '.join(['objects'] * self.batched + [str(size) for size in self.shape])}]"


@dataclass(frozen=True, eq=False, repr=False)
class TensorInput(Input):
    """An input of a foreign model. Its last axis holds the columns, unless that is free."""

    columns: tuple[Variable, ...] = ()
    kind: TensorType = TensorType(())

    def __repr__(self) -> str:
        return f"TensorInput({self.name!r}, {self.kind})"

    def check(self) -> Shape:
        self.require(self.kind.dtype in Element.names(), f"{self.name!r} has the type {self.kind.dtype}")
        last = (1, *self.kind.shape)[-1]
        return last if isinstance(last, int) else 1, None

    def find_axes(self) -> tuple[Dim, ...]:
        shape = self.kind.shape
        return shape[:-1] if shape and isinstance(shape[-1], int) else shape

    @cached_property
    def free_axes(self) -> dict[int, Size]:
        """By their place in the file's shape."""
        axes = enumerate(self.kind.shape, self.kind.batched)
        return {axis: size for axis, size in axes if isinstance(size, Size)}

    def _given(self, axis: int) -> Length:
        return Length(f"axis {axis} of {self.name}")

    def read_lengths(self, stage: Stage) -> None:
        for axis, size in self.free_axes.items():
            for length in filter(None, (self._given(axis), size.length)):
                stage.call("read_length", length, stage.buffer(self), axis)

    def check_lengths(self, stage: Stage) -> None:
        """Once all inputs have given theirs: several may share one."""
        for axis, size in self.free_axes.items():
            stage.call("require_equal", self._given(axis).size, size)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return batch.rows(self).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot | View:
        items, dtype = product(self.kind.shape), self.kind.dtype
        if not self.axes and dtype == "float32":
            return super().lower(stage, operands)
        out, source = stage.array(stage.objects, items), stage.buffer(self, np.dtype(dtype).itemsize * items)
        stage.call("read_tensor", out.base, source, stage.members, items, Element[dtype.upper()])
        return out.split(1, (*self.axes, self.width))
