"""Other libraries' tree ensembles in terms of `Forest`, which knows one kind of split: ``x < cut``."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from nn_core.errors import LoadError
from nn_core.ops.activation import LINEAR, Activate, Activation
from nn_core.ops.arithmetic import Arithmetic, Where
from nn_core.ops.axes import Spread
from nn_core.ops.columns import Concat, Constant, Select
from nn_core.ops.dense import Dense
from nn_core.ops.forest import Forest, Tree
from nn_core.ops.node import Array, Node

MAX_TARGETS = 1000
MAX_TABLE = 20_000_000
"""Values in the rows of all leaves; and categories times the sets of them."""


def swapped(tree: Tree, chosen: Array) -> Tree:
    """The tree in which these nodes send to the other side all that is not missing."""
    assert tree.missing_left is not None
    chosen = chosen & (tree.left >= 0)
    left, right = np.where(chosen, [tree.right, tree.left], [tree.left, tree.right])
    return replace(tree, left=left, right=right, missing_left=tree.missing_left.astype(bool) ^ chosen)


def inclusive(tree: Tree, chosen: Array | bool = True) -> Tree:
    """From a tree in which these nodes mean ``x <= cut``. The cuts are float64."""
    chosen = (tree.left >= 0) & chosen
    always = chosen & (tree.value == np.inf)  # which is "not x < -inf"
    value = np.where(always, -np.inf, np.where(chosen, np.nextafter(tree.value, np.inf), tree.value))
    return swapped(replace(tree, value=value), always)


def _constant(like: Node, *values: float) -> Node:
    row = Constant.of(*values)
    return Spread(row, like.axes, (None,) * len(like.axes)) if like.axes else row


def missing_between(x: Node, low: float, high: float) -> Node:
    """NaN instead of the values from `low` to `high`."""
    above = Arithmetic("greater_equal", x, Constant.of(low))
    below = Arithmetic("greater_equal", Constant.of(high), x)
    return Where(Arithmetic("multiply", above, below), Constant.of(np.nan), x)


class Ensemble:
    """Collects trees that take missing values, and gives their sum for each target.

    Parameters
    ----------
    rounding : what turns a feature into its category
    """

    def __init__(self, x: Node, targets: int, rounding: Activation = LINEAR) -> None:
        if not 0 < targets <= MAX_TARGETS:
            raise LoadError(f"it has {targets:,} classes or targets; the limit is {MAX_TARGETS:,}")
        self._x, self._rounding, self._leaf_values = x, rounding, 0
        self._sets: dict[tuple[int, tuple[float, ...]], int] = {}
        self._trees: list[list[Tree]] = [[] for _ in range(targets)]
        self._trees_of_rows: list[Tree] = []

    def add(self, tree: Tree, target: int = 0, sets: Mapping[int, Iterable[float]] | None = None) -> None:
        """Add a tree of one target or, if it has `leaves`, of all.

        `sets` gives the nodes that do not cut, but send these categories to the right.
        """
        if not 0 <= target < len(self._trees):
            raise LoadError(f"a tree is for class or target {target}, but there are {len(self._trees)}")
        if not ((tree.left < 0) | ((tree.feature >= 0) & (tree.feature < self._x.width))).all():
            raise LoadError(f"a node cuts on a feature beyond the {self._x.width} that there are")
        tree = replace(tree, feature=tree.feature.copy(), value=tree.value.copy())
        for node, categories in (sets or {}).items():
            key = int(tree.feature[node]), tuple(sorted({float(each) for each in categories if each == each}))
            tree.feature[node] = self._x.width + self._sets.setdefault(key, len(self._sets))
            tree.value[node] = 0.5
        (self._trees[target] if tree.leaves is None else self._trees_of_rows).append(tree)
        self._leaf_values += 0 if tree.leaves is None else tree.leaves.size // 2
        if self._leaf_values > MAX_TABLE:
            raise LoadError(f"its leaves hold more than {MAX_TABLE:,} values, which is the limit")

    def total(self, base: Array) -> Node:
        """The sums, each starting from its `base`."""
        x = Concat((self._x, self._memberships())) if self._sets else self._x
        base = np.broadcast_to(np.asarray(base, np.float64), len(self._trees))
        sums: Node = _constant(x, *base)
        if any(self._trees) or not self._trees_of_rows:
            forests = [
                Forest.of(x, trees or [_NOTHING], b) for trees, b in zip(self._trees, base, strict=True)
            ]
            sums = Concat(tuple(forests)) if forests[1:] else forests[0]
        return Arithmetic("add", Forest.of(x, self._trees_of_rows), sums) if self._trees_of_rows else sums

    def _memberships(self) -> Node:
        """A column for each set: 1 in it, 0 outside it, and NaN where the feature is missing."""
        pairs = sorted({(feature, value) for feature, values in self._sets for value in values} | {(0, 0.0)})
        if len(pairs) * len(self._sets) > MAX_TABLE:
            raise LoadError(f"its categories times its sets of them exceed the limit of {MAX_TABLE:,}")
        place, table = (
            {pair: row for row, pair in enumerate(pairs)},
            np.zeros((len(pairs), len(self._sets)), "f4"),
        )
        for (feature, values), column in self._sets.items():
            table[[place[feature, value] for value in values], column] = 1
        features, categories = zip(*pairs, strict=True)
        each = Arithmetic(
            "equal", Select(Activate(self._x, self._rounding), features), _constant(self._x, *categories)
        )
        given = Select(self._x, tuple(feature for feature, _ in self._sets))
        return Where(Arithmetic("equal", given, given), Dense(each, table, np.zeros(len(self._sets))), given)


_NOTHING = Tree(np.zeros(1, int), np.zeros(1), np.full(1, -1), np.full(1, -1), np.zeros(1, bool))
