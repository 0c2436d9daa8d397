"""What can be told at load about a length that is counted from a mask."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nn_core import ops
from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.ops import Node
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.sizes import Dim, Length, lengths_in, product, value_of
from nn_core.runtime.graph import free_lengths

_LONGEST, _MOST_VALUES = 1 << 14, 1 << 22


@dataclass(frozen=True)
class Count:
    """Of the values in the list ``mask`` that are not 0. If it ``is_boolean``, that is also their sum."""

    mask: Node
    is_boolean: bool


def _in_any_shape(node: Node) -> Node:
    return _in_any_shape(node.x) if isinstance(node, ops.Reshape | ops.Rearrange) else node


def _is_summing(node: Node) -> bool:
    is_rounding = isinstance(node, ops.Activate) and node.activation.function == "integer"
    return is_rounding or (isinstance(node, ops.Reduce | ops.ReduceColumns) and node.how == "sum")


def length_summed(total: Node, counts: Mapping[Length, Count]) -> Length | None:
    """The length that a node gives as the sum of a whole mask."""
    while _is_summing(total := _in_any_shape(total)):
        (total,) = total.sources
    return next((n for n, c in counts.items() if c.is_boolean and _in_any_shape(c.mask) is total), None)


def _value(size: Dim, given: dict[Length, int], counts: Mapping[Length, Count]) -> int:
    batch = Evaluation({ops.Input("any", (ops.Variable("any"),)): np.zeros((1, 1))}, free=dict(given))
    for length, count in counts.items():
        values = sum(batch.number(product(node.axes)) * node.width for node in ops.ordered([count.mask]))
        batch.require(values < _MOST_VALUES, Status.TOO_LONG)
        batch.free[length] = int(np.count_nonzero(batch.value(count.mask)))
    return value_of(size, batch.free)


def solution(difference: Dim, counts: Mapping[Length, Count]) -> Dim | None:
    """A sum of given lengths less a number, that is 0 where this size is.

    Tracing writes its example's sizes into a file, such as the number of pairs, even if its axes are free.
    The search only suggests: the next attempt checks every size again.
    """
    used = {length: count for length, count in counts.items() if length in lengths_in([difference])}
    nodes = ops.ordered(count.mask for count in used.values())
    lengths = sorted((lengths_in([difference]) | free_lengths(nodes)) - set(used))
    if any(isinstance(node, ops.Input) for node in nodes) or {n.rule for n in lengths} != {"given"}:
        return None

    def at(total: int, chosen: Length = lengths[0]) -> int:
        return _value(difference, dict.fromkeys(lengths, 0) | {chosen: total}, used)

    try:
        first, high = at(1), 1
        while at(high) * first > 0 and high < _LONGEST:
            high += high // 2 + 1
        total = 1 + bisect_left(range(1, high + 1), True, key=lambda total: at(total) * first <= 0)
        fits = all(at(total, length) == 0 for length in lengths)
    except InputError:
        return None
    return sum(length.size for length in lengths) - total if fits else None
