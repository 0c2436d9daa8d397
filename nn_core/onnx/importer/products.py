"""Products of tensors. Each is an `einsum` of two."""

from collections.abc import Sequence

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.elementwise import add, multiply
from nn_core.onnx.importer.reductions import reduced
from nn_core.onnx.importer.shapes import transposed
from nn_core.onnx.importer.signals import MixesObjects, NotFeatures, equate
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, aligned, fixed, made, sizes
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


def _selection(x: Tensor, summed: Factors, new: Factors, weights: Array) -> Tensor | None:
    """Zeros with a single 1 in each column are a gather, and with one in each row a sum by index."""
    ones = weights == 1
    if weights.size < _SPARSE_FROM or min(weights.shape) < 2 or not (ones | (weights == 0)).all():
        return None
    rows, columns = x.layout_without(summed)
    source = x.grouped([summed, *zip(rows)], columns)
    if (ones.sum(axis=0) == 1).all():
        node: ops.Node = ops.Gather(source, ops.Constant(ones.argmax(axis=0).astype(np.float32)[:, None]))
    elif (ones.sum(axis=1) == 1).all():
        zeros = Tensor(ops.Constant.of(0), (), (), ()).grouped([new, *zip(rows)], columns)
        node = ops.Scatter(
            zeros, ops.Constant(ones.argmax(axis=1).astype(np.float32)[:, None]), source, "add"
        )
    else:
        return None
    return Tensor(made(node), new + rows, columns, ())


def _layer(call: Call, x: Tensor, constant: Tensor, summed: Factors) -> Tensor:
    summed = tuple(sorted(summed, key=(*x.stored, *summed).index))
    new = tuple(factor for factor in constant.factors if factor in constant.stored and factor not in summed)
    weights = constant.values(summed + new).reshape(-1, *fixed([product(sizes(new))]))
    if selection := _selection(x, summed, new, weights):
        return selection
    rows = tuple(factor for factor in x.stored if factor not in summed)
    source = with_features(call, x, [*zip(rows)], summed)
    return Tensor(made(ops.Dense(source, weights, np.zeros(weights.shape[1], np.float32))), rows, new, ())


def _of_two(call: Call, a: Tensor, b: Tensor, summed: Factors) -> Tensor:
    """Fixed factors that both have in their columns are heads. The features lie in the columns throughout."""
    shared = [f for f in a.factors if f in a.stored and f in b.stored and f not in summed]
    heads = tuple(f for f in shared if f in a.columns + b.columns)
    groups = [(factor,) for factor in shared if factor not in heads]
    first, second = (
        tuple(f for f in t.factors if f in t.stored and f not in (*shared, *summed)) for t in (a, b)
    )
    outer, count = tuple(f for (f,) in groups), *fixed([product(sizes(heads))])
    features = all(f.is_fixed for f in summed) and any(
        set(summed) & set(t.columns) for t in (a, b) if not t.is_constant
    )
    sums_features = (
        all(f.is_fixed for f in second)
        and any(f in b.columns for f in second)
        and not set(summed) & set(a.columns)
    )
    if features and not sums_features:
        x, keys = (
            with_features(call, t, [*groups, own], heads + summed) for t, own in ((a, first), (b, second))
        )
        return Tensor(made(ops.DotProducts(x, keys, count)), outer + first + second, heads, ())
    if (
        all(f.is_fixed for f in first)
        and any(f in a.columns for f in first)
        and not any(f in b.columns for f in second)
    ):
        a, b, first, second = b, a, second, first
    free = tuple(factor for factor in second if not factor.is_fixed)
    groups, second = [*groups, *zip(free)], tuple(factor for factor in second if factor.is_fixed)
    weights, values = a.grouped([*groups, first, summed], heads), b.grouped([*groups, summed], heads + second)
    return Tensor(made(ops.WeightedSum(weights, values)), outer + free + first, heads + second, ())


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
    left = [*range(2 - a.ndim, 0), "row", "summed"][-a.ndim :]
    right = [*range(2 - b.ndim, 0), "summed", "column"] if b.ndim > 1 else ["summed"]
    kept = [*range(2 - max(a.ndim, b.ndim), 0), *["row"] * (a.ndim > 1), *["column"] * (b.ndim > 1)]
    call.require(a.dtype.kind == "f", "a product of integers")
    return contracted(call, a, left, b, right, kept)


@converter("MatMul")
def _mat_mul(call: Call) -> Value:
    return matrix_product(call, call[0], call[1])


@converter("Gemm")
def _gemm(call: Call) -> Value:
    a, b = (
        transposed(call[i], (1, 0) if call.get(name) else (0, 1))
        for i, name in enumerate(("transA", "transB"))
    )
    result = multiply(matrix_product(call, a, b), call.get("alpha", 1.0))
    return result if call[2] is None else add(result, multiply(call[2], call.get("beta", 1.0)))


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
    x, labels = call.tensor(0), terms[0]
    call.require(x.dtype.kind == "f", "a product of integers")
    for index in range(1, len(terms)):
        later = [*kept, *(label for term in terms[index + 1 :] for label in term)]
        both = [label for label in labels if label in terms[index] and label not in later]
        result = [label for label in dict.fromkeys([*labels, *terms[index]]) if label not in both]
        x, labels = contracted(call, x, labels, call[index], terms[index], result), result
    x = reduced(x, [axis for axis, label in enumerate(labels) if label not in kept], "sum")
    return x.with_dims(x.dims[labels.index(label)] for label in kept)
