"""The rule on impossible values as part of a graph, so that a deployed file obeys it too.

Any number of requirements on any number of columns take one comparison and one small matrix product.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nn_core import ops
from nn_core.stats.values import Domain


@dataclass(frozen=True)
class Requirement:
    """What an object's inputs must be like for some part of a model to use them.

    Attributes
    ----------
    domains : by input and variable. For a sequence they apply to each step in use, and only as a range: where
        that is open, it ends at the first sentinel that lies far below the variable's training range.
    nonempty : those of its sequences that must have a step
    """

    domains: Mapping[ops.Input, Mapping[str, Domain]]
    nonempty: tuple[ops.Input, ...] = ()


def met(requirements: Sequence[Requirement]) -> ops.Node:
    """A column for each requirement: 1 for an object that meets it, and otherwise 0."""
    # A test is "this column is at most this edge", which NaN fails. An interval is the difference of two.
    # With its tests weighted so, a requirement sums to 1 if all is well, and to less for each fault.
    summaries: dict[object, ops.Node] = {}
    weights = [Counter[tuple[ops.Node, int, float]]() for _ in requirements]
    bias = np.ones(len(requirements), np.float32)
    for index, (requirement, own) in enumerate(zip(requirements, weights, strict=True)):
        for source, domains in requirement.domains.items():
            if source.sequence:
                excess = summaries.setdefault((source, *domains.items()), _excess(source, domains))
                own.update((excess, column, 0.0) for column in range(excess.width - 1))
                own[excess, excess.width - 1, 0.0] -= source in requirement.nonempty
                bias[index] -= excess.width - 1
                continue
            for name, domain in domains.items():
                for edge, sign in _edges(domain):
                    own[source, source.variables.index(name), edge] += sign
            bias[index] -= len(domains)
    tests = list(dict.fromkeys(test for own in weights for test in own))
    nodes = list(dict.fromkeys(node for node, _, _ in tests))
    start = dict(zip(nodes, np.cumsum([0, *(node.width for node in nodes)]).tolist(), strict=False))
    joined = ops.Concat(tuple(nodes)) if nodes[1:] else nodes[0]
    values = ops.Select(joined, tuple(start[node] + column for node, column, _ in tests))
    edges = ops.Constant(np.array([edge for _, _, edge in tests], np.float32))
    signs = np.array([[own[test] for own in weights] for test in tests], np.float32)
    return ops.Dense(ops.Arithmetic("greater_equal", edges, values), signs, bias, ops.RELU)


def guarded(node: ops.Node, *requirements: Requirement) -> ops.Node:
    """The node's value for an object that meets one of the requirements, and NaN for any other."""
    passed = met(requirements)
    passed = ops.Sum(passed, (passed.width,)) if passed.width > 1 else passed
    return ops.Arithmetic("add", node, ops.Arithmetic("divide", ops.Constant.of(0), passed))


def _edges(domain: Domain) -> list[tuple[float, int]]:
    """Edges with signs that add up, over the edges that a value is not above, to 1 if it is allowed."""
    intervals = [(domain.low, domain.high, 1), *((value, value, 1) for value in domain.expected)]
    marks = sorted({*domain.sentinels, *domain.expected})
    intervals += [(value, value, -1) for value in marks if domain.low <= value <= domain.high]
    edges = []
    for low, high, sign in intervals:
        # Not the number next to 0, which a CPU that flushes denormals would take for 0 itself.
        below = float(np.nextafter(np.float32(low), np.float32(-np.inf))) if low else -1e-30
        edges += [(float(np.float32(high)), sign), (below, -sign)]
    return edges


def _excess(sequence: ops.Input, domains: Mapping[str, Domain]) -> ops.Node:
    """By how much the steps fall below and above each range, in sum, and then the number of steps."""
    columns = [sequence.variables.index(name) for name in domains]
    lows, highs = [], []
    for column, domain in zip(columns, domains.values(), strict=True):
        seen = sequence.columns[column].low
        far = [value + 0.5 for value in domain.sentinels if seen is not None and value < 10 * min(seen, -10)]
        lows.append(min([max([domain.low, *far]), *domain.expected]))
        highs.append(max([domain.high, *domain.expected]))
    # A NaN in a column that is not asked for would spread through the product.
    steps = sequence if columns == list(range(sequence.width)) else ops.Select(sequence, tuple(columns))
    each = np.eye(len(columns), dtype=np.float32)
    weights = np.hstack([-each, each, 0 * each[:, :1]])
    bias = np.array([*lows, *np.negative(highs), 1], np.float32)
    return ops.Pool(ops.Dense(steps, weights, bias, ops.RELU), "sum")
