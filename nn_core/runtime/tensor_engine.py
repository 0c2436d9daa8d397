"""Runs a foreign model, whose inputs are tensors."""

import threading

import numpy as np

from nn_core.jit import entry_point
from nn_core.kernels import handover
from nn_core.kernels.arguments import INPUT_WORDS
from nn_core.ops.node import Array
from nn_core.runtime.arrays import Data
from nn_core.runtime.feeds import Call, Feed, free_lengths
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.plan import Plan
from nn_core.runtime.results import shape_of, typed
from nn_core.runtime.workspace import Workspaces, address_of, check, run


class Tables(threading.local):
    """One thread's arguments for the native call, and preallocated outputs for a single object."""

    def __init__(self, graph: Graph) -> None:
        self.inputs = np.zeros((len(graph.inputs), INPUT_WORDS), np.int64)
        self.outputs = np.zeros(len(graph.outputs), np.int64)
        words = [*handover.header(len(graph.inputs)), address_of(self.inputs)]
        for node in graph.tensors:
            kind = node.kind
            words += [
                id(node.name),
                handover.type_word(kind.dtype),
                kind.batched + len(kind.shape),
                kind.batched,
            ]
        self._wanted = np.array(words, np.int64)
        kinds = {name: output.kind for name, output in graph.outputs.items() if output.kind}
        fixed = all(isinstance(size, int) for kind in kinds.values() for size in kind.shape)
        single = [
            (name, np.zeros((1,) * kind.batched + shape_of(graph.outputs[name], {}), np.float32), kind.dtype)
            for name, kind in kinds.items()
            if fixed
        ]
        self._single_outputs = np.array([address_of(values) for _, values, _ in single], np.int64)
        self.single = (
            address_of(self._wanted),
            address_of(self.inputs),
            address_of(self._single_outputs),
            single,
        )


class TensorEngine:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.plan = graph, Plan(graph)
        self.workspaces, self._tables = Workspaces(self.plan), Tables(graph)
        self._point_at_tensors = entry_point(handover.point_at_tensors, 2)

    def batch(self, feed: Data) -> Results:
        wanted, inputs, outputs, single = self._tables.single
        if type(feed) is dict:
            feed = feed.copy()  # It keeps the arrays alive, whatever another thread does.
        objects = self._point_at_tensors(wanted, id(feed))
        if objects == 1 and single:
            workspace = self.workspaces.usual
            if not run(workspace.model, 1, inputs, outputs, workspace.address):
                results = {}
                for name, values, dtype in single:  # A comprehension would cost a call of its own.
                    results[name] = values.copy() if dtype == "float32" else typed(values, dtype)
                return results
        elif objects > 0 and (found := self._many(feed, objects, inputs)):
            return found
        checked = Feed(self._graph, feed)
        return checked.results([self._score(call, checked.blank(call)) for call in checked.calls])

    def _many(self, feed: Data, objects: int, inputs: int) -> Results | None:
        """For arrays that are as the file wants them. None if the call fails."""
        graph, outputs, workspace = self._graph, self._tables.outputs, self.workspaces.usual
        shapes = [(feed[name] if type(feed) is dict else feed).shape for name in graph.inputs]
        free, results = free_lengths(graph.tensors, shapes), {}
        if max(free.values(), default=0) > workspace.capacity:
            return None
        for number, (name, output) in enumerate(graph.outputs.items()):
            assert output.kind is not None
            leading = (objects,) * (output.kind.batched or objects > 1)
            results[name] = np.empty(leading + shape_of(output, free), np.float32), output.kind.dtype
            outputs[number] = address_of(results[name][0])
        if run(workspace.model, objects, inputs, address_of(outputs), workspace.address):
            return None
        return {name: typed(values, dtype) for name, (values, dtype) in results.items()}

    def _score(self, call: Call, results: list[Array]) -> list[Array]:
        given = list(zip(self._graph.tensors, call.arrays, strict=True))
        shapes = [np.array(x.shape[not node.kind.batched :], np.int64) for node, x in given]
        inputs = np.array(
            [(address_of(x), 0, address_of(s)) for x, s in zip(call.arrays, shapes, strict=True)]
        )
        outputs = np.array([address_of(values) for values in results])
        lengths = (
            shape[axis] for (node, _), shape in zip(given, shapes, strict=True) for axis in node.free_axes
        )
        workspace = self.workspaces.fitting(int(max(lengths, default=0)))
        check(run(workspace.model, len(call), address_of(inputs), address_of(outputs), workspace.address))
        return results

    def one(self, feed: Data) -> Results:
        """Without the axis for the objects, in the inputs and in the outputs."""
        nodes = self._graph.tensors
        given = feed if hasattr(feed, "keys") else {nodes[0].name: feed}
        results = self.batch(
            {name: np.asarray(given[name])[None] for name in self._graph.inputs if name in given}
        )
        return {name: values[0, ...] for name, values in results.items()}
