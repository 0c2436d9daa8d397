import numpy as np
import pytest

from nn_core import ops
from nn_core.rewrites import layers, layout
from nn_core.rewrites.convolution import pixels_side_by_side, winograd
from nn_core.rewrites.pairs import symmetric_pairs
from nn_core.rewrites.rules import applied
from nn_core.rewrites.tiling import tiled
from support import graphs
from support.axes import (
    N,
    along_columns,
    along_rows,
    assert_same,
    calculated,
    function,
    kinds,
    layer,
    model,
    random_feed,
    tensor,
)

X = tensor("x", N, 12)
ROW = np.linspace(0.5, 2, 12)


def standardised(x, mean=ROW):
    return calculated("subtract", ROW, calculated("divide", calculated("subtract", x, mean), ROW[::-1]))


def test_a_scaling_and_an_activation_fold_into_the_layer_before():
    spelled = function("tanh", standardised(layer(X, 12)))
    (found,) = applied([spelled], [layers.into_layer_before])
    assert kinds(found) == {"TensorInput": 1, "Dense": 1}
    assert_same(spelled, found)


def test_a_layer_that_is_read_twice_is_not_computed_twice():
    shared = layer(X, 12)
    (found,) = applied([calculated("add", standardised(shared), shared)], [layers.into_layer_before])
    assert kinds(found)["Dense"] == 1


def test_a_scaling_folds_into_the_layer_after_unless_its_offset_would_cost_digits():
    spelled = layer(ops.Concat((standardised(X), function("tanh", X))), 7)
    (found,) = applied([spelled], [layers.into_layer_after])
    assert not kinds(found)["Arithmetic"]
    assert_same(spelled, found)

    spelled = layer(standardised(X, mean=1e6), 7)
    (found,) = applied([spelled], [layers.into_layer_after])
    assert_same(spelled, found, {"x": random_feed(X)["x"] + np.float32(1e6)})


@pytest.mark.parametrize(("middle", "count"), [(30, 1), (2, 2)])
def test_two_linear_layers_become_one_unless_they_are_a_bottleneck(middle, count):
    spelled = layer(layer(X, middle), 20, ops.RELU)
    (found,) = applied([spelled], [layers.two_layers_as_one])
    assert kinds(found)["Dense"] == count
    assert_same(spelled, found)


def test_a_layer_read_in_parts_becomes_a_layer_for_each():
    whole = layer(X, 24)
    spelled = calculated(
        "multiply", ops.Select(whole, list(range(12))), ops.Select(whole, list(range(12, 24)))
    )
    (found,) = applied([spelled], [layers.chosen_neurons])
    assert (kinds(found)["Dense"], kinds(found)["Select"]) == (2, 0)
    assert_same(spelled, found)


@pytest.mark.parametrize("width", [12, 32, 67])
def test_a_layer_takes_away_the_mean_for_its_normalisation(width):
    spelled = function("relu", ops.LayerNorm(layer(X, width), np.linspace(1, 2, width), np.ones(width)))
    (found,) = applied([spelled], [layers.centred_layer, layers.into_layer_before])
    assert kinds(found) == {"TensorInput": 1, "Dense": 1, "RMSNorm": 1}
    assert_same(spelled, found)


def edge_convolution(k=6):
    own, others = ops.Spread(X, (N, k), (0, None)), ops.Gather(X, ops.Nearest(X, k))
    first = layer(ops.Concat((own, calculated("subtract", others, own))), 20, ops.RELU)
    return ops.Reduce(layer(first, 9, ops.RELU), 1, "mean")


def test_an_edge_convolutions_first_layer_runs_for_each_particle():
    spelled = edge_convolution()
    (found,) = applied([spelled], [layers.layer_before_gather])
    assert sorted(len(node.axes) for node in ops.ordered([found]) if isinstance(node, ops.Dense)) == [1, 1, 2]
    assert_same(spelled, found)


@pytest.mark.parametrize("length", [16, 17, 18, 19, 100])
def test_tiles_change_no_bit(length):
    spelled = edge_convolution(16)
    (found,) = tiled([spelled])
    assert isinstance(found, ops.Tiled) and found.rows == 6
    feed = random_feed(spelled, length=length)
    graphs.assert_same_bits(model(found)(feed), model(spelled)(feed))
    assert_same(spelled, found, feed)


@pytest.mark.parametrize(
    ("high", "wide", "border", "flipped"), [(6, 6, 0, 1), (7, 9, 1, 1), (5, 12, 1, -1), (21, 18, 0, 1)]
)
@pytest.mark.parametrize("channels", [17, 70])
def test_winograd_gives_the_convolution(high, wide, border, flipped, channels):
    grid = np.pad(np.arange(high * wide).reshape(high, wide), border, constant_values=-1)
    table = np.lib.stride_tricks.sliding_window_view(grid, (3, 3)).reshape(-1, 9)[:, ::flipped]
    spelled = layer(
        ops.Gather(tensor("x", high * wide, channels), ops.Constant(table), fill=0.0), 33, ops.RELU
    )
    (found,) = applied([spelled], [winograd])
    assert kinds(found)["Winograd"] == 1
    assert_same(spelled, found)


def test_a_strided_convolution_stays_as_it_is():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(169).reshape(13, 13), (3, 3))
    table = ops.Constant(windows[::2, ::2].reshape(-1, 9))
    spelled = layer(ops.Gather(tensor("x", 169, 16), table, fill=0.0), 16)
    assert applied([spelled], [winograd]) == [spelled]


def convolved(x, shape, window, outputs, stride=1, border=True):
    edges = [(size // 2 * border,) * 2 for size in window]
    grid = np.pad(np.arange(np.prod(shape)).reshape(shape), edges, constant_values=-1)
    table = np.lib.stride_tricks.sliding_window_view(grid, window)[::stride, ::stride]
    return layer(ops.Gather(x, ops.Constant(table.reshape(-1, np.prod(window))), fill=0.0), outputs, ops.RELU)


@pytest.mark.parametrize(
    ("shape", "window", "inputs", "outputs", "options"),
    [
        ((20, 10), (3, 3), 3, 3, {}),
        ((9, 14), (5, 5), 1, 4, {}),
        ((12, 12), (3, 3), 2, 1, {"stride": 2}),
        ((8, 14), (3, 3), 1, 2, {"border": False}),
        ((1, 64), (1, 7), 4, 2, {}),
    ],
)
def test_few_channels_are_convolved_several_pixels_at_a_time(shape, window, inputs, outputs, options):
    spelled = convolved(tensor("x", int(np.prod(shape)), inputs), shape, window, outputs, **options)
    (found,) = applied([spelled], [pixels_side_by_side])
    (joined,) = (node for node in ops.ordered([found]) if isinstance(node, ops.Dense))
    assert joined.width >= 2 * outputs
    assert_same(spelled, found)


def test_rows_that_are_cut_up_and_joined_again_stay_whole():
    whole = layer(tensor("x", 6, 5), 30)
    pixels = ops.Reshape(ops.Rearrange(whole, (10, 3), (0, 1, 2), 2), (60,))
    spelled = ops.Rearrange(pixels, (3,), (0, 1), 0)
    (found,) = applied([spelled], [layout.one_regrouping])
    assert min(node.width for node in ops.ordered([found])[1:]) == 30
    assert_same(spelled, found)


@pytest.mark.parametrize("operator", ["add", "subtract"])
def test_pairs_are_computed_once_only_where_they_are_symmetric(operator):
    spelled = layer(layer(calculated(operator, along_rows(X), along_columns(X)), 64, ops.RELU), 32)
    (found,) = applied([spelled], [symmetric_pairs])
    feed = random_feed(spelled)
    graphs.assert_same_bits(model(found)(feed), model(spelled)(feed))
    (places,) = (node for node in ops.ordered([found]) if isinstance(node, ops.Positions))
    count = ops.Reduce(calculated("greater_equal", places, 0), 0, "sum")
    assert (model(count)(feed)["y"] == (21 * 22 // 2 if operator == "add" else 21 * 21)).all()
