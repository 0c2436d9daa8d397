import math
from xml.etree import ElementTree

import numpy as np
import pytest

import nn_core
from nn_core import InputError, LoadError, Model, ops
from nn_core.formats import lcfi
from support import graphs

ROWS = np.random.default_rng(0).normal(1, 2, (50, 2))


def sigmoid(a):
    return 1 / (1 + math.exp(-a))


def by_hand(x0, x1):
    """The net of data/net.*. The last weight of a neuron goes with its constant bias input."""
    u, v = (x0 - 1) / 2, (x1 + 2) / 8 * 2 - 1
    first = sigmoid((0.5 * u - v + 0.25 * -1) / 2)
    second = min(max((1.5 * u + 0.75 * v - 0.5 * 1) / 0.8, -1), 1)
    third = math.tanh(0.5 * (-0.25 * u + 2 * v + 1 * -1))
    return [sigmoid(first - 2 * second + 0.5 * third + 0.125 * -1) * 2 - 1]


@pytest.mark.parametrize("name", ["net.xml", "net.txt"])
def test_a_mixed_net_gives_what_its_definition_says(samples, name):
    model, expected = nn_core.load(samples / name), [by_hand(*row) for row in ROWS]
    np.testing.assert_allclose(nn_core.reference(model, ROWS)["y"], expected, rtol=0, atol=1e-14)
    for engine in (model, nn_core.OnnxRuntime(model)):
        np.testing.assert_allclose(engine(ROWS)["y"], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("kind", "expected"), [("SigmoidNeuron", [0, 0.5, 1]), ("LinearNeuron", [-1, 0, 1])])
def test_a_parameter_of_zero_makes_a_step(load_text, kind, expected):
    model = load_text(f"1 1\nPassthroughNormaliser\n1\n{kind} 1 1 2 -1 0\n0 1\n")
    for net in (model, load_text(lcfi.xml_of(model.outputs["y"].node))):
        assert net([[1.9], [2], [2.1]])["y"].ravel().tolist() == expected


@pytest.mark.parametrize(("ranges", "expected"), [("6 -4 0 1", 0.25), ("2 4 1 -1", 0.25), ("2.5 0 0 0", 0.5)])
def test_negative_ranges_swap_their_ends_and_empty_ones_become_1(load_text, ranges, expected):
    model = load_text(f"1 1\nRangeMappingNormaliser {ranges}\n1\nLinearNeuron 1 1 0 -1 1\n0 1\n")
    assert model([[3]])["y"].item() == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "net.xml",
            "<weight>0.125</weight>",
            "",
            "layer 2: neuron 1: .* holds 5 numbers; expected 6: .*bias weight",
        ),
        ("net.txt", " 0.125", "", "line 9 .* holds 5 numbers; expected 6: .*bias weight"),
        (
            "net.txt",
            "SigmoidNeuron 3 1 -2",
            "SigmoidNeuron 2 -2",
            "neuron 1 of layer 2 takes 2 inputs, but gets 3",
        ),
        ("net.xml", "TanSigmoidNeuron", "RadialNeuron", "'RadialNeuron' is not supported"),
        ("net.txt", "GaussianNormaliser", "LogNormaliser", "'LogNormaliser' is not supported"),
        ("net.txt", "Normaliser 1 4", "Normaliser 1 0", "variance of 0"),
        ("net.txt", "Normaliser 1 4", "Normaliser", "has 0 parameters, not 2"),
        ("net.txt", "0.125", "0,125", "'0,125'; expected a finite number"),
        ("net.xml", ">0.125<", ">nan<", "'nan'; expected a finite number"),
        ("net.xml", 'NumberOfLayers="2"', 'NumberOfLayers="3"', "NumberOfLayers is 3, but it holds 2"),
        ("net.xml", "</NeuralNet>", "<Dropout/></NeuralNet>", "<Dropout> is not supported"),
        ("net.xml", '<TargetNormalisationData Offset="-1" Range="2"/>', "", "an offset and a range for 0"),
        ("net.txt", "1\n-1 2\n", "1\n", "ends where an output's offset and range should follow"),
        ("net.txt", "1\n-1 2\n", "1\n-1 2\n0 1\n", "line 11: the net is complete"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(load_edited, name, old, new, message):
    with pytest.raises(LoadError, match=message):
        load_edited(name, (old, new))


def test_a_net_is_attached_to_any_node_of_its_width(samples):
    x = graphs.source("x", 3)
    model = Model({"y": lcfi.attach(samples / "net.xml", ops.Select(x, (2, 0)))})
    np.testing.assert_allclose(model([[1, 9, 2]])["y"][0], by_hand(2, 1), atol=1e-6)
    with pytest.raises(LoadError, match=r"net\.xml: the net takes 2 inputs; expected 3"):
        lcfi.attach(samples / "net.xml", x)


def test_a_written_net_reads_back_the_same(samples, tmp_path):
    lcfi.write(lcfi.read(samples / "net.txt").outputs["y"].node, tmp_path / "net.xml")
    again = nn_core.reference(lcfi.read(tmp_path / "net.xml"), ROWS)["y"]
    np.testing.assert_allclose(again, [by_hand(*row) for row in ROWS], rtol=0, atol=1e-14)


def test_the_bias_is_written_as_the_weight_of_an_input_of_minus_one():
    source = ops.Activate(graphs.source("x", 2), ops.RELU)
    text = lcfi.xml_of(ops.Dense(source, np.array([[0.5], [2]]), np.array([0.25]), ops.SIGMOID), source)
    assert text.split()[0] == "<?xml"
    (neuron,) = ElementTree.fromstring(text).iter("Neuron")
    written = [(child.tag, float(child.text)) for child in neuron]
    assert written == [("weight", 0.5), ("weight", 2), ("weight", -0.25), ("bias", -1), ("response", 1)]


def layer(x, activation=ops.SIGMOID):
    return graphs.dense(np.random.default_rng(0), x, 2, activation)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: layer(x, ops.RELU), "relu activation"),
        (lambda x: layer(x, ops.LINEAR), "unbounded linear neuron"),
        (lambda x: ops.Softmax(layer(x)), "Softmax"),
        (lambda x: layer(ops.Concat((x, layer(x)))), "skips a layer"),
        (lambda x: layer(ops.Activate(x, ops.TANH)), "of an input"),
        (lambda x: layer(ops.Transform(x, (ops.Column(0, function="log10"),))), "logarithm"),
        (lambda x: layer(ops.Transform(x, (ops.Column(0, high=3),))), "clamp"),
    ],
)
def test_what_a_net_cannot_hold_is_not_written(build, message):
    with pytest.raises(InputError, match=message):
        lcfi.xml_of(build(graphs.source("x", 2)))
