"""Runs a model whose inputs are rows and sequences."""

import threading

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.jit import entry_point
from nn_core.kernels import handover, interpreter
from nn_core.kernels.arguments import INPUT_WORDS
from nn_core.kernels.instructions import code_address
from nn_core.ops.node import Array
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather, gather_one
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.plan import Plan
from nn_core.runtime.results import blank, finished
from nn_core.runtime.workspace import Workspace, Workspaces, address_of, check, run

_FLOAT32 = np.dtype(np.float32)


def _table(inputs: list[Array | Ragged], outputs: list[Array]) -> tuple[Array, int, int]:
    """The C interface's inputs and outputs, and their addresses. The caller keeps the arrays alive."""
    words = []
    for data in inputs:
        words += (
            [address_of(data.values), address_of(data.offsets), 0]
            if isinstance(data, Ragged)
            else [address_of(data), 0, 0]
        )
    table = np.array([*words, *map(address_of, outputs)], np.int64)
    return table, address_of(table), address_of(table) + 8 * len(words)


class OneObject:
    """Preallocated buffers for `Model.one`, one set a thread."""

    def __init__(self, graph: Graph, workspace: Workspace) -> None:
        self._inputs: list[Array | Ragged] = []
        entries = []
        for node in graph.inputs.values():
            values = np.zeros((workspace.capacity if node.sequence else 1, node.width), np.float32)
            ragged = Ragged(values, [0, 0])
            self._inputs.append(ragged if node.sequence else values)
            steps = node.sequence * address_of(ragged.offsets[1:])
            entries += [id(node.name), node.width, address_of(values), values.nbytes, steps]
        self.results = [(name, np.zeros(out.node.width, np.float32)) for name, out in graph.outputs.items()]
        table, inputs, outputs = _table(self._inputs, [values for _, values in self.results])
        interpreter_address = code_address(interpreter.run, handover.RUN_SIGNATURE)
        call = interpreter_address, workspace.model, 1, inputs, outputs, workspace.address
        words = np.array([*handover.header(len(graph.inputs)), *call, *entries], np.int64)
        self._kept = words, table, workspace
        self.call = entry_point(handover.score_object, 2), address_of(words)


class PlainBatch:
    """The short way for a model of rows, given arrays that the kernels can take as they are. One a thread."""

    def __init__(self, graph: Graph, workspace: Workspace) -> None:
        self._inputs = [(node.name, node.width) for node in graph.inputs.values()]
        self._outputs = [(name, output.node.width) for name, output in graph.outputs.items()]
        self._workspace, self._point = workspace, entry_point(handover.point_at_tensors, 2)
        table = np.zeros(INPUT_WORDS * len(self._inputs) + len(self._outputs), np.int64)
        self._addresses = table[-len(self._outputs) :].data
        words = [*handover.header(len(self._inputs)), address_of(table)]
        words += [
            word for name, _ in self._inputs for word in (id(name), handover.type_word("float32"), 2, 1)
        ]
        self._wanted = np.array(words, np.int64)
        self._tables = address_of(self._wanted), address_of(table), address_of(table[-len(self._outputs) :])

    def score(self, data: Data) -> Results | None:
        wanted, inputs, outputs = self._tables
        named, results = type(data) is dict, {}
        held = data.copy() if named else data  # It keeps the arrays alive, whatever another thread does.
        if (objects := self._point(wanted, id(held))) < 0:
            return None
        for name, width in self._inputs:
            if (held[name] if named else held).shape[1] != width:
                return None
        for number, (name, width) in enumerate(self._outputs):
            results[name] = values = np.empty((objects, width), _FLOAT32)
            self._addresses[number] = address_of(values)
        return (
            None if run(self._workspace.model, objects, inputs, outputs, self._workspace.address) else results
        )


class Engine:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._inputs = graph, list(graph.inputs.values())
        self.plan = Plan(graph)
        self.workspaces = Workspaces(self.plan)
        self._local = threading.local()
        outputs = graph.outputs.values()
        self._gives_rows = not any(out.node.steps or out.node.axes or out.kind for out in outputs)
        self._only_rows = self._gives_rows and not any(node.sequence for node in self._inputs)

    def batch(self, data: Data) -> Results:
        if self._only_rows:
            try:
                plain: PlainBatch = self._local.plain
            except AttributeError:
                plain = self._local.plain = PlainBatch(self._graph, self.workspaces.usual)
            if results := plain.score(data):
                return results
        return self._score(gather(self._inputs, data, np.float32))

    def _score(self, inputs: list[Array | Ragged]) -> Results:
        sequences = {
            node: data for node, data in zip(self._inputs, inputs, strict=True) if isinstance(data, Ragged)
        }
        for node, data in sequences.items():
            if data.offsets[-1] > len(data.values):
                raise _changed(node.name)
        objects = len(inputs[0])
        results = blank(self._graph, objects, sequences)
        values = [result.values if isinstance(result, Ragged) else result for result in results.values()]
        _kept, *table = _table(inputs, values)
        workspace = self.workspaces.usual
        status = run(workspace.model, objects, table[0], table[1], workspace.address)
        if status == Status.TOO_LONG:
            workspace = self.workspaces.fitting(
                int(max(n.kept(d.counts).max() for n, d in sequences.items()))
            )
            status = run(workspace.model, objects, table[0], table[1], workspace.address)
        if status == Status.BAD_OFFSETS:
            raise _changed(
                next(n.name for n, d in sequences.items() if min(d.offsets[0], d.counts.min()) < 0)
            )
        check(status)
        return finished(self._graph, results)

    def one(self, data: Data) -> Results:
        try:
            buffers = self._local.buffers
        except AttributeError:
            if not self._gives_rows:
                return self._any_one(data)
            buffers = self._local.buffers = OneObject(self._graph, self.workspaces.usual)
        score, table = buffers.call
        if not score(table, id(data)):
            return self._any_one(data)
        results = {}
        for name, values in buffers.results:  # A comprehension would cost a call of its own.
            results[name] = values.copy()
        return results

    def _any_one(self, data: Data) -> Results:
        """The way for all but plain arrays of the right shapes. It also finds the words for a mistake."""
        results = self._score(gather_one(self._inputs, data))
        return {
            name: value.values if isinstance(value, Ragged) else value[0] for name, value in results.items()
        }


def _changed(name: str) -> InputError:
    return InputError(f"the offsets of {name!r} have changed since the Ragged was made")
