"""Products of tensors. Each is an `einsum` of two."""

import math
from collections.abc import Sequence

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.alignment import aligned
from nn_core.onnx.importer.arithmetic import add, multiply
from nn_core.onnx.importer.call import Call, Value, converter, dtype_of
from nn_core.onnx.importer.limits import MAX_RANK
from nn_core.onnx.importer.reductions import reduced
from nn_core.onnx.importer.shapes import transposed
from nn_core.onnx.importer.signals import MixesObjects, NotFeatures, equate
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, among, fixed, made, sizes, without
from nn_core.ops.node import Array
from nn_core.ops.sizes import product

Labels = Sequence[object]
# A smaller matrix is cheap as it is.
_SPARSE_FROM = 256


def with_features(
    call: Call, x: Tensor, rows: Sequence[Sequence[Factor]], columns: Sequence[Factor]
) -> ops.Node:
    """`Tensor.grouped`, for an operation that shows which factors are features."""
    for factor in x.columns:
        if factor not in columns and factor.size in call.features and len(x.columns) == 1:
            raise NotFeatures(factor.size)
    return x.grouped(rows, columns)


def _index(places: Array) -> ops.Node:
    return ops.Constant(places.astype(np.float32)[:, None])


def _selection(x: Tensor, summed: Factors, new: Factors, weights: Array) -> Tensor | None:
    """Zeros with a single 1 in each column are a gather, and with one in each row a sum by index."""
    ones = weights == 1
    if weights.size < _SPARSE_FROM or min(weights.shape) < 2 or not (ones | (weights == 0)).all():
        return None
    rows, columns = x.layout_without(summed)
    source = x.grouped([summed, *zip(rows)], columns)
    node: ops.Node
    if (ones.sum(axis=0) == 1).all():
        node = ops.Gather(source, _index(ones.argmax(axis=0)))
    elif (ones.sum(axis=1) == 1).all():
        zeros = Tensor(ops.Constant.of(0), (), (), ()).grouped([new, *zip(rows)], columns)
        node = ops.Scatter(zeros, _index(ones.argmax(axis=1)), source, "add")
    else:
        return None
    return Tensor(made(node), new + rows, columns, ())


def _layer(call: Call, x: Tensor, constant: Tensor, summed: Factors) -> Tensor:
    summed = tuple(sorted(summed, key=(*x.stored, *summed).index))
    new = without(among(constant.factors, constant.stored), summed)
    weights = constant.values(summed + new).reshape(-1, *fixed([product(sizes(new))]))
    if selection := _selection(x, summed, new, weights):
        return selection
    rows = without(x.stored, summed)
    source = with_features(call, x, [*zip(rows)], summed)
    return Tensor(made(ops.Dense(source, weights, np.zeros(weights.shape[1], np.float32))), rows, new, ())


def _are_features(factors: Factors, x: Tensor) -> bool:
    return all(factor.is_fixed for factor in factors) and bool(among(factors, x.columns))


def _of_two(call: Call, a: Tensor, b: Tensor, summed: Factors) -> Tensor:
    """Fixed factors that both have in their columns are heads. The features lie in the columns throughout."""
    shared = without(among(among(a.factors, a.stored), b.stored), summed)
    heads = among(shared, a.columns + b.columns)
    outer = without(shared, heads)
    first, second = (without(among(x.factors, x.stored), shared + summed) for x in (a, b))
    sums_features = any(_are_features(summed, x) for x in (a, b) if not x.is_constant)
    weighs_rows = _are_features(second, b) and not among(summed, a.columns)
    if sums_features and not weighs_rows:
        queries = with_features(call, a, [*zip(outer), first], heads + summed)
        keys = with_features(call, b, [*zip(outer), second], heads + summed)
        node = made(ops.DotProducts(queries, keys, math.prod(fixed(sizes(heads)))))
        return Tensor(node, outer + first + second, heads, ())
    if _are_features(first, a) and not among(second, b.columns):
        a, b, first, second = b, a, second, first
    outer += tuple(factor for factor in second if not factor.is_fixed)
    second = without(second, outer)
    weights, values = (
        a.grouped([*zip(outer), first, summed], heads),
        b.grouped([*zip(outer), summed], heads + second),
    )
    return Tensor(made(ops.WeightedSum(weights, values)), outer + first, heads + second, ())


def contracted(call: Call, a: Value, a_labels: Labels, b: Value, b_labels: Labels, kept: Labels) -> Tensor:
    x, y = aligned([Tensor.of(a), Tensor.of(b)], [a_labels, b_labels])
    dims = dict(zip([*a_labels, *b_labels], x.dims + y.dims, strict=True))
    summed = tuple(factor for label, dim in dims.items() if label not in kept for factor in dim)
    if any(factor.is_batch for factor in summed):
        raise MixesObjects
    if not summed:
        return multiply(*(t.with_dims(dims[label] for label in kept) for t in (x, y)))
    for data, constant in ((x, y), (y, x)):
        shares = any(f in data.stored and f not in summed for f in constant.stored)
        if constant.is_constant and not shares and all(factor.is_fixed for factor in summed):
            return _layer(call, data, constant, summed).with_dims(dims[label] for label in kept)
    return _of_two(call, x, y, summed).with_dims(dims[label] for label in kept)


def matrix_product(call: Call, a: Value, b: Value) -> Tensor:
    """As in NumPy."""
    equate(a.shape[-1], b.shape[-min(b.ndim, 2)])
    left = [*range(2 - a.ndim, 0), "row", "summed"] if a.ndim > 1 else ["summed"]
    right = [*range(2 - b.ndim, 0), "summed", "column"] if b.ndim > 1 else ["summed"]
    kept = [*range(2 - max(a.ndim, b.ndim), 0), *(name for name in ("row", "column") if name in left + right)]
    call.require(dtype_of(a).kind == "f", "a product of integers")
    return contracted(call, a, left, b, right, kept)


@converter("MatMul")
def _mat_mul(call: Call) -> Value:
    return matrix_product(call, call[0], call[1])


@converter("Gemm")
def _gemm(call: Call) -> Value:
    a, b = call[0], transposed(call[1], (1, 0) if call.get("transB") else (0, 1))
    if call.get("transA") and a.ndim > 1:
        a = transposed(a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))
    result, beta = multiply(matrix_product(call, a, b), call.get("alpha", 1.0)), call.get("beta", 1.0)
    return result if call[2] is None or beta == 0 else add(result, multiply(call[2], beta))


def _labels(term: str, rank: int) -> list[object]:
    before, dots, after = term.partition("...")
    labels = [*before, *range(len(before + after) - rank if dots else 0, 0), *after]
    if len(set(labels)) != rank or len(labels) != rank:
        raise LoadError(f"the term {term!r} repeats a letter or does not fit its operand")
    return labels


@converter("Einsum")
def _einsum(call: Call) -> Value:
    given, arrow, wanted = call.get("equation").replace(" ", "").partition("->")
    terms = [_labels(term, value.ndim) for term, value in zip(given.split(","), call.inputs, strict=True)]
    dots = max(sum(isinstance(label, int) for label in term) for term in terms)
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    kept = _labels(wanted, len(wanted.replace("...", "")) + dots * ("..." in wanted))
    within(len(terms), MAX_RANK, "operands")
    x, labels = call.tensor(0), terms[0]
    call.require(x.dtype.kind == "f", "a product of integers")
    for index in range(1, len(terms)):
        later = [*kept, *(label for term in terms[index + 1 :] for label in term)]
        both = [label for label in labels if label in terms[index] and label not in later]
        result = [label for label in dict.fromkeys([*labels, *terms[index]]) if label not in both]
        x, labels = contracted(call, x, labels, call[index], terms[index], result), result
    x = reduced(x, [axis for axis, label in enumerate(labels) if label not in kept], "sum")
    return x.with_dims(x.dims[labels.index(label)] for label in kept)
