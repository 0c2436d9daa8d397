"""The tau networks, as graphs whose weights are still zero."""

from collections.abc import Iterable, Mapping

from nn_core import ops
from nn_core.layers import hidden, lstm
from tauid.layout import CLUSTERS, SCALARS, TRACKS
from tauid.settings import Architecture

# The activation of the candidate and the output, and that of the gates.
_CELLS = {"tanh": (ops.TANH, ops.SIGMOID), "atlas": (ops.RELU, ops.HARD_SIGMOID)}


def network(features: Mapping[str, ops.Node], architecture: Architecture) -> ops.Node:
    """Return the logit of a candidate being a tau, from the transformed inputs of each group."""
    lstms = {TRACKS: architecture.track_lstm, CLUSTERS: architecture.cluster_lstm}
    summaries = [
        _summary(features[group], architecture, sizes) for group, sizes in lstms.items() if group in features
    ]
    branches = (*summaries, hidden(features[SCALARS], architecture.scalar))
    return ops.Dense.blank(hidden(ops.Concat(branches), architecture.head), 1)


def _summary(constituents: ops.Node, architecture: Architecture, lstms: Iterable[int]) -> ops.Node:
    x = hidden(constituents, architecture.shared)
    if architecture.kind == "deepset":
        return ops.Pool(hidden(x, architecture.summed), "sum")
    for size in lstms:
        x = lstm(x, size, *_CELLS[architecture.cell])
    return ops.Pool(x, "last")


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
