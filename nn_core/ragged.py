"""A sequence for each object, stored flat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.errors import InputError

Offsets = NDArray[np.int64]


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Where each of some consecutive runs starts, and where the last one ends."""
    sizes = np.asarray(counts)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


@dataclass(slots=True, eq=False)
class Nested:
    """Numbers inside any depth of lists.

    Attributes
    ----------
    values : shape (n,), or (n, k) for lists of a fixed size. Missing ones are masked.
    offsets : for each level of lists, the outermost first; all begin at 0
    plain : False if a missing list was made an empty one, or if the numbers are letters
    """

    values: NDArray[Any]
    offsets: tuple[Offsets, ...] = ()
    plain: bool = True

    @property
    def ndim(self) -> int:
        """That of the array that it came from."""
        return self.values.ndim + len(self.offsets)

    def flat(self) -> "Nested":
        """With offsets for the lists of a fixed size too."""
        if len(shape := self.values.shape) == 1:
            return self
        fixed = (np.arange(np.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape)))
        return Nested(self.values.reshape(-1), (*self.offsets, *fixed), self.plain)

    def regular(self) -> NDArray[Any]:
        """As one array. Raises ValueError if the lists of a level differ in length."""
        values = self.values
        for offsets in reversed(self.offsets):
            size = offsets[1] if len(offsets) > 1 else 0
            if (offsets[1:] - offsets[:-1] != size).any():
                raise ValueError("its lists differ in length")
            values = values.reshape(len(offsets) - 1, size, *values.shape[1:]) if len(offsets) > 1 else values
        return values


def same_offsets(a: Offsets, b: Offsets) -> bool:
    """`np.array_equal`, without its overhead."""
    return a is b or a.tobytes() == b.tobytes()


@dataclass(frozen=True, eq=False, init=False)
class Ragged:
    """Object ``i`` has the steps ``values[offsets[i]:offsets[i + 1]]``.

    Parameters
    ----------
    values : shape (total steps, F)
    offsets : integers, shape (n + 1,), never falling
    """

    values: NDArray[Any]
    offsets: NDArray[np.int64]

    def __init__(self, values: ArrayLike, offsets: ArrayLike) -> None:
        steps, edges = np.asanyarray(values), np.asarray(offsets)
        if steps.ndim != 2:
            raise InputError(f"ragged values have shape {steps.shape}; expected (total steps, variables)")
        if edges.ndim != 1 or len(edges) == 0 or edges.dtype.kind not in "iu":
            raise InputError("ragged offsets must be n + 1 integers, for n objects")
        edges = np.ascontiguousarray(edges, np.int64)
        if edges[0] < 0 or edges[-1] > len(steps) or np.count_nonzero(edges[1:] < edges[:-1]):
            raise InputError(f"ragged offsets must lie between 0 and {len(steps)} and never fall")
        object.__setattr__(self, "values", steps)
        object.__setattr__(self, "offsets", edges)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of steps of each object."""
        return self.offsets[1:] - self.offsets[:-1]

    def __getitem__(self, objects: slice | NDArray[Any]) -> "Ragged":
        """The objects chosen by a slice, by indices or by a mask."""
        starts = self.offsets[:-1][objects]
        counts = self.offsets[1:][objects] - starts
        offsets = offsets_of(counts)
        return Ragged(self.values[np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])], offsets)

    def where(self, kept: NDArray[np.bool_]) -> "Ragged":
        """The steps that a mask of all `values` keeps."""
        return Ragged(self.values[kept], offsets_of(kept)[self.offsets])

    def by_falling(self, keys: NDArray[Any]) -> "Ragged":
        """With each object's steps in order, as a model sorts them. There is a key for each of `values`."""
        owner = np.searchsorted(self.offsets, np.arange(len(keys)), "right")
        return Ragged(self.values[np.lexsort((-np.where(np.isnan(keys), np.inf, keys), owner))], self.offsets)

    def padded(self, fill: float = 0.0) -> NDArray[Any]:
        """The steps as an array of shape (n, longest, F)."""
        counts = self.counts
        present = np.arange(counts.max(initial=0)) < counts[:, None]
        result = np.full((*present.shape, self.values.shape[1]), fill, self.values.dtype)
        result[present] = self.values[self.offsets[0] : self.offsets[-1]]
        return result
