"""Near ties in a neighbour search, where rounding decides which of two particles is taken.

Padded slots tie in every jet, so having a tie excuses nothing. An engine's result is excused only if the
float64 reference gives that very result once some near ties are broken the other way.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nn_core import ops
from nn_core.agreement import worst_difference
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array
from nn_core.runtime.feeds import Feed
from nn_core.runtime.graph import Graph, Results

# Of the squares that a distance is made from. Exporters write it as their difference, which cancels.
NEAR = 1e-4
_MOST_TRIED = 48


@dataclass(frozen=True, order=True)
class Tie:
    """In one row of a search, between the candidates of this rank and of the next."""

    gap: float
    row: int
    rank: int
    search: ops.Node = field(compare=False)


def explained_by_ties(model: Graph, feed: Mapping[str, Array], results: Results, tolerance: float) -> bool:
    """``feed`` holds one object, for which some engine gave these ``results``."""

    def distance(swaps: list[Tie]) -> tuple[float, list[Tie]]:
        expected, ties = _evaluated(model, feed, swaps)
        return max(worst_difference(np.ravel(results[n]).astype(float), x) for n, x in expected.items()), ties

    swaps: list[Tie] = []
    worst, ties = distance(swaps)
    for tie in sorted(ties)[:_MOST_TRIED]:
        if worst > tolerance and (found := distance([*swaps, tie])[0]) < worst - tolerance / 10:
            swaps, worst = [*swaps, tie], found
    return worst <= tolerance


def _evaluated(model: Graph, feed: Mapping[str, Array], swaps: list[Tie]) -> tuple[Results, list[Tie]]:
    """The reference's outputs, flat, with these ties broken the other way; and all the near ties."""
    (call,), ties = Feed(model, feed).calls, []
    arrays = (x.astype(np.float64) for x in call.arrays)
    batch = Evaluation(dict(zip(model.tensors, arrays, strict=True)), free=call.free)
    results = (output.node for output in model.outputs.values())
    with np.errstate(all="ignore"):
        for node in ops.ordered([*model.counters, *results], lambda node: node.operands):
            batch.value(node)
            if isinstance(node, ops.Nearest) or (isinstance(node, ops.TopK) and node.indices):
                order, found = _ranked(node, batch)
                ties += found
                for tie in (tie for tie in swaps if tie.search is node):
                    order[tie.row, [tie.rank, tie.rank + 1]] = order[tie.row, [tie.rank + 1, tie.rank]]
                    taken = order[:, : batch.size(node.k)].reshape(-1, node.width, batch.size(node.k))
                    batch.known[node] = taken.swapaxes(1, 2).reshape(-1, node.width).astype(float)
    return {name: batch.value(output.node).ravel() for name, output in model.outputs.items()}, ties


def _ranked(search: ops.Nearest | ops.TopK, batch: Evaluation) -> tuple[Array, list[Tie]]:
    """For each row of the search, its candidates in order; and its near ties."""
    x = batch.shaped(search.x)
    x = x.reshape(-1, *x.shape[-2:])
    if isinstance(search, ops.Nearest):
        keys = np.square(x[:, :, None] - x[:, None]).sum(axis=-1).reshape(-1, x.shape[1])
        scale = np.square(x).sum(axis=-1).reshape(-1, 1)
    else:
        keys, scale = (-x if search.largest else x).swapaxes(1, 2).reshape(-1, x.shape[1]), 1
    order = np.argsort(keys, axis=-1, kind="stable")[:, : batch.size(search.k) + 1]
    ranked = np.take_along_axis(keys, order, -1)
    gaps = np.diff(ranked)
    near = gaps <= NEAR * (scale + np.abs(ranked[:, 1:]))
    if isinstance(search, ops.Nearest):  # Every engine keeps the order of points that are the same.
        points = x[np.arange(len(order))[:, None] // x.shape[1], order]
        near &= (points[:, 1:] != points[:, :-1]).any(axis=-1)
    return order, [Tie(gaps[row, rank], row, rank, search) for row, rank in np.argwhere(near).tolist()]
