"""An ensemble of decision trees."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import TREE_GROUP
from nn_core.errors import LoadError
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


MAX_TREE_NODES = 2**16 - 1
MAX_FEATURES = 2**16 - 1


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry for each node; node 0 is the root.

    A row goes ``left`` if its ``feature`` is below ``value``, and otherwise ``right``. At a leaf ``left`` is
    negative, and ``value`` is the result.
    """

    feature: Array
    value: Array
    left: Array
    right: Array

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
    """``base`` plus the leaf of each tree; NaN for a row that holds a NaN. Make one with `Forest.of`.

    Features are compared in float32, as in XGBoost and TMVA. The arrays have an entry for each node, tree
    after tree and breadth first. ``left`` counts from the tree's root and is 0 at a leaf; the right child
    follows the left one.
    """

    x: Node
    tree: Array
    feature: Array
    value: Array
    left: Array
    base: float = 0.0

    @classmethod
    def of(cls, x: Node, trees: Iterable[Tree], base: float = 0.0) -> Forest:
        parts = []
        for index, tree in enumerate(trees):
            order = tree.breadth_first()
            split, exact = tree.left[order] >= 0, tree.value[order]
            with np.errstate(over="ignore"):
                value = exact.astype(np.float32)
                # Only a cut that is rounded up keeps "x < cut" for every float32 x.
                value = np.where(split & (value < exact), np.nextafter(value, np.float32(np.inf)), value)
            left = (2 * np.cumsum(split) - 1) * split
            parts.append((np.full(len(order), index), tree.feature[order].astype(int) * split, value, left))
        if not parts:
            raise LoadError("Forest: it has no trees")
        owner, feature, value, left = (np.concatenate(column) for column in zip(*parts, strict=True))
        return cls(x, owner, feature, value, left, float(base))

    @property
    def roots(self) -> Array:
        """Where each tree starts."""
        return np.flatnonzero(np.diff(self.tree, prepend=-1))

    def check(self) -> Shape:
        self.require(not self.x.steps, "it takes a row for each object")
        self.require(self.x.width <= MAX_FEATURES, f"it has more than {MAX_FEATURES} features")
        self.require(abs(self.base) < 3e38, "its base is not finite")
        for name in ("tree", "feature", "value", "left"):
            self.require_shape(name, max(self.tree.size, 1))
        self.require(self.value.dtype == np.float32, "its values must be float32")
        self.require(
            self.tree[0] == 0 and np.isin(np.diff(self.tree), (0, 1)).all(), "trees are not in order"
        )
        known = (self.feature >= 0) & (self.feature < self.x.width)
        self.require(known.all(), f"a node cuts on a feature beyond the {self.x.width} that it has")
        roots, split, sizes = self.roots, self.left > 0, np.bincount(self.tree)
        self.require(sizes.max() <= MAX_TREE_NODES, f"a tree has more than {MAX_TREE_NODES} nodes")
        earlier: Array = np.cumsum(split) - split
        left = (2 * (earlier - earlier[roots][self.tree]) + 1) * split
        forwards = (left > np.arange(len(left)) - roots[self.tree]) == split
        complete = sizes == 2 * np.add.reduceat(split.astype(int), roots) + 1
        self.require((left == self.left).all() and forwards.all() and complete.all(), "a tree is damaged")
        return 1, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x = operands[0].astype(np.float32)
        total = np.full(len(x), self.base)
        for root in self.roots:
            node = np.full(len(x), root)
            while (walking := np.flatnonzero(self.left[node])).size:
                at = node[walking]
                goes_left = x[walking, self.feature[at]] < self.value[at]
                node[walking] = root + np.where(goes_left, self.left[at], self.left[at] + 1)
            total += self.value[node]
        return np.where(np.isnan(x).any(axis=1), np.nan, total)[:, None]

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.keep_nan(self.onnx_ensemble(scope, operands[0]), operands[0], axis=1)

    def onnx_ensemble(self, scope: Scope, x: str) -> str:
        leaf = self.left == 0
        ids = np.arange(len(leaf)) - self.roots[self.tree]
        stored = {
            "tree": "nodes_treeids", "feature": "nodes_featureids",
            "value": "nodes_values", "left": "nodes_truenodeids",
        }  # fmt: skip
        total = scope.op(
            "TreeEnsembleRegressor", x, domain="ai.onnx.ml", n_targets=1,
            base_values=[float(self.base)], nodes_nodeids=ids, nodes_falsenodeids=(self.left + 1) * ~leaf,
            nodes_modes=np.where(leaf, "LEAF", "BRANCH_LT"), target_treeids=self.tree[leaf],
            target_nodeids=ids[leaf], target_ids=0 * ids[leaf], target_weights=self.value[leaf],
            **{attribute: getattr(self, name) for name, attribute in stored.items()},
        )  # fmt: skip
        scope.kept_in_attributes(self, total, stored)
        return total

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        packed = _pack(self.roots, self.feature, self.value, self.left, self.x.width)
        stage.call("forest", out, operands[0], stage.work(2 * self.x.width + 2), *packed, self.base)
        return out


def _pack(roots: Array, feature: Array, value: Array, left: Array, features: int) -> tuple[Array, Array, int]:
    """The nodes; for each group of trees, its depth and its roots; and the number of groups."""
    split = left > 0
    child = left + np.repeat(roots, np.diff(roots, append=len(left)))
    bits = (value + np.float32(0)).view(np.uint32).astype(np.int64)
    cut = np.where(bits >> 31, bits ^ 0xFFFFFFFF, bits | 1 << 31)
    nodes = np.where(split, cut << 32 | (child - np.arange(len(left))) << 16 | feature, bits << 32 | features)
    depths, level, trees = np.zeros(len(roots), np.int64), roots, np.arange(len(roots))
    while split[level].any():
        level, trees = child[level[split[level]]], trees[split[level]]
        depths[trees] += 1
        level, trees = np.concatenate([level, level + 1]), np.tile(trees, 2)
    # The last group is filled up with a tree that is one leaf of value 0.
    spare = (0, -len(roots) % TREE_GROUP)
    groups = np.pad(roots, spare, constant_values=len(nodes)).reshape(-1, TREE_GROUP)
    deepest = np.pad(depths, spare).reshape(-1, TREE_GROUP).max(axis=1)
    return np.append(nodes, features), np.column_stack([deepest, groups]), len(groups)
