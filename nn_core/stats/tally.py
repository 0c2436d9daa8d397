"""Named histograms that add up over the chunks of a job, so that memory does not grow with the sample."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.metrics import Doubles, Estimate, Histogram, fraction

Key = TypeVar("Key", bound=Hashable)
#: For booleans: the one bin holds those that are true.
FLAG_EDGES = np.array([0.5, 1.5])


class Tally(Generic[Key]):
    """Histograms by name. One that is filled by group of events can be had `without` each group in turn."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups
        # The edges, and the sums of weights and of their squares, of shape (2, groups or 1, bins + 2).
        self._sums: dict[Key, tuple[Doubles, Doubles]] = {}

    @classmethod
    def sum(cls, parts: Iterable["Tally[Key]"]) -> "Tally[Key]":
        """The tallies of all chunks together. A histogram that some lack counts as empty there."""
        total = cls()
        for part in parts:
            total.groups = part.groups
            for key, (edges, sums) in part._sums.items():
                total._add(key, edges, sums)
        return total

    def fill(
        self,
        key: Key,
        values: ArrayLike,
        edges: Doubles,
        weights: ArrayLike | None = None,
        group: NDArray[np.integer] | None = None,
    ) -> None:
        """Add values to a histogram, as `Histogram.of` bins them. Each `group` is below `groups`."""
        shape = (1 if group is None else self.groups, len(edges) + 1)
        cell = Histogram.bins(values, edges) + (0 if group is None else group * shape[1])
        weight = np.broadcast_to(np.asarray(1 if weights is None else weights, np.float64), cell.shape)
        sums = [np.bincount(cell, w, shape[0] * shape[1]).reshape(shape) for w in (weight, weight**2)]
        self._add(key, edges, np.array(sums, np.float64))

    def without(self, key: Key, group: int | None) -> Histogram:
        """A histogram that was filled by group, less one group; whole for None."""
        edges, sums = self._sums[key]
        return Histogram(edges, *(sums if group is None else np.delete(sums, group, axis=1)).sum(axis=1))

    def share(self, key: Key) -> Estimate:
        """The share of a histogram of booleans that is true."""
        flags = self[key]
        return fraction(flags.sumw[1], flags.sumw2[1], flags.total, flags.sumw2.sum())

    def _add(self, key: Key, edges: Doubles, sums: Doubles) -> None:
        self._sums[key] = edges, self._sums[key][1] + sums if key in self._sums else sums

    def __getitem__(self, key: Key) -> Histogram:
        return self.without(key, None)

    def __contains__(self, key: Key) -> bool:
        return key in self._sums
