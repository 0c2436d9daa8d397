"""The tree ensembles of ONNX-ML. Where the standard is silent, they do as onnxruntime does."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import greater, multiply, typed
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.classical import (
    TRANSFORMS,
    class_labels,
    labelled,
    likeliest,
    of_rows,
    side_by_side,
    transformed,
    with_opposite,
)
from nn_core.onnx.importer.shapes import expanded
from nn_core.onnx.importer.slicing import sliced
from nn_core.onnx.importer.tensor import Tensor
from nn_core.ops import Node, Tree
from nn_core.ops.ensemble import MAX_TABLE, Ensemble, inclusive
from nn_core.ops.node import Array

# In the order of TreeEnsemble's numbers for them.
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_MODES = [*(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")), "LEAF"]
_AGGREGATES = "AVERAGE", "SUM", "MIN", "MAX"


@dataclass(frozen=True)
class _Nodes:
    """All the nodes and leaves of an ensemble. Children are places in these arrays, and may be shared.

    Parameters
    ----------
    weighted, target, weight : for each value that a leaf adds to a target, the leaf's place and those two
    members : the set of each node that tests for membership
    """

    roots: Array
    mode: Array
    feature: Array
    threshold: Array
    true: Array
    false: Array
    missing_true: Array
    weighted: Array
    target: Array
    weight: Array
    members: dict[int, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        arrays = self.mode, self.feature, self.threshold, self.true, self.false, self.missing_true
        if len({*map(len, arrays)}) > 1 or not len(self.weighted) == len(self.target) == len(self.weight):
            raise LoadError("its lists of nodes or of weights differ in length")
        places = np.concatenate([self.roots, self.true[self.mode != _LEAF], self.false[self.mode != _LEAF]])
        if not len(self.roots) or places.min() < 0 or places.max() >= len(self.mode):
            raise LoadError("it has no trees, or a node points to one that there is not")

    def total(self, x: Node, targets: int, base: Array, average: bool = False) -> Node:
        """For each target, its base plus the sum or the average over the trees."""
        ensemble = Ensemble(x, targets)
        if not ((self.target >= 0) & (self.target < targets)).all():
            raise LoadError(f"a leaf adds to a class or target beyond the {targets} that there are")
        weight = self.weight / (len(self.roots) if average else 1)
        lowest, highest = np.full(len(self.mode), targets), np.full(len(self.mode), -1)
        np.minimum.at(lowest, self.weighted, self.target)
        np.maximum.at(highest, self.weighted, self.target)
        trees = list(self._trees())
        if all(lowest[places].min() >= highest[places].max() for places, _, _ in trees):
            values = np.bincount(self.weighted, weight, len(self.mode))
            for places, tree, sets in trees:
                value = np.where(tree.left < 0, values[places], tree.value)
                ensemble.add(replace(tree, value=value), max(highest[places].max(), 0), sets)
        else:
            if len(self.mode) * targets > 2 * MAX_TABLE:
                raise LoadError(f"its leaves hold more than {MAX_TABLE:,} values, which is the limit")
            rows = np.bincount(self.weighted * targets + self.target, weight, len(self.mode) * targets)
            for places, tree, sets in trees:
                ensemble.add(replace(tree, leaves=rows.reshape(-1, targets)[places]), 0, sets)
        return ensemble.total(base)

    def _trees(self) -> Iterator[tuple[Array, Tree, dict[int, Array]]]:
        """For each tree: the places of its nodes, the tree without its leaves' values, and its sets."""
        mode, feature, true, false = (a.tolist() for a in (self.mode, self.feature, self.true, self.false))
        budget = 4 * len(mode) + 100_000
        for root in self.roots.tolist():
            places, chains = [root], {}
            for index, node in enumerate(places):
                if mode[node] == _LEAF:
                    continue
                # A set of categories is written as a chain of tests that all lead to one node.
                chain, test = [node], (_EQ, feature[node], true[node])
                while (budget := budget - 1) > 0 and mode[node] == _EQ:
                    if (mode[after := false[chain[-1]]], feature[after], true[after]) != test:
                        break
                    chain.append(after)
                if budget <= 0:
                    raise LoadError("its nodes do not form trees")
                if mode[node] >= _EQ:
                    chains[index] = chain
                places += [true[node], false[chain[-1]]]
            yield self._tree(np.array(places), chains)

    def _tree(self, places: Array, chains: dict[int, list[int]]) -> tuple[Array, Tree, dict[int, Array]]:
        """From nodes in breadth-first order, the true child first."""
        mode, cut, missing_true = self.mode[places], self.threshold[places], self.missing_true[places] != 0
        for index, chain in chains.items():
            missing_true[index] = self.missing_true[chain].any() or mode[index] == _NEQ
        split, true_left = mode != _LEAF, np.isin(mode, (_LEQ, _LT, _NEQ))
        true = 2 * np.cumsum(split) - 1
        left, right = np.where(split, [true + ~true_left, true + true_left], -1)
        never = np.isnan(cut) & (mode < _EQ)  # Nothing compares true with it.
        cut = np.where(mode < _EQ, np.where(never, np.where(true_left, -np.inf, np.inf), cut), 0)
        tree = Tree(self.feature[places], cut, left, right, missing_true == true_left)
        sets = {index: self.members.get(chain[0], self.threshold[chain]) for index, chain in chains.items()}
        return places, inclusive(tree, np.where(never, ~true_left, np.isin(mode, (_LEQ, _GT)))), sets


def _integers(call: Call, name: str, default: object = ()) -> Array:
    return np.array(call.get(name, default), np.int64)


def _reals(call: Call, name: str) -> Array:
    return np.array(call.get(f"{name}_as_tensor", call.get(name, ())), np.float64).ravel()


def _numbered_nodes(call: Call, leaves: str) -> _Nodes:
    """Of the two older operators, in which a node is known by its tree's number and its own."""
    tree = _integers(call, "nodes_treeids")
    keys = tree << 32 | _integers(call, "nodes_nodeids")
    order = np.argsort(keys)

    def places(trees: Array, name: str) -> Array:
        wanted = trees << 32 | _integers(call, name)
        found = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
        return np.where(keys[found] == wanted, found, -1)

    call.require({*call.get("nodes_modes")} <= {*_MODES} - {"BRANCH_MEMBER"}, "a node's mode")
    weighted = places(_integers(call, f"{leaves}_treeids"), f"{leaves}_nodeids")
    mode = np.array([*map(_MODES.index, call.get("nodes_modes"))])
    if len(np.unique(keys)) < len(keys) or (weighted < 0).any():
        raise LoadError("two of its nodes have one number, or a weight belongs to no node")
    at_leaf = mode[weighted] == _LEAF
    return _Nodes(
        np.sort(np.unique(tree, return_index=True)[1]), mode, _integers(call, "nodes_featureids"),
        _reals(call, "nodes_values"), places(tree, "nodes_truenodeids"), places(tree, "nodes_falsenodeids"),
        _integers(call, "nodes_missing_value_tracks_true", 0 * tree), weighted[at_leaf],
        _integers(call, f"{leaves}_ids")[at_leaf], _reals(call, f"{leaves}_weights")[at_leaf],
    )  # fmt: skip


def _regression(call: Call, nodes: _Nodes, aggregate: str, transform: str) -> Tensor:
    call.require(aggregate in ("SUM", "AVERAGE"), f"the aggregate function {aggregate:.20}")
    targets, base = call.get("n_targets", 1), _reals(call, "base_values")
    sums = of_rows(
        call, lambda x: nodes.total(x, targets, base if base.size else np.zeros(1), aggregate != "SUM")
    )
    return transformed(sums, transform if targets > 1 or transform == "PROBIT" else "NONE")


@converter("TreeEnsembleRegressor")
def _regressor(call: Call) -> Value:
    nodes = _numbered_nodes(call, "target")
    return _regression(call, nodes, call.get("aggregate_function", "SUM"), call.get("post_transform", "NONE"))


@converter("TreeEnsemble")
def _ensemble(call: Call) -> Value:
    """Its leaves are listed apart from its nodes. Here they follow them."""
    mode, target = _integers(call, "nodes_modes"), _integers(call, "leaf_targetids")
    call.require(mode.max() < _LEAF, "a node's mode")
    true, false = (
        _integers(call, f"nodes_{side}nodeids") + len(mode) * _integers(call, f"nodes_{side}leafs")
        for side in ("true", "false")
    )
    missing_true = _integers(call, "nodes_missing_value_tracks_true", 0 * mode)
    feature, threshold, true, false, missing_true = (
        np.pad(array, (0, len(target)))
        for array in (
            _integers(call, "nodes_featureids"),
            _reals(call, "nodes_splits"),
            true,
            false,
            missing_true,
        )
    )
    # NaN ends each set.
    listed, testing = _reals(call, "membership_values"), np.flatnonzero(mode == _MEMBER).tolist()
    sets = [part[~np.isnan(part)] for part in np.split(listed, np.flatnonzero(np.isnan(listed)))]
    nodes = _Nodes(
        _integers(call, "tree_roots"), np.append(mode, np.full(len(target), _LEAF)),
        feature, threshold, true, false, missing_true,
        len(mode) + np.arange(len(target)), target, _reals(call, "leaf_weights"),
        dict(zip(testing, sets[: len(testing)], strict=True)),
    )  # fmt: skip
    aggregate, transform = call.get("aggregate_function", 1), call.get("post_transform", 0)
    return typed(_regression(call, nodes, _AGGREGATES[aggregate], TRANSFORMS[transform]), call[0].dtype)


@converter("TreeEnsembleClassifier")
def _classifier(call: Call) -> list[Value]:
    nodes, labels, base = _numbered_nodes(call, "class"), class_labels(call), _reals(call, "base_values")
    transform = call.get("post_transform", "NONE")
    if len(labels) == 2:
        return _of_two_classes(call, nodes, labels, base, transform)
    sums = of_rows(call, lambda x: nodes.total(x, len(labels), base if base.size else np.zeros(1)))
    return [likeliest(sums, labels), transformed(sums, transform)]


def _of_two_classes(call: Call, nodes: _Nodes, labels: Array, base: Array, transform: str) -> list[Value]:
    """onnxruntime's special cases. Exporters give weights to class 0 alone, and mean the score of class 1."""
    weighted = set(nodes.target.tolist())
    call.require(base.size < 2 + (weighted != {1}), "this number of base_values")
    if weighted == {0, 1}:
        sums = of_rows(call, lambda x: nodes.total(x, 2, np.append(base[-1:].sum(), 0)))
        first, second = (Tensor.of(sliced(sums, 1, column, 1)) for column in (0, 1))
        if base.size == 2:
            sums, second = side_by_side(multiply(first, -1), first), first
        return [labelled(greater(second, 0), np.arange(2)), transformed(sums, transform)]

    alone = replace(nodes, target=nodes.target - (weighted == {1}))
    score = of_rows(call, lambda x: alone.total(x, 1, base[:1].sum() * (weighted != {1})))
    are_chances, zero = (
        bool((nodes.weight >= 0).all()),
        Tensor.of(expanded(np.zeros(1, np.float32), score.shape)),
    )
    if weighted == {1} or base.size == 2:
        scores = transformed(side_by_side(*((zero, score) if weighted == {1} else (score, zero))), transform)
    else:
        scores = with_opposite(call, score, transform, are_chances)
    return [labelled(greater(score, 0.5 * are_chances), labels), scores]
