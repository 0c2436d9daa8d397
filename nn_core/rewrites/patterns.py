"""Recognises what exporters spell out: activations, normalisations, attention and neighbour search."""

import itertools
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from nn_core import ops
from nn_core.ops import Node
from nn_core.rewrites.rules import Readers
from nn_core.rewrites.simplify import filled, number_of, row_of, simplified

# Filled in at or below this, a logit's weight is exactly 0, and it swallows whatever is added to it.
_MASKED = -1e9


def operands(node: Node, operator: str) -> list[tuple[Node, Node]]:
    """Those of this arithmetic, in each order that gives the same; none if it is something else."""
    if not isinstance(node, ops.Arithmetic) or node.operator != operator:
        return []
    return [(node.a, node.b), (node.b, node.a)][: 1 if operator in ("subtract", "divide") else 2]


def scaled(node: Node) -> tuple[Node, float]:
    """A node as another one times a finite number."""
    for operator in ("multiply", "divide"):
        for x, other in operands(node, operator):
            if x.width == node.width and (number := number_of(other)) and math.isfinite(number):
                inner, factor = scaled(x)
                return inner, factor * number if operator == "multiply" else factor / number
    return node, 1.0


def times(node: Node, factor: float) -> Node:
    return simplified(ops.Arithmetic("multiply", node, filled(factor, node)))


def _argument(node: Node, function: str) -> Node | None:
    return node.x if isinstance(node, ops.Activate) and node.activation.function == function else None


def _squared(node: Node) -> Node | None:
    """The x of the sum of x * x over the columns."""
    pairs = operands(node.x, "multiply") if isinstance(node, ops.ReduceColumns) and node.how == "sum" else []
    return next((a for a, b in pairs if a is b), None)


def gelu(node: Node, readers: Readers) -> Node | None:
    """x (1 + erf(x / sqrt 2)), with factors anywhere."""
    product, outer = scaled(node)
    for (x, first), (gate, second) in (map(scaled, pair) for pair in operands(product, "multiply")):
        for erf, one in operands(gate, "add"):
            if number_of(one) == 1 and (argument := _argument(erf, "erf")):
                inner, slope = scaled(argument)
                if inner is x and math.isclose(slope, math.sqrt(0.5), rel_tol=2e-7):
                    return times(ops.Activate(x, ops.Activation("gelu")), 2 * outer * first * second)
    return None


def _unshaped(node: Node) -> Node:
    return _unshaped(node.x) if isinstance(node, ops.Reshape) else node


def _negative_part(node: Node, x: Node) -> float | None:
    """The number by which a node is a multiple of min(x, 0), under any axes."""
    node, factor = scaled(_unshaped(node))
    if inner := _argument(_unshaped(node), "relu"):
        negated, sign = scaled(_unshaped(inner))
        return -factor if (_unshaped(negated), sign) == (x, -1) else None
    floors = (_unshaped(a) is x and number_of(b) == 0 for a, b in operands(node, "minimum"))
    return factor if any(floors) else None


def prelu(node: Node, readers: Readers) -> Node | None:
    """A slope for each column's negative values: as a choice or, as in Keras, as the sum of two parts."""
    if isinstance(node, ops.Where) and (x := node.b).width == node.width:
        tests = operands(node.condition, "greater")[:1]
        chosen = any(number_of(zero) == 0 and tested is x for zero, tested in tests)
        slopes = (slope for a, slope in operands(node.a, "multiply") if a is x and chosen)
        return next((ops.Arithmetic("prelu", x, slope) for slope in slopes), None)
    for positive, rest in operands(node, "add"):
        if (rectified := _argument(_unshaped(positive), "relu")) and rectified.width == node.width:
            for part, slope in operands(rest, "multiply"):
                if factor := _negative_part(part, _unshaped(rectified)):
                    shaped = simplified(ops.Reshape(rectified, node.axes))
                    return ops.Arithmetic("prelu", shaped, times(slope, factor))
    return None


def cancelled_factors(node: Node, readers: Readers) -> Node | None:
    """Such as the 2 and the half around a GELU."""
    x, factor = scaled(node)
    return x if factor == 1 and x is not node else None


def silu(node: Node, readers: Readers) -> Node | None:
    gated = (x for x, gate in operands(node, "multiply") if _argument(gate, "sigmoid") is x)
    return next((ops.Activate(x, ops.Activation("swish")) for x in gated), None)


def _per_head(node: Node) -> Node:
    """A value for each head, before it was repeated over that head's columns."""
    if not isinstance(node, ops.Select) or node.width % node.x.width:
        return node
    repeated = np.arange(node.x.width).repeat(node.width // node.x.width)
    return node.x if np.array_equal(node.columns, repeated) else node


def _averaged(node: Node) -> Node | None:
    """The x of a mean over all columns, or over those of each head."""
    total, factor = scaled(node)
    if isinstance(total, ops.ReduceColumns) and total.how == "mean":
        return total.x if factor == 1 else None
    is_sum = isinstance(total, ops.ReduceColumns) and total.how == "sum"
    if is_sum or (isinstance(total, ops.Sum) and len(set(total.sizes)) == 1):
        (x,) = total.sources
        return x if math.isclose(factor * x.width, total.width, rel_tol=2e-7) else None
    return None


def _over_rms(node: Node) -> tuple[Node, float, int] | None:
    """The x, the epsilon and the number of heads of x / sqrt(mean(x * x) + epsilon)."""
    inverted = (
        (x, root)
        for x, inverse in operands(node, "multiply")
        for one, root in operands(_per_head(inverse), "divide")
        if number_of(one) == 1
    )
    for x, root in (*operands(node, "divide"), *inverted):
        total = _argument(_per_head(root), "sqrt")
        for mean, constant in operands(total, "add") if total else ():
            squares = _averaged(mean)
            is_own = squares and any(a is b is x for a, b in operands(squares, "multiply"))
            if is_own and 0 < (epsilon := number_of(constant) or 0) < 1:
                return x, epsilon, mean.width
    return None


def _heads_as_rows(x: Node, heads: int) -> Node:
    rank = len(x.axes)
    return x if heads == 1 else ops.Rearrange(x, (heads, x.width // heads), tuple(range(rank + 2)), rank + 1)


def _heads_as_columns(x: Node, like: Node) -> Node:
    rank = len(like.axes)
    return x if x.axes == like.axes else ops.Rearrange(x, (x.width,), tuple(range(rank + 2)), rank)


def normalisation(node: Node, readers: Readers) -> Node | None:
    """By the root mean square; of a row less its mean, that is a layer normalisation."""
    if not (found := _over_rms(node)):
        return None
    deviation, epsilon, heads = found
    gain, bias = np.ones(node.width // heads), np.zeros(node.width // heads)
    for x, mean in operands(deviation, "subtract"):
        if _averaged(_per_head(mean)) is x and _per_head(mean).width == heads:
            return _heads_as_columns(ops.LayerNorm(_heads_as_rows(x, heads), gain, bias, epsilon), node)
    return _heads_as_columns(ops.RMSNorm(_heads_as_rows(deviation, heads), gain, bias, epsilon), node)


def gain_of_heads(node: Node, readers: Readers) -> Node | None:
    """What is the same for each head joins their normalisation."""
    for operator in ("multiply", "add"):
        for x, other in operands(node, operator):
            if not (isinstance(x, ops.Rearrange) and x.order == tuple(range(len(x.axes) + 2))):
                continue
            if x.columns != (x.x.width,) or (row := row_of(other)) is None or x.width != node.width:
                continue
            rows = np.broadcast_to(row, x.width).reshape(-1, x.x.width)
            if readers.one(x) and (rows == rows[0]).all():
                return replace(x, x=ops.Arithmetic(operator, x.x, filled(rows[0], x.x)))
    return None


def keras_normalisation(node: Node, readers: Readers) -> Node | None:
    """x * s + (bias - mean * s) with s = r * gain, as (x - mean) * r * gain + bias."""
    for product, offset in operands(node, "add"):
        terms = operands(product, "multiply"), operands(offset, "subtract")
        for (x, s), (bias, shift) in itertools.product(*terms):
            means = [mean for mean, same in operands(shift, "multiply") if same is s and _averaged(mean) is x]
            for mean, (r, gain) in itertools.product(means, operands(s, "multiply")):
                if row_of(gain) is not None:
                    normalised = ops.Arithmetic("multiply", ops.Arithmetic("subtract", x, mean), r)
                    return ops.Arithmetic("add", ops.Arithmetic("multiply", normalised, gain), bias)
    return None


def _logits(node: Node) -> tuple[ops.DotProducts, float, Node | None] | None:
    """A node as dot products times a number, plus a bias with their axes."""
    node, factor = scaled(_unshaped(node))
    if isinstance(products := _unshaped(node), ops.DotProducts):
        return products, factor, None
    rank = len(node.axes)
    if isinstance(node, ops.Spread) and node.origins == (*range(rank - 2), rank - 1, rank - 2):
        if not (found := _logits(node.x)) or found[0].axes != node.x.axes:  # Keras has the keys first.
            return None
        products, scale, bias = found
        bias = bias and times(simplified(replace(node, x=bias)), factor)
        return replace(products, x=products.keys, keys=products.x), scale * factor, bias
    terms = operands(node, "add") + [(a, times(b, -1)) for a, b in operands(node, "subtract")]
    if isinstance(node, ops.Where):
        for kept, fill in ((node.a, node.b), (node.b, node.a)):
            if (number_of(fill) or 0) <= _MASKED and factor > 0:
                sides = filled(0, node), filled(min(number_of(fill) or 0, -1e30), node)
                terms.append((kept, ops.Where(node.condition, *sides[:: 1 if kept is node.a else -1])))
    for inner, term in terms:
        if inner.width == node.width and (found := _logits(inner)):
            products, scale, bias = found
            term = simplified(ops.Reshape(term, products.axes))
            return (
                products,
                scale * factor,
                times(ops.Arithmetic("add", bias, term) if bias else term, factor),
            )
    return None


def attention(node: Node, readers: Readers) -> Node | None:
    """The weighted sum by the softmax of dot products."""
    if not isinstance(node, ops.WeightedSum):
        return None
    weights, nan_is_zero = _unshaped(node.x), False
    if isinstance(weights, ops.Where) and number_of(weights.a) == 0:
        tests = (test for test, zero in operands(weights.condition, "equal") if number_of(zero) == 0)
        nan_is_zero = any(a is b is weights.b for test in tests for a, b in operands(test, "equal"))
        weights = _unshaped(weights.b) if nan_is_zero else weights
    if not isinstance(weights, ops.SoftmaxAlong) or weights.axes[weights.axis :] != node.x.axes[-1:]:
        return None
    products, scale, bias = _logits(weights.x) or (None, 0, None)
    if products is None or products.axes != node.x.axes:
        return None
    return ops.Attend(times(products.x, scale), products.keys, node.values, products.heads, bias, nan_is_zero)


def _terms(node: Node, origins: tuple[int | None, ...]) -> dict[tuple[Node, tuple[int | None, ...]], float]:
    """A sum as the factor of each of its terms, with the term's axis that lies along each of the sum's."""
    node, factor = scaled(node)
    found: dict[tuple[Node, tuple[int | None, ...]], float] = defaultdict(float)
    if isinstance(node, ops.Spread):
        found |= _terms(node.x, tuple(None if axis is None else node.origins[axis] for axis in origins))
    elif isinstance(node, ops.Arithmetic) and node.operator in ("add", "subtract"):
        for source, sign in ((node.a, 1), (node.b, 1 if node.operator == "add" else -1)):
            for term, weight in _terms(source, origins).items():
                found[term] += sign * weight
    elif origins[-1] is not None:  # What is the same for all the candidates changes no order.
        found[node, origins] = 1
    return {term: weight * factor for term, weight in found.items()}


def _points(distances: Node) -> tuple[Node, float] | None:
    """The rows whose squared distances these are, times a factor and apart from terms of one row alone."""
    distances, factor = scaled(distances)
    floored = (
        x
        for x, low in operands(distances, "maximum")
        if 0 <= (number_of(low) or 0) < 1e-9 and number_of(low) is not None
    )
    if inner := _argument(distances, "sqrt") or _argument(distances, "relu") or next(floored, None):
        found = _points(inner)
        return (found[0], factor) if found and found[1] > 0 else None
    rank = len(distances.axes)
    own, key = (*range(rank - 1), None), (*range(rank - 2), None, rank - 2)
    terms = _terms(distances, tuple(range(rank)))
    for (term, origins), weight in terms.items():
        if isinstance(term, ops.DotProducts) and origins == tuple(range(rank)):
            (x, first), (keys, second) = scaled(term.x), scaled(term.keys)
            norms = [w for (t, axes), w in terms.items() if _squared(t) is x and axes == key]
            if x is keys and len(terms) == 2 and norms == [-weight * first * second / 2]:
                return x, factor * norms[0]
        for a, b in operands(_squared(term) or term, "subtract"):
            pair = (
                isinstance(a, ops.Spread)
                and isinstance(b, ops.Spread)
                and a.x is b.x
                and {a.origins, b.origins} == {own, key}
            )
            if pair and len(terms) == 1 and origins == tuple(range(rank)) and _squared(term):
                return a.sources[0], factor * weight
    return None


def nearest_neighbours(node: Node, readers: Readers) -> Node | None:
    """The places of the smallest distances between rows."""
    if not (isinstance(node, ops.TopK) and node.indices and isinstance(node.k, int)):
        return None
    found = _points(node.x) if node.width == 1 and len(node.axes) > 1 else None
    return ops.Nearest(found[0], node.k) if found and found[1] and (found[1] < 0) == node.largest else None


PATTERNS = (
    gelu, silu, prelu, cancelled_factors, keras_normalisation, normalisation, gain_of_heads, attention,
    nearest_neighbours,
)  # fmt: skip
