"""An ensemble of decision trees."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import LANES, TREE_GROUP, TREE_TILE
from nn_core.errors import LoadError
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.forest_tables import ForestTables
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


MAX_LEVEL_NODES = 2**16 - 1
MAX_FEATURES = 2**16 - 1


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry for each node; node 0 is the root.

    A row goes ``left`` if its ``feature`` is below ``value``, and otherwise ``right``. At a leaf ``left`` is
    negative, and ``value`` is the result.

    Parameters
    ----------
    missing_left : whether NaN goes left
    leaves : shape (nodes, targets), for a tree whose result is a row instead of ``value``
    """

    feature: Array
    value: Array
    left: Array
    right: Array
    missing_left: Array | None = None
    leaves: Array | None = None

    def breadth_first(self) -> list[int]:
        """The nodes that the root leads to, level by level."""
        left, right, order = self.left.tolist(), self.right.tolist(), [0]
        for node in order:
            if not 0 <= node < len(left) or len(order) > len(left):
                raise LoadError("Forest: the nodes of a tree do not form a tree")
            if left[node] >= 0:
                order += [left[node], right[node]]
        return order


@dataclass(frozen=True, eq=False, repr=False)
class Forest(Node):
    """``base`` plus the leaf of each tree. Make one with `Forest.of`.

    Features are compared in float32, as in XGBoost and TMVA. The arrays have an entry for each node, tree
    after tree and breadth first. ``left`` counts from the tree's root and is 0 at a leaf; the right child
    follows the left one.

    Parameters
    ----------
    missing_left : 1 where NaN goes left. Without it, a row that holds a NaN gives NaN.
    leaves : for a forest with several columns, the rows of all leaves one after another, instead of ``value``
    """

    x: Node
    tree: Array
    feature: Array
    value: Array
    left: Array
    base: float = 0.0
    missing_left: Array | None = None
    leaves: Array | None = None

    @classmethod
    def of(cls, x: Node, trees: Iterable[Tree], base: float = 0.0) -> Forest:
        parts, sides, rows = [], [], []
        for index, tree in enumerate(trees):
            order = tree.breadth_first()
            split, exact = tree.left[order] >= 0, tree.value[order]
            with np.errstate(over="ignore"):
                value = exact.astype(np.float32)
                # Only a cut that is rounded up keeps "x < cut" for every float32 x.
                value = np.where(split & (value < exact), np.nextafter(value, np.float32(np.inf)), value)
                if tree.leaves is not None:
                    rows.append(tree.leaves[order][~split].astype(np.float32))
            if tree.missing_left is not None:
                sides.append(tree.missing_left[order].astype(int) * split)
            left = (2 * np.cumsum(split) - 1) * split
            parts.append((np.full(len(order), index), tree.feature[order].astype(int) * split, value, left))
        if not parts:
            raise LoadError("Forest: it has no trees")
        owner, feature, value, left = (np.concatenate(column) for column in zip(*parts, strict=True))
        missing_left, leaves = (
            np.concatenate(given, axis=None) if given else None for given in (sides, rows)
        )
        return cls(x, owner, feature, value, left, float(base), missing_left, leaves)

    @property
    def roots(self) -> Array:
        """Where each tree starts."""
        return np.flatnonzero(np.diff(self.tree, prepend=-1))

    @property
    def results(self) -> Array:
        """A row for each leaf."""
        leaf = self.left == 0
        return self.value[leaf, None] if self.leaves is None else self.leaves.reshape(leaf.sum(), -1)

    def check(self) -> Shape:
        self.require(not self.x.steps, "it takes a row for each object")
        self.require(abs(self.base) < 3e38, "its base is not finite")
        for name in ("tree", "feature", "left", *["missing_left"] * (self.missing_left is not None)):
            self.require_shape(name, max(self.tree.size, 1))
        self.require(self.value.shape == self.tree.shape, "it needs a value for each node")
        self.require(self.value.dtype == np.float32, "its values must be float32")
        self.require(not np.isnan(self.value).any(), "a value is NaN")
        self.require(
            self.missing_left is None or np.isin(self.missing_left, (0, 1)).all(), "a tree is damaged"
        )
        most = MAX_FEATURES if self.missing_left is None else MAX_FEATURES // 2
        self.require(self.x.width <= most, f"it has more than {most} features")
        rises = np.diff(self.tree)
        self.require(self.tree[0] == 0 and ((rises == 0) | (rises == 1)).all(), "trees are not in order")
        known = (self.feature >= 0) & (self.feature < self.x.width)
        self.require(known.all(), f"a node cuts on a feature beyond the {self.x.width} that it has")
        roots, split, sizes = self.roots, self.left > 0, np.bincount(self.tree)
        earlier: Array = np.cumsum(split) - split
        left = (2 * (earlier - earlier[roots][self.tree]) + 1) * split
        distance = left - (np.arange(len(left)) - roots[self.tree])
        complete = sizes == 2 * np.add.reduceat(split.astype(int), roots) + 1
        sound = (left == self.left).all() and ((distance > 0) == split).all() and complete.all()
        self.require(sound, "a tree is damaged")
        self.require(distance.max() <= MAX_LEVEL_NODES, f"a tree is more than {MAX_LEVEL_NODES} nodes wide")
        if self.leaves is not None:
            self.require(self.leaves.dtype == np.float32, "its leaves must be float32")
            self.require(self.leaves.size % (~split).sum() == 0, "it needs a row for each leaf")
        self.require(np.isfinite(self.results).all(), "a leaf holds NaN, infinity or a value beyond float32")
        return self.results.shape[1], None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x, results, leaf = operands[0].astype(np.float32), self.results, np.cumsum(self.left == 0) - 1
        total = np.full((len(x), self.width), self.base)
        for root in self.roots:
            node = np.full(len(x), root)
            while (walking := np.flatnonzero(self.left[node])).size:
                at = node[walking]
                given = x[walking, self.feature[at]]
                goes_left = given < self.value[at]
                if self.missing_left is not None:
                    goes_left |= np.isnan(given) & (self.missing_left[at] == 1)
                node[walking] = root + np.where(goes_left, self.left[at], self.left[at] + 1)
            total += results[leaf[node]]
        return np.where(np.isnan(x).any(axis=1, keepdims=True) & (self.missing_left is None), np.nan, total)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        total = self.onnx_ensemble(scope, operands[0])
        return scope.keep_nan(total, operands[0], axis=1) if self.missing_left is None else total

    def onnx_ensemble(self, scope: Scope, x: str) -> str:
        leaf = self.left == 0
        ids = np.arange(len(leaf)) - self.roots[self.tree]
        stored = {
            "tree": "nodes_treeids", "feature": "nodes_featureids", "value": "nodes_values",
            "left": "nodes_truenodeids", "missing_left": "nodes_missing_value_tracks_true",
            "leaves": "target_weights",
        }  # fmt: skip
        stored = {name: attribute for name, attribute in stored.items() if getattr(self, name) is not None}
        attributes = {attribute: getattr(self, name) for name, attribute in stored.items()}
        total = scope.op(
            "TreeEnsembleRegressor", x, domain="ai.onnx.ml", n_targets=self.width,
            base_values=[float(self.base)] * self.width, nodes_nodeids=ids,
            nodes_falsenodeids=(self.left + 1) * ~leaf, nodes_modes=np.where(leaf, "LEAF", "BRANCH_LT"),
            target_treeids=self.tree[leaf].repeat(self.width), target_nodeids=ids[leaf].repeat(self.width),
            target_ids=np.tile(np.arange(self.width), leaf.sum()),
            **{"target_weights": self.results.ravel()} | attributes,
        )  # fmt: skip
        scope.kept_in_attributes(self, total, stored)
        return total

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, content, leaf = stage.slot(self), self.value + np.float32(0), self.left == 0
        if self.leaves is not None:  # A leaf then holds the place of its row. The first row is one of zeros.
            content.view(np.uint32)[leaf] = self.width * np.arange(1, 1 + leaf.sum())
        missing_right = 0 * self.left if self.missing_left is None else 1 - self.missing_left
        tables = ForestTables(self.tree, self.feature, content, self.left, missing_right)
        sweeps = tables.sweeps() if self.leaves is None else None
        keys, groups = Slot(len(tables.columns) + 1, out.rows), tables.groups(sweeps)
        checked, work = self.x.width if self.missing_left is None else 0, Slot(LANES, (TREE_GROUP,))
        walking = (
            out,
            operands[0],
            keys,
            checked,
            self.base,
            tables.columns,
            tables.nodes,
            groups,
            len(groups),
        )
        if sweeps is None:
            stage.call("forest_of_rows", *walking, work, np.pad(self.results, ((1, 0), (0, 0))))
        else:
            ranks = Slot(len(sweeps.cuts) // 4 + 1, out.rows, room=product(out.rows) + TREE_TILE)
            choices = sweeps.least_rows, not sweeps.depths_below.any()
            stage.call("forest", *walking, ranks, work, *choices, sweeps.columns, sweeps.cuts, sweeps.words)
        return out
