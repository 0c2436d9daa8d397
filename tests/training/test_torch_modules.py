"""Torch's own modules, fed one object at a time, are the oracle for the core, the reference and training."""

import numpy as np
import pytest
import torch
from torch import nn

import nn_core
from nn_core import Model, ops
from support import graphs
from training.network import predict

ACTIVATIONS = [
    (nn.ReLU(), ops.RELU),
    (nn.Tanh(), ops.TANH),
    (nn.Sigmoid(), ops.SIGMOID),
    (nn.ELU(0.5), ops.Activation("elu", 0.5)),
    (nn.LeakyReLU(0.1), ops.Activation("leaky_relu", 0.1)),
    (nn.SiLU(), ops.Activation("swish")),
]
POOLS = {
    "last": lambda x: x[-1],
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.amax(0),
}


def array(tensor):
    return tensor.detach().numpy()


def dense(rng, x):
    linear, (function, activation) = (
        nn.Linear(x.width, int(rng.choice(graphs.WIDTHS))),
        ACTIVATIONS[rng.integers(6)],
    )
    return nn.Sequential(linear, function), ops.Dense(
        x, array(linear.weight).T, array(linear.bias), activation
    )


def layer_norm(rng, x):
    norm = nn.LayerNorm(x.width, eps=0.01)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    return norm, ops.LayerNorm(x, array(norm.weight), array(norm.bias), 0.01)


def softmax(rng, x):
    return nn.Softmax(-1), ops.Softmax(x)


def recurrent(rng, x):
    cell, size = str(rng.choice(["lstm", "lstm", "rnn"])), int(rng.choice(graphs.WIDTHS[:16]))
    module = (nn.LSTM if cell == "lstm" else nn.RNN)(x.width, size)
    weights, state, *biases = map(array, module.parameters())
    return lambda steps: module(steps)[0], ops.Recurrent(x, cell, weights.T, state.T, sum(biases))


def attention(rng, x):
    heads = int(rng.choice([h for h in (1, 2, 3, 4) if x.width % h == 0]))
    module = nn.MultiheadAttention(x.width, heads)
    nn.init.normal_(module.in_proj_bias)
    mixed = ops.Attention(ops.Dense(x, array(module.in_proj_weight).T, array(module.in_proj_bias)), heads)
    projected = ops.Dense(mixed, array(module.out_proj.weight).T, array(module.out_proj.bias))
    return lambda steps: steps + module(steps, steps, steps)[0], ops.Arithmetic("add", x, projected)


def stack(rng, x, kinds):
    modules = []
    for kind in rng.choice(kinds, rng.integers(1, 4)):
        module, x = kind(rng, x)
        modules.append(module)

    def run(values):
        for module in modules:
            values = module(values)
        return values

    return run, x


@pytest.mark.parametrize("seed", range(30))
def test_every_engine_agrees_with_torchs_own_modules(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    tracks = graphs.source("tracks", rng.choice(graphs.WIDTHS[:12]), sequence=True)
    per_step, steps = stack(rng, tracks, [dense, layer_norm, recurrent, recurrent, attention, attention])
    how = str(rng.choice(list(POOLS)))
    head, merged = stack(
        rng, ops.Concat((ops.Pool(steps, how), graphs.source("jet", 3))), [dense, layer_norm, softmax]
    )
    last, graph = dense(rng, merged)
    model = Model({"y": graph})
    inputs = graphs.inputs(rng, model, 40)

    expected = []
    with torch.no_grad():
        for own, jet in zip(
            np.split(inputs["tracks"].values, inputs["tracks"].offsets[1:-1]), inputs["jet"], strict=True
        ):
            pooled = POOLS[how](per_step(torch.tensor(own))) if len(own) else torch.zeros(steps.width)
            expected.append(array(last(head(torch.cat([pooled, torch.tensor(jet)])))))

    for found in (model(inputs)["y"], nn_core.reference(model, inputs)["y"], predict(graph, inputs)):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
