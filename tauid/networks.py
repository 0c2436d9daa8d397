"""The tau networks, as graphs whose weights are still zero."""

from collections.abc import Iterable, Mapping

import numpy as np

from nn_core import ops
from tauid.layout import CLUSTERS, SCALARS, TRACKS
from tauid.settings import Architecture

# The activation of the candidate and the output, and that of the gates.
_CELLS = {"tanh": (ops.TANH, ops.SIGMOID), "atlas": (ops.RELU, ops.HARD_SIGMOID)}


def network(features: Mapping[str, ops.Node], architecture: Architecture) -> ops.Node:
    """Return the logit of a candidate being a tau, from the transformed inputs of each group."""
    branches = (
        _summary(features[TRACKS], architecture, architecture.track_lstm),
        _summary(features[CLUSTERS], architecture, architecture.cluster_lstm),
        _hidden(features[SCALARS], architecture.scalar),
    )
    return ops.Dense.blank(_hidden(ops.Concat(branches), architecture.head), 1)


def _summary(constituents: ops.Node, architecture: Architecture, lstms: Iterable[int]) -> ops.Node:
    x = _hidden(constituents, architecture.shared)
    if architecture.kind == "deepset":
        return ops.Pool(_hidden(x, architecture.summed), "sum")
    for size in lstms:
        weights, recurrent = np.zeros((x.width, 4 * size)), np.zeros((size, 4 * size))
        x = ops.Recurrent(x, "lstm", weights, recurrent, np.zeros(4 * size), *_CELLS[architecture.cell])
    return ops.Pool(x, "last")


def _hidden(x: ops.Node, widths: Iterable[int]) -> ops.Node:
    for width in widths:
        x = ops.Dense.blank(x, width, ops.RELU)
    return x


def bare_network(architecture: Architecture) -> ops.Node:
    """The 1-prong network alone, on inputs that are already sorted, truncated and transformed.

    This is the form in which other runtimes hold it: inputs ``scalar`` (9), ``tracks`` (9) and ``clusters``
    (7), and the probability as its result.
    """

    def unnamed(name: str, width: int, sequence: bool) -> ops.Input:
        return ops.Input(name, tuple(ops.Variable(f"{name}{i}") for i in range(width)), sequence)

    inputs = {
        SCALARS: unnamed("scalar", 9, False),
        TRACKS: unnamed("tracks", 9, True),
        CLUSTERS: unnamed("clusters", 7, True),
    }
    return ops.Activate(network(inputs, architecture), ops.SIGMOID)
