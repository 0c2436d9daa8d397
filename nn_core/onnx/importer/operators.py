"""Which nodes of a graph its outputs need, and which of their operators we lack."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache
from graphlib import TopologicalSorter

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from nn_core.onnx.importer.call import CONVERTERS

Functions = dict[tuple[str, str, str], FunctionProto]
_STANDARD = "", "ai.onnx", "ai.onnx.ml"


@cache
def supported() -> frozenset[str]:
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    return frozenset(CONVERTERS)


def local_functions(proto: ModelProto) -> Functions:
    return {(each.domain, each.name, each.overload): each for each in proto.functions}


def function_key(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def _read_by(node: NodeProto) -> Iterator[str]:
    for inner in all_nodes([node]):
        yield from filter(None, inner.input)
        yield from (output.name for graph in subgraphs(inner) for output in graph.output)


def put_in_order(graph: GraphProto) -> None:
    """Each node after those that it reads. The standard asks for that, but onnxruntime does not."""
    givers = {name: place for place, node in enumerate(graph.node) for name in node.output}
    numbered = list(enumerate(graph.node))
    if any(givers.get(name, -1) > place for place, node in numbered for name in node.input if name):
        reads = {place: [givers[n] for n in _read_by(node) if n in givers] for place, node in numbered}
        nodes = [graph.node[place] for place in TopologicalSorter(reads).static_order()]
        graph.node.extend(nodes)
        del graph.node[: len(nodes)]


def needed(nodes: Iterable[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    wanted, found = set(outputs), []
    for node in reversed(list(nodes)):
        if not wanted.isdisjoint(node.output):
            found.append(node)
            wanted.update(_read_by(node))
    return found[::-1]


def unsupported(nodes: Iterable[NodeProto], functions: Functions) -> list[str]:
    """Among these nodes, their subgraphs and the functions that they call."""
    waiting, uncalled, names = list(all_nodes(nodes)), dict(functions), set()
    while waiting:
        node = waiting.pop()
        if function_key(node) not in functions:
            names.add(node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}")
        elif function := uncalled.pop(function_key(node), None):
            waiting += all_nodes(function.node)
    return sorted(names - supported())


def following(nodes: Iterable[NodeProto], names: Iterable[str]) -> set[str]:
    """These values, and all that are computed from them."""
    found = set(names)
    for node in nodes:
        if not found.isdisjoint(_read_by(node)):
            found.update(filter(None, node.output))
    return found
