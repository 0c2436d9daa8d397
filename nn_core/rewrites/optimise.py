"""The rewrites of an imported graph, in their order."""

from dataclasses import replace

from nn_core.rewrites.rules import applied
from nn_core.runtime.graph import Graph


def optimised(graph: Graph) -> Graph:
    roots = applied([output.node for output in graph.outputs.values()], [])
    outputs = {
        name: replace(out, node=root) for (name, out), root in zip(graph.outputs.items(), roots, strict=True)
    }
    return Graph(outputs, graph.metadata, tuple(graph.inputs.values()))
