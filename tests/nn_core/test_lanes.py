"""Single columns go across the lanes of a vector, and give what rows would give."""

import numpy as np
import pytest

from nn_core import Model, ops
from support import graphs
from support.axes import N, along_columns, along_rows, calculated, function, model, random_feed, tensor


@pytest.mark.parametrize("length", [1, 15, 16, 17, 40])
def test_arithmetic_on_pairs_of_single_values(length):
    x = tensor("x", N, 1)
    difference = calculated("subtract", along_rows(x), along_columns(function("abs", x)))
    root = ops.Where(calculated("greater", difference, 0), function("sqrt", difference), along_rows(x))
    feed = random_feed(root, length=length)
    rows, columns = feed["x"][:, :, None], np.abs(feed["x"][:, None])
    expected = np.where(rows > columns, np.sqrt(np.abs(rows - columns)), rows)
    np.testing.assert_array_equal(model(root)(feed)["y"], expected)


@pytest.mark.parametrize("shape", [(N, 1), (N, 19), (N, N, 1), (5, N, 1), (3, 9, 1), (2, N, 3)], ids=str)
def test_the_largest_values_and_their_places(shape):
    x = tensor("x", *shape)
    feed = {"x": random_feed(x, objects=18)["x"].round(1)}
    places = np.argsort(-feed["x"], axis=-2, kind="stable")[..., :4, :]
    np.testing.assert_array_equal(model(ops.TopK(x, 4))(feed)["y"], places)
    values = model(ops.TopK(x, 4, indices=False))(feed)["y"]
    np.testing.assert_array_equal(values, np.take_along_axis(feed["x"], places, -2))


@pytest.mark.parametrize("inputs", [1, 14, 16, 17, 100])
@pytest.mark.parametrize("objects", [1, 2, 17, 500])
def test_a_lone_neuron_gives_the_bits_that_it_gives_in_a_layer(inputs, objects):
    rng = np.random.default_rng(inputs)
    wide = graphs.dense(rng, graphs.source("x", inputs), 3, ops.SIGMOID)
    lone = ops.Dense(wide.x, wide.weights[:, :1], wide.bias[:1], ops.SIGMOID)
    x = rng.normal(size=(objects, inputs)).astype(np.float32)
    graphs.assert_same_bits(Model({"y": lone})(x), Model({"y": ops.Select(wide, (0,))})(x))
