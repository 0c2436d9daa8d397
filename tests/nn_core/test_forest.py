import dataclasses

import numpy as np
import pytest

import nn_core
from nn_core import LoadError, Model, OnnxRuntime, ops
from support import graphs


def stump(cut):
    return ops.Tree(
        np.zeros(3, int), np.array([cut, -1.0, 1.0]), np.array([1, -1, -1]), np.array([2, -1, -1])
    )


def engines(model):
    return model, OnnxRuntime(model), lambda x: nn_core.reference(model, x)


@pytest.mark.parametrize("cut", [0.1, -0.1, 0.7, 1 / 3, 0.0, -0.0, 0.5, 1e-50, -1111.0, 1e30])
def test_a_value_within_one_step_of_a_cut_goes_where_float64_sends_it(cut):
    near = np.float32(cut)
    x = np.array(
        [np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf), -0.0, np.inf, -np.inf], np.float32
    )
    for engine in engines(Model({"y": ops.Forest.of(graphs.source("x", 1), [stump(cut)])})):
        np.testing.assert_array_equal(engine(x[:, None])["y"][:, 0], np.where(x.astype(float) < cut, -1, 1))


def walk(tree, row):
    node = 0
    while tree.left[node] >= 0:
        value = float(row[tree.feature[node]])
        left = tree.missing_left[node] if np.isnan(value) else value < tree.value[node]
        node = tree.left[node] if left else tree.right[node]
    return tree.value[node] if tree.leaves is None else tree.leaves[node]


@pytest.mark.parametrize("objects", [1, 15, 150])
@pytest.mark.parametrize(
    ("trees", "depth", "stop"), [(1, 0, 0), (9, 3, 0), (20, 6, 0), (17, 40, 0.5), (3, 11, 0)]
)
def test_trees_of_any_shape_match_a_plain_walk(objects, trees, depth, stop):
    rng = np.random.default_rng(depth)
    grown = [graphs.tree(rng, 20, depth, stop) for _ in range(trees)]
    x = rng.normal(size=(objects, 20)).astype(np.float32)
    expected = [[0.25 + sum(walk(tree, row) for tree in grown)] for row in x]
    for engine in engines(Model({"y": ops.Forest.of(graphs.source("x", 20), grown, 0.25)})):
        np.testing.assert_allclose(engine(x)["y"], expected, atol=1e-6)


@pytest.mark.parametrize("targets", [None, 1, 3, 17])
@pytest.mark.parametrize(("features", "depth", "stop"), [(3, 4, 0.2), (2, 10, 0.05), (40, 30, 0.47)])
def test_missing_values_and_rows_at_the_leaves_give_the_same_bits_in_any_batch(
    tmp_path, features, depth, stop, targets
):
    rng, grown = np.random.default_rng(depth), []
    for tree in (graphs.tree(rng, features, depth, stop) for _ in range(11)):
        size = len(tree.left)
        cuts = np.where((tree.left >= 0) & (rng.random(size) < 0.02), np.inf * tree.value, tree.value)
        leaves = targets and rng.normal(size=(size, targets)) / 10
        grown.append(
            ops.Tree(tree.feature, cuts.astype("f4"), tree.left, tree.right, rng.random(size) < 0.5, leaves)
        )
    # Values on the cuts, which outnumber what a byte can rank.
    special = np.array([np.nan, np.inf, -np.inf, 0], "f4")
    pool = np.concatenate([*(tree.value for tree in grown), special.repeat(len(grown[0].left))])
    x = rng.choice(pool, (200, features))
    model = Model({"y": ops.Forest.of(graphs.source("x", features), grown, 0.25)})
    expected = np.reshape([0.25 + sum(walk(tree, row) for tree in grown) for row in x], (200, -1))
    for engine in engines(model):
        np.testing.assert_allclose(engine(x)["y"], expected, atol=2e-6)
    nn_core.save(model, tmp_path / "m.onnx")
    singly = [model.one(row)["y"] for row in x]
    np.testing.assert_array_equal(nn_core.load(tmp_path / "m.onnx")(np.tile(x, (11, 1)))["y"], singly * 11)


def test_a_tree_may_have_more_nodes_than_16_bits_count():
    rng = np.random.default_rng(0)
    tree, x = graphs.tree(rng, 30, 16), rng.normal(size=(70, 30)).astype("f4")
    found = Model({"y": ops.Forest.of(graphs.source("x", 30), [tree])})(x)["y"]
    np.testing.assert_array_equal(found[:, 0], np.float32([walk(tree, row) for row in x]))


def test_a_row_with_nan_is_not_scored():
    for engine in engines(Model({"y": ops.Forest.of(graphs.source("x", 2), [stump(0.0)])})):
        for copies in (1, 50):
            np.testing.assert_array_equal(
                engine([[1, np.nan], [1, 1]] * copies)["y"], [[np.nan], [1]] * copies
            )


@pytest.mark.parametrize("left", [[0, -1, -1], [1, 1, -1], [7, -1, -1]])
def test_nodes_that_loop_or_point_nowhere_are_refused(left):
    with pytest.raises(LoadError, match="do not form a tree"):
        ops.Forest.of(graphs.source("x", 1), [dataclasses.replace(stump(0.0), left=np.array(left))])


@pytest.mark.parametrize(
    "change", [{"left": [2, 0, 0]}, {"left": [0, 1, 0]}, {"feature": [1, 0, 0]}, {"tree": [0, 0, 1]}]
)
def test_damaged_arrays_never_reach_the_kernel(change):
    forest = ops.Forest.of(graphs.source("x", 1), [stump(0.0)])
    with pytest.raises(LoadError):
        dataclasses.replace(forest, **{name: np.array(values) for name, values in change.items()})
