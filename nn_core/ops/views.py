"""Where values lie in the interpreter's memory, as operations see it when they lower themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from nn_core.encoding import LANES, whole_vectors
from nn_core.ops.node import Array
from nn_core.ops.sizes import OBJECTS, Dim, product

_USUAL_LENGTH = 12  # Of a free axis.


@dataclass(frozen=True, eq=False)
class Slot:
    """A matrix in scratch space, with its rows padded to whole vectors.

    Parameters
    ----------
    rows : their number, as a product of axes
    room : how many rows it must have room for, if that is more
    over : a slot whose place it takes, if the call that first writes this one is the last to read that
    """

    width: int
    rows: tuple[Dim, ...] = (OBJECTS.size,)
    room: Dim = 0
    over: Slot | None = field(default=None, repr=False)

    @property
    def stride(self) -> int:
        return whole_vectors(self.width)

    @property
    def view(self) -> View:
        return self.under(self.rows)

    def under(self, rows: Sequence[Dim]) -> View:
        """With its rows grouped into these axes."""
        return View.packed(self, (*rows, self.stride)).cut(-1, 0, self.width)


@dataclass(frozen=True, eq=False)
class View:
    """Some of the floats of a slot or of a constant array, arranged by strides as in NumPy."""

    base: Slot | Array
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
    offset: Dim = 0

    @classmethod
    def packed(cls, base: Slot | Array, shape: Sequence[Dim]) -> View:
        """In C order and without padding."""
        return cls(base, tuple(shape), tuple(product(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def view(self) -> View:
        return self

    def cut(self, axis: int, start: Dim, size: Dim, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = size, strides[axis] * step
        return View(self.base, tuple(shape), tuple(strides), offset)

    def picked(self, axes: Sequence[int | None], shape: Sequence[Dim] = ()) -> View:
        """These axes, in this order. None adds one that repeats the values, of its size in ``shape``."""
        return replace(
            self,
            shape=tuple(
                shape[place] if axis is None else self.shape[axis] for place, axis in enumerate(axes)
            ),
            strides=tuple(0 if axis is None else self.strides[axis] for axis in axes),
        )

    def broadcast(self, shape: Sequence[Dim]) -> View:
        pairs = enumerate(zip(self.shape, shape, strict=True))
        return self.picked([axis if own == size else None for axis, (own, size) in pairs], shape)

    def without_repeats(self, axes: Iterable[int]) -> View:
        """With length 1 along those of these axes that only repeat the values."""
        repeating = {axis % len(self.shape) for axis in axes if self.strides[axis] == 0}
        return replace(self, shape=tuple(1 if axis in repeating else n for axis, n in enumerate(self.shape)))

    def split(self, axis: int, sizes: Sequence[Dim]) -> View:
        """With one axis as the product of several."""
        axis %= len(self.shape)
        strides = (self.strides[axis] * product(sizes[place + 1 :]) for place in range(len(sizes)))
        return replace(
            self,
            shape=(*self.shape[:axis], *sizes, *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
        )

    def elements(self) -> View:
        """With each float as a row of its own."""
        return replace(self, shape=(*self.shape, 1), strides=(*self.strides, 1))

    def as_slot(self) -> Slot | None:
        """Its slot, if it shows all of it and in its order."""
        slot, rows = self.base, self.merged(0, len(self.shape) - 1)
        if not isinstance(slot, Slot) or not rows or (self.offset, self.shape[-1]) != (0, slot.width):
            return None
        in_order = (rows.strides[0] == slot.stride or rows.shape[0] == 1) and (
            slot.width == 1 or self.strides[-1] == 1
        )
        return slot if in_order and rows.shape[0] == product(slot.rows) else None

    def columns(self) -> tuple[Slot, int] | None:
        """Its slot and its first column there, if it is some neighbouring columns of all the rows."""
        if not (
            isinstance(self.base, Slot) and isinstance(self.offset, int) and self.offset < self.base.stride
        ):
            return None
        whole = self.base.view
        return (
            (self.base, self.offset)
            if (self.shape[:-1], self.strides) == (whole.shape[:-1], whole.strides)
            else None
        )

    def merged(self, first: int, stop: int) -> View | None:
        """With some neighbouring axes as one, if their strides allow it."""
        axes = [axis for axis in range(first, stop) if self.shape[axis] != 1]
        if any(self.strides[a] != self.shape[b] * self.strides[b] for a, b in pairwise(axes)):
            return None
        return replace(
            self,
            shape=(*self.shape[:first], product(self.shape[first:stop]), *self.shape[stop:]),
            strides=(*self.strides[:first], self.strides[axes[-1]] if axes else 0, *self.strides[stop:]),
        )


def in_step(views: Sequence[View]) -> list[View]:
    """Views with the shape of the first and as few axes as can be. The last is contiguous or repeats."""
    joint = [view.broadcast(views[0].shape) for view in views]
    last = [view.strides[-1] for view in joint]
    if joint[0].shape[-1] != 1 and (last[0] != 1 or any(stride not in (0, 1) for stride in last)):
        joint = [view.elements() for view in joint]
    for axis in reversed(range(len(joint[0].shape) - 2)):
        fewer = [merged for view in joint if (merged := view.merged(axis, axis + 2))]
        joint = fewer if len(fewer) == len(joint) else joint
    return joint


def longest_inside(views: Sequence[View]) -> list[View]:
    """With a longer axis as the rows, if those are few: a kernel takes some time to find each run of rows."""
    lengths = [size if isinstance(size, int) else _USUAL_LENGTH for size in views[0].shape[:-1]]
    if not lengths or lengths[-1] >= LANES:
        return list(views)
    longest = max(reversed(range(len(lengths))), key=lengths.__getitem__)
    order = [*(axis for axis in range(len(lengths)) if axis != longest), longest, -1]
    return [view.picked(order) for view in views]
