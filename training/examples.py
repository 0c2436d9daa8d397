"""Labelled examples, and the order in which training visits them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nn_core import InputError, Ragged
from nn_core.ops.node import Array

# Shuffling moves runs of this many neighbours into a shard, so that a file on disk is read once an epoch.
RUN = 64


@dataclass(frozen=True, eq=False)
class Examples:
    """What to learn from. Any array may be memory-mapped: it is read a shard at a time, and never copied.

    Parameters
    ----------
    inputs : by input name, what the model takes: physical values of shape (n, F), or a `Ragged`
    targets : shape (n,) or (n, k)
    weights : shape (n,). Some may be negative; only their ratios matter.
    rows : indices or a mask that choose the examples to use. By default, all.
    """

    inputs: Mapping[str, Array | Ragged]
    targets: Array
    weights: Array | None = None
    rows: Array | None = None

    def __post_init__(self) -> None:
        sizes = {name: len(values) for name, values in self.inputs.items()} | {"targets": len(self.targets)}
        if self.weights is not None:
            sizes["weights"] = len(self.weights)
        if len(set(sizes.values())) > 1:
            raise InputError(f"the examples differ in number: {sizes}")

    def __len__(self) -> int:
        return len(self.chosen)

    @cached_property
    def chosen(self) -> Array:
        """The indices of the examples in use."""
        everything = np.arange(len(self.targets))
        return everything if self.rows is None else everything[self.rows]

    def shards(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Array]:
        """Indices of about ``size`` examples at a time: in order or, given ``rng``, from all over."""
        runs = np.arange(-(-len(self) // RUN))
        for group in np.array_split(rng.permutation(runs) if rng else runs, max(-(-len(self) // size), 1)):
            places = (RUN * np.sort(group)[:, None] + np.arange(RUN)).ravel()
            yield self.chosen[places[places < len(self)]]


def thinned(rows: Array, most: int) -> Array:
    """At most so many rows, evenly spread."""
    return rows[:: max(1, -(-len(rows) // most))]
