"""The networks of a task, as graphs whose weights are still to be trained."""

from collections.abc import Callable, Mapping
from functools import partial

from nn_core import ops
from nn_core.layers import affine, hidden, lstm, normalised, transformer_block
from training.task.settings import Architecture

_PAIR_LAYERS = (16, 16)
_USUAL_LENGTH = 10
"""A sum is divided by this, so that training starts with values of the size of a mean."""


def trunk(
    kind: str,
    features: Mapping[str, ops.Node],
    architecture: Architecture,
    pairs: Mapping[str, ops.Node] | None = None,
) -> tuple[ops.Node, dict[str, ops.Node]]:
    """The last hidden layer for the object and, by sequence, the state of each constituent."""
    own = [x for x in features.values() if not x.steps]
    sequences = {name: x for name, x in features.items() if x.steps}
    if kind == "mlp":
        return hidden(flattened(features, ("mean", "max"), logarithm=True), architecture.head), {}
    states, summaries = {}, []
    for name, x in sequences.items():
        # As in GN2, each constituent also sees its object.
        x = joined([x, *(ops.Repeat(each, x) for each in own)])
        encode = partial(_transformer, pairs=pairs[name]) if pairs and name in pairs else _ENCODERS[kind]
        states[name], summary = encode(x, architecture)
        summaries += [summary, _count(x, logarithm=True)]
    return hidden(joined([*own, *summaries]), architecture.head), states


def flattened(
    features: Mapping[str, ops.Node], poolings: tuple[str, ...], logarithm: bool = False
) -> ops.Node:
    """One row for each object: its own features and, of each sequence, some poolings and the length."""
    parts: list[ops.Node] = []
    for x in features.values():
        parts += [*(ops.Pool(x, how) for how in poolings), _count(x, logarithm)] if x.steps else [x]
    return joined(parts)


def joined(parts: list[ops.Node]) -> ops.Node:
    return ops.Concat(tuple(parts)) if parts[1:] else parts[0]


def _count(x: ops.Node, logarithm: bool) -> ops.Node:
    count = ops.Pool(ops.Repeat(ops.Constant.of(1), x.sequence_input), "sum")
    return (
        ops.Transform(count, (ops.Column(0, shift=1, function="log10", offset=-0.7, scale=2),))
        if logarithm
        else count
    )


def _deep_set(x: ops.Node, architecture: Architecture) -> tuple[ops.Node, ops.Node]:
    width = architecture.width
    state = hidden(x, [width] * architecture.depth)
    for _ in range(architecture.rounds):
        # Each constituent learns of the others, at a cost that is linear in their number.
        others = ops.Repeat(ops.Dense.blank(hidden(_summary(state, architecture), [width]), width), state)
        mixed = ops.Activate(ops.Arithmetic("add", ops.Dense.blank(state, width), others), ops.RELU)
        state = ops.Arithmetic("add", state, ops.Dense.blank(mixed, width))
    return state, _summary(state, architecture)


def _summary(state: ops.Node, architecture: Architecture) -> ops.Node:
    pooled: ops.Node = ops.Pool(state, architecture.pooling)
    if architecture.pooling == "sum":
        pooled = affine(pooled, 1 / _USUAL_LENGTH)
    return ops.Concat((pooled, ops.Pool(state, "max")))


def _recurrent(x: ops.Node, architecture: Architecture) -> tuple[ops.Node, ops.Node]:
    state = hidden(x, [architecture.width])
    for _ in range(architecture.depth):
        state = lstm(state, architecture.width)
    return state, ops.Pool(state, "last")


def _transformer(
    x: ops.Node, architecture: Architecture, pairs: ops.Node | None = None
) -> tuple[ops.Node, ops.Node]:
    # As in the Particle Transformer, all blocks share what the pairs add to the logits.
    bias = pairs and ops.Dense.blank(hidden(pairs, _PAIR_LAYERS), architecture.heads)
    state: ops.Node = ops.Dense.blank(hidden(x, [architecture.width]), architecture.width)
    for _ in range(architecture.depth):
        state = transformer_block(state, architecture.heads, bias)
    state = normalised(state)
    # Attention pooling. The logit is bounded, so it cannot overflow, and the 1 serves an empty sequence.
    odds = ops.Activate(affine(ops.Dense.blank(state, 1, ops.TANH), 3), ops.Activation("exp"))
    total = ops.Pool(ops.Arithmetic("multiply", state, odds), "sum")
    return state, ops.Arithmetic("divide", total, affine(ops.Pool(odds, "sum"), offset=1))


_ENCODERS: dict[str, Callable[[ops.Node, Architecture], tuple[ops.Node, ops.Node]]] = {
    "deepset": _deep_set,
    "rnn": _recurrent,
    "transformer": _transformer,
}
