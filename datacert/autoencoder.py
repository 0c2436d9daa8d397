"""The graph around one histogram's autoencoder, which works on the unit-area histogram."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from datacert.conditions import Doubles
from datacert.histograms import Binning
from datacert.kernels import Floats
from datacert.runs import Integers
from nn_core import ops

Layer = tuple[Doubles, Doubles]
"""Weights of shape (inputs, neurons), and the bias."""
Drifts = tuple[Doubles, Doubles]
"""Shapes (inputs, k) and (k, inputs): a least-squares fit of k ways in which a good histogram may drift."""

MOST_DENSE_BINS = 1024
PATCHES = 256


def hidden_width(bins: int) -> int:
    """Twice the root of the bin count, rounded up to a power of two, from 8 to 64."""
    return int(np.clip(2 ** np.ceil(np.log2(2 * np.sqrt(bins))), 8, 64))


def numbered_input(name: str, width: int) -> ops.Input:
    """An input whose columns are bins."""
    return ops.Input(name, tuple(ops.Variable(f"bin_{i}") for i in range(width)))


def network(x: ops.Node, layers: Sequence[Layer], last: ops.Activation = ops.LINEAR) -> ops.Node:
    """Bins, hidden layer, code, hidden layer, bins. The hidden layers are ReLU."""
    for (weights, bias), activation in zip(layers, (ops.RELU, ops.LINEAR, ops.RELU, last), strict=True):
        x = ops.Dense(x, weights.astype(np.float32), bias.astype(np.float32), activation)
    return x


@dataclass(frozen=True, eq=False)
class Patches:
    """A large histogram as patches of neighbouring bins.

    Which bins of a map are active, and how much, is fixed by the detector; what drifts is smooth. So the
    network sees only the sum of each patch, and `template` shares that out among its bins again.

    Attributes
    ----------
    patch : shape (bins,), that of each bin
    template : shape (bins,), each bin's share of its patch
    shape : the patches along y and x
    """

    patch: Integers
    template: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, binning: Binning, usual: Doubles) -> Self | None:
        """From the usual contents of the bins. None if a dense network is small enough."""
        if binning.size <= MOST_DENSE_BINS:
            return None
        (high, wide), (up, across) = binning.shape, binning.grid(PATCHES)
        patch = np.add.outer(np.arange(high) * up // high * across, np.arange(wide) * across // wide).ravel()
        template = usual / np.maximum(np.bincount(patch, usual), 1e-30)[patch]
        return cls(patch, template.astype(np.float32), (up, across))

    def pooled(self, x: ops.Node) -> ops.Node:
        """The sum of each patch."""
        order = np.argsort(self.patch, kind="stable")
        return ops.Sum(ops.Select(x, tuple(order.tolist())), tuple(np.bincount(self.patch).tolist()))

    def spread(self, x: ops.Node) -> ops.Node:
        """From patches back to bins."""
        return ops.Arithmetic(
            "multiply", ops.Select(x, tuple(self.patch.tolist())), ops.Constant(self.template)
        )


def autoencoder(
    counts: ops.Node, layers: Sequence[Layer], patches: Patches | None = None, drifts: Drifts | None = None
) -> tuple[ops.Node, ops.Node]:
    """From raw counts, the summed squared error, shape (n, 1), and the rebuilt shares, shape (n, bins).

    `drifts` are fitted to what the network leaves.
    """
    shares = ops.UnitArea(counts)
    x = shares if patches is None else patches.pooled(shares)
    rebuilt = network(x, layers, ops.RELU)
    if drifts is not None:
        left: ops.Node = ops.Arithmetic("subtract", x, rebuilt)
        for weights in drifts:
            left = ops.Dense(left, weights.astype(np.float32), np.zeros(weights.shape[1], np.float32))
        rebuilt = ops.Activate(ops.Arithmetic("add", rebuilt, left), ops.RELU)
    rebuilt = rebuilt if patches is None else patches.spread(rebuilt)
    return ops.SquaredDistance(shares, rebuilt), rebuilt


def local_test(signals: ops.Node) -> ops.WindowPulls | None:
    """Within a histogram's graph, the operation that looks at windows."""
    return next((node for node in ops.ordered([signals]) if isinstance(node, ops.WindowPulls)), None)
