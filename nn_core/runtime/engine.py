"""Runs a model: owns each thread's scratch space and makes the native call."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from nn_core.encoding import LANES
from nn_core.errors import InputError
from nn_core.jit import entry_point
from nn_core.kernels import handover, interpreter
from nn_core.kernels.instructions import LAYOUT_HEAD
from nn_core.kernels.operands import BLOCK, CHUNK, LIST_SIZE
from nn_core.ops.inputs import Input
from nn_core.ops.node import Array
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data, gather, gather_one
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.plan import Plan, aligned

# The steps that a block has room for, unless one object needs more. An odd number of vectors spreads the
# matrices over the sets of the cache.
_STEPS = 31 * LANES
_NO_LIMIT = 2**62


_run = entry_point(interpreter.run, 2)
_hand_over = entry_point(handover.hand_over, 3)
_address_of = entry_point(handover.address_of, 1)
_longest_run = entry_point(handover.longest_run, 3)


def _region(array: Array) -> list[int]:
    return [_address_of(id(array)), array.nbytes]


def _longest(node: Input, data: Ragged) -> int:
    """The most steps that an object uses. The offsets are the caller's, who may have changed them since."""
    longest = _longest_run(_address_of(id(data.offsets)), len(data.offsets), len(data.values))
    if longest < 0:
        raise InputError(f"the offsets of {node.name!r} have changed since the Ragged was made")
    return min(longest, node.limit or _NO_LIMIT)


def _entry(data: Array | Ragged, limit: int = 0, mask: int = -1) -> list[int]:
    if isinstance(data, Ragged):
        return [*_region(data.values), *_region(data.offsets), mask, limit or _NO_LIMIT]
    return [*_region(data), 0, 0, mask, 0]


class Workspace:
    """One thread's memory for sequences of up to ``capacity`` steps."""

    def __init__(self, plan: Plan, capacity: int) -> None:
        self.plan, self.capacity = plan, capacity
        sequences = sum(node.sequence for node in plan.inputs)
        self.scratch = aligned(plan.columns * capacity)
        self._layouts = np.zeros(sequences * (LAYOUT_HEAD + 2 * (capacity + 1)), np.int64)
        self._lists = np.zeros(plan.lists * LIST_SIZE, np.int64)
        self._routes = [np.zeros((CHUNK, width), np.float32) for width in plan.routes]
        regions = plan.program, plan.constants, self.scratch, self._layouts, self._lists
        self._head = [capacity, sequences, *(word for region in regions for word in _region(region))]
        self._tail = [word for route in self._routes for word in _entry(route, mask=CHUNK - 1)]

    def table(self, inputs: list[Array | Ragged], outputs: list[Array | Ragged]) -> Array:
        """The description of a call. It holds addresses: the caller keeps the arrays alive."""
        words = [len(inputs[0]), *self._head]
        for node, data in zip(self.plan.inputs, inputs, strict=True):
            words += _entry(data, node.limit)
        for data in outputs:
            words += _entry(data)
        return np.array(words + self._tail, np.int64)


class Single:
    """One thread's standing call for a single object."""

    def __init__(self, engine: Engine) -> None:
        self._workspace = Workspace(engine.plan, engine.capacity)
        self._inputs: list[Array | Ragged] = []
        words = handover.header(len(engine.plan.inputs))
        for node in engine.plan.inputs:
            values = np.zeros((_STEPS if node.sequence else 1, node.width), np.float32)
            ragged = Ragged(values, [0, 0])
            self._inputs.append(ragged if node.sequence else values)
            words += [
                id(node.name),
                node.width,
                *_region(values),
                node.sequence * _region(ragged.offsets[1:])[0],
            ]
        self.results = [(name, np.zeros(node.width, np.float32)) for name, node in engine.outputs.items()]
        call = self._workspace.table(self._inputs, [values for _, values in self.results])
        self._tables = np.array(words, np.int64), call
        self.regions = (*_region(self._tables[0]), *_region(call))


class Engine:
    """A model's program, and the memory in which each thread runs it."""

    def __init__(self, model: Graph) -> None:
        self.plan = Plan(model)
        self.outputs = {name: output.node for name, output in model.outputs.items()}
        self.capacity = _STEPS if self.plan.inputs[0].sequence else BLOCK
        self._local = threading.local()

    def workspace(self, longest: int = 0) -> Workspace:
        """This thread's memory. What an unusually long sequence needs is not kept."""
        if longest > self.capacity:
            return Workspace(self.plan, longest + -longest % LANES)
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self.plan, self.capacity)
        workspace: Workspace = self._local.workspace
        return workspace

    def batch(self, data: Data) -> Results:
        return self._score(gather(self.plan.inputs, data, np.float32))

    def _score(self, inputs: list[Array | Ragged]) -> Results:
        given = zip(self.plan.inputs, inputs, strict=True)
        sequences: dict[Any, Ragged] = {node: data for node, data in given if isinstance(data, Ragged)}
        workspace = self.workspace(max(map(_longest, sequences, sequences.values()), default=0))
        results: Results = {}
        for name, node in self.outputs.items():
            if node.steps:
                offsets = offsets_of(node.steps.kept(sequences[node.steps].counts))
                results[name] = Ragged(np.empty((offsets[-1], node.width), np.float32), offsets)
            else:
                results[name] = np.empty((len(inputs[0]), node.width), np.float32)
        table = workspace.table(inputs, list(results.values()))
        _run(*_region(table))
        return results

    def one(self, data: Data) -> Results:
        try:
            call = self._local.single
        except AttributeError:
            if any(node.steps for node in self.outputs.values()):
                return self._any_one(data)
            call = self._local.single = Single(self)
        inputs, inputs_size, address, size = call.regions
        if not _hand_over(inputs, inputs_size, id(data)):
            return self._any_one(data)
        _run(address, size)
        results = {}
        for name, values in call.results:  # A comprehension would cost a call of its own.
            results[name] = values.copy()
        return results

    def _any_one(self, data: Data) -> Results:
        """The way for all but plain arrays of the right shapes. It also finds the words for a mistake."""
        results = self._score(gather_one(self.plan.inputs, data))
        return {
            name: value.values if isinstance(value, Ragged) else value[0] for name, value in results.items()
        }
