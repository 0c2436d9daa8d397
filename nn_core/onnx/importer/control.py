"""Branches, loops and sequences of tensors. A loop with a fixed number of turns is written out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import typed, where
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.call import Call, Value, constant_of, converter, dtype_of, is_constant
from nn_core.onnx.importer.free_loops import OPEN_LOOP, free_turns, looped
from nn_core.onnx.importer.indexing import take
from nn_core.onnx.importer.shapes import reshaped, unsqueezed
from nn_core.onnx.importer.signals import MixesObjects, Undecided
from nn_core.onnx.importer.slicing import concatenated, split
from nn_core.onnx.importer.tensor import fixed
from nn_core.ops.sizes import OBJECTS, Dim


def _stacked(values: Sequence[Value], axis: int) -> Value:
    axis = range(values[0].ndim + 1)[axis]
    return concatenated([unsqueezed(value, axis) for value in values], axis)


@converter("If")
def _if(call: Call) -> list[Any]:
    """If the inputs decide, both branches are computed."""
    if is_constant(call[0]):
        return list(call.get("then_branch" if call.array(0).item() else "else_branch")())
    pairs = list(zip(call.get("then_branch")(), call.get("else_branch")(), strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        raise Undecided("it depends on the inputs, and its branches differ in shape")
    return [typed(where(reshaped(call[0], ()), a, b), dtype_of(a)) for a, b in pairs]


def _known(value: Value) -> int:
    if not is_constant(value):
        raise LoadError(OPEN_LOOP)
    return int(constant_of(value).item())


@converter("Loop")
def _loop(call: Call) -> list[Any]:
    if free := free_turns(call):
        return looped(call, free)
    turns = np.inf if call[0] is None else _known(call[0])
    goes_on, state = call.given(1, default=np.array(True)), call.inputs[2:]
    collected: list[list[Value]] = []
    while len(collected) < turns and _known(goes_on):
        condition, *results = call.get("body")(np.array(len(collected)), goes_on, *state)
        goes_on = goes_on if call[1] is None else condition
        state = results[: len(state)]
        collected.append(results[len(state) :])
    return [*state, *(_stacked(values, 0) for values in zip(*collected, strict=True))]


def _turns(size: Dim) -> int:
    if size == OBJECTS.size:
        raise MixesObjects
    if not isinstance(size, int):
        raise LoadError("a Scan along a free axis is not supported")
    return size


@converter("Scan")
def _scan(call: Call) -> list[Any]:
    call.require(call.opset > 8, "the Scan of opset 8")
    count = call.get("num_scan_inputs")
    state, scanned = call.inputs[:-count], call.inputs[-count:]
    axes = [range(x.ndim)[a] for x, a in zip(scanned, call.get("scan_input_axes", [0] * count), strict=True)]
    backwards = call.get("scan_input_directions", [0] * count)
    (turns,) = {_turns(x.shape[axis]) for x, axis in zip(scanned, axes, strict=True)}
    collected = []
    for turn in range(turns):
        places = (np.array(turns - 1 - turn if back else turn) for back in backwards)
        results = call.get("body")(*state, *map(take, scanned, places, axes))
        state = results[: len(state)]
        collected.append(results[len(state) :])
    outputs = list(zip(*collected, strict=True))
    ways = (call.get(f"scan_output_{name}", [0] * len(outputs)) for name in ("axes", "directions"))
    stacks = (
        _stacked(each[::-1] if back else each, axis) for each, axis, back in zip(outputs, *ways, strict=True)
    )
    return [*state, *stacks]


def _sequence(values: Sequence[Value]) -> tuple[Value, ...]:
    current().budget.spend(values=4 * len(values))
    return tuple(values)


@converter("SequenceEmpty", "SequenceConstruct")
def _new_sequence(call: Call) -> tuple[Value, ...]:
    return _sequence(call.inputs)


@converter("SequenceInsert")
def _insert(call: Call) -> tuple[Value, ...]:
    (place,) = fixed(call.dims(2, default=len(call[0])))
    return _sequence((*call[0][:place], call[1], *call[0][place:]))


@converter("SequenceAt")
def _entry(call: Call) -> Any:
    (place,) = fixed(call.dims(1))
    return call[0][place]


@converter("SequenceLength")
def _sequence_length(call: Call) -> Value:
    return np.array(len(call[0]), np.int64)


@converter("ConcatFromSequence")
def _concat_sequence(call: Call) -> Value:
    if call.get("new_axis"):
        return _stacked(call[0], call.get("axis"))
    return concatenated(call[0], call.axis(call[0][0].ndim))


@converter("SplitToSequence")
def _split_to_sequence(call: Call) -> tuple[Value, ...]:
    x, axis = call[0], call.axis(call[0].ndim)
    if call[1] is not None and call[1].ndim:
        return _sequence(split(x, axis, call.dims(1)))
    size, each = fixed([x.shape[axis], *call.dims(1, default=1)])
    current().budget.spend(steps=size // max(each, 1))
    if call[1] is None and not call.get("keepdims", 1):
        return _sequence([take(x, np.array(place), axis) for place in range(size)])
    return _sequence(split(x, axis, [min(each, size - start) for start in range(0, size, each)]))
