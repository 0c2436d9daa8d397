import numpy as np
import pytest

from nn_core import ops
from nn_core.rewrites import layout, patterns
from nn_core.rewrites.rules import applied
from nn_core.rewrites.simplify import filled
from support.axes import (
    N,
    along_columns,
    along_rows,
    assert_same,
    calculated,
    function,
    kinds,
    layer,
    random_feed,
    tensor,
)

X = tensor("x", N, 12)


def one_plus_erf(slope=0.5**0.5):
    return calculated("add", function("erf", calculated("multiply", X, slope)), 1)


@pytest.mark.parametrize(
    "spelled",
    [
        calculated("multiply", calculated("multiply", X, one_plus_erf()), 0.5),
        calculated("multiply", calculated("multiply", 0.5, X), one_plus_erf()),
        calculated("multiply", calculated("divide", one_plus_erf(), 2), X),
    ],
)
def test_gelu_is_found_wherever_its_half_stands(spelled):
    (found,) = applied([spelled], [patterns.gelu, patterns.cancelled_factors])
    assert (found.x, found.activation.function) == (X, "gelu")
    assert_same(spelled, found)


def test_another_slope_is_no_gelu():
    spelled = calculated("multiply", X, one_plus_erf(0.7))
    assert applied([spelled], [patterns.gelu]) == [spelled]


@pytest.mark.parametrize(("centred", "kind"), [(True, ops.LayerNorm), (False, ops.RMSNorm)])
def test_a_normalisation_is_one_operation(centred, kind):
    x = calculated("subtract", X, ops.ReduceColumns(X, "mean")) if centred else X
    size = function("sqrt", calculated("add", ops.ReduceColumns(calculated("multiply", x, x), "mean"), 0.01))
    for spelled in (calculated("divide", x, size), calculated("multiply", x, calculated("divide", 1, size))):
        (found,) = applied([spelled], [patterns.normalisation])
        assert (type(found), found.x) == (kind, X)
        assert_same(spelled, found)


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
@pytest.mark.parametrize("length", [1, 21, 150])
def test_attention_is_fused_with_its_scale_its_bias_and_its_mask(fill, length):
    mask, bias = tensor("mask", N, 1), tensor("bias", N, N, 3)
    logits = calculated("divide", ops.DotProducts(layer(X, 15), layer(X, 15, seed=1), 3), 2.5)
    logits = ops.Where(along_columns(mask), calculated("add", logits, bias), filled(fill, logits))
    spelled = ops.WeightedSum(ops.SoftmaxAlong(logits, 1), layer(X, 60))
    (found,) = applied([spelled], [patterns.attention])
    assert isinstance(found, ops.Attend) and not kinds(found)["DotProducts"]
    feed = random_feed(spelled, length=length)
    feed["mask"] = (feed["mask"] > 0).astype("f")
    feed["mask"][0] = 0  # With no key at all, a finite fill weighs all alike, and an infinite one gives NaN.
    assert_same(spelled, found, feed)
    assert_same(spelled, spelled, feed)


def test_a_softmax_over_the_queries_is_no_attention():
    spelled = ops.WeightedSum(ops.SoftmaxAlong(ops.DotProducts(X, X), 0), X)
    assert applied([spelled], [patterns.attention]) == [spelled]


def closeness(weight):
    norms = ops.ReduceColumns(calculated("multiply", X, X), "sum")
    products = ops.DotProducts(calculated("multiply", X, weight), X)
    return calculated("subtract", calculated("subtract", products, along_columns(norms)), along_rows(norms))


DIFFERENCES = calculated("subtract", along_rows(X), along_columns(X))
DISTANCES = function("sqrt", ops.ReduceColumns(calculated("multiply", DIFFERENCES, DIFFERENCES), "sum"))


@pytest.mark.parametrize("spelled", [ops.TopK(closeness(2), 5), ops.TopK(DISTANCES, 5, largest=False)])
def test_a_neighbour_search_is_found_in_both_its_spellings(spelled):
    (found,) = applied([spelled], [patterns.nearest_neighbours])
    assert (type(found), found.x, found.k) == (ops.Nearest, X, 5)
    assert_same(spelled, found)


@pytest.mark.parametrize(
    "spelled", [ops.TopK(closeness(3), 5), ops.TopK(closeness(2), 5, largest=False), ops.TopK(DISTANCES, 5)]
)
def test_another_order_is_no_neighbour_search(spelled):
    assert isinstance(applied([spelled], [patterns.nearest_neighbours])[0], ops.TopK)
    assert_same(spelled, spelled)


def test_a_mask_in_the_columns_is_moved_to_the_rows_once():
    mask = tensor("mask", 9)
    weights = ops.Softmax(ops.Concat((ops.Constant.of(0), calculated("multiply", mask, 2))))
    spelled = ops.Rearrange(weights, (10,), (0,), 1)
    (found,) = applied([spelled], [layout.list_as_rows])
    assert [node.x for node in ops.ordered([found]) if isinstance(node, ops.Rearrange)] == [mask]
    assert_same(spelled, found)


def test_a_layer_takes_shuffled_columns_as_they_lie():
    spelled = layer(ops.Select(X, np.random.default_rng(0).permutation(12).tolist()), 5)
    (found,) = applied([spelled], [layout.layer_on_own_columns])
    assert found.x is X
    assert_same(spelled, found)


def keras_prelu(x, slopes):
    negative = function("relu", calculated("multiply", x, -1))
    return calculated("add", function("relu", x), calculated("multiply", -slopes, negative))


def chosen_prelu(x, slopes):
    return ops.Where(calculated("greater", 0, x), calculated("multiply", x, slopes), x)


def floored_prelu(x, slopes):
    return calculated("add", calculated("multiply", calculated("minimum", x, 0), slopes), function("relu", x))


@pytest.mark.parametrize("spelling", [keras_prelu, chosen_prelu, floored_prelu])
def test_a_slope_for_each_column_is_one_operation(spelling):
    spelled = spelling(tensor("x", N, 20), np.linspace(-1, 2, 20))
    (found,) = applied([spelled], [patterns.prelu])
    assert (kinds(found)["Arithmetic"], found.operator) == (1, "prelu")
    assert_same(spelled, found)


def test_a_slope_is_found_across_a_reshape():
    x = tensor("x", 1, 20)
    negative = function("relu", calculated("multiply", ops.Reshape(x, ()), -1))
    spelled = calculated("add", ops.Reshape(function("relu", x), ()), calculated("multiply", 0.3, negative))
    (found,) = applied([spelled], [patterns.prelu])
    assert found.operator == "prelu"
    assert_same(spelled, found)
