import json
import math

import numpy as np
import pytest

import nn_core
from nn_core import InputError, LoadError, Model, Ragged, ops
from nn_core.formats import lwtnn
from support import graphs


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x)))


def hard(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def assert_all_engines_give(model, inputs, name, expected):
    for results in (model(inputs), nn_core.reference(model, inputs), nn_core.OnnxRuntime(model)(inputs)):
        np.testing.assert_allclose(graphs.values(results[name]), expected, rtol=0, atol=1e-6)


def sequential(layers, inputs=2, outputs=2):
    variables = [{"name": f"v{i}", "offset": 0, "scale": 1} for i in range(inputs)]
    return json.dumps({"inputs": variables, "layers": layers, "outputs": [f"o{i}" for i in range(outputs)]})


def by_hand(pt, d0s):
    """The graph of data/graph.json."""
    steps, h, c = [math.tanh(0.5 * (d0 + 1) * 2 - 1) for d0 in d0s], 0, 0
    for x in steps:
        c = hard(-x + 0.25 * h + 1) * c + hard(x + 0.5 * h) * max(2 * x - 0.5 * h + 1.5, 0)
        h = hard(0.5 * x + h - 0.5) * max(c, 0)
    added = sum(steps) + (pt - 20) * 0.1
    odds = np.exp([added - 2 * h, 0.5 * added + 3 * h + 0.25])
    return odds / odds.sum()


def test_a_graph_of_every_node_type_gives_what_its_definition_says(samples, load_text):
    model = nn_core.load(samples / "graph.json")
    inputs = {"jet": [[25], [10], [30]], "tracks": Ragged([[0.5], [-1], [2], [0.1]], [0, 3, 3, 4])}
    expected = [by_hand(25, [0.5, -1, 2]), by_hand(10, []), by_hand(30, [0.1])]
    for each in (model, load_text(lwtnn.json_of(model))):
        assert_all_engines_give(each, inputs, "flavour", expected)
        assert each.outputs["flavour"].labels == ("light", "b")


X = np.array([[-1.5, 0.5], [3, -4]])


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("linear", X),
        ("abs", abs(X)),
        ("softmax", np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)),
        *((name, np.maximum(X, 0)) for name in ("rectified", "rectified_legacy")),
        *((name, sigmoid(X)) for name in ("sigmoid", "sigmoid_legacy")),
        *((name, hard(X)) for name in ("hard_sigmoid", "hard_sigmoid_legacy")),
        *((name, np.tanh(X)) for name in ("tanh", "tanh_legacy")),
        ("elu", np.where(X > 0, X, np.exp(X) - 1)),
        ({"function": "elu", "alpha": 0.5}, np.where(X > 0, X, 0.5 * (np.exp(X) - 1))),
        ({"function": "leakyrelu", "alpha": 0.1}, np.where(X > 0, X, 0.1 * X)),
        ({"function": "swish", "alpha": 2}, X * sigmoid(2 * X)),
    ],
)
def test_each_activation_is_read_and_written(load_text, activation, expected):
    model = load_text(
        sequential([{"architecture": "dense", "activation": activation, "weights": [], "bias": []}])
    )
    for each in (model, load_text(lwtnn.json_of(model))):
        assert_all_engines_give(each, X, "y", expected)


A, B = {"weights": [1, 2, 3, 4], "bias": [0.5, -1]}, {"weights": [0, -1, 1, 0], "bias": [0, 2]}
OF_A, OF_B = X @ [[1, 3], [2, 4]] + [0.5, -1], X @ [[0, 1], [-1, 0]] + [0, 2]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ({"architecture": "dense", "activation": "linear", **A}, OF_A),
        ({"architecture": "dense", "activation": "linear", **A, "bias": []}, OF_A - [0.5, -1]),
        ({"architecture": "dense", "activation": "abs", **A, "weights": []}, abs(X + np.array([0.5, -1]))),
        (
            {"architecture": "normalization", "weights": [2, 3], "bias": [1, -1]},
            (X + np.array([1, -1])) * [2, 3],
        ),
        ({"architecture": "maxout", "activation": "linear", "sublayers": [A, B]}, np.maximum(OF_A, OF_B)),
        (
            {"architecture": "highway", "activation": "tanh", "components": {"t": A, "carry": B}},
            sigmoid(OF_B) * np.tanh(OF_A) + (1 - sigmoid(OF_B)) * X,
        ),
    ],
    ids=["dense", "no bias", "no weights", "normalization", "maxout", "highway"],
)
def test_each_feed_forward_layer_gives_what_its_definition_says(load_text, layer, expected):
    assert_all_engines_give(load_text(sequential([layer])), X, "y", expected)


def test_a_grus_reset_gate_acts_before_its_recurrent_weights(load_text):
    rng = np.random.default_rng(0)
    w, u, b = rng.normal(size=(3, 2, 2)), rng.normal(size=(3, 2, 2)), rng.normal(size=(3, 2))
    components = {
        name: {"weights": w[i].ravel().tolist(), "U": u[i].ravel().tolist(), "bias": b[i].tolist()}
        for i, name in enumerate("zrh")
    }
    gru = {
        "architecture": "gru",
        "activation": "tanh",
        "inner_activation": "sigmoid",
        "components": components,
    }
    rnn = {"architecture": "simplernn", "activation": "tanh", "components": {"h": components["z"]}}
    h, plain = np.zeros(2), np.zeros(2)
    for x in X:
        z, r = sigmoid(w[:2] @ x + u[:2] @ h + b[:2])
        h = z * h + (1 - z) * np.tanh(w[2] @ x + u[2] @ (r * h) + b[2])
        plain = np.tanh(w[0] @ h + u[0] @ plain + b[0])
    model = load_text(sequential([gru, rnn]))
    for each in (model, load_text(lwtnn.json_of(model))):
        assert_all_engines_give(each, Ragged(X, [0, 2, 2]), "y", [plain, [0, 0]])


def test_a_recurrent_output_gives_all_its_steps_and_the_last(load_edited):
    model = load_edited("graph.json", ('["light", "b"], "node_index": 0', '["h"], "node_index": 4'))
    results = model({"jet": [[0]], "tracks": Ragged([[1], [2], [0]], [0, 3])})
    assert results["flavour"].values.shape == (3, 1)
    assert results["flavour_last"].item() == results["flavour"].values[-1].item() != 0


def test_a_sequence_that_shares_a_vectors_name_is_renamed(load_edited):
    assert list(load_edited("graph.json", ('"tracks"', '"jet"')).inputs) == ["jet", "jet_sequence"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"lstm"', '"conv1d"', "'conv1d' is not supported"),
        ('"lstm"', '"embedding"', "'embedding' is not supported"),
        ('"lstm",', '"lstm", "go_backwards": true,', "go_backwards: this option is not supported"),
        ('"sum"', '"attention"', "'attention' is not supported"),
        ('"tanh"', '"selu"', "activation 'selu' is not supported"),
        ('"tanh"', '"leakyrelu"', "leakyrelu lacks its alpha"),
        ('"rectified"', '"abs"', "abs is not supported in a recurrent layer"),
        (
            '"dense", "activation": "tanh"',
            '"normalization", "activation": "tanh"',
            "'activation' is not supported",
        ),
        (
            '"bias": [0.0, 0.25]',
            '"bias": [0.0]',
            r"node 0 .*layer 2 \(dense\): bias has 1 values; expected 2",
        ),
        ("0.5, 3.0]", "0.5]", "weights has 3 values; expected a multiple of its 2 inputs"),
        ('"U": [0.25]', '"U": []', "U of component f has 0 values"),
        ('"o": {', '"z": {', "components"),
        ('"o": {', '"i": {', "'i' appears twice"),
        ('"sources": [3, 7]', '"sources": [3, 1]', "form a loop"),
        ('"sources": [3, 7]', '"sources": [3, 8]', "refers to node 8"),
        ('"sources": [3, 7]', '"sources": [5, 7]', "needs a vector, but node 5 gives a sequence"),
        ('"sum", "sources": [5]', '"sum", "sources": [7]', "needs a sequence"),
        ('"layer_index": 0', '"layer_index": 1', "not supported in a time_distributed node"),
        ('"size": 1', '"size": 2', "its size is 2"),
        ('["light", "b"]', '["b"]', "2 columns but 1 labels"),
        ('"jet"', r'"\ud800"', "inputs/0/name: input should be a valid string"),
        ("-20.0", "NaN", "offset: input should be a finite number"),
        ('"layers"', '"config"', "run lwtnn's converter"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(load_edited, old, new, message):
    with pytest.raises(LoadError, match=message):
        load_edited("graph.json", (old, new))


def test_weights_are_written_with_a_row_for_each_neuron_and_scalings_go_into_the_variables():
    x = ops.Transform(graphs.source("x", 2), (ops.Column(0, offset=-3, scale=2), ops.Column(1)))
    document = json.loads(
        lwtnn.json_of(Model({"y": ops.Dense(x, np.array([[1, 3], [2, 4]]), np.ones(2), ops.RELU)}))
    )
    assert document["inputs"][0]["variables"][0] == {"name": "x0", "offset": -3, "scale": 2}
    dense = {"architecture": "dense", "activation": "rectified", "weights": [1, 2, 3, 4], "bias": [1, 1]}
    assert document["layers"] == [dense]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (ops.Pool(graphs.source("t", 3, sequence=True), "mean"), r"Pool \(mean\)"),
        (ops.Pool(graphs.source("t", 3, sequence=True, limit=2), "sum"), "sorting and truncation"),
        (ops.Attention(graphs.source("t", 3, sequence=True), 1), "Attention"),
        (ops.Transform(graphs.source("x", 1), (ops.Column(0, function="log10"),)), "Transform"),
    ],
)
def test_what_lwtnn_lacks_is_not_written(node, message):
    with pytest.raises(InputError, match=message):
        lwtnn.json_of(Model({"y": node}))
