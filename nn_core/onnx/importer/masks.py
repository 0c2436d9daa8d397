"""Lists of the places where a mask is true. Their lengths are counted when the model runs."""

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.arithmetic import applied, divide, multiply, subtract, typed
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.call import Call, Value, constant_of, converter, is_constant, within_limit
from nn_core.onnx.importer.counts import Count
from nn_core.onnx.importer.indexing import take
from nn_core.onnx.importer.shapes import counting, reshaped, unsqueezed
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.slicing import concatenated
from nn_core.onnx.importer.tensor import BOOL, INTEGER, Factor, Tensor, made
from nn_core.ops.sizes import Dim, Length, product
from nn_core.rewrites.simplify import number_of


def _truths(node: ops.Node) -> list[tuple[bool, Dim]] | None:
    """A list that is made of runs of constants, as the truth and the length of each."""
    if isinstance(node, ops.Arithmetic) and node.operator == "equal" and number_of(node.b) == 0:
        runs = _truths(node.a)
        return runs and [(not truth, size) for truth, size in runs]
    parts = node.parts if isinstance(node, ops.Join) else (node,)
    numbers = [number_of(part) for part in parts]
    return (
        None if None in numbers else [(bool(n), part.axes[0]) for n, part in zip(numbers, parts, strict=True)]
    )


def _true_places(call: Call, x: Tensor) -> Tensor:
    """Among its values in order."""
    if x.ndim == 1 and number_of(x.node):  # As old exporters spell a range, also one over the objects.
        return counting(x.shape[0])
    if any(factor.is_batch for factor in x.factors):
        raise MixesObjects
    node = x.grouped([x.factors], ())
    runs = _truths(node) or []
    truths = [truth for truth, _ in runs]
    if truths.count(True) == 1:
        first = truths.index(True)
        return counting(runs[first][1], sum(size for _, size in runs[:first]))
    length = Length(f"count {call.serial:06}", "counted", node.axes)
    factor = Factor(length.size)
    places = made(ops.Positions(node, length))
    current().counts[length] = Count(node, x.dtype == BOOL)
    return Tensor(places, (factor,), (), ((factor,),), INTEGER)


@converter("NonZero")
def _non_zero(call: Call) -> Value:
    if is_constant(call[0]):
        values = np.atleast_1d(constant_of(call[0]))
        within_limit([values.ndim, int(np.count_nonzero(values))])
        return np.array(np.nonzero(values), np.int64)
    x = call.tensor(0)
    flat = _true_places(call, x)
    coordinates: list[Value] = []
    for size in x.shape[:0:-1]:
        above = applied("floor", divide(flat, size))
        coordinates.insert(0, subtract(flat, multiply(above, size)))
        flat = above
    found = concatenated([unsqueezed(each, 0) for each in (flat, *coordinates)], 0)
    return typed(Tensor.of(found), INTEGER)


@converter("Compress")
def _compress(call: Call) -> Value:
    x, keep = call[0], call[1]
    places = np.flatnonzero(constant_of(keep)) if is_constant(keep) else _true_places(call, call.tensor(1))
    if call.get("axis") is None:
        return take(reshaped(x, [product(x.shape)]), places, 0)
    return take(x, places, call.axis(x.ndim))
