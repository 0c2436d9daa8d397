"""A neuron sums exactly n inputs and its bias weight.

The bug behind this project summed n + 1 terms, and hid whenever the value past the inputs was zero.
"""

import math
from dataclasses import replace

import numpy as np
import pytest

from nn_core import Model, ops
from nn_core.ops.views import Slot
from support import graphs

# Both sides of every boundary of a register (4, 8, 16), a tile (32, 64) and a panel (64, 128).
WIDTHS = sorted(
    {1, 2} | {edge + side for edge in (4, 8, 16, 32, 48, 64, 96, 128, 256) for side in (-1, 0, 1)}
)


class OneTermTooMany(ops.Dense):
    """The real kernel, told to take one more term. That term's input is whatever lies past the last one."""

    def lower(self, stage, operands):
        inputs, out = Slot(self.x.width + 1), stage.slot(self)
        stage.call("copy_view", inputs.view.cut(-1, 0, self.x.width), operands[0])
        stage.call("dense", out, inputs, stage.panels(np.vstack([self.weights, self.bias]), self.bias), False)
        return out


class NoBias(ops.Dense):
    def lower(self, stage, operands):
        out = stage.slot(self)
        stage.call("dense", out, operands[0], stage.panels(self.weights), False)
        return out


def check_neurons(layer, inputs, neurons, rows, surroundings=np.nan):
    rng = np.random.default_rng([inputs, neurons])
    weights, bias = graphs.weights(rng, inputs, neurons), rng.uniform(1, 2, neurons).astype(np.float32)
    memory = np.full(rows * inputs + 64, surroundings, np.float32)
    x = memory[32:-32].reshape(rows, inputs)
    x[:] = rng.normal(size=x.shape)
    model = Model({"y": layer(graphs.source("x", inputs), weights, bias)})
    model._engine.workspaces.usual.memory[:] = surroundings
    sums = [
        [math.fsum([*(row.astype(float) * column), b]) for column, b in zip(weights.T, bias, strict=True)]
        for row in x
    ]
    np.testing.assert_allclose(model(x)["y"], sums, rtol=0, atol=1e-5)


@pytest.mark.parametrize("inputs", WIDTHS)
def test_a_neuron_reads_nothing_but_its_inputs_and_its_bias(inputs):
    for index, neurons in enumerate(WIDTHS):
        check_neurons(ops.Dense, inputs, neurons, rows=1 + (index + inputs) % 9)


@pytest.mark.parametrize("faulty", [OneTermTooMany, NoBias])
def test_that_check_fails_on_a_faulty_neuron_at_every_width(faulty):
    for inputs in WIDTHS:
        with pytest.raises(AssertionError):
            check_neurons(faulty, inputs, 5, rows=3)


@pytest.mark.parametrize("inputs", WIDTHS)
def test_skipping_zeros_changes_no_bit(inputs):
    rng = np.random.default_rng(inputs)
    for index, neurons in enumerate(WIDTHS):
        x = graphs.source("x", inputs)
        full = graphs.dense(rng, x, neurons)
        sparse = replace(full, x=ops.Activate(x, ops.RELU))
        model = Model({"full": full, "sparse": sparse})
        model._engine.workspaces.usual.memory[:] = np.nan
        rows = np.maximum(rng.normal(-index % 3, size=(1 + (index + inputs) % 20, inputs)) - 1, 0)
        results = model(rows)
        assert results["sparse"].tobytes() == results["full"].tobytes()


def test_the_extra_term_would_hide_among_zeros():
    check_neurons(OneTermTooMany, 8, 14, rows=3, surroundings=0.0)


@pytest.mark.parametrize("seed", range(12))
def test_no_operation_reads_what_an_earlier_call_left(seed):
    rng = np.random.default_rng(seed)
    model = graphs.model(rng)
    data = graphs.inputs(rng, model, 60)
    clean = model(data)
    for leftovers in (np.nan, np.inf, -7.0):
        model._engine.workspaces.usual.memory[:] = leftovers
        graphs.assert_same_bits(model(data), clean)
