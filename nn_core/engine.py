"""Runs a model: owns each thread's scratch space and makes the native call."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from nn_core.arrays import Data, gather, gather_one
from nn_core.kernels import interpreter
from nn_core.kernels.instructions import layout_size
from nn_core.kernels.operands import BLOCK, CHUNK, LIST_SIZE
from nn_core.kernels.primitive import LANES
from nn_core.ops.node import Array
from nn_core.plan import Plan, aligned
from nn_core.ragged import Ragged, offsets_of

if TYPE_CHECKING:
    from nn_core.model import Model, Results

# The steps that a block has room for, unless one object needs more. An odd number of vectors spreads the
# matrices over the sets of the cache.
_STEPS = 21 * LANES
_NO_LIMIT = 2**62


def _region(array: Array) -> list[int]:
    return [array.ctypes.data, array.nbytes]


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
        self._layouts = np.zeros(sequences * layout_size.py_func(capacity), np.int64)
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
    """One thread's standing call for a single object: scoring it takes only a few copies."""

    def __init__(self, engine: Engine) -> None:
        self._workspace = Workspace(engine.plan, engine.capacity)
        self.rows, self.sequences = [], []
        inputs: list[Array | Ragged] = []
        for node in engine.plan.inputs:
            values = np.zeros((_STEPS if node.sequence else 1, node.width), np.float32)
            if node.sequence:
                inputs.append(ragged := Ragged(values, [0, 0]))
                # The view for each length is made once: slicing would cost as much as copying.
                views = {(n, node.width): values[:n] for n in range(_STEPS + 1)}
                self.sequences.append((node.name, views, memoryview(ragged.offsets)))
            else:
                inputs.append(values)
                self.rows.append((node.name, (node.width,), values[0]))
        edges = offsets_of([node.width for node in engine.outputs.values()]).tolist()
        self.parts = [(name, slice(*edges[i : i + 2])) for i, name in enumerate(engine.outputs)]
        self.results = np.zeros(edges[-1], np.float32)
        self._table = self._workspace.table(inputs, [self.results[part] for _, part in self.parts])
        self.address, self.size = _region(self._table)


class Engine:
    """A model's program, and the memory in which each thread runs it."""

    def __init__(self, model: Model) -> None:
        self.plan = Plan(model)
        self.outputs = {name: output.node for name, output in model.outputs.items()}
        self.capacity = _STEPS if self.plan.inputs[0].sequence else BLOCK
        self._local = threading.local()
        # Skipping Numba's choice among signatures saves a tenth of a microsecond.
        self._run: Any = interpreter.run.compile("void(int64, int64)")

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
        lengths = {node: node.kept(data.counts) for node, data in given if isinstance(data, Ragged)}
        results: Results = {}
        for name, node in self.outputs.items():
            if node.steps:
                offsets = offsets_of(lengths[node.steps])
                results[name] = Ragged(np.empty((offsets[-1], node.width), np.float32), offsets)
            else:
                results[name] = np.empty((len(inputs[0]), node.width), np.float32)
        workspace = self.workspace(max((int(each.max(initial=0)) for each in lengths.values()), default=0))
        table = workspace.table(inputs, list(results.values()))
        self._run(*_region(table))
        return results

    def one(self, data: Data) -> Results:
        try:
            call = self._local.single
        except AttributeError:
            if any(node.steps for node in self.outputs.values()):
                return self._any_one(data)
            call = self._local.single = Single(self)
        given = data if type(data) is dict or len(self.plan.inputs) > 1 else {self.plan.inputs[0].name: data}
        try:
            for name, shape, values in call.rows:
                value = given[name]
                if type(value) is not np.ndarray or value.shape != shape:
                    return self._any_one(data)
                values[...] = value
            for name, views, offsets in call.sequences:
                value = given[name]
                if type(value) is not np.ndarray:
                    return self._any_one(data)
                views[value.shape][...] = value
                offsets[1] = len(value)
        except (LookupError, TypeError, ValueError):
            return self._any_one(data)
        self._run(call.address, call.size)
        results = call.results.copy()
        return {name: results[part] for name, part in call.parts}

    def _any_one(self, data: Data) -> Results:
        """The way for all but plain arrays of the right shapes. It also finds the words for a mistake."""
        results = self._score(gather_one(self.plan.inputs, data))
        return {
            name: value.values if isinstance(value, Ragged) else value[0] for name, value in results.items()
        }
