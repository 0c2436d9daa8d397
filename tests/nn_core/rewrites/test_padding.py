"""Padded slots are left out only where that changes nothing."""

import numpy as np
import pytest

from nn_core import ops
from nn_core.ops.sizes import Length
from nn_core.rewrites.cost import rows_of
from nn_core.rewrites.known_steps import with_known_steps
from nn_core.rewrites.padding import without_padding
from nn_core.rewrites.simplify import filled
from support import graphs
from support.axes import (
    N,
    along_columns,
    along_rows,
    assert_same,
    calculated,
    kinds,
    layer,
    model,
    random_feed,
    tensor,
)

X, MASK = tensor("x", N, 12), tensor("mask", N, 1)
DEAD = calculated("equal", MASK, 0)
EMBEDDED = layer(layer(X, 40, ops.RELU), 24, ops.TANH)
K = 5


def masked(x):
    return calculated("multiply", x, MASK)


def padded_feed(root):
    """Any number of live slots, anywhere, among dead ones that hold anything."""
    feed, rng = random_feed(root, objects=22), np.random.default_rng(0)
    feed["mask"] = np.array([rng.permutation(np.arange(21) < live) for live in range(22)], "f")[..., None]
    return feed


def particle_net(shift):
    x = masked(EMBEDDED)
    for seed in range(2):
        points = calculated("add", x, calculated("multiply", DEAD, shift))
        others = ops.Gather(x, ops.Slice(ops.Nearest(points, K), 1, 1, K - 1))
        x = masked(ops.Reduce(layer(others, 24, ops.TANH, seed), 1, "mean"))
    return ops.Reduce(x, 0, "sum")


def transformer(fill, keys_masked=True):
    pairs = layer(calculated("multiply", along_rows(X), along_columns(X)), 2)
    weights = ops.Where(DEAD, filled(fill, DEAD), filled(0, DEAD))
    bias = calculated("add", pairs, along_columns(weights) if keys_masked else along_rows(weights))
    x = ops.Attend(EMBEDDED, layer(EMBEDDED, 24), layer(EMBEDDED, 24, seed=1), 2, bias)
    token = ops.Constant(np.linspace(-1, 1, 24)[None])
    x, weights = ops.Join((token, x), 0), ops.Join((ops.Constant(np.zeros((1, 1))), weights), 0)
    return ops.Attend(token, x, x, 2, ops.Spread(weights, (1, N + 1), (None, 0)))


def attention_pooling():
    logits = ops.Where(DEAD, filled(-np.inf, DEAD), layer(EMBEDDED, 1))
    return ops.Reduce(calculated("multiply", ops.SoftmaxAlong(logits, 0), EMBEDDED), 0, "sum")


def trimmed_layers(root):
    return [node.axes[0] != N for node in ops.ordered([root]) if isinstance(node, ops.Dense)]


@pytest.mark.parametrize(
    "spelled",
    [
        ops.Reduce(masked(EMBEDDED), 0, "sum"),
        ops.Reduce(ops.Where(DEAD, filled(-np.inf, DEAD), EMBEDDED), 0, "max"),
        attention_pooling(),
        particle_net(1e9),
        transformer(-np.inf),
        transformer(-1e30),
    ],
)
def test_no_layer_runs_on_dead_slots_and_no_score_changes(spelled):
    (found,) = without_padding([spelled])
    assert all(trimmed_layers(found))
    assert_same(spelled, found, padded_feed(spelled))


@pytest.mark.parametrize(
    "spelled",
    [
        ops.Reduce(masked(EMBEDDED), 0, "mean"),
        ops.Reduce(masked(EMBEDDED), 0, "max"),
        ops.Reduce(layer(masked(EMBEDDED), 8), 0, "sum"),
        masked(EMBEDDED),
        particle_net(0.5),
        transformer(-3.0),
        transformer(-1e30, keys_masked=False),
    ],
)
def test_dead_slots_that_matter_are_computed(spelled):
    (found,) = without_padding([spelled])
    assert not all(trimmed_layers(found))
    assert_same(spelled, found, padded_feed(spelled))


def test_each_kind_of_particle_is_trimmed_before_they_are_joined():
    mask = ops.Join((MASK, tensor("neutral_mask", 30, 1)), 0)
    x = ops.Join((EMBEDDED, layer(tensor("neutrals", 30, 3), 24)), 0)
    spelled = ops.Reduce(calculated("multiply", layer(x, 50), mask), 0, "sum")
    (found,) = without_padding([spelled])
    assert not [
        node
        for node in ops.ordered([found])
        if isinstance(node, ops.Dense) and node.axes[0] in (N, 30, N + 30)
    ]
    feed = padded_feed(spelled)
    assert_same(spelled, found, feed | {"neutral_mask": (feed["neutral_mask"] > 0).astype("f")})


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize("reverse", [True, False])
def test_looking_up_the_states_over_padding_changes_no_bit(cell, reverse):
    x = layer(tensor("x", 9, 4), 6, ops.RELU)
    like = graphs.recurrent(np.random.default_rng(0), graphs.source("t", 6, sequence=True), cell, 20)
    initial, lengths = ops.Constant(np.full(40 if cell == "lstm" else 20, 0.1)), ops.Constant.of(9)
    spelled = ops.RecurrentAlong(
        x, initial, lengths, cell, like.weights, like.recurrent, like.bias, reverse=reverse
    )
    (found,) = with_known_steps([spelled], tuple(model(spelled).inputs.values()))
    assert found.known is not None and kinds(found) == kinds(spelled)
    feed = random_feed(spelled, objects=100)
    feed["x"][np.arange(9) >= np.arange(100)[:, None] % 10] = 0
    feed["x"][50:, 2] = 0  # Zeros among real steps are no padding.
    graphs.assert_same_bits(model(found)(feed), model(spelled)(feed))
    assert_same(spelled, found, feed)


def test_the_work_of_a_graph_does_not_depend_on_those_that_came_before():
    def kept_of(slots):
        return ops.Positions(tensor("mask", slots, 1), Length("kept", "counted", (slots,)))

    assert [rows_of(kept_of(slots)) for slots in (10, 100)] == [5, 50]


def attended(allowed):
    """As Keras and torch do it by default: a query that may see no key sees all slots alike, dead or not."""
    bias = ops.Where(allowed, filled(0, allowed), filled(-1e30, allowed))
    return layer(ops.Attend(EMBEDDED, EMBEDDED, layer(EMBEDDED, 24), 2, bias), 40, ops.TANH)


BOTH_LIVE = calculated("multiply", along_rows(MASK), along_columns(MASK))
NEITHER_DEAD = calculated("equal", calculated("maximum", along_rows(DEAD), along_columns(DEAD)), 0)
SELECTED = calculated("multiply", MASK, calculated("greater", ops.Select(X, (0,)), 1))


@pytest.mark.parametrize(
    ("spelled", "is_trimmed"),
    [
        (ops.Reduce(attended(BOTH_LIVE), 0, "mean"), False),
        (ops.Reduce(masked(attended(BOTH_LIVE)), 0, "sum"), True),
        (ops.Reduce(masked(attended(NEITHER_DEAD)), 0, "sum"), True),
        (ops.Reduce(masked(attended(along_columns(SELECTED))), 0, "sum"), True),
    ],
)
def test_a_query_that_may_see_no_key_still_sees_the_dead_slots(spelled, is_trimmed):
    (found,) = without_padding([spelled])
    assert_same(spelled, found, padded_feed(spelled))
    assert all(trimmed_layers(found)) == is_trimmed
