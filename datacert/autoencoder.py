"""The graph around one histogram's autoencoder, which works on the unit-area histogram."""

from collections.abc import Sequence

import numpy as np

from datacert.conditions import Doubles
from nn_core import ops

Layer = tuple[Doubles, Doubles]
"""Weights of shape (inputs, neurons), and the bias."""


def hidden_width(bins: int) -> int:
    """Twice the root of the bin count, rounded up to a power of two, from 8 to 64."""
    return int(np.clip(2 ** np.ceil(np.log2(2 * np.sqrt(bins))), 8, 64))


def numbered_input(name: str, width: int) -> ops.Input:
    """An input whose columns are bins."""
    return ops.Input(name, tuple(ops.Variable(f"bin_{i}") for i in range(width)))


def network(x: ops.Node, layers: Sequence[Layer]) -> ops.Node:
    """Bins, hidden layer, code, hidden layer, bins. The hidden layers are ReLU."""
    for (weights, bias), activation in zip(layers, (ops.RELU, ops.LINEAR) * 2, strict=True):
        x = ops.Dense(x, weights.astype(np.float32), bias.astype(np.float32), activation)
    return x


def autoencoder(counts: ops.Input, layers: Sequence[Layer]) -> tuple[ops.Node, ops.Node]:
    """From raw counts, the summed squared error, shape (n, 1), and the reconstruction, shape (n, bins)."""
    shares = ops.UnitArea(counts)
    rebuilt = network(shares, layers)
    return ops.SquaredDistance(shares, rebuilt), ops.Activate(rebuilt, ops.RELU)
