"""The graph around one histogram's autoencoder.

It works on the square roots of the unit-area histogram. Counting noise is then the same in every filled
bin, 1 / (4 * entries) in variance, so the peak does not drown the tails.
"""

from collections.abc import Sequence

import numpy as np

from datacert.conditions import Doubles
from datacert.spec import Score
from nn_core import ops

Layer = tuple[Doubles, Doubles]
"""Weights of shape (inputs, neurons), and the bias."""

SQRT = ops.Activation("sqrt")


def hidden_width(bins: int) -> int:
    """Twice the root of the bin count, rounded up to a power of two, from 8 to 64."""
    return int(np.clip(2 ** np.ceil(np.log2(2 * np.sqrt(bins))), 8, 64))


def numbered_input(name: str, width: int) -> ops.Input:
    """An input whose columns are bins."""
    return ops.Input(name, tuple(ops.Variable(f"bin_{i}") for i in range(width)))


def total(x: ops.Node) -> ops.Node:
    """The sum of a row."""
    return ops.Sum(x, (x.width,))


def squared(x: ops.Node) -> ops.Node:
    """Each value times itself."""
    return ops.Arithmetic("multiply", x, x)


def network(x: ops.Node, layers: Sequence[Layer]) -> ops.Node:
    """Bins, hidden layer, code, hidden layer, bins. The hidden layers are ReLU."""
    for (weights, bias), activation in zip(layers, (ops.RELU, ops.LINEAR) * 2, strict=True):
        x = ops.Dense(x, weights.astype(np.float32), bias.astype(np.float32), activation)
    return x


def autoencoder(counts: ops.Input, layers: Sequence[Layer], score: Score) -> tuple[ops.Node, ops.Node]:
    """From raw counts, the error, shape (n, 1), and the unit-area reconstruction, shape (n, bins)."""
    shares = ops.Arithmetic("divide", counts, total(counts))
    roots = ops.Activate(shares, SQRT)
    rebuilt = network(roots, layers)
    reconstruction = squared(ops.Activate(rebuilt, ops.RELU))
    if score == "mse":
        square_error = total(squared(ops.Arithmetic("subtract", shares, reconstruction)))
        return ops.Arithmetic("divide", square_error, ops.Constant.of(counts.width)), reconstruction
    return total(squared(ops.Arithmetic("subtract", roots, rebuilt))), reconstruction
