"""Turns a graph into a program for the interpreter. Nothing is compiled: a new model is only new data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from nn_core.encoding import LANES
from nn_core.errors import LoadError
from nn_core.kernels.instructions import KERNELS, WORDS, parameters
from nn_core.kernels.operands import Activation, Matrix
from nn_core.kernels.primitive import Floats, Ints
from nn_core.ops.columns import Constant
from nn_core.ops.node import Array
from nn_core.ops.route import Route
from nn_core.ops.stage import Slot, Stage
from nn_core.runtime.graph import Graph

MAX_BRANCHES = 4096
_KERNELS = {kernel.__name__: (number, parameters(kernel)) for number, kernel in enumerate(KERNELS)}


class Plan:
    """A model as the interpreter reads it.

    Attributes
    ----------
    inputs : the model's inputs in the order of their buffers, sequences first
    routes : the width of each route's buffer; these follow the buffers of the outputs
    program, constants : see `nn_core.kernels.interpreter.run`
    columns : the width of the scratch space
    lists : the number of lists of objects
    """

    def __init__(self, model: Graph) -> None:
        self.inputs = sorted(model.inputs.values(), key=lambda node: not node.sequence)
        self.routes: list[int] = []
        self.columns, self.lists = 0, 1
        self._first_route = len(model.inputs) + len(model.outputs)
        self._routed: dict[tuple[Route, int], int] = {}
        self._words: list[int] = []
        self._constants = bytearray()
        self._places: dict[bytes, int] = {}

        stage = Stage(self.inputs, self.route, 0)
        for buffer, output in enumerate(model.outputs.values(), len(self.inputs)):
            stage.write(buffer, output.node)
        self._finish(stage)
        self.program = np.array([*self._words, 0], np.int64)
        self.constants = aligned(len(self._constants) // 4)
        self.constants[: len(self._constants) // 4] = np.frombuffer(self._constants, np.float32)
        del self._words, self._constants, self._places

    def route(self, route: Route, served: int) -> int:
        """Add a stage that deals out the objects and one for each branch, ahead of the stage that asks."""
        if (route, served) not in self._routed:
            buffer = self._routed[route, served] = self._first_route + len(self.routes)
            self.routes.append(route.width)
            unrouted = Constant(np.full(route.width, np.nan))
            lists = {node: self.lists + i for i, node in enumerate([*route.categories(), unrouted])}
            self.lists += len(lists)
            if self.lists > MAX_BRANCHES:
                raise LoadError(f"the model's routes have more than {MAX_BRANCHES} branches in all")
            targets = np.array([lists[branch] for branch in (*route.branches, unrouted)])
            stage = Stage(self.inputs, self.route, served)
            stage.call(
                "deal", stage.lists, stage.value(route.selector), stage.members, targets, len(targets) - 1
            )
            self._finish(stage)
            for branch, own in lists.items():
                stage = Stage(self.inputs, self.route, own)
                stage.write(buffer, branch)
                self._finish(stage)
        return self._routed[route, served]

    def _finish(self, stage: Stage) -> None:
        places = _allocate([[a for a in arguments if isinstance(a, Slot)] for _, arguments in stage.calls])
        self.columns = max(self.columns, *(place + slot.stride for slot, place in places.items()))
        words = []
        for name, arguments in stage.calls:
            number, kinds = _KERNELS[name]
            words.append(number)
            for kind, value in zip(kinds, arguments, strict=True):
                own = (
                    [places[value], value.width, value.sequence]
                    if kind is Matrix
                    else self._encode(kind, value)
                )
                words += own + [0] * (WORDS - len(own))
        self._words += [2 + len(words), stage.served, *words]

    def _encode(self, kind: type, value: Any) -> list[int]:
        if kind is Activation:
            return [value.code, *self._encode(float, value.alpha)]
        if kind is float:
            return [int(np.float32(value).view(np.uint32))]
        if kind not in (Floats, Ints):
            return [int(value)]
        with np.errstate(over="ignore"):
            data = np.asarray(value, np.float32 if kind is Floats else np.int64).tobytes()
        if data not in self._places:
            self._places[data] = len(self._constants) // 4
            self._constants += data + bytes(-len(data) % (4 * LANES))
        return [self._places[data]]


def _allocate(uses: list[list[Slot]]) -> dict[Slot, int]:
    """Give each slot the first free columns, and free them after its last use, so that they stay in cache."""
    last = {slot: index for index, slots in enumerate(uses) for slot in slots}
    places: dict[Slot, int] = {}
    live: list[Slot] = []
    for index, slots in enumerate(uses):
        for slot in slots:
            if slot not in places:
                places[slot] = _first_gap(sorted((places[s], s.stride) for s in live), slot.stride)
                live.append(slot)
        live = [slot for slot in live if last[slot] > index]
    return places


def _first_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    free = 0
    for place, stride in taken:
        if place - free >= size:
            break
        free = place + stride
    return free


def aligned(size: int) -> Array:
    """Zeros that start on a cache line, with room for a last vector to reach past the end."""
    memory = np.zeros(size + 2 * LANES, np.float32)
    start = -memory.ctypes.data // 4 % LANES
    return memory[start : start + size + LANES]
