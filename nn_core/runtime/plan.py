"""Turns a graph into a program for the interpreter. Nothing is compiled: a new model is only new data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nn_core.encoding import BLOCK, LANES
from nn_core.errors import InputError, LoadError
from nn_core.kernels import interpreter
from nn_core.kernels.arguments import layout_words
from nn_core.kernels.operands import CHUNK, LIST_SIZE
from nn_core.ops.columns import Constant
from nn_core.ops.forest import Forest
from nn_core.ops.inputs import Input, TensorInput
from nn_core.ops.node import Array, Node
from nn_core.ops.route import Route
from nn_core.ops.sizes import OBJECTS, Length, Size, largest, product
from nn_core.ops.stage import CAPACITY, Port, Stage
from nn_core.ops.views import Slot
from nn_core.runtime import across
from nn_core.runtime.assembler import Assembler, Listing, Place, Region
from nn_core.runtime.graph import Graph

MAX_BRANCHES = 4096
MAX_WORKSPACE = 16 << 30  # Bytes. Only the part that an object needs is ever touched.
_LINE = 4 * LANES
# A block of objects with axes is made small enough for its values to stay in the second-level cache.
_BLOCK_BYTES = 512 << 10
_SMALL_BYTES = 24 << 10  # Half of a first-level cache.
_FOREST_BLOCKS = (CHUNK, CHUNK // 2, CHUNK // 8, CHUNK // 32)


class _Planned(NamedTuple):
    """A stage, the interpreter's word ``SPARE``, and the size of its blocks if it is across the lanes."""

    listing: Listing
    spare: int
    across_block: int | None


@dataclass(frozen=True)
class Program:
    """The words that the interpreter reads, for sequences and free axes of at most ``capacity``."""

    words: Array
    capacity: int
    workspace_bytes: int


class Plan:
    """A model as the interpreter reads it. It is the same on every CPU.

    Attributes
    ----------
    instructions : the kernels that the program calls, by their number in it
    constants : the packed weights, which start on a cache line
    capacity : one that suits most calls
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self._inputs = graph, list(graph.inputs.values())
        self._sources = [*self._inputs, *graph.selections]
        self._assembler = Assembler()
        self._stages: list[_Planned] = []
        self._routes: dict[tuple[Route, int], Port] = {}
        self._lists = 1

        nodes = [output.node for output in graph.outputs.values()]
        sizes = (0 if node.steps else 4 * node.width * product(node.axes) for node in nodes)
        self._write(0, {Port("output", number, size): nodes[number] for number, size in enumerate(sizes)})
        self.instructions = list(self._assembler.instructions)
        self.constants = aligned(self._assembler.constants)
        self._registers = self._assembler.registers
        del self._assembler
        self.capacity = 31 * LANES if any(node.sequence for node in self._inputs) else 64

    def _new_stage(self, served: int) -> Stage:
        stage = Stage(self._sources, self._route, served, 1 if self._graph.has_free_axes else OBJECTS.size)
        for node in self._graph.tensors:
            node.read_lengths(stage)
        for node in self._graph.tensors:
            node.check_lengths(stage)
        for counter in self._graph.counters:
            stage.lowered(counter)
        return stage

    def _finish(self, stage: Stage, spare: int = -CHUNK, across_block: int | None = None) -> None:
        self._stages.append(_Planned(self._assembler.stage(stage), spare, across_block))

    def _write(self, served: int, results: dict[Port, Node]) -> None:
        """Add the stage that gives these results. A small network gets another, for many objects."""
        stage, nodes = self._new_stage(served), list(results.values())
        for port, node in results.items():
            stage.write(port, node)
        if self._graph.has_free_axes or (spare := across.spare_lanes(nodes)) is None:
            self._finish(stage)
            return
        self._finish(stage, spare)
        second = across.Across(self._new_stage(served), across.block_size(nodes))
        for port, node in results.items():
            second.write(port, node)
        self._finish(second.stage, spare, second.block)

    def _route(self, route: Route, served: int) -> Port:
        """Add a stage that deals out the objects and one for each branch, ahead of the stage that asks."""
        if (route, served) not in self._routes:
            port = self._routes[route, served] = Port("route", len(self._routes), 4 * route.width)
            unrouted = Constant(np.full(route.width, np.nan))
            lists = {node: self._lists + i for i, node in enumerate([*route.categories(), unrouted])}
            self._lists += len(lists)
            if self._lists > MAX_BRANCHES:
                raise LoadError(f"the model's routes have more than {MAX_BRANCHES} branches in all")
            targets = np.array([lists[branch] for branch in (*route.branches, unrouted)])
            stage = self._new_stage(served)
            selector = stage.value(route.selector)
            stage.call("deal", stage.lists, selector, stage.members, targets, len(targets) - 1)
            self._finish(stage)
            for branch, own in lists.items():
                self._write(own, {port: branch})
        return self._routes[route, served]

    def program(self, capacity: int) -> Program:
        """Lay out the workspace: the registers, the lists, what lasts for a call, and then the slots."""
        block = self._block_size()
        lists, lists_bytes = _whole_lines(8 * self._registers), 8 * self._lists * LIST_SIZE
        regions = {
            Region("route", p.number): CHUNK * 4 * route.width for (route, _), p in self._routes.items()
        }
        for number, node in enumerate(self._sources):
            regions[Region("layout", number)] = bool(node.steps) * 8 * layout_words(capacity)
        extents: dict[Slot | Region, tuple[int, int]] = {}
        first_slot = lists + lists_bytes
        for region, size in regions.items():
            extents[region], first_slot = (first_slot, size), first_slot + _whole_lines(size)

        body: list[int] = []
        for stage, spare, across_block in self._stages:
            for slot, (place, size) in _allocate(stage, _sizer(capacity, block)).items():
                extents[slot] = first_slot + place, size
            words = [
                extents[w.of][w.size] if isinstance(w, Place) else w for line in stage.lines for w in line
            ]
            header = stage.served, spare, across_block is not None, across_block or block
            body += [interpreter.STAGE_HEADER + len(words), *header, *words]
        end = max(first_slot, *(place + size for place, size in extents.values())) + interpreter.ALIGNMENT
        if end > MAX_WORKSPACE:
            raise InputError(
                f"with axes of up to {capacity:,}, the model needs {end >> 30:,} GiB of workspace; "
                f"the limit is {MAX_WORKSPACE >> 30} GiB"
            )
        outputs = [output.node for output in self._graph.outputs.values()]
        rest = [
            self.constants.nbytes, len(self.instructions), self._registers, lists, lists_bytes, capacity,
            len(self._inputs), len(outputs),
            *(word for node in self._inputs for word in _record(node)),
            *(bool(node.steps) or isinstance(product(node.axes), Size) for node in outputs), *body, 0,
        ]  # fmt: skip
        return Program(np.array([1 + len(rest), *rest], np.int64), capacity, end)

    def _block_size(self) -> int:
        if self._graph.has_free_axes:
            return 1
        nodes = self._graph.nodes
        if any(isinstance(node, Forest) for node in nodes) and not any(node.steps for node in nodes):
            # Trees outweigh their objects, so it is the trees that should stay in cache.
            for block in _FOREST_BLOCKS:
                if self._slot_bytes(block) <= max(_BLOCK_BYTES, self.constants.nbytes):
                    return block
        if any(node.axes for node in nodes):
            return min(max(_BLOCK_BYTES // self._slot_bytes(1), 1), BLOCK)
        if not any(node.steps for node in nodes):
            # The instructions of a small network would spend as long on starting as on working.
            return max(min(_SMALL_BYTES // self._slot_bytes(BLOCK), 8), 1) * BLOCK
        return BLOCK

    def _slot_bytes(self, block: int) -> int:
        sizer = _sizer(1, block)
        stages = (stage.listing for stage in self._stages if stage.across_block is None)
        ends = (sum(extent) for stage in stages for extent in _allocate(stage, sizer).values())
        return max(ends, default=_LINE)  # A constant output needs no slot.


def _record(node: Input) -> list[int]:
    if not isinstance(node, TensorInput):
        return [node.most_steps * node.sequence, 0, 0]
    axes = [interpreter.FREE_AXIS if isinstance(size, Size) else size for size in node.kind.shape]
    axes = [interpreter.OBJECTS_AXIS] * node.kind.batched + axes
    return [0, interpreter.FREE_AXIS in axes, len(axes), *axes]


def _whole_lines(size: int) -> int:
    return size + -size % _LINE


def _sizer(capacity: int, block: int) -> Callable[[Slot], int]:
    """The bytes of a slot. One more vector may be read, and keeps slots out of each other's cache sets."""

    def limit(length: Length) -> int:
        return block if length == OBJECTS else max(capacity, block) if length == CAPACITY else capacity

    return lambda slot: (
        4 * slot.stride * max(largest(product(slot.rows), limit), largest(slot.room, limit)) + _LINE
    )


def _allocate(stage: Listing, size_of: Callable[[Slot], int]) -> dict[Slot, tuple[int, int]]:
    """Give each slot the first free bytes, and free them after its last use, so that they stay in cache."""
    uses = [[w.of for w in line if isinstance(w, Place) and isinstance(w.of, Slot)] for line in stage.lines]
    last = {slot: index for index, slots in enumerate(uses) for slot in slots}
    for loop in stage.loops:
        for slot in {slot for slots in uses[: loop.start] for slot in slots if last[slot] in loop}:
            last[slot] = loop[-1]
    extents: dict[Slot, tuple[int, int]] = {}
    live: list[Slot] = []
    for index, slots in enumerate(uses):
        for slot in slots:
            if slot in extents:
                continue
            size, over = size_of(slot), slot.over
            if over and over in live and last[over] == index and extents[over][1] >= size:
                extents[slot] = extents[over]
            else:
                extents[slot] = _first_gap(sorted(extents[other] for other in live), size), size
            live.append(slot)
        live = [slot for slot in live if last[slot] > index]
    return extents


def _first_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    free = 0
    for place, length in taken:
        if place - free >= size:
            break
        free = place + length
    return free


def aligned(data: bytes | bytearray) -> Array:
    """A copy that starts on a cache line, with room for a last vector to reach past the end."""
    memory = np.zeros(len(data) + 2 * _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    memory[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return memory[start : start + len(data) + _LINE]
