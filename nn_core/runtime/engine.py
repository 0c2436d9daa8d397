"""Runs a model whose inputs are rows and sequences."""

import threading

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.jit import entry_point
from nn_core.kernels import handover
from nn_core.ops.node import Array
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather, gather_one
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.plan import Plan
from nn_core.runtime.results import blank, finished
from nn_core.runtime.workspace import Workspace, Workspaces, address_of, check, run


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
        words = handover.header(len(graph.inputs))
        for node in graph.inputs.values():
            values = np.zeros((workspace.capacity if node.sequence else 1, node.width), np.float32)
            ragged = Ragged(values, [0, 0])
            self._inputs.append(ragged if node.sequence else values)
            steps = node.sequence * address_of(ragged.offsets[1:])
            words += [id(node.name), node.width, address_of(values), values.nbytes, steps]
        self.results = [(name, np.zeros(out.node.width, np.float32)) for name, out in graph.outputs.items()]
        table, inputs, outputs = _table(self._inputs, [values for _, values in self.results])
        self._kept = np.array(words, np.int64), table, workspace
        self.copy = entry_point(handover.copy_object, 2)
        self.addresses = address_of(self._kept[0]), workspace.model, inputs, outputs, workspace.address


class Engine:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._inputs = graph, list(graph.inputs.values())
        self.plan = Plan(graph)
        self.workspaces = Workspaces(self.plan)
        self._local = threading.local()

    def batch(self, data: Data) -> Results:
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
            call = self._local.buffers
        except AttributeError:
            if any(out.node.steps or out.node.axes or out.kind for out in self._graph.outputs.values()):
                return self._any_one(data)
            call = self._local.buffers = OneObject(self._graph, self.workspaces.usual)
        buffers, model, inputs, outputs, workspace = call.addresses
        if not call.copy(buffers, id(data)) or run(model, 1, inputs, outputs, workspace):
            return self._any_one(data)
        results = {}
        for name, values in call.results:  # A comprehension would cost a call of its own.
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
