"""A forest as the tables that `nn_core.kernels.forest` reads. They are the same for every CPU."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nn_core.encoding import LANES, TREE_GROUP, TREE_TILE
from nn_core.ops.node import Array

_BYTE = 255  # The most steps in a sweep, and cuts in a column of ranks.
_EACH_BYTE = 0x01010101
# In cycles: a step of one tree for a tile; and for one object, a node walked and a rank.
_STEP, _NODE, _RANK = 2.0, 2.0, 4.0


@dataclass(frozen=True)
class Sweeps:
    """What sweeping needs beyond walking. It pays for at least `least_rows` objects."""

    least_rows: int
    columns: Array
    cuts: Array
    words: Array
    # For each group:
    steps: Array
    depths_below: Array
    places: Array


class ForestTables:
    """From a `Forest`'s arrays.

    Parameters
    ----------
    content : for each node, the 32 bits of its cut or of what the leaf holds
    missing_right : for each node, whether NaN goes right
    """

    def __init__(
        self, tree: Array, feature: Array, content: Array, left: Array, missing_right: Array
    ) -> None:
        # The last group is filled up with trees that are one leaf, all of whose bits are 0.
        spare = np.arange(tree[-1] + 1, tree[-1] + 1 + -(tree[-1] + 1) % TREE_GROUP)
        self._tree = np.append(tree, spare)
        column, self._content, left = (
            np.pad(array, (0, len(spare))) for array in (2 * feature + missing_right, content, left)
        )
        self._roots, self._split = np.flatnonzero(np.diff(self._tree, prepend=-1)), left > 0
        self._child = left + self._roots[self._tree]
        # A column is a feature together with the side to which it sends NaN.
        used = np.bincount(column[self._split], minlength=1) > 0
        self._columns, self._column = np.flatnonzero(used), (np.cumsum(used) - 1)[column * self._split]
        self._level, self._state = np.zeros((2, len(left)), np.int64)
        self._step = (left + 1) // 2  # A tree's splits count from 1, breadth first.
        nodes = self._roots
        while (nodes := nodes[self._split[nodes]]).size:
            children = np.concatenate([self._child[nodes], self._child[nodes] + 1])
            self._level[children] = np.tile(self._level[nodes] + 1, 2)
            self._state[children] = np.concatenate([self._state[nodes], self._step[nodes]])
            nodes = children
        self._group, self._depths = self._tree // TREE_GROUP, self._most(self._level)

    def _most(self, values: Array) -> Array:
        """The largest of the nodes' values in each group."""
        return np.maximum.reduceat(values, self._roots[::TREE_GROUP])

    @property
    def columns(self) -> Array:
        return _listed(self._columns // 2, -(self._columns % 2))

    @cached_property
    def nodes(self) -> Array:
        bits = self._content.view(np.uint32).astype(np.int64)
        cut = np.where(bits >> 31, bits ^ 0xFFFFFFFF, bits | 1 << 31)
        split = cut << 32 | (self._child - np.arange(len(bits))) << 16 | self._column
        return np.where(self._split, split, bits << 32 | len(self._columns))

    def groups(self, sweeps: Sweeps | None) -> Array:
        """The words of `GroupWord`, and the roots."""
        swept = (sweeps.steps, sweeps.depths_below, sweeps.places) if sweeps else [0 * self._depths] * 3
        return np.column_stack([self._depths, *swept, self._roots.reshape(-1, TREE_GROUP)])

    def sweeps(self) -> Sweeps:
        """A group's words are its steps, each of three words a tree, and then each tree's table of states."""
        (steps, below), group, member = self._best_steps(), self._group, self._tree % TREE_GROUP
        sizes = TREE_GROUP * (4 * steps + 1)
        places, words = np.cumsum(sizes) - sizes, np.zeros(sizes.sum(), np.uint32)
        tables = places + 3 * TREE_GROUP * steps
        for start, stop in zip(places, tables, strict=True):
            words[start + 1 : stop : 3] = 0x7F * _EACH_BYTE  # A step that a tree lacks: no rank is above it.

        top = self._split & (self._step <= steps[group])
        columns, cuts, column, rank = self._ranked(top)
        at = (places[group] + 3 * ((self._step - 1) * TREE_GROUP + member))[top]
        words[at] = column * LANES
        words[at + 1] = (rank ^ 0x80) * _EACH_BYTE
        words[at + 2] = self._state[top] * _EACH_BYTE

        # Objects come to rest at a leaf, or at the first node that is not swept.
        ends = np.concatenate([self._roots, self._child[top], self._child[top] + 1])
        ends = ends[~top[ends]]
        at = tables[group[ends]] + member[ends] * (steps[group[ends]] + 1) + self._state[ends]
        words[at] = np.where(below[group[ends]], ends, self._content.view(np.uint32)[ends])

        saved = TREE_GROUP * _NODE * (self._depths - below).sum() - _RANK * len(cuts)
        spent = TREE_GROUP * _STEP * steps.sum()
        least = max(int(spent / saved) + 1, 2) if saved * TREE_TILE > spent else 2**62
        return Sweeps(least, columns, cuts, words.view(np.float32), steps, below, places)

    def _best_steps(self) -> tuple[Array, Array]:
        """For each group, how many steps to sweep, and the most levels that are then left to walk."""
        steps = np.minimum(self._most(self._step), _BYTE >> np.arange(4)[:, None])
        height = self._depths[self._group] - self._level
        below = np.array([self._most(height * (self._step > each[self._group])) for each in steps])
        cycles = _STEP * steps / TREE_TILE + _NODE * (below + (below > 0))
        best = cycles.argmin(axis=0), np.arange(len(self._depths))
        return steps[best], below[best]

    def _ranked(self, top: Array) -> tuple[Array, Array, Array, Array]:
        """The columns of ranks and their cuts; and for each of these nodes, its column and its cut's rank."""
        sortable = self._column[top] << 32 | self.nodes[top] >> 32 & 0xFFFFFFFF
        distinct, which = np.unique(sortable, return_inverse=True)
        column = distinct >> 32
        # A column with more cuts than a byte can rank becomes several.
        rank = (np.arange(len(column)) - np.searchsorted(column, column)) % _BYTE
        byte_column, own = np.cumsum(rank == 0) - 1, self._columns[column[rank == 0]]
        cuts = np.full((len(own), LANES * LANES), np.nan, np.float32)
        cuts[byte_column[which], rank[which]] = self._content[top]
        cuts = np.hstack([cuts[:, LANES - 1 :: LANES], cuts])
        return _listed(own // 2, _BYTE * (own % 2)), cuts, byte_column[which], rank[which]


def _listed(features: Array, for_nan: Array) -> Array:
    return np.append(len(features), np.column_stack([features, for_nan]))
