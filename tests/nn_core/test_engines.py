"""The kernels, the reference and onnxruntime agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nn_core
from nn_core import Model, OnnxRuntime, Ragged, ops
from support import graphs


def assert_all_agree(model, data):
    expected = nn_core.reference(model, data)
    graphs.assert_close(model(data), expected)
    graphs.assert_close(OnnxRuntime(model)(data), expected)
    return expected


def assert_all_give(model, data, expected):
    np.testing.assert_allclose(assert_all_agree(model, data)["y"], expected, atol=1e-12)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.sampled_from([0, 1, 2, 7, 49, 100]), st.sampled_from([0, 1, 4, 12, 35]))
def test_random_graphs(seed, objects, longest):
    rng = np.random.default_rng(seed)
    model = (graphs.model if seed % 3 else graphs.filtered_model)(rng)
    assert_all_agree(model, graphs.inputs(rng, model, objects, longest))


@pytest.mark.parametrize("seed", range(12))
def test_the_short_way_for_one_object_agrees_also_on_padding_and_nan(seed):
    rng = np.random.default_rng(seed)
    model = graphs.model(rng)
    runtime, data = OnnxRuntime(model), graphs.inputs(rng, model, 12)
    for values in (data["t"].values, data["u"].values, data["s"]):
        values[rng.integers(len(values)), rng.integers(values.shape[1])] = np.nan
    padded = runtime.feeds(data) | {name: data[name].padded(np.inf) for name in "tu"}
    for row in range(12):
        one = {name: values[row : row + 1] for name, values in data.items()}
        graphs.assert_close(found := runtime(one), nn_core.reference(model, one))
        feeds = {name: tensor[row : row + 1] for name, tensor in padded.items()}
        np.testing.assert_array_equal(runtime.session.run(["routed"], feeds)[0], found["routed"])


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize("function", graphs.CELL_FUNCTIONS)
def test_every_cell_with_every_activation(cell, function):
    rng = np.random.default_rng(1)
    functions = ops.Activation(function, 0.25), ops.HARD_SIGMOID
    model = Model({"y": graphs.recurrent(rng, graphs.source("x", 5, sequence=True), cell, 19, functions)})
    assert_all_agree(model, graphs.inputs(rng, model, 20, 6))


def test_sequences_longer_than_the_standing_scratch_space():
    rng = np.random.default_rng(2)
    steps = ops.Attention(graphs.recurrent(rng, graphs.source("x", 3, sequence=True), "gru", 12), heads=2)
    model = Model({"y": ops.Pool(steps, "mean")})
    data = Ragged(rng.normal(size=(1100, 3)).astype(np.float32), [0, 2, 702, 702, 1100])
    assert_all_agree(model, data)
    np.testing.assert_array_equal(model.one(data[1:2].values)["y"], model(data)["y"][1])


@pytest.mark.parametrize(
    ("how", "expected"),
    [("last", [-2, 0, 5]), ("sum", [-3, 0, 5]), ("mean", [-1.5, 0, 5]), ("max", [-1, 0, 5])],
)
def test_pooling_sees_no_padding_and_gives_zero_for_no_steps(how, expected):
    model = Model({"y": ops.Pool(graphs.source("x", 1, sequence=True), how)})
    assert_all_give(model, Ragged([[-1], [-2], [5]], [0, 2, 2, 3]), np.c_[expected])


def test_onnx_padding_may_hold_anything():
    rng = np.random.default_rng(3)
    model = graphs.model(rng)
    data = graphs.inputs(rng, model, 30)
    runtime = OnnxRuntime(model)
    feeds = runtime.feeds(data) | {name: data[name].padded(np.nan) for name in "tu"}
    np.testing.assert_array_equal(runtime.session.run(["plain"], feeds)[0], runtime(data)["plain"])


def test_steps_are_sorted_before_the_limit_and_ties_keep_their_order():
    model = Model({"y": graphs.source("x", 2, sequence=True, limit=3, sort_by="x0")})
    keys = [1, 5, 3, 5, 2, 9, np.nan, np.inf, 8]
    data = Ragged(np.c_[keys, range(9)], [0, 5, 9])
    for engine in (model, OnnxRuntime(model), lambda data: nn_core.reference(model, data)):
        assert engine(data)["y"].values[:, 1].tolist() == [1, 3, 2, 6, 7, 5]


@pytest.mark.parametrize(
    ("sorts", "limit", "used"),
    [
        (False, 0, [[0, 2, 3, 4], [], [], [8, 9]]),
        (False, 2, [[0, 2], [], [], [8, 9]]),
        (True, 3, [[3, 2, 4], [], [], [9, 8]]),
    ],
)
def test_steps_are_filtered_before_they_are_sorted_and_limited(sorts, limit, used):
    x = graphs.source("x", 3, sequence=True)
    passes = ops.Select(x, (1,))
    key = ops.Select(x, (0,)) if sorts else ops.Repeat(ops.Constant.of(0), x)
    steps = ops.Filtered("x", ops.Select(x, (2,)), passes, key, limit)
    model = Model({"last": ops.Pool(steps, "last"), "places": ops.Unfiltered(steps)})
    keys, passes = [1, 9, 3, 5, 3, 7, 7, 1, -np.inf, np.nan], [1, 0, -2, 1, 1, 0, np.nan, 0, 1, 1]
    results = assert_all_agree(model, Ragged(np.c_[keys, passes, range(10)], [0, 5, 5, 7, 10]))
    assert results["last"][:, 0].tolist() == [own[-1] if own else 0 for own in used]
    expected = [place if any(place in own for own in used) else np.nan for place in range(10)]
    np.testing.assert_array_equal(results["places"].values[:, 0], expected)


def test_an_output_follows_the_steps_that_the_caller_gave():
    x = graphs.source("x", 1, sequence=True)
    with pytest.raises(nn_core.LoadError, match="Unfiltered"):
        Model({"y": ops.Filtered("x", x, x, x)})


def test_an_object_without_a_branch_gets_nan_and_passes_no_cut():
    routed = ops.Route(graphs.source("x", 1), (ops.Constant.of(10), ops.Constant.of(20)))
    model = Model({"y": ops.Concat((routed, ops.Arithmetic("greater", routed, ops.Constant.of(0))))})
    expected = [[20, 1], [10, 1]] + [[np.nan, 0]] * 5
    assert_all_give(model, np.c_[[1, 0, 2, -1, 0.5, np.nan, np.inf]], expected)


def test_finite_looks_at_every_step_of_an_object():
    model = Model({"y": ops.Finite(graphs.source("x", 2, sequence=True))})
    data = Ragged([[1, 2], [3, np.nan], [1, 2], [-np.inf, 0]], [0, 2, 2, 3, 4])
    assert_all_give(model, data, np.c_[[0, 1, 1, 0]])


def test_a_table_is_bilinear_inside_and_constant_outside():
    values = np.array([[[0.0], [10.0]], [[100.0], [130.0]]])
    model = Model({"y": ops.Table(graphs.source("x", 2), np.array([0.0, 2.0]), np.array([0.0, 1.0]), values)})
    points = [[1, 0.5], [2, 0.5], [-5, 0.25], [np.inf, 9], [np.nan, 0]]
    assert_all_give(model, points, np.c_[[60, 115, 2.5, 130, np.nan]])


def test_interpolation_steps_over_equal_knots():
    knots = ops.Constant.of(0, 1, 1, 3)
    model = Model({"y": ops.Interpolate(graphs.source("x", 1), knots, np.array([0, 0.25, 0.5, 1]))})
    assert_all_give(
        model, np.c_[[-np.inf, 0.5, 1, 2, 3, 7, np.nan]], np.c_[[0, 0.125, 0.5, 0.75, 1, 1, np.nan]]
    )


def test_a_nan_costs_its_own_object_alone():
    rng = np.random.default_rng(4)
    x = graphs.source("x", 3, sequence=True)
    steps = ops.Attention(graphs.dense(rng, graphs.recurrent(rng, x, "gru", 3), 12, ops.RELU), heads=2)
    model = Model({"y": ops.Pool(graphs.recurrent(rng, steps, "lstm", 5), "max")})
    data = Ragged(rng.normal(size=(60, 3)), np.arange(0, 61, 3))
    clean = model(data)["y"]
    data.values[21, 1] = np.nan
    clean[7] = np.nan
    np.testing.assert_array_equal(model(data)["y"], clean)
    assert_all_agree(model, data)
