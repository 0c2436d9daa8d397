import numpy as np
import pytest
import torch

import nn_core
from nn_core import Model, Ragged, ops
from nn_core.ops.rewrite import rewritten
from support import graphs
from support.networks_to_train import all_weights, small_classifier, small_sample
from training.batches import Feed
from training.examples import Examples
from training.initial import initialised
from training.layers import dropped
from training.network import Network, check_against_torch, predict


def random_graph(rng):
    scalar = graphs.source("s", 5)
    tracks = graphs.source("t", rng.choice(graphs.WIDTHS[:12]), sequence=True, limit=7, sort_by="t0")
    x = graphs.layers(rng, scalar)
    steps = graphs.layers(rng, graphs.dense(rng, ops.Concat((tracks, ops.Repeat(x, tracks)))), 3)
    pooled = ops.Pool(steps, str(rng.choice(["last", "sum", "mean", "max"])))
    return graphs.dense(rng, graphs.layers(rng, ops.Concat((x, pooled))), 2)


def whole_batch(network, inputs):
    count = len(next(iter(inputs.values())))
    (batch,) = Feed(network.front, Examples(inputs, np.zeros(count)), torch.device("cpu")).batches(count)
    return batch


def assert_gradient_is_the_slope_of_the_reference(rng, graph, inputs):
    """Along a random direction of each parameter, by a central difference in float64."""
    network = Network(graph)
    mixture = rng.normal(size=(len(next(iter(inputs.values()))), graph.width))
    loss = (network(whole_batch(network, inputs)) * torch.tensor(mixture)).sum()
    gradients = torch.autograd.grad(loss, (network.matrices, network.vectors))
    network.matrices.data, network.vectors.data = gradients

    for node, own in network.trained().items():
        for name, gradient in own.items():
            direction = rng.normal(size=gradient.shape)
            moved = [
                rewritten([graph], {node: {name: getattr(node, name) + h * direction}}) for h in (1e-7, -1e-7)
            ]
            up, down = (nn_core.reference(Model({"y": new[graph]}), inputs)["y"] for new in moved)
            slope = ((up - down) * mixture).sum() / 2e-7
            assert (gradient * direction).sum() == pytest.approx(
                slope, abs=1e-4 * (1 + float(np.linalg.norm(gradient)))
            )


@pytest.mark.parametrize("seed", range(40))
def test_torch_computes_what_the_reference_defines(seed):
    rng = np.random.default_rng(seed)
    model = Model({"y": random_graph(rng)})
    inputs = graphs.inputs(rng, model, 30)
    graphs.assert_close({"y": predict(model.outputs["y"].node, inputs)}, nn_core.reference(model, inputs))


@pytest.mark.parametrize("seed", range(12))
def test_gradients_of_random_graphs_are_right(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng)
    assert_gradient_is_the_slope_of_the_reference(rng, graph, graphs.inputs(rng, Model({"y": graph}), 6))


@pytest.mark.parametrize("gate", [ops.SIGMOID, ops.HARD_SIGMOID], ids=["sigmoid", "hard"])
@pytest.mark.parametrize("activation", [ops.TANH, ops.RELU], ids=["tanh", "relu"])
@pytest.mark.parametrize(
    ("width", "size", "objects"), [(1, 1, 5), (9, 24, 9), (17, 33, 9), (140, 5, 3), (3, 3, 150)]
)
def test_gradients_of_the_fused_lstm_are_right(activation, gate, width, size, objects):
    rng = np.random.default_rng(size)
    x = graphs.dense(rng, graphs.source("t", 4, sequence=True), width, ops.LINEAR)
    x = ops.Arithmetic("add", x, x)  # Large enough to saturate some hard gates.
    states = graphs.recurrent(rng, x, "lstm", size, (activation, gate))
    graph = ops.Concat((ops.Pool(states, "last"), ops.Pool(states, "sum")))
    assert_gradient_is_the_slope_of_the_reference(
        rng, graph, graphs.inputs(rng, Model({"y": graph}), objects, 5)
    )


def test_a_batch_of_empty_sequences_has_a_value_and_a_gradient():
    rng = np.random.default_rng(0)
    states = graphs.recurrent(rng, graphs.source("t", 2, sequence=True), "lstm", 6, (ops.TANH, ops.SIGMOID))
    mixed = ops.Attention(states, 1)
    graph = graphs.dense(
        rng, ops.Concat([ops.Pool(mixed, how) for how in ("last", "sum", "mean", "max")]), 1, ops.LINEAR
    )
    inputs = {"t": Ragged(np.zeros((0, 2), np.float32), [0, 0, 0])}
    np.testing.assert_array_equal(predict(graph, inputs), [graph.bias] * 2)
    assert_gradient_is_the_slope_of_the_reference(rng, graph, inputs)


def test_dropout_loses_its_share_of_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    values = dropped(torch.ones(40_001, 5), 0.25).numpy()
    np.testing.assert_allclose(np.unique(values), [0, 4 / 3])
    np.testing.assert_allclose((values == 0).mean(axis=0), 0.25, atol=0.01)


def test_input_dropout_acts_on_the_inputs_in_training_alone():
    x = graphs.source("x", 50)
    network = Network(ops.Dense(x, np.ones((50, 1)), np.zeros(1)), input_dropout=0.2)
    examples = Examples({"x": np.ones((2000, 50), np.float32)}, np.zeros(2000))
    (batch,) = Feed(network.front, examples, torch.device("cpu")).batches(2000)
    torch.manual_seed(0)
    kept = network(batch).detach().numpy() * 0.8
    assert (kept.mean(), kept.var()) == pytest.approx((50 * 0.8, 50 * 0.8 * 0.2), rel=0.1)
    assert (network.eval()(batch) == 50).all()


def test_the_graph_comes_back_with_the_same_weights_and_inputs():
    graph = small_classifier()
    again = Network(graph).graph()
    np.testing.assert_array_equal(all_weights(again), all_weights(graph))
    assert dict(Model({"y": again}).inputs) == dict(Model({"y": graph}).inputs)


def test_an_operation_without_a_gradient_is_named():
    graph = small_classifier()
    with pytest.raises(nn_core.Error, match="greater has no gradient"):
        predict(ops.Arithmetic("greater", graph, ops.Constant.of(0.5)), small_sample(3, 0).inputs)


def test_fresh_weights_keep_the_size_of_values_through_a_deep_stack():
    rng = np.random.default_rng(0)
    x = graphs.source("x", 100)
    for _ in range(8):
        x = graphs.dense(rng, x, 200, ops.RELU)
    values = nn_core.reference(Model({"y": initialised(x, 1)}), rng.normal(size=(200, 100)))["y"]
    assert 0.5 < np.sqrt(np.mean(values**2)) < 2


def test_the_final_check_passes_the_saved_model_and_catches_another(tmp_path):
    graph, inputs = small_classifier(), small_sample(50, 0).inputs
    nn_core.save(Model({"y": graph}), tmp_path / "model.onnx")
    scores = nn_core.load(tmp_path / "model.onnx")(inputs)["y"]
    assert check_against_torch(scores, graph, inputs) < 1e-6
    for wrong in (scores[7] + 1e-3, np.nan):
        scores[7] = wrong
        with pytest.raises(nn_core.Error, match="the trained network differ by"):
            check_against_torch(scores, graph, inputs)
