"""Where each input of a model usually lies, worked out from the graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nn_core import ops
from nn_core.ops.node import Array
from nn_core.runtime.model import Model


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    whole: bool = False
    """A category or a count, which picks a branch."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        if self.whole and math.ceil(self.low) <= self.high < 2**31 and self.low > -(2**31):
            return rng.integers(math.ceil(self.low), math.floor(self.high), count, endpoint=True)
        if self.high > 10 * self.low > 0:
            return np.exp(rng.uniform(math.log(self.low), math.log(self.high), count))
        return rng.uniform(self.low, self.high, count)


# What a layer expects of standardised inputs.
_STANDARD = Range(-2, 2)
_UNKNOWN = Range(0, 1)


def usual_ranges(model: Model) -> dict[str, list[Range]]:
    """By input name, a range for each variable.

    What layers, trees and routes expect is carried back through the transforms, and kept within the range
    that training saw. That range alone would not do, since its ends are outliers and sentinels.
    """
    known: dict[tuple[ops.Node, int], Range] = {}
    for node in reversed(model.nodes):
        for source, column, wanted in _expectations(node, known):
            if wanted and (wanted.whole or (source, column) not in known):
                known[source, column] = wanted
    return {
        name: [
            _within(known.get((node, place)), variable)
            for place, variable in enumerate(node.columns or [ops.Variable("")] * node.width)
        ]
        for name, node in model.inputs.items()
    }


def _within(wanted: Range | None, variable: ops.Variable) -> Range:
    if variable.low is None or variable.high is None or variable.low > variable.high:
        return wanted or _UNKNOWN
    if wanted and (wanted.whole or max(wanted.low, variable.low) < min(wanted.high, variable.high)):
        return (
            wanted if wanted.whole else Range(max(wanted.low, variable.low), min(wanted.high, variable.high))
        )
    return Range(variable.low, variable.high)


def _expectations(
    node: ops.Node, known: dict[tuple[ops.Node, int], Range]
) -> Iterator[tuple[ops.Node, int, Range | None]]:
    """What a node expects in each column of its sources."""
    own = [known.get((node, column)) for column in range(node.width)]
    match node:
        case ops.Dense() | ops.Recurrent():
            yield from ((node.x, column, _STANDARD) for column in range(node.x.width))
        case ops.Forest():
            for column in range(node.x.width):
                if (
                    len(
                        cuts := node.value[
                            (node.left > 0) & (node.feature == column) & np.isfinite(node.value)
                        ]
                    )
                    > 1
                ):
                    low, high = np.quantile(cuts, [0.02, 0.98]).tolist()
                    yield node.x, column, Range(low, high)
        case ops.Table():
            for column, points in enumerate((node.first, node.second)):
                yield node.x, column, Range(float(points[0]), float(points[-1]))
        case ops.Route():
            yield node.selector, 0, Range(0, len(node.branches) - 1, whole=True)
        case ops.Arithmetic(operator="greater_equal", b=ops.Constant(values=edges)) if np.isfinite(
            edges
        ).all():
            yield node.a, 0, Range(float(edges.min()), float(edges.max()) + 1, whole=len(edges) > 1)
        case ops.Arithmetic(operator="greater_equal", a=ops.Constant(values=edges), b=ops.Select() as tested):
            # A requirement that a column be exactly 1 marks it as a count.
            for place in np.flatnonzero(edges == np.nextafter(np.float32(1), np.float32(0))).tolist():
                yield tested, place, Range(0, 3, whole=True)
        case ops.Transform():
            for recipe, wanted in zip(node.columns, own, strict=True):
                yield node.x, recipe.source, wanted and _undone(recipe, wanted)
        case ops.Select():
            yield from zip([node.x] * node.width, node.columns, own, strict=True)
        case ops.Repeat():
            yield from zip([node.x] * node.width, range(node.width), own, strict=True)
        case ops.Concat():
            places = [(part, column) for part in node.parts for column in range(part.width)]
            yield from ((*place, wanted) for place, wanted in zip(places, own, strict=True))


def _undone(recipe: ops.Column, wanted: Range) -> Range | None:
    with np.errstate(all="ignore"):
        ends = np.array([wanted.low, wanted.high]) / recipe.scale - recipe.offset
        if recipe.function != "identity":
            ends = 10**ends if recipe.function == "log10" else np.arctanh(ends.clip(-0.95, 0.95))
        ends = np.sort((ends - recipe.shift).clip(recipe.low, recipe.high) / recipe.factor)
    return replace(wanted, low=float(ends[0]), high=float(ends[1])) if (abs(ends) < 1e30).all() else None
