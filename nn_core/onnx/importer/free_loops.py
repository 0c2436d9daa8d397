"""A loop with a turn for each entry of a free axis, as Keras writes a recurrent layer that has a mask."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Call, Value, constant_of, dtype_of, is_constant, size_array
from nn_core.onnx.importer.indexing import take
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, fixed, made, sizes
from nn_core.ops.sizes import OBJECTS, Dim, Length, Size, lengths_in, product
from nn_core.rewrites.patterns import operands
from nn_core.rewrites.simplify import number_of

OPEN_LOOP = "a number of turns that depends on the inputs' values is not supported"


def _integer(value: Any) -> Dim | None:
    is_one = isinstance(value, np.ndarray) and value.size == 1 and dtype_of(value).kind == "i"
    return value.item() if is_one else None


def _is_true(condition: Value | None) -> bool:
    return condition is None or (is_constant(condition) and bool(constant_of(condition).all()))


def _turns_left(condition: Value) -> Dim | None:
    """The a - b of a condition a > b on sizes."""

    def size(node: ops.Node) -> Dim | None:
        number = number_of(node)
        whole = int(number) if number is not None and number.is_integer() else None
        return node.start if isinstance(node, ops.Range) and not node.axes else whole

    pairs = operands(condition.node, "greater")[:1] if isinstance(condition, Tensor) else []
    sizes = [(size(a), size(b)) for a, b in pairs]
    return next((a - b for a, b in sizes if a is not None and b is not None), None)


def free_turns(call: Call) -> Size | None:
    """How often a loop runs, if a size says so: as its limit or, as in TensorFlow, in its condition."""
    limit = None if call[0] is None else _integer(call[0])
    turns = limit if _is_true(call[1]) else _turns_left(call[1])
    return turns if isinstance(turns, Size) and (call[0] is None or limit == turns) else None


def _features(x: Tensor) -> Factors:
    return tuple(factor for factor in x.factors if not factor.is_batch)


def _side_by_side(tensors: Sequence[Tensor]) -> ops.Node:
    return made(ops.Concat(tuple(x.arranged((), _features(x)) for x in tensors)))


def _shares(node: ops.Node, likes: Sequence[Tensor], rows: Factors = ()) -> list[Tensor]:
    """A node's columns as tensors of these shapes, with its axes in front."""
    widths = fixed(product(sizes(_features(x))) for x in likes)
    starts = accumulate(widths, initial=0)
    columns = (tuple(range(start, start + n)) for start, n in zip(starts, widths, strict=False))
    return [
        Tensor(made(ops.Select(node, own)), rows, _features(x), (*zip(rows), *x.dims), x.dtype)
        for x, own in zip(likes, columns, strict=True)
    ]


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (_integer(a) is not None and _integer(a) == _integer(b))


def looped(call: Call, turns: Size) -> list[Any]:
    """A trial of the first turn shows which states stay, which count the turns, and which are carried."""
    if OBJECTS in lengths_in([turns]):
        raise MixesObjects
    body, first, true = call.get("body"), call.inputs[2:], np.array(True)
    turn = Length(f"turn {call.serial:06}", "counted", (turns,))
    tried = body(np.array(0), true, *first)[1 : 1 + len(first)]
    steps = zip(map(_integer, first), map(_integer, tried), strict=True)
    counters = {n for n, (before, after) in enumerate(steps) if before is not None and after == before + 1}
    carried = [n for n, x in enumerate(first) if n not in counters and not _is_same(x, tried[n])]

    def states(done: Dim, tensors: Sequence[Value]) -> list[Any]:
        counted = {n: size_array([first[n].item() + done]).reshape(first[n].shape) for n in counters}
        return list((dict(enumerate(first)) | counted | dict(zip(carried, tensors, strict=True))).values())

    starts = [Tensor.of(first[n]) for n in carried]
    initial = _side_by_side(starts) if starts else ops.Constant.of(0)
    state = _shares(made(ops.Carried(turn, initial.width)), starts)
    condition, *results = body(size_array([turn.size]).reshape(()), true, *states(turn.size, state))
    ends = [Tensor.of(x) for x in (*(results[n] for n in carried), *results[len(first) :])]

    goes_on = call[1] is None or (_is_true(condition) and call[0] is not None)
    as_tried = all(map(_is_same, states(turn.size + 1, [results[n] for n in carried]), results))
    keep_shape = all(a.shape == b.shape for a, b in zip(starts, ends, strict=False))
    if not (as_tried and keep_shape and (goes_on or _turns_left(condition) == turns - turn.size - 1)):
        raise LoadError(OPEN_LOOP)
    node = ops.Loop(initial, _side_by_side(ends), turn)
    are_rows = all(product(n.axes) == 1 and not isinstance(n, ops.RecurrentAlong) for n in node.inside)
    call.require(are_rows and not any(n.counted for n in node.inside), "a loop that works on whole lists")
    stacks = _shares(made(node), ends, (Factor(turns),))
    last = [take(stack, np.array(-1), 0) for stack in stacks[: len(carried)]]
    return [*states(turns, last), *stacks[len(carried) :]]
